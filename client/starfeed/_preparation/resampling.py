"""Brings an image to the size of a data set that was resampled, as the daemon does its files."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._base.errors import ConfigError

PixelSize = float | Sequence[float] | None
Box = tuple[slice, ...]
Read = Callable[[Box], NDArray[np.float32]]

_PIXELS_AT_ONCE = 1 << 23
# As in kernels/plan/low_pass.h.
_LEAST_UNFILTERED_FACTOR = 0.7
_ROUNDING = 1e-9
_GREATEST_FACTOR = 20


def factors_for(preparation: Mapping[str, Any], pixel_size: PixelSize) -> Sequence[float]:
    dimensions, wanted = preparation["dimensions"], preparation.get("pixel_size")
    if pixel_size is None:
        factors: Sequence[float] | None = preparation.get("scale", [1] * dimensions)
        if factors is None:
            raise ConfigError(
                "the training images differ in their pixel size: pass this image's as pixel_size, "
                "in micrometres."
            )
        return factors
    if wanted is None:
        raise ConfigError("pixel_size is given, but the data has no data.pixel_size: remove it.")
    try:
        sizes = np.broadcast_to(np.array(pixel_size, float), dimensions).tolist()
        factors = [size / to if to else 1 for size, to in zip(sizes, wanted, strict=True)]
    except (TypeError, ValueError):
        factors = [math.nan]
    if not all(1 / _GREATEST_FACTOR <= factor <= _GREATEST_FACTOR for factor in factors):
        raise ConfigError(
            f"pixel_size is {pixel_size!r:.80}, for data of {wanted}: pass one number or "
            f"{dimensions}, in micrometres, within a factor of {_GREATEST_FACTOR} of those."
        )
    return factors


def _low_pass_offsets(step: float) -> NDArray[np.float64]:
    if step * _LEAST_UNFILTERED_FACTOR <= 1 + _ROUNDING:
        return np.zeros(1)
    count = math.ceil(step - _ROUNDING)
    return math.sqrt((step**2 - 1) / (count**2 - 1)) * (np.arange(count) - (count - 1) / 2)


def _mirrored(pixels: NDArray[np.intp], size: int) -> NDArray[np.intp]:
    folded = np.abs(pixels) % max(2 * size - 2, 1)
    return np.where(folded < size, folded, 2 * size - 2 - folded)


def _taps(size: int, count: int, part: slice) -> list[tuple[NDArray[np.intp], NDArray[np.float32]]]:
    """The old pixels and their weights, whose sum makes that part of the new ones."""
    step, new = size / count, np.arange(part.start, part.stop)
    offsets, taps = _low_pass_offsets(step), []
    for offset in offsets:
        fractions, before = np.modf((new + 0.5) * step - 0.5 + offset + size)
        for shift, weights in enumerate((1 - fractions, fractions)):
            pixels = _mirrored(before.astype(np.intp) - size + shift, size)
            taps.append((pixels, (weights / len(offsets)).astype(np.float32)))
    return taps


def resampled_shape(shape: Sequence[int], factors: Sequence[float]) -> tuple[int, ...]:
    return tuple(max(math.floor(n * f + 0.5), 1) for n, f in zip(shape, factors, strict=False))


def _resampled_slab(
    read: Read, shape: Sequence[int], new_shape: Sequence[int], box: Box
) -> NDArray[np.float32]:
    axes = [axis for axis, size in enumerate(new_shape) if size != shape[axis]]
    taps, needed = {axis: _taps(shape[axis], new_shape[axis], box[axis]) for axis in axes}, [*box]
    for axis in axes:
        pixels = np.array([each for each, _ in taps[axis]])
        needed[axis] = slice(int(pixels.min()), int(pixels.max()) + 1)
    values = read(tuple(needed))
    for axis in axes:
        old, start, spread = values, needed[axis].start, (-1, *[1] * (values.ndim - axis - 1))
        parts = (old.take(at - start, axis) * weights.reshape(spread) for at, weights in taps[axis])
        values = functools.reduce(operator.iadd, parts)
    return values


def resample_box(
    read: Read, shape: Sequence[int], new_shape: Sequence[int], box: Box
) -> NDArray[np.float32]:
    """One box of the resampled image, from as little of the old one at a time as is fast."""
    per_row = math.prod(part.stop - part.start for part in box[1:])
    per_row *= math.prod(max(old / new, 1) for old, new in zip(shape, new_shape, strict=False))
    rows, (first, *others) = max(int(_PIXELS_AT_ONCE / per_row), 1), box
    slabs = (slice(at, min(at + rows, first.stop)) for at in range(first.start, first.stop, rows))
    return np.concatenate([_resampled_slab(read, shape, new_shape, (s, *others)) for s in slabs])


def resample(values: NDArray[np.float32], factors: Sequence[float]) -> NDArray[np.float32]:
    """Along the first axes, one for each factor."""
    if (shape := resampled_shape(values.shape, factors)) == values.shape[: len(factors)]:
        return values
    return resample_box(values.__getitem__, values.shape, shape, tuple(slice(0, n) for n in shape))
