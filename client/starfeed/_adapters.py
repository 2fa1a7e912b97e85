"""What the frameworks' adapters share."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from starfeed._batch import Batch
from starfeed._errors import ConfigError
from starfeed._feed import Feed
from starfeed._stream import Stream

KERAS_TARGETS = ("prob", "dist_and_mask", "prob_class")


def stream_of(feed: Feed | Stream, options: Mapping[str, Any]) -> Stream:
    if isinstance(feed, Feed):
        return feed.stream(**options)
    if not isinstance(feed, Stream):
        raise ConfigError(f"a {type(feed).__name__} is no feed: use starfeed.local or connect.")
    if options:
        raise ConfigError(f"{min(options)} cannot change an open stream: pass the feed instead.")
    return feed


def whole_passes_of(feed: Feed | Stream, options: Mapping[str, Any]) -> Stream:
    """For a framework whose validation passes are all of one length, even after a checkpoint."""
    stream = stream_of(feed, options)
    if is_validation(stream):
        stream._rewind()
    return stream


def shared_out(
    feed: Feed | Stream, options: dict[str, Any], rank: int, world_size: int
) -> dict[str, Any]:
    """The options, with a framework's ranks where they name none. All get all of the validation."""
    if isinstance(feed, Feed) and options.get("split") != "validation":
        return {"rank": rank, "world_size": world_size} | options
    return options


def is_validation(stream: Stream) -> bool:
    return bool(stream.state()["split"] == "validation")


def keras_pair(batch: Batch) -> tuple[NDArray[Any], tuple[NDArray[Any], ...]]:
    """The input and the targets, as StarDist's losses take them."""
    targets = (getattr(batch, name) for name in KERAS_TARGETS)
    return batch.image, tuple(array for array in targets if array is not None)


def named_arrays(batch: Batch) -> dict[str, NDArray[Any]]:
    names = ("image", "prob", "dist", "dist_mask", "prob_class", "labels")
    return {name: array for name in names if (array := getattr(batch, name)) is not None}
