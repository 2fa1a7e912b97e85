"""Batches as a `tf.data.Dataset`."""

import itertools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from starfeed._adapters import KERAS_TARGETS, is_validation, keras_pair, whole_passes_of
from starfeed._arguments import whole
from starfeed._feed import Feed
from starfeed._stream import Stream

__all__ = ["dataset"]


def _static_batch_size(stream: Stream) -> int | None:
    size: int = stream.recipe["batch_size"]
    ends_short = is_validation(stream) and stream.recipe["validation_patches"] % size != 0
    return None if ends_short else size


def _cardinality(stream: Stream, steps_per_epoch: int | None) -> int:
    if steps_per_epoch is not None:
        return whole("steps_per_epoch", steps_per_epoch, 1)
    try:
        return len(stream)
    except TypeError:
        return int(tf.data.INFINITE_CARDINALITY)


def dataset(
    feed: Feed | Stream, steps_per_epoch: int | None = None, **options: Any
) -> tf.data.Dataset:
    """Yields `image, (prob, dist_and_mask[, prob_class])`, with static shapes.

    `options` are those of `Feed.stream`. Each pass over the training split goes on where the last
    one stopped, and has `steps_per_epoch` batches, or else all of the stream's.
    """
    stream = whole_passes_of(feed, options)
    size = _static_batch_size(stream)
    specs = {
        name: tf.TensorSpec((size, *shape[1:]), stream.recipe["dtype"])
        for name, shape in stream.shapes.items()
    }
    signature = specs["image"], tuple(specs[name] for name in KERAS_TARGETS if name in specs)

    def one_pass() -> Iterator[Any]:
        return map(keras_pair, itertools.islice(stream, steps_per_epoch))

    batches = tf.data.Dataset.from_generator(one_pass, output_signature=signature)
    cardinality = _cardinality(stream, steps_per_epoch)
    return batches.apply(tf.data.experimental.assert_cardinality(cardinality)).prefetch(1)
