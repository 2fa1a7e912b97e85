"""Batches as JAX arrays, moved to the device ahead of their use."""

import collections
import time
from typing import Any

import jax
import numpy as np

from starfeed._api.adapters import is_validation, split_distances, stream_of, with_ranks
from starfeed._api.batch import Batch
from starfeed._api.checkpoint import State
from starfeed._api.feed import Feed
from starfeed._api.stats import Stats, StatsRecorder
from starfeed._api.stream import Stream
from starfeed._base.arguments import check_int
from starfeed._base.errors import ConfigError
from starfeed._wire.encode_labels import narrowed

__all__ = ["Batches", "batches"]


class Batches:
    """An iterator of dicts, which `batches` makes."""

    stream: Stream

    def __init__(self, stream: Stream, sharding: Any, ahead: int) -> None:
        self.stream = stream
        self._sharding = sharding
        self._ahead = ahead
        self._ready: collections.deque[tuple[dict[str, jax.Array], int, State]] = (
            collections.deque()
        )
        self._state = stream.state()
        self._recorder = StatsRecorder()

    def _to_device(self, batch: Batch) -> dict[str, jax.Array]:
        arrays: dict[str, Any] = split_distances(batch.arrays)
        if batch.labels is not None and not jax.config.jax_enable_x64:
            arrays["labels"] = narrowed(batch.labels)
            if arrays["labels"].dtype == np.int64:
                raise ConfigError("the labels' ids need 64 bits: set jax_enable_x64.")
        if getattr(self._sharding, "is_fully_addressable", True):
            # Where JAX keeps the NumPy array's memory, it keeps the array and so its slot.
            return dict(jax.device_put(arrays, self._sharding))
        return {
            name: jax.make_array_from_process_local_data(self._sharding, array)
            for name, array in arrays.items()
        }

    def __next__(self) -> dict[str, jax.Array]:
        asked = time.perf_counter()
        while len(self._ready) <= self._ahead and (batch := next(self.stream, None)):
            self._ready.append((self._to_device(batch), len(batch.sources), self.stream.state()))
        if not self._ready:
            raise StopIteration
        arrays, patches, self._state = self._ready.popleft()
        self._recorder.add(patches, asked, time.perf_counter())
        return arrays

    def __iter__(self) -> "Batches":
        if is_validation(self.stream):
            self._ready.clear()
            iter(self.stream)
        return self

    def state(self) -> State:
        """Returns a checkpoint as a stream's, without the batches that wait on the device."""
        return self._state

    def stats(self, reset: bool = False) -> Stats:
        """Returns the rate and the waiting, as `Stream.stats` does; `reset` starts anew."""
        return self._recorder.read(reset)

    def close(self) -> None:
        """Ends the stream."""
        self._ready.clear()
        self.stream.close()


def batches(
    feed: Feed | Stream, *, sharding: Any = None, ahead: int = 2, **options: Any
) -> Batches:
    """Streams batches onto JAX's devices.

    Args:
        feed: A feed, or a stream that is open.
        sharding: A device or a `jax.sharding.Sharding`.
        ahead: How many batches wait there.
        **options: Those of `Feed.stream`. By default, each of JAX's processes is a rank.

    Returns:
        An iterator of dicts like `Batch.arrays`, with `dist` and `dist_mask` for `dist_and_mask`.

    Raises:
        Error: As `Feed.stream` does.
    """
    options = with_ranks(feed, options, jax.process_index(), jax.process_count())
    return Batches(stream_of(feed, options), sharding, check_int("ahead", ahead, 0, 64))
