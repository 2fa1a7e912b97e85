"""Brings an image to the size of a data set that was resampled, as the daemon does its files."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._base.errors import ConfigError

PixelSize = float | Sequence[float] | None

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


def resample(values: NDArray[np.float32], factors: Sequence[float]) -> NDArray[np.float32]:
    """Along the first axes, one for each factor."""
    for axis, factor in enumerate(factors):
        size = values.shape[axis]
        count = max(math.floor(size * factor + 0.5), 1)
        if count == size:
            continue
        step = size / count
        offsets = _low_pass_offsets(step)
        old = np.moveaxis(values, axis, -1)
        new = np.zeros((*old.shape[:-1], count), np.float32)
        for offset in offsets:
            fractions, before = np.modf((np.arange(count) + 0.5) * step - 0.5 + offset + size)
            for shift, weights in enumerate((1 - fractions, fractions)):
                pixels = _mirrored(before.astype(np.intp) - size + shift, size)
                new += old[..., pixels] * (weights / len(offsets)).astype(np.float32)
        values = np.moveaxis(new, -1, axis)
    return np.ascontiguousarray(values)
