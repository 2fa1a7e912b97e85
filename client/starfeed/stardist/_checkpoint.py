"""checkpoint.npz, in a model's folder: all that a run needs to go on after its last whole epoch."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._base.errors import ConfigError
from starfeed._base.files import draft_of, rename_over, writing

CHECKPOINT_FILE = "checkpoint.npz"
_VERSION = 1
# What Keras's own callbacks carry from one epoch to the next.
_CALLBACK_STATE = ("best", "best_epoch", "cooldown_counter", "wait")


def _variables(network: Any) -> list[Any]:
    """The network's and its optimiser's, which makes its own only when it needs them."""
    optimizer = network.optimizer
    if hasattr(optimizer, "_create_all_weights"):  # TensorFlow 2.10 has no public way.
        optimizer._create_all_weights(network.trainable_variables)
    elif not getattr(optimizer, "built", False):
        optimizer.build(network.trainable_variables)
    if not callable(state := optimizer.variables):
        return [*network.variables, *state]
    # Keras 2 leaves out the rate, and lists the metrics once it has made them.
    rates = [optimizer.learning_rate] * hasattr(optimizer.learning_rate, "assign")
    return [*(each for layer in network.layers for each in layer.variables), *state(), *rates]


def _by_name(callbacks: Sequence[Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for callback in callbacks:
        kind = type(callback).__name__
        named[f"{kind} {sum(name.split()[0] == kind for name in named)}"] = callback
    return named


def save_checkpoint(model: Any, callbacks: Sequence[Any], notes: dict[str, Any]) -> None:
    """`notes` comes back as `Checkpoint.notes`."""
    arrays = {f"variable {i}": each.numpy() for i, each in enumerate(_variables(model.keras_model))}
    states = {}
    for name, callback in _by_name(callbacks).items():
        values = {key: getattr(callback, key, None) for key in _CALLBACK_STATE}
        states[name] = {key: value for key, value in values.items() if np.isscalar(value)}
        best = getattr(callback, "best_weights", None)
        arrays |= {f"{name} {i}": each for i, each in enumerate(best or ())}
    header = {"version": _VERSION, "callbacks": states, "notes": notes}
    file = Path(model.logdir) / CHECKPOINT_FILE
    with writing(file), draft_of(file) as draft, open(draft, "wb") as out:
        np.savez(out, header=json.dumps(header, default=lambda value: value.tolist()), **arrays)


def set_checkpoint_aside(model: Any) -> None:
    """Or a new run that is killed in its first epoch would be resumed as the old one."""
    if model.basedir is not None and (file := Path(model.logdir) / CHECKPOINT_FILE).exists():
        rename_over(file, file.with_suffix(".old.npz"))


@dataclass
class Checkpoint:
    file: Path
    notes: dict[str, Any]
    _callbacks: dict[str, dict[str, Any]]
    _arrays: dict[str, NDArray[Any]]

    def _arrays_of(self, owner: str) -> list[NDArray[Any]]:
        return [array for name, array in self._arrays.items() if name.rpartition(" ")[0] == owner]

    def restore_network(self, network: Any) -> None:
        variables, values = _variables(network), self._arrays_of("variable")
        if [tuple(each.shape) for each in variables] != [each.shape for each in values]:
            raise ConfigError(
                f"{self.file} is of another network or optimiser: make the model as the first run "
                "did, or leave out resume to start again."
            )
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)

    def forget_callbacks(self) -> None:
        self._callbacks = {}

    def restore_callbacks(self, callbacks: Sequence[Any]) -> None:
        """After `on_train_begin`, in which they reset themselves."""
        for name, callback in _by_name(callbacks).items():
            for key, value in self._callbacks.get(name, {}).items():
                setattr(callback, key, value)
            if name in self._callbacks and (best := self._arrays_of(name)):
                callback.best_weights = best


def load_checkpoint(model: Any) -> Checkpoint | None:
    if model.basedir is None:
        raise ConfigError("resume needs the model's folder: give the model a name and a basedir.")
    if not (file := Path(model.logdir) / CHECKPOINT_FILE).exists():
        return None
    try:
        with np.load(file) as stored:
            arrays = dict(stored)
        header = json.loads(arrays.pop("header").item())
        if header["version"] == _VERSION:
            return Checkpoint(file, header["notes"], header["callbacks"], arrays)
    except (EOFError, OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise ConfigError(
            f"{file} is damaged ({error!r}): restore it, or load the model's weights and pass "
            "initial_epoch in place of resume."
        ) from None
    raise ConfigError(f"{file} is of a version that is not known: upgrade Starfeed.")
