"""Batches as JAX arrays, moved to the device ahead of their use."""

from typing import Any

import jax

from starfeed._api.adapters import stream_of, with_ranks
from starfeed._api.converted import ConvertedBatches
from starfeed._api.feed import Feed
from starfeed._api.stream import Stream
from starfeed._deliver import expansion
from starfeed._deliver.to_jax import ToDevice

__all__ = ["batches"]


def batches(
    feed: Feed | Stream, *, sharding: Any = None, ahead: int = 2, **options: Any
) -> ConvertedBatches[dict[str, jax.Array]]:
    """Streams batches onto JAX's devices. The targets cross packed, and are expanded there.

    Args:
        feed: A feed, or a stream that is open.
        sharding: A device or a `jax.sharding.Sharding`.
        ahead: How many batches wait there.
        **options: Those of `Feed.stream`. By default, each of JAX's processes is a rank.

    Returns:
        An iterator of dicts like `Batch.arrays`, with `dist` and `dist_mask` for `dist_and_mask`.
        Their `dataset` has each sample's place in `Feed.datasets`.

    Raises:
        Error: As `Feed.stream` does.
    """
    options = with_ranks(feed, options, jax.process_index(), jax.process_count())
    convert = ToDevice(sharding)
    # JAX joins the batches of several processes only from the host.
    packed = convert.is_local and expansion.is_worth_packing(convert.platform)
    return ConvertedBatches(stream_of(feed, options), convert, ahead, packed)
