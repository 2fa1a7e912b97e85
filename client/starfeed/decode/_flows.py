"""From Cellpose's flows and foreground to objects."""

import numpy as np
from numpy.typing import ArrayLike

from starfeed._base.arguments import check_int, check_threshold
from starfeed._base.errors import DataError
from starfeed.decode._compiled import as_zyx, call, count_threads
from starfeed.decode._objects import Objects
from starfeed.decode._predictions import as_array, finite_rows, probabilities, with_channels

_LONGEST_MEAN_FLOW = 2


def cellpose(
    flows: ArrayLike,
    foreground: ArrayLike,
    *,
    prob_thresh: float = 0.5,
    prob_class: ArrayLike | None = None,
    min_size: int = 15,
    threads: int | None = None,
) -> Objects:
    """Finds the objects in one image's or volume's predictions, by following the flows.

    Args:
        flows: Vectors of about the length 1 for each pixel, with (Z,) Y, X as the last axis.
        foreground: The probabilities, with or without a last axis of length 1.
        prob_thresh: A pixel above this is foreground.
        prob_class: The classes' probabilities, with the background's first. An object gets the
            class with the highest sum.
        min_size: Objects with fewer pixels are dropped.
        threads: By default, one for each core. It does not change the result.

    Returns:
        The objects, in the order of their first pixels. A score is the mean of `foreground`.

    Raises:
        Error: As `stardist` does.
    """
    check_threshold("prob_thresh", prob_thresh)
    min_size = check_int("min_size", min_size, 0)
    flows = as_array("flows", flows)
    if (dimensions := flows.ndim - 1) not in (2, 3) or flows.shape[-1] != dimensions:
        raise DataError(
            f"flows has the shape {flows.shape}: pass one image's as Y, X, 2, or one volume's as "
            "Z, Y, X, 3."
        )
    foreground = probabilities("foreground", foreground, dimensions)
    shape = with_channels("flows", flows, foreground.shape, least=dimensions).shape[:-1]
    pixels = np.flatnonzero(foreground > prob_thresh)
    vectors = finite_rows("flows", flows, pixels)
    if np.einsum("ij,ij->", vectors, vectors) > _LONGEST_MEAN_FLOW**2 * len(pixels):
        raise DataError("the flows are far longer than 1: divide a Cellpose network's by 5.")
    labels, sums = np.zeros(shape, np.int32), np.zeros((len(pixels) // 3, 5))
    count = call(
        *("decode_flows", dimensions, as_zyx(shape, np.int32, z=1), pixels, len(pixels), vectors),
        *(foreground.take(pixels).astype(np.float32, copy=False), min_size),
        *(count_threads(threads), labels, sums),
    )
    areas, means = sums[:count, 0].astype(np.int64), sums[:count, 1:] / sums[:count, :1]
    classes = None
    if prob_class is not None:
        by_class = with_channels("prob_class", prob_class, shape, least=2)
        owners, columns = labels.take(pixels), finite_rows("prob_class", by_class, pixels).T[1:]
        votes = [np.bincount(owners, column, count + 1)[1:] for column in columns]
        classes = np.argmax(votes, axis=0) + 1
    return Objects(labels, means[:, 0].astype(np.float32), means[:, -dimensions:], areas, classes)
