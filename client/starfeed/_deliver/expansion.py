"""Expands a packed array with a framework's own operations, wherever its tensors are.

It only looks values up and moves them, so they are the daemon's to the bit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed._base.errors import ConfigError
from starfeed._wire.arrays import ArrayLayout
from starfeed._wire.packed import PackedArray

_MAX_PIXELS = 2**31 - 1


class Operations(NamedTuple):
    """As NumPy's. All indices are of one integer type."""

    arange: Callable[[int], Any]
    as_index: Callable[[Any], Any]
    search_right: Callable[[Any, Any], Any]
    take: Callable[[Any, Any], Any]
    """Along the first axis."""
    concatenate: Callable[[list[Any], int], Any]
    where: Callable[[Any, Any, Any], Any]
    zeros_like: Callable[[Any], Any]


def is_worth_packing(device_kind: str) -> bool:
    """On the CPU nothing crosses a bus, and the daemon expands faster than any framework."""
    return device_kind.lower() != "cpu"


def parts_of(array: PackedArray) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """What crosses to the device, in types that every framework has."""
    if array.samples * array.layout.pixels > _MAX_PIXELS:
        raise ConfigError("a batch for a device has at most 2^31 pixels: lower batch_size.")
    codes = array.codes if array.codes.itemsize == 1 else array.codes.astype(np.int32)
    return array.segments.astype(np.int32), codes, array.values


def find_rows(ops: Operations, segments: Any, pixels: int) -> Any:
    """Each pixel's index into the result of `make_rows`."""
    starts, ends, bases, steps = (ops.as_index(segments[i]) for i in range(4))
    pixel = ops.arange(pixels)
    segment = ops.search_right(starts, pixel) - 1
    row = ops.take(bases, segment) + ops.take(steps, segment) * pixel
    return ops.where(pixel < ops.take(ends, segment), row, ops.zeros_like(row))


def make_rows(ops: Operations, layout: ArrayLayout, table: Any, codes: Any, values: Any) -> Any:
    """[row][channel], after one of zeros. `table` is the layout's, flat."""
    rows = values
    if coded := codes.shape[1]:
        looked_up = ops.take(table, ops.as_index(codes) * coded + ops.arange(coded))
        rows = ops.concatenate([looked_up, values], 1)
        if layout.encoding.zero_clears:
            rows = ops.where(rows[:, -1:] == 0, ops.zeros_like(rows), rows)
    return ops.concatenate([ops.zeros_like(rows[:1]), rows], 0)
