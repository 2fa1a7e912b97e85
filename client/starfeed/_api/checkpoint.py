"""Where a stream is, and the checkpoint that says so."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from starfeed._base.arguments import check_int
from starfeed._base.errors import ConfigError, log

State = dict[str, Any]

_VERSION = 1


def is_held_out(split: str) -> bool:
    """Such a split is finite and unaugmented, and every rank gets all of it."""
    return split in ("validation", "test")


def make_state(index: int, split: str, batch_size: int, fingerprint: str) -> State:
    """`index` is the first batch that no rank has had."""
    return {
        "version": _VERSION,
        "split": split,
        "index": index,
        "batch_size": batch_size,
        "fingerprint": fingerprint,
    }


def resumed_index(state: Mapping[str, Any] | str, now: State) -> int:
    """Where to go on from `state`, in a stream whose present state is `now`."""
    try:
        saved = dict(json.loads(state) if isinstance(state, str) else state)
        if saved["version"] != _VERSION:
            raise ConfigError(
                f"resume is of version {saved['version']!r}, which is not known: upgrade Starfeed."
            )
        split, fingerprint = saved["split"], saved["fingerprint"]
        index = check_int("resume's index", saved["index"], 0)
        samples = index * check_int("resume's batch_size", saved["batch_size"], 1)
    except ConfigError:  # It is a ValueError too.
        raise
    except (KeyError, TypeError, ValueError) as error:
        found = f"lacks {error}" if isinstance(error, KeyError) else f"is {state!r:.80}"
        raise ConfigError(
            f"resume must be a dict from stream.state(), or its JSON text, but {found}."
        ) from None
    if split != now["split"]:
        raise ConfigError(f"resume is from the {split} split: pass split={split!r} with it.")
    if fingerprint != now["fingerprint"]:
        log.warning(
            "the fingerprint has changed since the checkpoint: the data, recipe, device or version "
            "differs, so the batches are not those that would have followed"
        )
    return int(-(-samples // now["batch_size"]))


@dataclass(frozen=True)
class Shard:
    """One rank's share of the indices."""

    start: int
    count: int | None
    rank: int
    world_size: int
    resume: Mapping[str, Any] | str | None

    def __post_init__(self) -> None:
        check_int("rank", self.rank, 0, check_int("world_size", self.world_size, 1) - 1)
        check_int("count", 0 if self.count is None else self.count, 0)
        if check_int("start", self.start, 0) > 0 and self.resume is not None:
            raise ConfigError("start and resume are both given: keep one of them.")

    def resumed(self, now: State) -> "Shard":
        if self.resume is None:
            return self
        return replace(self, start=resumed_index(self.resume, now), resume=None)

    def indices(self, end: int) -> range:
        return range(int(self.start) + int(self.rank), end, self.world_size)[: self.count]
