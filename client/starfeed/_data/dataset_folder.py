"""Puts a written data set into its folder, where it touches no file that it did not write."""

import contextlib
import json
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path

from starfeed._base.errors import DataError

_MARKER = "starfeed-dataset.json"
_FORMAT_VERSION = 1
# Files come in this order and go in the reverse, so the daemon refuses a half-replaced data set.
_PARTS = (_MARKER, "images", "classes", "classes.csv", "masks")
_DRAFT = ".starfeed-draft-"
_OF_FILE_BROWSERS = (".DS_Store", "Thumbs.db")


def _checksum(file: Path) -> int:
    total = 0
    with open(file, "rb") as source:
        while block := source.read(1 << 20):
            total = zlib.crc32(block, total)
    return total


def _files_in(folder: Path) -> list[str]:
    """Those that the daemon would take for a part of the data set."""
    files = []
    for part in (folder / name for name in _PARTS):
        if part.is_dir() and not part.is_symlink():
            files += sorted(file for file in part.iterdir() if file.name not in _OF_FILE_BROWSERS)
        elif os.path.lexists(part):
            files.append(part)
    return [file.relative_to(folder).as_posix() for file in files]


def write_marker(folder: Path, section: dict[str, str]) -> None:
    files = {name: _checksum(folder / name) for name in _files_in(folder)}
    marker = {"version": _FORMAT_VERSION, "data": section, "files": files}
    (folder / _MARKER).write_text(json.dumps(marker))


def with_paths(folder: Path, section: dict[str, str]) -> dict[str, str]:
    return {key: value if "axes" in key else str(folder / value) for key, value in section.items()}


def read_section(folder: Path) -> dict[str, str] | None:
    """None unless the folder has just the files that were written, and none is newer."""
    try:
        marker = json.loads((folder / _MARKER).read_bytes())
        written = (folder / _MARKER).stat().st_mtime_ns
        files = _files_in(folder)
        is_whole = set(files) == {_MARKER, *marker["files"]}
        if is_whole and all((folder / name).stat().st_mtime_ns <= written for name in files):
            return with_paths(folder, marker["data"])
    except (OSError, KeyError, TypeError, ValueError):
        pass
    return None


def _foreign_file(folder: Path, files: list[str]) -> str | None:
    """One of `files` that write_dataset did not write, or that has been changed since."""
    try:
        marker = dict(json.loads((folder / _MARKER).read_bytes()))
    except (OSError, TypeError, ValueError):
        return next(iter(files), None)

    def is_as_written(name: str) -> bool:
        if not (folder / name).is_file() or (folder / name).is_symlink():
            return False
        if "files" in marker:
            return name == _MARKER or marker["files"].get(name) == _checksum(folder / name)
        # Version 0.1 listed no files.
        part, _, file = name.partition("/")
        is_listed = part == _MARKER or part in marker.get("data", {}).values()
        return is_listed and (not file or bool(re.fullmatch(r"\d{6,}\.npy", file)))

    return next((name for name in files if not is_as_written(name)), None)


def _replaceable_files(folder: Path, overwrite: bool) -> list[str]:
    files = _files_in(folder)
    if foreign := _foreign_file(folder, files):
        raise DataError(
            f"{folder} is not empty, and its {foreign} is not as write_dataset left it: name a new "
            "folder, or move that file."
        )
    if files and not overwrite:
        raise DataError(f"{folder} is not empty: name a new folder, or pass overwrite=True.")
    return files


def _swap(folder: Path, draft: Path, old_files: list[str]) -> None:
    """All of it or, after an exception, none."""
    moves = [(folder / name, draft / "old" / name) for name in reversed(old_files)]
    moves += [(draft / "new" / name, folder / name) for name in _files_in(draft / "new")]
    begun = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(target):
                raise DataError(f"{target} has just appeared: name a new folder, or move it.")
            begun.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                target.rename(source)
        raise
    shutil.rmtree(draft / "old", ignore_errors=True)


@contextlib.contextmanager
def draft_for(folder: Path, overwrite: bool) -> Iterator[Path]:
    """An empty folder, whose files move to `folder` if the block ends well.

    `folder` itself never moves, as it may be the working folder or a mount point.
    """
    was_there = folder.exists()
    for name in os.listdir(folder) if was_there else ():
        if name not in _PARTS + _OF_FILE_BROWSERS and not name.startswith(_DRAFT):
            raise DataError(f"{folder} is not empty: name a new folder.")
    _replaceable_files(folder, overwrite)
    draft = folder / f"{_DRAFT}{uuid.uuid4().hex}"
    try:
        (draft / "new").mkdir(parents=True)
        yield draft / "new"
        # Writing may have taken minutes, so the folder is looked at again.
        _swap(folder, draft, _replaceable_files(folder, overwrite))
    finally:
        shutil.rmtree(draft / "new", ignore_errors=True)
        # Only empty folders go: if undoing the swap was interrupted too, "old" has the old files.
        places = [root / part for root in (draft / "old", folder) for part in _PARTS]
        for place in [*places, draft / "old", draft] + [folder] * (not was_there):
            with contextlib.suppress(OSError):
                place.rmdir()
