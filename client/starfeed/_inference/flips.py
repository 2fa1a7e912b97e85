"""Flips a 2D image, and flips the network's arrays back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._inference.outputs import BY_PIXEL, GRID, Arrays

FLIPS: list[tuple[int, ...]] = [(), (0,), (1,), (0, 1)]


def flipped_image(image: NDArray[Any], axes: tuple[int, ...]) -> NDArray[Any]:
    """It is shifted too, so that the points of the grid land on each other."""
    for axis in axes:
        side = image.shape[axis]
        image = image.take(np.maximum(side - GRID - np.arange(side), 0), axis)
    return image


def flipped_arrays(arrays: Arrays, axes: tuple[int, ...]) -> Arrays:
    flipped = {
        name: (flipped_image if name in BY_PIXEL else np.flip)(values, axes)
        for name, values in arrays.items()
    }
    if "flows" in flipped:
        flipped["flows"][..., list(axes)] *= -1
    for axis in axes if "dist" in flipped else ():
        # Ray 0 points along X, and the rays turn towards Y.
        count = flipped["dist"].shape[-1]
        flipped["dist"] = flipped["dist"].take((axis * count // 2 - np.arange(count)) % count, -1)
    return flipped
