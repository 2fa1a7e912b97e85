"""How the one output of Starfeed's network holds the arrays that the decoders take."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

GRID = 2
RAYS = {2: 32, 3: 64}
DECODERS = ("stardist", "cellpose")
_HEADS_OF = {"stardist": ("dist",), "cellpose": ("foreground", "flows")}
# The others have a value for each point of the grid.
BY_PIXEL = _HEADS_OF["cellpose"]

Arrays = dict[str, NDArray[Any]]


def cropped_arrays(arrays: Arrays, margin: int, shape: tuple[int, ...]) -> Arrays:
    """To an image of that shape, which begins after the margin."""

    def box(step: int) -> tuple[slice, ...]:
        return tuple(slice(margin // step, -(-(margin + side) // step)) for side in shape)

    return {name: values[box(1 if name in BY_PIXEL else GRID)] for name, values in arrays.items()}


def _unfolded(array: NDArray[Any]) -> NDArray[Any]:
    """Each point of the grid holds the values of all its pixels."""
    *shape, _ = array.shape
    count = len(shape)
    blocks = array.reshape(*shape, *[GRID] * count, -1)
    order = [axis + offset for axis in range(count) for offset in (0, count)]
    return blocks.transpose(*order, -1).reshape(*np.multiply(shape, GRID), -1)


@dataclass(frozen=True)
class Layout:
    dimensions: int
    n_classes: int = 0
    decoders: tuple[str, ...] = DECODERS

    @property
    def widths(self) -> dict[str, int]:
        """Each head's number of channels, in their order. For stars alone, that is QuPath's."""
        pixels = GRID**self.dimensions
        counts = {
            "dist": RAYS[self.dimensions],
            "foreground": pixels,
            "flows": pixels * self.dimensions,
        }
        widths = {name: counts[name] for each in self.decoders for name in _HEADS_OF[each]}
        return {"prob": 1} | widths | ({"prob_class": self.n_classes + 1} if self.n_classes else {})

    def arrays(self, output: NDArray[Any], decoder: str) -> Arrays:
        """Those that the decoder needs, with their channels last, from the channels first."""
        parts = np.split(output, np.cumsum(list(self.widths.values()))[:-1])
        return {
            name: _unfolded(array) if name in BY_PIXEL else array
            for name, array in zip(self.widths, (np.moveaxis(p, 0, -1) for p in parts), strict=True)
            if name in ("prob", "prob_class", *_HEADS_OF[decoder])
        }
