"""What a stream yields."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed.v1 import starfeed_pb2 as pb

FloatArray = NDArray[np.floating[Any]]


class Source(NamedTuple):
    """Where a sample was cut from."""

    name: str
    """The image's file name."""
    origin: tuple[int, ...]
    """The unaugmented window's first pixel; negative where the image is smaller than the patch."""
    frame: int = 0
    """Counts through the file's time points and, under a 2D patch, its planes."""


def read_source(message: pb.Source) -> Source:
    return Source(os.fsdecode(message.name), tuple(message.origin), message.frame)


class _Distances:
    dist_and_mask: FloatArray

    @property
    def dist(self) -> FloatArray:
        """(B, *patch/grid, rays), a view of `dist_and_mask`."""
        return self.dist_and_mask[..., :-1]

    @property
    def dist_mask(self) -> FloatArray:
        """(B, *patch/grid, 1), a view of `dist_and_mask`."""
        return self.dist_and_mask[..., -1:]


@dataclass(eq=False)
class Targets(_Distances):
    """What `Feed.targets` makes: these arrays of a `Batch`."""

    prob: FloatArray
    dist_and_mask: FloatArray
    prob_class: FloatArray | None = None


@dataclass(eq=False, repr=False)
class Batch(_Distances):
    """Writable arrays, channels last, that stay valid for as long as they are kept.

    With `shape_completion`, all but `labels` lack `completion_crop` pixels on each side.
    """

    index: int
    sources: tuple[Source, ...]
    image: FloatArray
    """(B, *patch, channels)"""
    prob: FloatArray
    """(B, *patch/grid, 1); -1 where the label is "ignore"."""
    dist_and_mask: FloatArray
    """(B, *patch/grid, rays + 1)"""
    labels: NDArray[np.int64] | None = None
    """(B, *patch), with `with_labels`: the augmented mask with its own ids, and -1 for "ignore"."""
    prob_class: FloatArray | None = None
    """(B, *patch/grid, classes + 1), with `n_classes`: one-hot, and -1 where it is not known."""

    def __repr__(self) -> str:
        arrays = (f"{k}={v.shape}" for k, v in vars(self).items() if isinstance(v, np.ndarray))
        return f"<Batch {self.index}: {', '.join(arrays)}>"
