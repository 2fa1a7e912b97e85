"""Which steps a call of `train` is to make, and the record of those that it has made."""

import importlib
import json
import math
import platform
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from starfeed._api.feed import Feed
from starfeed._api.stream import Stream
from starfeed._base.arguments import check_int
from starfeed._base.config_json import recipe_json
from starfeed._base.errors import ConfigError, log
from starfeed._data.preparation import Preparation
from starfeed.stardist._checkpoint import Checkpoint, load_checkpoint
from starfeed.stardist._model_metadata import load_record
from starfeed.stardist._weights import StoredWeights

# So that a model that trains again gets new batches.
batches_seen: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()
# Under any other change of a model's config, an earlier validation loss does not compare.
_SCHEDULE_KEYS = {
    "train_epochs",
    "train_steps_per_epoch",
    "train_learning_rate",
    "train_reduce_lr",
    "train_tensorboard",
    "use_gpu",
}


@dataclass
class Plan:
    epochs: int
    steps_per_epoch: int
    epochs_done: int
    first_batch: int
    """The index of epoch 0's first."""
    keys: dict[str, Any]
    """The recipe's that the call has set."""
    augmenter: str | None
    checkpoint: Checkpoint | None = None


def _resumed(checkpoint: Checkpoint, plan: Plan, epochs: int | None, steps: int | None) -> Plan:
    """What the call has left out is as it was."""
    record = checkpoint.notes["record"]
    keys = checkpoint.notes["keys"]
    earlier = keys | {name: record[name] for name in ("seed", "steps_per_epoch")}
    now = plan.keys | {"steps_per_epoch": steps}
    for name, value in now.items():
        if value is not None and value != earlier.get(name):
            raise ConfigError(
                f"{name} is {value!r:.80}, but the run that is resumed had "
                f"{earlier.get(name)!r:.80}: leave out {name}, or start a new run."
            )
    if record["augmenter"] and not plan.augmenter:
        raise ConfigError(
            f"the run that is resumed had the augmenter {record['augmenter']}: pass it again."
        )
    done = record["epochs_done"]
    last = record["epochs"] if epochs is None else plan.epochs
    if checkpoint.notes["has_stopped"] and last <= record["epochs"]:
        last = done
    each, first = record["steps_per_epoch"], record["first_batch"]
    return Plan(max(last, done), each, done, first, keys, plan.augmenter, checkpoint)


def plan_run(
    model: Any,
    epochs: int | None,
    steps_per_epoch: int | None,
    initial_epoch: int,
    seed: int | None,
    augment: Any,
    augmenter: Any,
    resume: bool,
) -> Plan:
    def count(name: str, given: int | None) -> int:
        return check_int(
            name, getattr(model.config, f"train_{name}") if given is None else given, 1
        )

    last, steps = count("epochs", epochs), count("steps_per_epoch", steps_per_epoch)
    done = check_int("initial_epoch", initial_epoch, 0, last - 1)
    keys = {key: own for key, own in [("seed", seed), ("augment", augment)] if own is not None}
    first = batches_seen.get(model, 0) if seed is None and done == 0 else 0
    name = None if augmenter is None else getattr(augmenter, "__name__", type(augmenter).__name__)
    plan = Plan(last, steps, done, first, json.loads(recipe_json(keys)), name)
    if not isinstance(resume, bool):
        raise ConfigError(f"resume is {resume!r:.80}: pass True or False.")
    if not resume:
        return plan
    if done:
        raise ConfigError("initial_epoch and resume are both given: keep one of them.")
    if checkpoint := load_checkpoint(model):
        return _resumed(checkpoint, plan, epochs, steps_per_epoch)
    print(f"Starfeed: {model.logdir} has no finished epoch to resume, so a new run starts.")
    return plan


def _versions(daemon: str) -> dict[str, str]:
    names = ("starfeed", "stardist", "csbdeep", "keras", "tensorflow", "numpy")
    found = {name: importlib.import_module(name).__version__ for name in names}
    return found | {"daemon": daemon, "python": platform.python_version()}


