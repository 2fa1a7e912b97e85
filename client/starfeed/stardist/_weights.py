"""A model's files of weights.

StarDist's constructor overwrites config.json, so each file that Starfeed writes carries the config
of its own network, as an attribute that Keras passes over.
"""

import collections
import contextlib
import errno
import io
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed._base.errors import ConfigError
from starfeed._base.files import flush_to_disk, replace_files

SUFFIXES = (".h5", ".hdf5")
CONFIG_FILE = "config.json"
_ATTRIBUTE = "starfeed_config"
_OVERHEAD_BYTES = 4096  # More than HDF5 takes to describe a layer or an array.


def folder_of(model: Any) -> Path | None:
    if isinstance(model, str | os.PathLike):
        return Path(os.path.expanduser(model))
    return None if model.basedir is None else Path(model.logdir)


def config_text(model: Any) -> str:
    """As StarDist writes it."""
    return json.dumps(vars(model.config), default=lambda value: value.tolist())


def weight_files(folder: Path | None) -> list[Path]:
    """Those that StarDist would load, with the newest first."""
    times = {}
    for file in folder.glob("*") if folder else ():
        if file.suffix in SUFFIXES:
            with contextlib.suppress(FileNotFoundError):  # A run has just removed it.
                times[file] = file.stat().st_mtime_ns
    return sorted(times, key=times.__getitem__, reverse=True)


class StoredWeights(NamedTuple):
    config: str | None
    """None if another program wrote the file, or an earlier release."""
    arrays: list[NDArray[Any]]

    def _unmatched(self, model: Any, key: Callable[[NDArray[Any]], Any]) -> tuple[int, int]:
        """How many arrays only the model has, and how many only the file."""
        in_model, stored = (
            collections.Counter(key(each) for each in arrays if each.dtype.kind == "f")
            for arrays in (model.keras_model.get_weights(), self.arrays)
        )
        return (in_model - stored).total(), (stored - in_model).total()

    def are_those_of(self, model: Any) -> bool:
        """The file may hold more, such as an optimiser's."""
        return self._unmatched(model, lambda array: array.tobytes())[0] == 0

    def fit(self, model: Any) -> bool:
        """Whether they are of the model's network, as far as the file tells."""
        if self.config is None:
            return self._unmatched(model, np.shape) == (0, 0) or self.are_those_of(model)
        changed = self.changed_settings(model)
        return all(key.startswith("train_") or key == "use_gpu" for key in changed)

    def changed_settings(self, model: Any) -> set[str]:
        now = json.loads(config_text(model))
        before = json.loads(self.config) if self.config else now
        return {key for key in before.keys() & now.keys() if before[key] != now[key]}


def read_weights(file: Path) -> StoredWeights:
    """A damaged file has none."""
    import h5py

    arrays: list[NDArray[Any]] = []

    def collect(_name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            arrays.append(np.asarray(item))

    try:
        with h5py.File(io.BytesIO(file.read_bytes()), "r") as stored:
            stored.visititems(collect)
            return StoredWeights(stored.attrs.get(_ATTRIBUTE), arrays)
    except (KeyError, OSError, RuntimeError, ValueError):
        return StoredWeights(None, [])


def newest_weights(folder: Path | None) -> StoredWeights | None:
    return next((each for each in map(read_weights, weight_files(folder)) if each.arrays), None)


def has_saved_weights(model: Any) -> bool:
    """Whether the model has the weights of a file in its folder. A newly made one has not."""
    return any(read_weights(file).are_those_of(model) for file in weight_files(folder_of(model)))


def write_weights(network: Any, save: Callable[[str], None], config: str, file: Path) -> None:
    """`save` is the network's `save_weights`."""
    import h5py

    # h5py crashes at exit after a failed write, so a plain one finds out whether there is room.
    arrays = network.get_weights()
    overhead = _OVERHEAD_BYTES * (len(network.layers) + len(arrays)) + len(config)
    file.write_bytes(bytes(sum(array.nbytes for array in arrays) + overhead))
    file.unlink()
    try:
        save(str(file))
        with h5py.File(file, "r+") as stored:
            stored.attrs[_ATTRIBUTE] = config
    except RuntimeError as error:  # What h5py raises when it cannot close a file.
        raise OSError(errno.EIO, str(error)) from error
    flush_to_disk(file)


def put_config(folder: Path, config: str) -> None:
    file = folder / CONFIG_FILE
    if not file.exists() or file.read_bytes() != config.encode():
        replace_files({file: config.encode()})


def restore_config(folder: str | os.PathLike[str]) -> None:
    """Gives a model's `folder` back the config.json that its weights were trained with.

    StarDist overwrites that file whenever a model of the same name is made from a config.

    Raises:
        ConfigError: Its weights do not carry their config, or the file cannot be written.
    """
    stored = newest_weights(path := Path(os.path.expanduser(folder)))
    if stored is None or stored.config is None:
        raise ConfigError(
            f"{folder} has no weights that carry their config: make the model with the config that "
            "it was trained with, and call its load_weights."
        )
    put_config(path, stored.config)


def undo_constructor(model: Any) -> None:
    """Restores config.json, unless the model was loaded: then its user may have edited the file."""
    stored = newest_weights(folder := folder_of(model))
    if folder and stored and stored.config and not (stored.fit(model) and has_saved_weights(model)):
        put_config(folder, stored.config)
