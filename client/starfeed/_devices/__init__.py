"""This host's GPUs, and which of them train."""
