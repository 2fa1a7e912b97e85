"""Trains Starfeed's own network. Importing any of its modules imports PyTorch."""