def _refuse_changes(earlier: Mapping[str, Any], record: Mapping[str, Any]) -> None:
    """The best weights may stay those of an earlier epoch, and the record must fit them."""

    def settings(run: Mapping[str, Any]) -> dict[str, Any]:
        own = {**run["recipe"], **(run["preparation"] or {})}
        return own | {"train_learning_rate": run["learning_rate"], "largest_value": None}

    before, now = settings(earlier), settings(record)
    for name in sorted(before | now):
        if before.get(name) != now.get(name):
            raise ConfigError(
                f"{name} is {now.get(name)!r:.80}, but the run that is resumed had "
                f"{before.get(name)!r:.80}: set it back, or start anew, as from fine_tune_copy."
            )


def _has_same_loss(
    model: Any, stored: StoredWeights | None, earlier: Mapping[str, Any], record: Mapping[str, Any]
) -> bool:
    """Whether the folder's weights would get the validation loss that they got earlier."""

    def validation(run: Mapping[str, Any]) -> Any:
        return run.get("data_fingerprint"), run.get("recipe", {}) | {"augment": None}

    return (
        stored is not None
        and stored.fit(model)
        and stored.changed_settings(model) <= _SCHEDULE_KEYS
        and validation(earlier) == validation(record)
    )


def start_record(
    model: Any,
    plan: Plan,
    feed: Feed,
    stream: Stream,
    preparation: Preparation | None,
    stored: StoredWeights | None,
) -> dict[str, Any]:
    """No preparation means that the user did it. `stored` are the folder's weights."""
    earlier = plan.checkpoint.notes["record"] if plan.checkpoint else {}
    if plan.epochs_done:
        earlier = earlier or load_record(model) or {}
    status = feed._status_with_setup()
    setup = json.loads(status.setup_json or "{}")  # Version 0.1 has none.
    record = {
        "preparation": preparation,
        "fingerprint": stream.fingerprint,
        "data_fingerprint": status.data.fingerprint,
        "versions": _versions(status.version),
        "device": feed.device,
        "config": setup.get("config"),
        "recipe": stream.recipe,
        "seed": stream.recipe["seed"],
        "augmenter": plan.augmenter,
        "learning_rate": float(model.config.train_learning_rate),
        "epochs": plan.epochs,
        "steps_per_epoch": plan.steps_per_epoch,
        "first_batch": plan.first_batch,
        "epochs_done": plan.epochs_done,
        "best_loss": earlier.get("best_loss") if plan.checkpoint else None,
        "history": [row for row in earlier.get("history", []) if row["epoch"] <= plan.epochs_done],
        "files": setup.get("files"),
    }
    if plan.checkpoint:
        _refuse_changes(earlier, record)
    elif _has_same_loss(model, stored, earlier, record):
        record["best_loss"] = earlier.get("best_loss")
    if earlier and earlier["fingerprint"] != stream.fingerprint:
        log.warning(
            "the fingerprint has changed since epoch %d: the data, recipe, device or version "
            "differs, so the batches are not those that would have followed",
            plan.epochs_done,
        )
    if plan.checkpoint and earlier["data_fingerprint"] != record["data_fingerprint"]:
        log.warning("the data has changed, so the earlier epochs' best loss no longer counts")
        plan.checkpoint.forget_callbacks()
        record["best_loss"] = None
    return record


def add_epoch(record: dict[str, Any], number: int, logs: Mapping[str, Any]) -> None:
    """`number` counts from 1. JSON has no NaN, so that becomes null."""
    row: dict[str, Any] = {"epoch": number}
    for name, value in logs.items():
        if isinstance(own := value.tolist() if hasattr(value, "tolist") else value, float | int):
            row[name] = own if math.isfinite(own) else None
    history = [*record["history"], row]
    losses = [loss for loss in (record["best_loss"], row.get("val_loss")) if loss is not None]
    record |= {"epochs_done": number, "best_loss": min(losses, default=None), "history": history}


def keras_history(record: Mapping[str, Any], history: Any) -> Any:
    """Puts the epochs from before a resumed call in front of its own."""
    earlier = record["history"][: len(record["history"]) - len(history.epoch)]
    history.epoch[:0] = [row["epoch"] - 1 for row in earlier]
    for row in reversed(earlier):
        for name, value in row.items():
            if name != "epoch":
                history.history.setdefault(name, []).insert(0, math.nan if value is None else value)
    return history
