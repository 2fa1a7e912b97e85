"""A user's own augmenter: called on patches, ahead of the loop, here or in other processes."""
