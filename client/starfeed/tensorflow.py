"""Batches as a `tf.data.Dataset`, or as tensors on a device."""

import itertools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from starfeed._api.adapters import keras_pair, keras_targets, stream_of, whole_passes_of
from starfeed._api.checkpoint import is_held_out
from starfeed._api.converted import ConvertedBatches
from starfeed._api.feed import Feed
from starfeed._api.stream import Stream
from starfeed._base.arguments import check_int
from starfeed._deliver import expansion
from starfeed._deliver.to_tensorflow import ToDevice, find_device

__all__ = ["batches", "dataset"]


def batches(
    feed: Feed | Stream, *, device: str | None = None, ahead: int = 2, **options: Any
) -> ConvertedBatches[tuple[Any, tuple[Any, ...]]]:
    """Streams batches onto a device. The targets cross packed, and are expanded there.

    Args:
        feed: A feed, or a stream that is open.
        device: Such as "/GPU:1". By default the first GPU, or else the CPU.
        ahead: How many batches wait there.
        **options: Those of `Feed.stream`.

    Returns:
        An iterator of `image, targets` as `dataset` gives them, for a training loop of your own.

    Raises:
        Error: As `Feed.stream` does.
    """
    found = find_device(device)
    packed = expansion.is_worth_packing(found.device_type)
    return ConvertedBatches(stream_of(feed, options), ToDevice(found), ahead, packed)


def _static_batch_size(stream: Stream) -> int | None:
    size: int = stream.recipe["batch_size"]
    ends_short = is_held_out(stream.split) and stream.recipe["validation_patches"] % size != 0
    return None if ends_short else size


def _cardinality(stream: Stream, steps_per_epoch: int | None) -> int:
    if steps_per_epoch is not None:
        return check_int("steps_per_epoch", steps_per_epoch, 1)
    try:
        return len(stream)
    except TypeError:
        return int(tf.data.INFINITE_CARDINALITY)


def dataset(
    feed: Feed | Stream, steps_per_epoch: int | None = None, **options: Any
) -> tf.data.Dataset:
    """Streams batches into `tf.data`. Each training pass goes on where the last one stopped.

    Args:
        feed: A feed, or a stream that is open.
        steps_per_epoch: The batches of a pass. By default, all of the stream's.
        **options: Those of `Feed.stream`.

    Returns:
        `image, targets` with static shapes, as `starfeed.keras.Dataset` gives them.

    Raises:
        Error: As `Feed.stream` does.
    """
    stream = whole_passes_of(feed, options)
    size = _static_batch_size(stream)
    specs = {
        name: tf.TensorSpec((size, *shape[1:]), stream.dtypes[name])
        for name, shape in stream.shapes.items()
    }
    signature = specs["image"], tuple(specs[name] for name in keras_targets(specs))

    def one_pass() -> Iterator[Any]:
        return map(keras_pair, itertools.islice(stream, steps_per_epoch))

    batches = tf.data.Dataset.from_generator(one_pass, output_signature=signature)
    cardinality = _cardinality(stream, steps_per_epoch)
    return batches.apply(tf.data.experimental.assert_cardinality(cardinality)).prefetch(1)
