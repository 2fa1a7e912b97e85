"""One connection to one daemon, and its calls."""
