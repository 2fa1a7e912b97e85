"""starfeed.json, in a model's folder: the run, and how its images were prepared."""

import importlib
import json
import math
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from starfeed._api.feed import Feed
from starfeed._api.stream import Stream
from starfeed._base.errors import ConfigError
from starfeed._preparation.preparation import Preparation

RECORD_FILE = "starfeed.json"
_VERSIONS = (1, 2)


@dataclass
class Run:
    """The record of a training run. A file of version 1 has only the first two fields."""

    preparation: Preparation | None = None
    """For `starfeed.prepare`. None if the user prepared the images."""
    fingerprint: str = ""
    data_fingerprint: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    device: str = ""
    config: dict[str, Any] | None = None
    files: dict[str, list[str]] | None = None
    recipe: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    sources: dict[str, dict[str, list[str]]] | None = None
    """With several sources: the `files` for each, by its name."""
    # The others are known only where Starfeed runs the loop.
    augmenter: str | None = None
    learning_rate: float | None = None
    epochs: int = 0
    steps_per_epoch: int = 0
    first_batch: int = 0
    epochs_done: int = 0
    best_loss: float | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    network: dict[str, Any] | None = None
    """From `starfeed.train`: how the network is run and decoded, with its `thresholds`."""


def new_record(feed: Feed, stream: Stream, packages: Sequence[str] = (), **known: Any) -> Run:
    """It has the versions of `packages` too. `known` are further fields."""
    setup, names = feed.setup(), ("starfeed", *packages, "numpy")
    versions = {name: importlib.import_module(name).__version__ for name in names}
    return Run(
        fingerprint=stream.fingerprint,
        data_fingerprint=setup.data_fingerprint,
        versions=versions | {"daemon": setup.version, "python": platform.python_version()},
        device=feed.device,
        config=setup.config,
        files=setup.files,
        sources=setup.sources,
        recipe=stream.recipe,
        seed=stream.recipe["seed"],
        **known,
    )


def add_epoch(record: Run, number: int, logs: Mapping[str, Any]) -> None:
    """`number` counts from 1. JSON has no NaN, so that becomes null."""
    row: dict[str, Any] = {"epoch": number}
    for name, value in logs.items():
        if isinstance(plain := value.tolist() if hasattr(value, "tolist") else value, float | int):
            row[name] = plain if math.isfinite(plain) else None
    losses = [loss for loss in (record.best_loss, row.get("val_loss")) if loss is not None]
    record.epochs_done, record.best_loss = number, min(losses, default=None)
    record.history = [*record.history, row]


def record_file(folder: Path, record: Run) -> dict[Path, bytes]:
    content = json.dumps({"version": _VERSIONS[-1]} | vars(record), indent=2)
    return {folder / RECORD_FILE: content.encode()}


def record_from(stored: Mapping[str, Any]) -> Run:
    run = Run(**{each.name: stored[each.name] for each in fields(Run) if each.name in stored})
    if run.recipe:  # Records of 0.2.0 leave out these two defaults.
        sampling = {"windows": "uniform"} | run.recipe.get("sampling", {})
        run.recipe = {"targets": ["stardist"]} | run.recipe | {"sampling": sampling}
    return run


def load_record(folder: Path) -> Run | None:
    stored = load_versioned(folder / RECORD_FILE, _VERSIONS, ["preparation", "fingerprint"])
    return record_from(stored) if stored else None


def load_versioned(
    file: Path, versions: Sequence[int], keys: Sequence[str]
) -> dict[str, Any] | None:
    """A JSON file that must have these keys, or None if there is none."""
    if not file.exists():
        return None
    try:
        stored = json.loads(file.read_bytes())
        if stored["version"] in versions:
            return {**stored, **{key: stored[key] for key in keys}}
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise ConfigError(f"{file} is damaged ({error!r}): restore it, or remove it.") from None
    raise ConfigError(f"{file} is of a version that is not known: upgrade Starfeed.")
