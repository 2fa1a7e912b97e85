"""From an image as it is stored to what a network takes."""
