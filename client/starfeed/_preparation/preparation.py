"""Does to an image what the daemon does to its files, so that a model predicts on the same."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from starfeed._base.errors import ConfigError, DataError
from starfeed._preparation.resampling import PixelSize, factors_for, resample

# The daemon's `preparation_json`, with "dimensions" and "n_channels".
Preparation = Mapping[str, Any]

SourceChoice = int | str | None

_SHARE_OF_HOT_PIXELS = 0.001
_ONLY_OF_FILES = ("name", "channel_files")


def source_options(preparation: Preparation, source: SourceChoice) -> Mapping[str, Any]:
    """The preparation, with what that source has of its own."""
    sources: list[Mapping[str, Any]] = preparation["sources"]
    unnamed = [{k: v for k, v in each.items() if k not in _ONLY_OF_FILES} for each in sources]
    names = [each.get("name", number) for number, each in enumerate(sources)]
    if source is None and all(options == unnamed[0] for options in unnamed):
        source = 0
    if isinstance(source, str) and source in names:
        source = names.index(source)
    if source is None or isinstance(source, str) or source not in range(len(sources)):
        choices = (f"source={name!r} for {each}" for name, each in zip(names, unnamed, strict=True))
        raise ConfigError(
            f"say which of the data's sources the image is like: pass {'; '.join(choices)}. On "
            "the command line, that is --source."
        )
    return {**preparation, **sources[source]}


def class_names_of(preparation: Preparation, count: int) -> tuple[str, ...]:
    """A class without a name has its number."""
    names = preparation.get("class_names", ())
    return tuple(names[i] if i < len(names) else str(i + 1) for i in range(count))


def channels_last(
    preparation: Preparation, image: ArrayLike, axes: str | None, source: SourceChoice
) -> NDArray[Any]:
    """A view of the stored image, as (Z,) Y, X, C."""
    image, dimensions = np.asarray(image), preparation["dimensions"]
    if image.dtype.kind not in "buif" or image.size == 0:
        raise DataError(f"the image is {image.dtype} of the shape {image.shape}: pass its pixels.")
    spatial = "ZYX"[-dimensions:]
    if axes is None and (in_files := source_options(preparation, source)["axes"]):
        frames = "T" if dimensions == 3 else "TZ"
        configured = "".join(axis for axis in in_files if axis not in frames)
        axes = configured if len(configured) == image.ndim else None
    if axes is None:
        # A stack, or an image with its channels first, would be misread.
        trails = image.ndim == dimensions + 1 and image.shape[-1] < min(image.shape[-3:-1])
        axes = spatial + "C" * trails
    axes = axes.upper().replace("S", "C")
    if len(axes) != image.ndim or sorted(axes.replace("C", "", 1)) != sorted(spatial):
        raise DataError(
            f"an image of the shape {image.shape} is not {axes}, or is not one {dimensions}D "
            f"image: pass one at a time, and its axes, e.g. axes='C{spatial}'."
        )
    if "C" not in axes:
        image, axes = image[..., None], axes + "C"
    return image.transpose([axes.index(axis) for axis in spatial + "C"])


def _pick_channels(
    image: NDArray[Any], picked: list[int] | str | None, wanted: int
) -> NDArray[Any]:
    count = image.shape[-1]
    if isinstance(picked, str):
        image = _pick_channels(image, None, 1 if count < 3 else 3)
        return np.repeat(image, 3, axis=-1) if picked == "rgb" and count < 3 else image
    if picked is not None and max(picked) < count:
        return image[..., picked]
    if picked is None and count == wanted:
        return image
    has_alpha = count == wanted + 1 and count in (2, 4) and image.dtype.kind == "u"
    if picked is None and has_alpha and (image[..., -1] == np.iinfo(image.dtype).max).all():
        return image[..., :-1]
    needed = f"has {wanted}" if picked is None else f"takes the channels {picked}"
    raise DataError(f"the image has {count} channel(s), but the data {needed}: pass one like it.")


def _percentiles(values: NDArray[np.float32], *percents: float) -> list[np.float32]:
    """NumPy would interpolate in float32."""
    positions = np.array(percents) / 100 * (values.size - 1)
    below = positions.astype(np.intp)
    above = np.minimum(below + 1, values.size - 1)
    ranked = np.partition(values, [*below, *above], axis=None)
    low, high = ranked[below].astype(np.float64), ranked[above].astype(np.float64)
    return list((low + (high - low) * (positions - below)).astype(np.float32))


def _normalise(values: NDArray[np.float32], settings: Mapping[str, Any]) -> None:
    low, high = _percentiles(values, settings["pmin"], settings["pmax"])
    if low == high:
        low, high = values.min(), values.max()
    values -= low
    values /= high - low if high > low else 1


def check_scale(values: NDArray[Any], stored: np.dtype[Any], preparation: Preparation) -> None:
    """Percentiles adapt to an image, but a divisor fits only values on the data's scale."""
    divisor = preparation["normalize"]["divide_by"]
    # A record of version 1 lacks it, and only these two divisors tell.
    usual = preparation.get("largest_value", divisor if divisor in (255, 65535) else None)
    if not usual:
        return
    peak, limit = max(float(values.max()), -float(values.min())), 4 * max(usual, divisor)
    problem = (
        f"the image is {stored} and reaches {peak:g}, but the training images reach {usual:g}, "
        f"and data.normalize only divides by {divisor:g}: scale the image as those are."
    )
    is_unit = stored.kind in "bf" and 0 < peak <= 1 and usual > 16
    is_narrower = stored == np.uint8 and usual > 4 * 255
    if is_unit or is_narrower:
        raise DataError(f"{problem} If it is on their scale, and only dark, pass it as uint16.")
    if peak > limit:
        if np.mean(np.abs(values) > limit) > _SHARE_OF_HOT_PIXELS:
            raise DataError(f"{problem} If it is on their scale, clip it at {limit:g}.")
        warnings.warn(problem, stacklevel=3)


