"""Calls an augmenter on one patch, and checks what it returns."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._base.errors import ConfigError, DataError
from starfeed._wire.encode_labels import Runs, find_runs, narrowed

Augmenter = Callable[[Any, Any], tuple[Any, Any]]
Finish = Callable[[], tuple[NDArray[Any], list[Runs]]]
"""Waits for a batch's images and labels. It must be called, once."""

_LARGEST_HALF = float(np.finfo(np.float16).max)
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def _within_float16(values: Any, before: float, source: str) -> Any:
    """What the recipe's own steps push beyond the range stops there, as without an augmenter."""
    reach = float(np.abs(values).max())
    if reach > max(_LARGEST_HALF, before):
        raise ConfigError(
            f"dtype float16 ends at {_LARGEST_HALF:g}, but the augmenter takes a patch of {source} "
            f"to {reach:g}: use float32, or have it return smaller values."
        )
    return np.clip(values, -_LARGEST_HALF, _LARGEST_HALF) if reach > _LARGEST_HALF else values


def _check_values(values: NDArray[Any], source: str) -> None:
    if values.dtype.kind not in "buif":
        raise DataError(f"the augmenter returned an image of {values.dtype}: return real numbers.")
    # A NaN fails both comparisons.
    if not (float(values.min()) >= -_LARGEST_FLOAT and float(values.max()) <= _LARGEST_FLOAT):
        raise DataError(
            f"the augmenter returned NaN or infinite pixels for a patch of {source}: have it "
            "return finite float32 values. A normalised image has values below 0, so clip it "
            "before a power or a logarithm. An empty patch has a range of 0, so do not divide by "
            "that."
        )


def _with_ignored(new: NDArray[Any], old: NDArray[Any]) -> NDArray[Any]:
    """A cast to an unsigned type, as for OpenCV, turns -1 into an id."""
    if new.dtype.kind != "u" or old.min() >= 0:
        return new
    wrapped = np.iinfo(new.dtype).max
    if (old == wrapped).any():
        raise DataError(
            f'the augmenter returned {new.dtype} labels, in which "ignore" (-1) and the id '
            f"{wrapped} are the same: return int32 labels."
        )
    return np.where(new == wrapped, -1, new.astype(np.int64))


def apply(
    augmenter: Augmenter, image: NDArray[Any], labels: NDArray[Any], source: str, out: NDArray[Any]
) -> Runs:
    """Writes the middle of the new image to `out`, which a target may have cropped."""
    before = float(np.abs(image).max()) if out.dtype == np.float16 else None
    given = image[..., 0] if image.shape[-1] == 1 else image
    try:
        result = augmenter(given, narrowed(labels))
    except StopIteration as error:  # It would pass for the stream's end.
        raise DataError("the augmenter raised StopIteration: have it return (x, y).") from error
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise DataError(f"the augmenter returned a {type(result).__name__}: return (x, y).")
    x, y = map(np.asarray, result)
    if x.shape not in (given.shape, image.shape) or y.shape != labels.shape:
        raise DataError(
            f"the augmenter turned the shapes {given.shape} and {labels.shape} into {x.shape} "
            f"and {y.shape}: have it keep them. Quarter turns need a square patch."
        )
    sizes = zip(image.shape, out.shape, strict=True)
    x = x.reshape(image.shape)[tuple(slice((a - b) // 2, (a + b) // 2) for a, b in sizes)]
    _check_values(x, source)
    out[...] = x if before is None else _within_float16(x, before, source)
    return find_runs("the augmenter's labels", _with_ignored(y, labels))
