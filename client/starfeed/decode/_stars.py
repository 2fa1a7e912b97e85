"""From StarDist's probabilities and distances to objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from starfeed._base.arguments import check_int, check_threshold
from starfeed._base.errors import ConfigError, DataError
from starfeed.decode._compiled import as_zyx, call, count_threads
from starfeed.decode._faces import faces_of
from starfeed.decode._objects import Objects, without_small
from starfeed.decode._predictions import as_array, finite_rows, probabilities, with_channels

_LONGEST_SIDE = 1 << 24


def _rays_and_faces(rays: Any, count: int, dimensions: int) -> tuple[NDArray[Any], NDArray[Any]]:
    faces: NDArray[Any]
    if dimensions == 2:
        numbers = np.arange(count)
        angles = 2 * np.pi * numbers / count
        vertices = np.stack([np.sin(angles), np.cos(angles)], axis=1)
        faces = np.stack([numbers, np.roll(numbers, -1), numbers], axis=1)
    else:
        vertices = np.asarray(getattr(rays, "vertices", () if rays is None else rays), float)
        if vertices.shape != (count, 3) or not (np.abs(vertices) < 2).all():
            raise ConfigError(
                f"dist has {count} channels, so a volume needs as many rays: pass rays=stream.rays."
                " For an image, pass the arrays without their batch axis."
            )
        faces = rays.faces if hasattr(rays, "faces") else faces_of(tuple(map(tuple, vertices)))
    checked = np.arange(count, dtype=np.int32)[faces].reshape(-1, 3)
    return as_zyx(vertices, np.float32), np.ascontiguousarray(checked)


def _sides(name: str, values: Any, dimensions: int) -> tuple[int, ...]:
    if np.shape(values) not in ((), (dimensions,)):
        raise ConfigError(f"{name} is {values!r:.80}: pass {dimensions} numbers.")
    return tuple(check_int(name, v, 1, _LONGEST_SIDE) for v in np.broadcast_to(values, dimensions))


def suppress(
    points: NDArray[Any],
    prob: NDArray[Any],
    dist: NDArray[Any],
    shape: tuple[int, ...],
    rays: Any,
    nms_thresh: float,
    threads: int | None = None,
    indices: NDArray[np.int64] | None = None,
) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int64]]:
    """Returns the labels, and which of the candidates each is, and its area.

    `points` lie within the image. `dist` has a row for each, or has them at the flat `indices`.
    """
    vertices, faces = _rays_and_faces(rays, dist.shape[-1], len(shape))
    order = np.argsort(-prob.astype(np.float32), kind="stable")
    rows = finite_rows("dist", dist, order if indices is None else indices[order])
    labels, areas = np.zeros(shape, np.int32), np.zeros(len(order), np.int64)
    call(
        *("decode_stars", len(shape), as_zyx(shape, np.int32, z=1)),
        *(vertices, len(vertices), faces, len(faces), as_zyx(points, np.int32)[order], len(order)),
        *(rows, float(nms_thresh), count_threads(threads), labels, areas),
    )
    return labels, order[areas > 0], areas[areas > 0]


def stardist(
    prob: ArrayLike,
    dist: ArrayLike,
    grid: int | Sequence[int] = 1,
    *,
    prob_thresh: float = 0.5,
    nms_thresh: float = 0.3,
    rays: Any = None,
    prob_class: ArrayLike | None = None,
    shape: Sequence[int] | None = None,
    border: int = 2,
    min_size: int = 0,
    threads: int | None = None,
) -> Objects:
    """Finds the objects in one image's or volume's predictions, as StarDist does.

    Args:
        prob: The probabilities, as (Z,) Y, X, with or without a last axis of length 1.
        dist: The distances in the image's pixels, with the rays as the last axis.
        grid: How many of the image's pixels lie between two predictions, along each axis.
        prob_thresh: A prediction above this is a candidate.
        nms_thresh: Of two candidates that share more than this of the smaller, the likelier stays.
        rays: For a volume, the stream's `rays`, or StarDist's own object.
        prob_class: The classes' probabilities, with the background's first.
        shape: The image's, if the grid does not divide it.
        border: So many predictions along each edge are no candidates, as in StarDist.
        min_size: Objects with fewer pixels are dropped.
        threads: By default, one for each core. It does not change the result.

    Returns:
        The objects, the likeliest first. Where two overlap, the likelier lies on top.

    Raises:
        Error: A DataError for an array, a ConfigError for another argument, and Unavailable where
            the compiled decoders are not installed.
    """
    check_threshold("prob_thresh", prob_thresh)
    check_threshold("nms_thresh", nms_thresh)
    border, min_size = check_int("border", border, 0), check_int("min_size", min_size, 0)
    dist = as_array("dist", dist)
    if (dimensions := dist.ndim - 1) not in (2, 3):
        raise DataError(f"dist has the shape {dist.shape}: pass one image's, as (Z,) Y, X, rays.")
    prob = probabilities("prob", prob, dimensions)
    dist = with_channels("dist", dist, prob.shape, least=dimensions + 1)
    steps = np.array(_sides("grid", grid, dimensions))
    size = _sides("shape", steps * prob.shape if shape is None else shape, dimensions)
    if tuple(-(-np.array(size) // steps)) != prob.shape:
        raise ConfigError(
            f"an image of the shape {size} has no predictions of the shape {prob.shape} under the "
            f"grid {grid}: correct the grid, or cut the padding off the predictions."
        )

    is_candidate = np.zeros(prob.shape, bool)
    # A thin stack keeps its middle.
    inner = tuple(slice(cut := min(border, (side - 1) // 2), side - cut) for side in prob.shape)
    is_candidate[inner] = prob[inner] > prob_thresh
    indices = np.flatnonzero(is_candidate)
    at = np.unravel_index(indices, prob.shape)
    points, scores = np.stack(at, axis=1) * steps, prob[at].astype(np.float32)
    labels, kept, areas = suppress(points, scores, dist, size, rays, nms_thresh, threads, indices)
    classes = None
    if prob_class is not None:
        by_class = with_channels("prob_class", prob_class, prob.shape, least=2)
        classes = finite_rows("prob_class", by_class, indices[kept])[:, 1:].argmax(axis=1) + 1
    objects = Objects(labels, scores[kept], points[kept].astype(float), areas, classes)
    return without_small(objects, min_size)
