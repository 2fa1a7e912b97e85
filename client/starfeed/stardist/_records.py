"""A model's record, and what it has seen. One without a folder keeps them in memory."""

import weakref
from pathlib import Path
from typing import Any

from starfeed._api.feed import Feed
from starfeed._base.errors import ConfigError
from starfeed._preparation.preparation import Preparation
from starfeed._runs.record import RECORD_FILE, Run, load_record, record_file
from starfeed._runs.seen import ImageSet, load_seen, seen_file, with_training
from starfeed.stardist._weights import folder_of

_without_folder: "weakref.WeakKeyDictionary[Any, Run]" = weakref.WeakKeyDictionary()
# What the weights in memory have seen, which is more than their folder says during a run.
_seen: "weakref.WeakKeyDictionary[Any, list[ImageSet]]" = weakref.WeakKeyDictionary()


def set_record(model: Any, record: Run) -> dict[Path, bytes]:
    """Returns the file to save, if the model has a folder."""
    if folder := folder_of(model):
        return record_file(folder, record)
    _without_folder[model] = record
    return {}


def record_of(model: Any) -> Run | None:
    folder = folder_of(model)
    return load_record(folder) if folder else _without_folder.get(model)


def preparation_of(model: Any) -> Preparation:
    if (record := record_of(model)) is None:
        raise ConfigError(
            f"{Path(folder_of(model) or '', RECORD_FILE)} is missing, so the model was not trained "
            "by starfeed.stardist.train: normalise the image as its training images were."
        )
    if record.preparation is None:
        raise ConfigError(
            "the model was trained on arrays that Starfeed took as they were: normalise the image "
            "as you did those."
        )
    return record.preparation


def trained_on(model: Any) -> list[ImageSet]:
    return _seen[model] if model in _seen else load_seen(folder_of(model), record_of(model))


def inherit(model: Any, base: Any) -> None:
    _seen[model] = trained_on(base)


def add_training(model: Any, feed: Feed, has_folders_weights: bool) -> dict[Path, bytes]:
    """Notes that the model is about to see the feed's training images. Returns the file to save."""
    folder = folder_of(model)
    stored = load_seen(folder, record_of(model)) if has_folders_weights else []
    _seen[model] = sets = with_training([*_seen.get(model, ()), *stored], feed)
    return seen_file(folder, sets) if folder else {}