def normalised(
    preparation: Preparation, image: ArrayLike, axes: str | None, source: SourceChoice
) -> NDArray[np.float32]:
    """At its own size, and with an axis of channels."""
    options = source_options(preparation, source)
    stored = channels_last(preparation, image, axes, source)
    stored = _pick_channels(stored, options["channels"], preparation["n_channels"])
    values = stored.astype(np.float32, order="C")
    if not (finite := np.isfinite(values)).all():
        if options["nan"] is None:
            raise DataError("the image has NaN or infinite pixels: replace them, or set data.nan.")
        values[~finite] = options["nan"]
    if options["channels"] == "grey":
        values = values.mean(axis=-1, keepdims=True, dtype=np.float64).astype(np.float32)
    settings = options["normalize"]
    if "divide_by" in settings:
        check_scale(values, stored.dtype, options)
        values /= np.float32(settings["divide_by"])
    else:
        for group in [values] if settings["joint"] else np.moveaxis(values, -1, 0):
            _normalise(group, settings)
    return values


def prepare(
    preparation: Preparation,
    image: ArrayLike,
    axes: str | None = None,
    *,
    source: SourceChoice = None,
    pixel_size: PixelSize = None,
) -> NDArray[np.float32]:
    """Picks an image's channels, normalises and resamples it, as the daemon does with files.

    Args:
        preparation: A feed's or a run's `preparation`, which is JSON values.
        image: One image, as it is stored.
        axes: The image's. By default `data.axes`, or else any channels come last.
        source: Which of `data.sources` the image is like, by name or number, where those differ.
        pixel_size: The image's, in micrometres or as (Z,) Y, X, for `data.pixel_size`. By
            default it is that of the training files, if they agree.

    Returns:
        Its pixels, with the channels last unless there is only one.

    Raises:
        DataError: Its axes, channels or values do not fit the data's. Without percentiles, the
            values must be on the data's scale.
        ConfigError: `source` or `pixel_size` is needed.
    """
    if not (isinstance(preparation, Mapping) and "sources" in preparation):
        raise ConfigError(
            "preparation must be a feed's: pass feed.preparation, and then the image."
        )
    factors = factors_for(source_options(preparation, source), pixel_size)
    values = resample(normalised(preparation, image, axes, source), factors)
    return values[..., 0] if values.shape[-1] == 1 else values
