"""A model's folder: one run at a time writes there, and none costs the model that it holds."""

import contextlib
import filecmp
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from starfeed._api.feed import Feed, check_feed
from starfeed._base.errors import ConfigError
from starfeed._base.files import flush_to_disk, rename_over, replace_files, writing
from starfeed._runs.folder_lock import locked
from starfeed._runs.record import RECORD_FILE, Run, load_record, new_record, record_file
from starfeed._runs.seen import ImageSet, load_seen, seen_file, with_training

Folder = str | os.PathLike[str]

# A folder, as StarDist would load a draft that lay beside the weights.
DRAFTS = ".drafts"


@contextlib.contextmanager
def claimed_folder(folder: Path) -> Iterator[None]:
    with locked(folder):
        shutil.rmtree(folder / DRAFTS, ignore_errors=True)  # Of a run that was killed.
        try:
            yield
        finally:
            shutil.rmtree(folder / DRAFTS, ignore_errors=True)


def keep_copy(folder: Path, files: Sequence[Path], others: Mapping[str, bytes]) -> Path:
    """Copies them into the next folder of previous/, unless the last has them. Adds `others`."""
    previous = folder / "previous"
    last = max((int(each.name) for each in previous.glob("*") if each.name.isdecimal()), default=0)
    copy, names = previous / str(last), [file.name for file in files]
    if filecmp.cmpfiles(folder, copy, names, shallow=False)[0] != names:
        copy, draft = previous / str(last + 1), folder / DRAFTS / "previous"
        with writing(copy):
            draft.mkdir(parents=True)
            for file in files:
                flush_to_disk(Path(shutil.copyfile(file, draft / file.name)))
                shutil.copystat(file, draft / file.name)
            replace_files({draft / name: content for name, content in others.items()})
            previous.mkdir(exist_ok=True)
            rename_over(draft, copy)
    return copy


def path_of(folder: Folder) -> Path:
    if not isinstance(folder, str | os.PathLike):
        raise ConfigError(f"expected the path of a run's folder, got a {type(folder).__name__}.")
    return Path(os.path.expanduser(folder))


def load_run(folder: Folder) -> Run:
    """Returns the record that `save_run` or `starfeed.stardist.train` has left in a `folder`.

    Raises:
        ConfigError: The folder has none, or it is damaged.
    """
    if (record := load_record(path := path_of(folder))) is None:
        raise ConfigError(
            f"{path / RECORD_FILE} is missing: name a folder that `starfeed train`, "
            "starfeed.save_run or starfeed.stardist.train has written to."
        )
    return record


def seen_by_run(folder: Folder) -> list[ImageSet]:
    return load_seen(path_of(folder), load_run(folder))


def save_run(folder: Folder, feed: Feed, *, base: Folder | None = None, **recipe: Any) -> None:
    """Records a training loop of your own: how its images are prepared, and which they are.

    It reads all training images, so call it once, on one rank, where you save the weights.

    Args:
        folder: The model's. An earlier record of this function's is replaced.
        feed: The feed that the network was trained on.
        base: The folder of the run whose weights it started from, which may be `folder`.
        **recipe: The recipe's keys that the loop's stream has set.

    Raises:
        Error: As `Feed.stream` and `load_run` do, and a ConfigError if the folder cannot be
            written, is in use, or holds a model that Starfeed has trained.
    """
    if misplaced := recipe.keys() & {"count", "split"}:
        raise ConfigError(f"{min(misplaced)} is not a key of the recipe: remove it.")
    with check_feed(feed).stream(count=0, **recipe) as stream:
        record = new_record(feed, stream, preparation=feed.preparation)
    earlier = [] if base is None else seen_by_run(base)
    with locked(path := path_of(folder)):
        # A record of version 1 has no recipe, and only training wrote those.
        if (old := load_record(path)) and (old.epochs_done or not old.recipe):
            raise ConfigError(f"{path} holds a model that Starfeed has trained: name a new folder.")
        replace_files(record_file(path, record) | seen_file(path, with_training(earlier, feed)))
