"""Batches as a Keras 3 `PyDataset`, on any of its back ends."""

import traceback
from typing import Any

import keras

from starfeed._api.adapters import keras_pair, whole_passes_of, with_ranks
from starfeed._api.batch import Batch
from starfeed._api.checkpoint import is_held_out
from starfeed._api.feed import Feed
from starfeed._api.stream import Stream
from starfeed._base.arguments import check_int
from starfeed._base.errors import ConfigError

__all__ = ["Dataset"]

# In these functions Keras takes batches for their shapes alone. Its public hooks do not tell those
# from the ones that it trains on. If they get other names, a few batches are skipped.
_SHAPE_READERS = ("get_tf_dataset", "_symbolic_build", "_maybe_symbolic_build")


def _is_asked_for_shapes() -> bool:
    return any(frame.f_code.co_name in _SHAPE_READERS for frame, _ in traceback.walk_stack(None))


def _data_shard() -> tuple[int, int]:
    """This process's, and their count. Processes that hold one replica need the same batches."""
    spread = keras.distribution.distribution()
    if hasattr(spread, "num_data_shards"):  # From Keras 3.16 on.
        return spread.data_shard_id, spread.num_data_shards
    if spread is None or keras.backend.backend() != "jax":
        return 0, 1
    import jax

    mesh = spread.device_mesh
    axis = getattr(spread, "batch_dim_name", None) or getattr(spread, "_batch_dim_name", None)
    shards = min(mesh.shape[mesh.axis_names.index(axis) if axis else 0], jax.process_count())
    return jax.process_index() * shards // jax.process_count(), shards


class Dataset(keras.utils.PyDataset):
    """Gives `image, targets`: for StarDist `(prob, dist_and_mask[, prob_class])`, or `(labels,)`.

    Training batches come in the stream's order whichever item is asked for, so Keras's shuffling
    neither repeats one nor defeats the prefetching. Validation batches are kept in memory.

    Args:
        feed: A feed, or a stream that is open.
        steps_per_epoch: The batches of an epoch. Training needs it.
        **options: Those of `Feed.stream`.

    Raises:
        Error: As `Feed.stream` does.
    """

    stream: Stream

    def __init__(
        self, feed: Feed | Stream, steps_per_epoch: int | None = None, **options: Any
    ) -> None:
        super().__init__()
        # Keras shares items out among its processes by their index, which means nothing here.
        self.stream = whole_passes_of(feed, with_ranks(feed, options, *_data_shard()))
        self._fixed = list(self.stream) if is_held_out(self.stream.split) else None
        if self._fixed is not None:
            self._steps = len(self._fixed[:steps_per_epoch])
        elif steps_per_epoch is None:
            raise ConfigError("training has no end, so Keras needs one: pass steps_per_epoch.")
        else:
            self._steps = check_int("steps_per_epoch", steps_per_epoch, 1)
        self._unused: Batch | None = None

    def __len__(self) -> int:
        return self._steps

    def __getitem__(self, index: int) -> Any:
        if not 0 <= index < self._steps:
            raise IndexError(f"an epoch has {self._steps} batches")
        if self._fixed is not None:
            return keras_pair(self._fixed[index])
        batch = self._unused or next(self.stream, None)
        if batch is None:
            raise ConfigError("the stream has ended within an epoch: leave out its count.")
        self._unused = batch if _is_asked_for_shapes() else None
        return keras_pair(batch)
