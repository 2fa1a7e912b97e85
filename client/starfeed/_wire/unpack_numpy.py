"""The twin of kernels/encoding/expand.h, for a client without the compiled expander."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._wire.arrays import ArrayLayout
from starfeed._wire.packed import PackedArray, read_packed

# The indices and values of one look-up stay in the cache.
_VALUES_PER_LOOKUP = 1 << 15


def _write(array: PackedArray, whole: NDArray[Any]) -> None:
    encoding, coded = array.layout.encoding, array.codes.shape[1]
    out = whole.reshape(-1, encoding.channels)
    starts, ends, bases, steps = array.segments
    lengths = ends - starts
    if encoding.lengths:
        out[:] = np.repeat(array.values[:-1], lengths[1:], axis=0)
        return
    pixels = np.repeat(ends - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
    rows = np.repeat(bases - 1, lengths) + np.repeat(steps, lengths) * pixels
    out.view(np.uint8).fill(0)
    out[pixels, coded:] = array.values[rows]
    if not coded:
        return
    # With codes no pixel is ignored, so the rows are in order.
    columns, stride = np.arange(coded), -(-_VALUES_PER_LOOKUP // coded)
    for first in range(0, len(pixels), stride):
        entries = np.multiply(array.codes[:-1][first : first + stride], coded, dtype=np.intp)
        entries += columns
        out[pixels[first : first + stride], :coded] = array.layout.table.take(entries)
    if encoding.zero_clears:
        out[pixels[out[pixels, -1] == 0]] = 0


def as_dense(array: PackedArray | NDArray[Any]) -> NDArray[Any]:
    if not isinstance(array, PackedArray):
        return array
    _write(array, out := np.empty(array.shape, array.layout.dtype))
    return out


def expand_in_numpy(
    layouts: Sequence[ArrayLayout],
    sizes: NDArray[np.uint64],
    payload: NDArray[np.uint8],
    outs: Sequence[NDArray[Any]],
) -> None:
    for array, out in zip(read_packed(layouts, sizes, payload), outs, strict=True):
        if isinstance(array, PackedArray):
            _write(array, out)
        else:
            np.copyto(out, array)
