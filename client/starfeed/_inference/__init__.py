"""From an image to its objects, with a model of Starfeed's own. It needs no PyTorch."""
