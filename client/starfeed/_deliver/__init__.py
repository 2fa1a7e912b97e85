"""Batches onto a framework's device, ahead of the loop."""
