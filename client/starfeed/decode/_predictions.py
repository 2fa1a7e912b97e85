"""Checks the arrays that a decoder is given."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from starfeed._base.errors import DataError

_SLACK = 0.01  # Interpolation may overshoot.


def as_array(name: str, values: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except (RuntimeError, TypeError, ValueError) as error:  # Such as a GPU's tensor.
        raise DataError(f"{name} is not an array ({error}): pass a NumPy array.") from None
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} has the type {array.dtype}: pass an array of numbers.")
    return array


def with_channels(name: str, values: ArrayLike, shape: tuple[int, ...], least: int) -> NDArray[Any]:
    array = as_array(name, values)
    if array.shape[:-1] != shape or array.shape[-1] < least:
        raise DataError(
            f"{name} has the shape {array.shape}, but the probabilities have {shape}: pass those "
            f"of one image, with {least} or more channels as the last axis."
        )
    return array


def probabilities(name: str, values: ArrayLike, dimensions: int) -> NDArray[Any]:
    """Without an axis of channels. A target's -1, for "ignore", may be among them."""
    array = as_array(name, values)
    if array.ndim == dimensions + 1 and array.shape[-1] == 1:
        array = array[..., 0]
    least, most = array.min(initial=0), array.max(initial=0)
    if not (least >= -1 - _SLACK and most <= 1 + _SLACK):
        raise DataError(
            f"{name} has values from {least:g} to {most:g}: pass probabilities, such as the "
            "sigmoid of a network's logits."
        )
    return array


def finite_rows(name: str, array: NDArray[Any], indices: NDArray[np.int64]) -> NDArray[np.float32]:
    """The channels of the pixels with those flat indices."""
    if array.flags.c_contiguous:
        rows = array.reshape(-1, array.shape[-1]).take(indices, axis=0)
    else:  # Reshaping would copy all of it.
        rows = array[np.unravel_index(indices, array.shape[:-1])]
    rows = np.ascontiguousarray(rows, np.float32)
    if not np.isfinite([rows.min(initial=0), rows.max(initial=0)]).all():
        raise DataError(f"{name} has NaN or infinite values: train again, at a lower rate.")
    return rows
