"""A sequence of batches. It is a position and a recipe, so a broken call is simply opened again."""

import json
import sys
import threading
import time
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._api.batch import Batch, with_arrays
from starfeed._api.checkpoint import Shard, State, make_state
from starfeed._api.stats import Stats, StatsRecorder
from starfeed._cluster.prefetcher import Prefetcher
from starfeed._wire.unpack_numpy import as_dense
from starfeed.v1 import starfeed_pb2 as pb


class Stream:
    """An iterator of batches that are made ahead, in the background. `Feed.stream` makes one."""

    recipe: dict[str, Any]
    """The whole recipe, with defaults and `auto` resolved."""
    rays: NDArray[np.float32]
    """StarDist's: (n_rays, 2) steps as (y, x), or (n_rays, 3) as (z, y, x). Empty without it."""
    shapes: dict[str, tuple[int, ...]]
    """The shape of each array of a full batch."""
    dtypes: dict[str, str]
    """The type of each, by NumPy's name."""
    split: str
    fingerprint: str
    """Streams with the same fingerprint give the same bytes for the same index."""

    def __init__(self, feed: object, prefetcher: Prefetcher, shard: Shard) -> None:
        self._feed = feed  # Keeps a private daemon alive.
        self._prefetcher, self.split = prefetcher, prefetcher.split
        self._shard = shard
        self._position = 0
        self._lock = threading.Lock()
        self._closed = False
        self._has_ended = False
        self._is_packed = False
        self._recorder = StatsRecorder()
        try:
            opened = prefetcher.open()
            self._describe(opened)
            self._shard = shard.resumed(self.state())
            self._repeats = opened.HasField("batch_count")
            self._end = opened.batch_count if self._repeats else sys.maxsize
            self._indices = self._shard.indices(self._end)
            self._whole_pass = replace(shard, resume=None)
            prefetcher.prefetch(self._indices)
        except BaseException:
            self.close()
            raise

    @property
    def transport(self) -> str:
        """What is in use: "shm" or "grpc", or "mixed" among several daemons."""
        return self._prefetcher.group.transport

    @property
    def daemons(self) -> dict[str, int]:
        """How many batches have come from each address."""
        return dict(self._prefetcher.group.delivered)

    @property
    def augmenter_seconds(self) -> float:
        """How long the augmenter has been busy, as the mean over its workers."""
        return 0

    def _describe(self, opened: pb.Opened) -> None:
        self.fingerprint = opened.fingerprint
        self.recipe = json.loads(opened.recipe_json)
        self.rays = np.array(opened.rays, np.float32).reshape(-1, len(self.recipe["patch_size"]))
        self.dtypes = {array.name: array.dtype for array in opened.arrays}
        self.shapes = {array.name: tuple(array.shape) for array in opened.arrays}

    def _drop_calls(self) -> None:
        self._prefetcher.reset()

    def _take(self) -> Batch:
        index, sources, arrays = self._prefetcher.take(self._indices[self._position :])
        self._prefetcher.go_on_with(self._indices[self._position + 1 :])
        return with_arrays(Batch, arrays, index=index, sources=sources)

    def _keep_packed(self) -> None:
        """For a device that expands arrays itself, and takes them by `_next_as_received`."""
        with self._lock:
            self._is_packed = self._prefetcher.keeps_packed = True
            self._prefetcher.reset()  # What is in flight is dense.

    def __next__(self) -> Batch:
        batch = self._next_as_received()
        if self._is_packed:
            vars(batch).update({name: as_dense(array) for name, array in batch.arrays.items()})
        return batch

    def _next_as_received(self) -> Batch:
        asked = time.perf_counter()
        self._prefetcher.pool.check_process()
        with self._lock:
            try:
                if self._closed or self._position >= len(self._indices):
                    self._has_ended = True
                    raise StopIteration
                self._prefetcher.pool.check_usable()
                batch = self._take()
            except BaseException:
                self._drop_calls()
                raise
            self._recorder.add(len(batch.sources), asked, time.perf_counter())
            self._position += 1  # Last, so that Ctrl-C skips nothing.
            return batch

    def stats(self, reset: bool = False) -> Stats:
        """Returns the loop's rate, and the share of its time that it has waited in `next`.

        They are measured since the start, or since the last call with `reset`.
        """
        return self._recorder.read(reset)

    def state(self) -> State:
        """Returns a checkpoint, for `Feed.stream(resume=...)` under any `world_size`.

        It has JSON values, which are the same on all ranks that have taken as many batches.
        """
        index = int(self._shard.start) + self._position * int(self._shard.world_size)
        return make_state(index, self.split, self.recipe["batch_size"], self.fingerprint)

    def __iter__(self) -> "Stream":
        # So that one validation stream serves every epoch.
        if self._repeats and (self._position > 0 or self._has_ended):
            self.rewind()
        return self

    def rewind(self, start: int | None = None) -> None:
        """Goes back to the batch that `start` names, also if the stream was resumed.

        Args:
            start: A new one. The stream keeps its `count`, and its augmenter's workers.
        """
        if start is not None:
            self._whole_pass = replace(self._whole_pass, start=start)
        self._drop_calls()
        shard, indices = self._whole_pass, self._whole_pass.indices(self._end)
        self._shard, self._indices, self._position, self._has_ended = shard, indices, 0, False

    def __len__(self) -> int:
        """The batches that the stream yields in all, or in this pass over a held-out split."""
        if not self._repeats and self._shard.count is None:
            raise TypeError("a training stream without a count has no end, and so no len()")
        return len(self._indices)

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        """Ends the stream at once. Its batches stay valid."""
        self._closed = True
        self._feed = None
        self._prefetcher.close()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
