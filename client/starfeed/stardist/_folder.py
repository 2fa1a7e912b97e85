"""How a run writes into its model's folder, so that no failure costs what the folder holds."""

import contextlib
import os
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from starfeed._base.files import rename_over, replacing, writing
from starfeed._runs.folder import DRAFTS, claimed_folder, keep_copy
from starfeed.stardist._checkpoint import CHECKPOINT_FILE
from starfeed.stardist._thresholds import reset_thresholds
from starfeed.stardist._weights import (
    CONFIG_FILE,
    SUFFIXES,
    folder_of,
    newest_weights,
    put_config,
    undo_constructor,
    weight_files,
    write_weights,
)

# A run's callback may tune its thresholds.
_claimed: "weakref.WeakSet[Any]" = weakref.WeakSet()


@contextlib.contextmanager
def claimed(model: Any) -> Iterator[None]:
    """Keeps other runs out. A refused run, too, first undoes what StarDist's constructor wrote."""
    if (folder := folder_of(model)) is None or model in _claimed:
        yield
        return
    undo_constructor(model)
    with claimed_folder(folder):
        _claimed.add(model)
        try:
            yield
        finally:
            _claimed.remove(model)


def model_files(folder: Path) -> list[Path]:
    """Those that hold a trained network."""
    return [*weight_files(folder), *folder.glob(CHECKPOINT_FILE)]


def keep_earlier_model(model: Any) -> None:
    """Copies the model that training is about to replace into previous/."""
    if (folder := folder_of(model)) is None or not (files := model_files(folder)):
        return
    stored = newest_weights(folder)
    config = stored.config if stored else None
    is_config_lost = stored is not None and config is None and not stored.fit(model)
    left_out = CONFIG_FILE if config or is_config_lost else None
    files += [file for file in folder.glob("*.json") if file.name != left_out]
    copy = keep_copy(folder, files, {CONFIG_FILE: config.encode()} if config else {})
    print(f"Starfeed: training replaces this folder's weights, so a copy is kept in {copy}.")
    if is_config_lost:
        print(
            f"Starfeed: the copy has no {CONFIG_FILE}, as StarDist overwrote it with that of "
            "another network. To use it, make a model with its config, and call load_weights."
        )


class FolderWriter:
    """Saves a run's weights whole. The earlier model stays as it is until the first are written."""

    def __init__(self, model: Any, config: str, keeps_weights: bool) -> None:
        """Unless `keeps_weights`, the folder's must have a copy, as they will be removed."""
        self._model = model
        self._folder = folder_of(model)
        self._config = config
        self._save_in_place = model.keras_model.save_weights
        self._earlier = [] if keeps_weights else weight_files(self._folder)
        self._records: Mapping[Path, bytes] | None = None

    def begin_with(self, records: Mapping[Path, bytes]) -> None:
        """These files describe the run, and go in with its first weights."""
        self._records = records

    def take_over(self) -> None:
        if self._records is None:
            return
        with replacing(self._records):
            # Or StarDist might load them, under the new record.
            for file in self._earlier:
                file.unlink(missing_ok=True)
            reset_thresholds(self._model)
        self._records, self._earlier = None, []
        if self._folder:
            put_config(self._folder, self._config)

    def _save(self, filepath: Any, *arguments: Any, **options: Any) -> None:
        file, folder = Path(filepath), self._folder
        is_ours = folder and os.path.realpath(file.parent) == os.path.realpath(folder)
        if not (folder and is_ours and file.suffix in SUFFIXES):
            self._save_in_place(filepath, *arguments, **options)
            return
        draft = folder / DRAFTS / file.name
        with writing(file):
            draft.parent.mkdir(exist_ok=True)
            write_weights(self._model.keras_model, self._save_in_place, self._config, draft)
            self.take_over()
            rename_over(draft, file)
        self._earlier = [each for each in self._earlier if each.name != file.name]
        if not self._earlier:
            put_config(folder, self._config)  # Another model of this name may have been made.

    def __enter__(self) -> "FolderWriter":
        # Keras's checkpoints and StarDist both save through this method, which writes in place.
        self._model.keras_model.save_weights = self._save
        return self

    def __exit__(self, *exception: object) -> None:
        self._model.keras_model.save_weights = self._save_in_place
