"""A stream's arrays as the daemon describes them, checked before any is allocated or mapped."""

import json
import math
import os
from typing import Any, NamedTuple

import numpy as np

from starfeed.v1 import starfeed_pb2 as pb

_MAX_PREFETCH = 64
_MAX_BYTES = 1 << 40
_DTYPES = ("float32", "float16", "uint8", "int32", "int64")


class Malformed(Exception):
    """Names what the daemon sent."""


def expect(holds: Any, otherwise: str) -> None:
    if not holds:
        raise Malformed(otherwise)


class Source(NamedTuple):
    """Where a sample was cut from."""

    name: str
    """The image's file name."""
    origin: tuple[int, ...]
    """The unaugmented window's first pixel; negative where the image is smaller than the patch."""
    frame: int = 0
    """Counts through the file's time points and, under a 2D patch, its planes."""
    dataset: str = ""
    """Its source's name, or "synthetic" for generated cells, whose `name` is their look."""
    dataset_number: int = 0
    """The place of that in `Feed.datasets`."""


class ReceivedBatch(NamedTuple):
    number: int
    sources: tuple[Source, ...]
    arrays: dict[str, Any]
    """NumPy's, or any of them a PackedArray if the request keeps those."""


class ArrayLayout:
    def __init__(self, array: pb.Array) -> None:
        expect(array.dtype in _DTYPES, "an unknown dtype")
        self.dtype = np.dtype(array.dtype)
        self.shape = tuple(array.shape[1:])
        """Of one sample."""
        self.encoding = encoding = array.encoding
        fits = len(self.shape) >= 2 and encoding.channels in (1, self.shape[-1])
        expect(fits, "an array of an impossible shape")
        self.pixels = math.prod(self.shape if encoding.channels == 1 else self.shape[:-1])
        size = math.prod(array.shape) * self.dtype.itemsize
        expect(size <= _MAX_BYTES and 0 < self.pixels < 1 << 32, "an array of an impossible size")
        self.place = range(array.offset, array.offset + size)
        """Where a full batch's array lies in a slot."""
        row = max(encoding.table_channels, 1)
        expect(len(encoding.table) % (row * self.dtype.itemsize) == 0, "a broken table")
        self.table = np.frombuffer(encoding.table, self.dtype).reshape(-1, row)
        self.is_mostly_zeros = bool(encoding.spans and encoding.codes)
        """Such an array is large, and quick to write over an earlier one."""


class Layout:
    def __init__(self, request: pb.Open, opened: pb.Opened) -> None:
        self.arrays = {array.name: ArrayLayout(array) for array in opened.arrays}
        expect("image" in self.arrays, "no image")
        expect("labels" in self.arrays or not request.with_labels, "no labels")
        self.batch_size = opened.arrays[0].shape[0]
        sizes = [array.shape[0] for array in opened.arrays]
        expect(sizes == [self.batch_size or None] * len(self.arrays), "arrays that disagree")
        self.batch_bytes = sum(len(array.place) for array in self.arrays.values())
        self._dimensions = len(self.arrays["image"].shape) - 1
        most = request.prefetch or _MAX_PREFETCH
        expect(0 < opened.prefetch <= most, "an impossible prefetch")
        self._samples = json.loads(opened.recipe_json).get("validation_patches")
        if opened.HasField("batch_count"):
            expect(opened.batch_count == -(-self._samples // self.batch_size), "a wrong length")
        else:
            self._samples = math.inf
        if opened.HasField("shared_memory"):
            self._check_slots(opened.shared_memory, opened.prefetch)

    def _check_slots(self, offer: pb.SharedMemory, prefetch: int) -> None:
        expect(prefetch + 2 <= offer.slots <= 2 * _MAX_PREFETCH, "an impossible count of slots")
        end = 0
        for place in (array.place for array in self.arrays.values()):
            expect(place.start >= end and place.start % 64 == 0, "arrays that overlap")
            end = place.stop
        expect(end <= offer.slot_bytes <= self.batch_bytes + 4096, "arrays that do not fit a slot")

    def read_sources(self, sources: list[pb.Source], index: int, given: int) -> tuple[Source, ...]:
        """`given` counts the labels that were sent for the batch."""
        count = given or min(self.batch_size, self._samples - index * self.batch_size)
        expect(len(sources) == count, "a wrong count of samples")
        expect(all(len(s.origin) == self._dimensions for s in sources), "a wrong origin")
        return tuple(
            Source(os.fsdecode(s.name), tuple(s.origin), s.frame, s.dataset, s.dataset_number)
            for s in sources
        )
