"""What the frameworks' adapters share."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._api.batch import Batch
from starfeed._api.checkpoint import is_held_out
from starfeed._api.feed import Feed, check_feed
from starfeed._api.stream import Stream
from starfeed._base.errors import ConfigError


def stream_of(feed: Feed | Stream, options: Mapping[str, Any]) -> Stream:
    if not isinstance(feed, Stream):
        return check_feed(feed).stream(**options)
    if options:
        raise ConfigError(f"{min(options)} cannot change an open stream: pass the feed instead.")
    return feed


def whole_passes_of(feed: Feed | Stream, options: Mapping[str, Any]) -> Stream:
    """For a framework whose validation passes are all of one length, even after a checkpoint."""
    stream = stream_of(feed, options)
    if is_held_out(stream.split):
        stream.rewind()
    return stream


def with_ranks(
    feed: Feed | Stream, options: dict[str, Any], rank: int, world_size: int
) -> dict[str, Any]:
    """The options, with a framework's ranks where they name none. All get all of the validation."""
    if isinstance(feed, Feed) and not is_held_out(options.get("split", "train")):
        return {"rank": rank, "world_size": world_size} | options
    return options


def keras_targets(names: Iterable[str]) -> list[str]:
    """In the daemon's order: the targets' arrays, layers and views, or else the labels."""
    others = [name for name in names if name != "image"]
    return [name for name in others if name != "labels"] or others


def dataset_numbers(batch: Batch) -> NDArray[np.int64]:
    return np.array([source.dataset_number for source in batch.sources], np.int64)


def keras_pair(batch: Batch) -> tuple[NDArray[Any], tuple[NDArray[Any], ...]]:
    arrays = batch.arrays
    return batch.image, tuple(arrays[name] for name in keras_targets(arrays))


def split_distances(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """With `dist` and `dist_mask`, as views, in place of `dist_and_mask`."""
    named: dict[str, Any] = {}
    for name, array in arrays.items():
        if name == "dist_and_mask":
            named |= {"dist": array[..., :-1], "dist_mask": array[..., -1:]}
        else:
            named[name] = array
    return named
