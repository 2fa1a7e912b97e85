"""The `starfeed` program as a child process."""
