"""What a decoder gives."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed.decode._compiled import as_zyx, call


@dataclass(frozen=True, eq=False, repr=False)
class Objects:
    """The objects of one image. Item i of each list is the object with the label i + 1."""

    labels: NDArray[np.int32]
    """At the image's size, with 0 for the background."""
    scores: NDArray[np.float32]
    """How sure the network is of each, from 0 to 1."""
    centres: NDArray[np.float64]
    """As (Z,) Y, X. The first pixel's centre is at 0."""
    areas: NDArray[np.int64]
    """Their numbers of pixels."""
    classes: NDArray[np.int64] | None = None
    """From 1, if the decoder was given `prob_class`."""

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"<Objects: {len(self)} in {'x'.join(map(str, self.labels.shape))} pixels>"

    @functools.cached_property
    def outlines(self) -> list[list[NDArray[np.float64]]]:
        """For each object, the rings that run along the edges of its pixels.

        A ring is an array of corners, in the coordinates of `centres`. It runs clockwise around a
        piece, and the other way around a hole. In a volume, each plane has its own rings.
        """
        labels, shape = np.ascontiguousarray(self.labels, np.int32), self.labels.shape
        rows = np.empty((0, 4), np.int32)
        arguments = "trace_outlines", labels, as_zyx(shape, np.int32, z=1)
        rows = np.empty((call(*arguments, rows, 0), 4), np.int32)
        call(*arguments, rows, len(rows))
        starts = np.flatnonzero(rows[:, 0])
        corners = (rows[:, 1:] - [0, 0.5, 0.5])[:, -len(shape) :]
        outlines: list[list[NDArray[np.float64]]] = [[] for _ in range(len(self))]
        for label, ring in zip(rows[starts, 0], np.split(corners, starts)[1:], strict=True):
            outlines[label - 1].append(ring)
        return outlines


def without_small(objects: Objects, min_size: int) -> Objects:
    if (is_kept := objects.areas >= min_size).all():
        return objects
    numbers: NDArray[Any] = np.append(0, is_kept.cumsum() * is_kept).astype(np.int32)
    lists = objects.scores, objects.centres, objects.areas, objects.classes
    kept: list[Any] = [None if each is None else each[is_kept] for each in lists]
    return Objects(numbers[objects.labels], *kept)
