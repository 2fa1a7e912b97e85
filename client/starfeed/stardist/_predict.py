"""From an image as it is stored to objects at its own size."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from starfeed._base.errors import ConfigError
from starfeed._preparation import preparation
from starfeed._preparation.resampling import PixelSize
from starfeed.stardist._checks import check_is_model
from starfeed.stardist._records import preparation_of

Details = dict[str, Any]

_MOST_VALUES_AT_ONCE = 1 << 22
_REFUSED_OPTIONS = {"normalizer", "scale", "overlap_label", "return_labels", "return_predict"}


def input_options(model: Any, image: NDArray[Any]) -> dict[str, Any]:
    """Tiles cost their overlap, so only a large image gets them."""
    dimensions = model.config.n_dim
    tiles = [1] * image.ndim
    sides = [float(side) for side in image.shape[:dimensions]]
    while math.prod(sides) > _MOST_VALUES_AT_ONCE:
        longest = sides.index(max(sides))
        tiles[longest] += 1
        sides[longest] = image.shape[longest] / tiles[longest]
    axes = "ZYX"[-dimensions:] + "C" * (image.ndim > dimensions)
    return {"axes": axes, "n_tiles": tuple(tiles), "show_tile_progress": False}


def render(details: Details, shape: tuple[int, ...]) -> NDArray[np.int32]:
    """Object i gets the label i + 1, even if an earlier one is hidden. The likelier lies on top."""
    from stardist.geometry.geom2d import polygons_to_label_coord
    from stardist.geometry.geom3d import polyhedron_to_label

    if len(details["prob"]) == 0:
        return np.zeros(shape, np.int32)
    if len(shape) == 2:
        order = np.argsort(details["prob"], kind="stable")
        labels = polygons_to_label_coord(details["coord"][order], shape, labels=order)
    else:
        dist, points, rays = details["dist"], details["points"], details["rays"]
        labels = polyhedron_to_label(dist, points, rays, shape, details["prob"], verbose=False)
    return np.asarray(labels, np.int32)


def _rescale(details: Details, steps: NDArray[np.float64]) -> None:
    """A pixel's centre is not at its corner, so positions shift as well."""
    details["points"] = (details["points"] + 0.5) * steps - 0.5
    if "coord" in details:
        details["coord"] = (details["coord"] + 0.5) * steps[:, None] - 0.5
    else:
        details["rays"] = details["rays"].copy(scale=tuple(steps))
        details["rays_vertices"] = details["rays"].vertices


def prepare(model: Any, image: ArrayLike, axes: str | None = None, **options: Any) -> NDArray[Any]:
    """Returns what `starfeed.prepare` makes of an `image`, with its `axes` and `options`.

    `model` is one that `train` has trained, or its folder. Any other is a ConfigError.
    """
    return preparation.prepare(preparation_of(model), image, axes, **options)


def predict(
    model: Any,
    image: ArrayLike,
    axes: str | None = None,
    *,
    source: int | str | None = None,
    pixel_size: PixelSize = None,
    **options: Any,
) -> tuple[NDArray[np.int32], Details]:
    """Prepares an image as the model's training images were, and finds its objects.

    Args:
        model: A model that `train` has trained.
        image, axes, source, pixel_size: As for `starfeed.prepare`.
        **options: Those of `model.predict_instances`, such as `prob_thresh` and `n_tiles`.

    Returns:
        Labels of the image's own size, as (Z,) Y, X, and StarDist's details in the same pixels.
        Label i + 1 is the details' object i.

    Raises:
        Error: As `prepare` does, and a ConfigError for an option that would undo its work.
    """
    check_is_model(model)
    if refused := options.keys() & _REFUSED_OPTIONS:
        raise ConfigError(
            f"predict does not take {min(refused)}: remove it, or call model.predict_instances on "
            "starfeed.stardist.prepare(model, image)."
        )
    steps, image = preparation_of(model), np.asarray(image)
    prepared = preparation.prepare(steps, image, axes, source=source, pixel_size=pixel_size)
    shape = preparation.channels_last(steps, image, axes, source).shape[:-1]
    options = input_options(model, prepared) | options
    _, details = model.predict_instances(prepared, return_labels=False, **options)
    if prepared.shape[: len(shape)] != shape:
        _rescale(details, np.divide(shape, prepared.shape[: len(shape)]))
    return render(details, shape), details
