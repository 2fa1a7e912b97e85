"""Several daemons as one source of batches: who is there, who is well, and who is asked."""
