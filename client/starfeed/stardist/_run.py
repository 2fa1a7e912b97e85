"""Which steps a call of `train` is to make, and the record of those that it has made."""

import json
import math
import weakref
from dataclasses import dataclass
from typing import Any

from starfeed._api.feed import Feed
from starfeed._api.stream import Stream
from starfeed._base.arguments import check_int
from starfeed._base.config_json import recipe_json
from starfeed._base.errors import ConfigError, log
from starfeed._runs.record import Run, new_record, record_from
from starfeed.stardist._checkpoint import Checkpoint, load_checkpoint
from starfeed.stardist._records import record_of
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
    record = record_from(checkpoint.notes["record"])
    keys = checkpoint.notes["keys"]
    earlier = keys | {"seed": record.seed, "steps_per_epoch": record.steps_per_epoch}
    now = plan.keys | {"steps_per_epoch": steps}
    for name, value in now.items():
        if value is not None and value != earlier.get(name):
            raise ConfigError(
                f"{name} is {value!r:.80}, but the run that is resumed had "
                f"{earlier.get(name)!r:.80}: leave out {name}, or start a new run."
            )
    if record.augmenter and not plan.augmenter:
        raise ConfigError(
            f"the run that is resumed had the augmenter {record.augmenter}: pass it again."
        )
    done = record.epochs_done
    last = record.epochs if epochs is None else plan.epochs
    if checkpoint.notes["has_stopped"] and last <= record.epochs:
        last = done
    each, first = record.steps_per_epoch, record.first_batch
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
        default = getattr(model.config, f"train_{name}")
        return check_int(name, default if given is None else given, 1)

    last, steps = count("epochs", epochs), count("steps_per_epoch", steps_per_epoch)
    done = check_int("initial_epoch", initial_epoch, 0, last - 1)
    keys = {k: value for k, value in [("seed", seed), ("augment", augment)] if value is not None}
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


def _refuse_changes(earlier: Run, record: Run) -> None:
    """The best weights may stay those of an earlier epoch, and the record must fit them."""

    def settings(run: Run) -> dict[str, Any]:
        keys = {**run.recipe, **(run.preparation or {})}
        if earlier.data_fingerprint != record.data_fingerprint:  # Its ranges are measured anew.
            keys["synthetic"] = (keys.get("synthetic") or {}).get("share")
        return keys | {"train_learning_rate": run.learning_rate, "largest_value": None}

    before, now = settings(earlier), settings(record)
    for name in sorted(before | now):
        if before.get(name) != now.get(name):
            raise ConfigError(
                f"{name} is {now.get(name)!r:.80}, but the run that is resumed had "
                f"{before.get(name)!r:.80}: set it back, or start anew, as from fine_tune_copy."
            )


def _has_same_loss(model: Any, stored: StoredWeights | None, earlier: Run, record: Run) -> bool:
    """Whether the folder's weights would get the validation loss that they got earlier."""

    def validation(run: Run) -> Any:
        return run.data_fingerprint, run.recipe | {"augment": None, "synthetic": None}

    return (
        stored is not None
        and stored.fit(model)
        and stored.changed_settings(model) <= _SCHEDULE_KEYS
        and validation(earlier) == validation(record)
    )


def start_record(
    model: Any, plan: Plan, feed: Feed, stream: Stream, prepares: bool, stored: StoredWeights | None
) -> Run:
    """`prepares` is false if the user prepared the images. `stored` are the folder's weights."""
    if plan.checkpoint:
        earlier = record_from(plan.checkpoint.notes["record"])
    else:
        earlier = (record_of(model) if plan.epochs_done else None) or Run()
    record = new_record(
        feed,
        stream,
        ("stardist", "csbdeep", "keras", "tensorflow"),
        preparation=feed.preparation if prepares else None,
        augmenter=plan.augmenter,
        learning_rate=float(model.config.train_learning_rate),
        epochs=plan.epochs,
        steps_per_epoch=plan.steps_per_epoch,
        first_batch=plan.first_batch,
        epochs_done=plan.epochs_done,
        history=[row for row in earlier.history if row["epoch"] <= plan.epochs_done],
    )
    if plan.checkpoint:
        _refuse_changes(earlier, record)
    if plan.checkpoint or _has_same_loss(model, stored, earlier, record):
        record.best_loss = earlier.best_loss
    if earlier.fingerprint not in ("", stream.fingerprint):
        log.warning(
            "the fingerprint has changed since epoch %d: the data, recipe, device or version "
            "differs, so the batches are not those that would have followed",
            plan.epochs_done,
        )
    if plan.checkpoint and earlier.data_fingerprint != record.data_fingerprint:
        log.warning("the data has changed, so the earlier epochs' best loss no longer counts")
        plan.checkpoint.forget_callbacks()
        record.best_loss = None
    return record


def keras_history(record: Run, history: Any) -> Any:
    """Puts the epochs from before a resumed call in front of its own."""
    earlier = record.history[: len(record.history) - len(history.epoch)]
    history.epoch[:0] = [row["epoch"] - 1 for row in earlier]
    for row in reversed(earlier):
        for name, value in row.items():
            if name != "epoch":
                history.history.setdefault(name, []).insert(0, math.nan if value is None else value)
    return history
