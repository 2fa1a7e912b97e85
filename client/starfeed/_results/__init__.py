"""The folder that `starfeed predict` writes."""
