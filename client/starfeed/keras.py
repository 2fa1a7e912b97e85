"""Batches as a Keras 3 `PyDataset`, on any of its back ends."""

import collections
from typing import Any

import keras

from starfeed._adapters import is_validation, keras_pair, stream_of
from starfeed._arguments import whole
from starfeed._batch import Batch
from starfeed._errors import ConfigError
from starfeed._feed import Feed
from starfeed._stream import Stream

__all__ = ["Dataset"]

# Before it trains, `fit` takes up to this many batches for their shapes, and calls that an epoch.
_MOST_PEEKS = 4


class Dataset(keras.utils.PyDataset):
    """Gives `image, (prob, dist_and_mask[, prob_class])`. `options` are those of `Feed.stream`.

    Training batches come in the stream's order whichever item is asked for, so Keras's shuffling
    neither repeats one nor defeats the prefetching. Validation batches are kept in memory.
    """

    stream: Stream

    def __init__(
        self, source: Feed | Stream, steps_per_epoch: int | None = None, **options: Any
    ) -> None:
        super().__init__()
        self.stream = stream_of(source, options)
        self._fixed = list(self.stream) if is_validation(self.stream) else None
        if self._fixed is not None:
            self._steps = len(self._fixed[:steps_per_epoch])
        elif steps_per_epoch is None:
            raise ConfigError("training has no end, so Keras needs one: pass steps_per_epoch.")
        else:
            self._steps = whole("steps_per_epoch", steps_per_epoch, 1)
        self._taken = 0
        self._since_epoch_end: list[Batch] | None = []  # None if they cannot be peeks.
        self._put_back: collections.deque[Batch] = collections.deque()
        self._has_begun = False

    def __len__(self) -> int:
        return self._steps

    def __getitem__(self, index: int) -> Any:
        if not 0 <= index < self._steps:
            raise IndexError(f"an epoch has {self._steps} batches")
        if self._fixed is not None:
            return keras_pair(self._fixed[index])
        batch = self._put_back.popleft() if self._put_back else next(self.stream, None)
        if batch is None:
            raise ConfigError("the stream has ended within an epoch: leave out its count.")
        self._taken += 1
        if self._since_epoch_end is not None:
            self._since_epoch_end.append(batch)
            if len(self._since_epoch_end) > _MOST_PEEKS:
                self._since_epoch_end = None
        return keras_pair(batch)

    def on_epoch_end(self) -> None:
        peeks = self._since_epoch_end or []
        if self._has_begun and len(peeks) >= self._steps:
            peeks = []
        self._has_begun = True
        self._put_back.extendleft(reversed(peeks))
        self._taken -= len(peeks)
        self._since_epoch_end = [] if not peeks and self._taken % self._steps == 0 else None
