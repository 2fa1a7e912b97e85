"""Segments a frame of any size, one tile at a time.

Each tile is seen with a margin that holds all that the network looks at, and keeps the objects
whose centres lie in the tile itself. So the objects are those of the whole frame.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from starfeed._inference.frames import Frame
from starfeed._inference.network import MULTIPLE
from starfeed._inference.pieces import Piece, resized
from starfeed._preparation.resampling import Box, resample_box, resampled_shape

# In the network's pixels. A tile of the default size takes about 1 GB.
TILE = {2: 1536, 3: 112}
_MARGIN = {2: 192, 3: 48}
_WIDENINGS = {2: (1, 2, 4, 8), 3: (1, 1.5, 2)}

Find = Callable[[NDArray[np.float32]], list[Piece]]


def _cores(shape: Sequence[int], tile: int) -> Iterator[Box]:
    multiple, margin = MULTIPLE[len(shape)], _MARGIN[len(shape)]

    def parts(side: int) -> list[slice]:
        count = max(math.ceil((side - 2 * margin) / tile), 1) if tile > margin else -(-side // tile)
        step = math.ceil(side / count / multiple) * multiple
        return [slice(at, min(at + step, side)) for at in range(0, side, step)]

    return itertools.product(*map(parts, shape))


def _pieces_of(frame: Frame, shape: tuple[int, ...], core: Box, find: Find) -> list[Piece]:
    """The margin grows while it cuts an object that reaches into the core."""
    first, last = np.array([(part.start, part.stop) for part in core]).T
    for factor in _WIDENINGS[len(shape)]:
        margin = int(factor * _MARGIN[len(shape)])
        low, high = np.maximum(first - margin, 0), np.minimum(last + margin, shape)
        box = tuple(map(slice, low.tolist(), high.tolist()))
        found = find(resample_box(frame.read, frame.shape, shape, box))
        starts = np.reshape([each.corner for each in found], (-1, len(shape))).astype(int) + low
        stops = starts + np.reshape([each.shape for each in found], starts.shape)
        # Near a cut, the network lacks what lies beyond it.
        near = _MARGIN[len(shape)] // 4
        is_cut = ((low > 0) & (starts < low + near)) | ((high < shape) & (stops > high - near))
        if not (is_cut.any(1) & ((starts < last) & (stops > first)).all(1)).any():
            break
    centres = (starts + stops - 1) // 2
    kept = np.flatnonzero(((centres >= first) & (centres < last)).all(1))
    return [found[i]._replace(corner=tuple(starts[i].tolist())) for i in kept]


def segment(
    frame: Frame, factors: Sequence[float], find: Find, tile: int | None = None
) -> Iterator[Piece]:
    """`find` sees the frame resampled by the factors. The pieces are at the frame's own size."""
    shape = resampled_shape(frame.shape, factors)
    for core in _cores(shape, tile or TILE[len(shape)]):
        pieces = _pieces_of(frame, shape, core, find)
        yield from filter(None, (resized(each, shape, frame.shape) for each in pieces))
