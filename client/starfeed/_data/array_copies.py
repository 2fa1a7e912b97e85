"""Keeps the data sets that `train_arrays` writes, so that the same arrays are written only once."""

import contextlib
import hashlib
import itertools
import os
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import Any

from starfeed._base.errors import DataError, log
from starfeed._data.dataset_folder import read_section
from starfeed._data.write_dataset import as_array, check_lists, slabs, write_dataset

_KEPT = 4  # Training and validation data of two runs.
_REPORT_SECONDS = 2


def _digested(digest: Any, what: str, items: Iterable[Any]) -> Iterator[Any]:
    """Yields the items, once each is in the digest."""
    for number, item in enumerate(items):
        if what != "classes" or len(getattr(item, "shape", ())) > 0:
            item = as_array(f"{what} {number}", item)
            digest.update(f"{what} {item.dtype.str} {tuple(item.shape)}".encode())
            for slab in slabs(item):
                digest.update(slab.tobytes())
        else:
            digest.update(repr(list(item.items()) if isinstance(item, Mapping) else item).encode())
        yield item


def _with_progress(items: Iterable[Any], activity: str) -> Iterator[Any]:
    total = f" of {len(items)}" if isinstance(items, Sized) else ""
    due = time.monotonic() + _REPORT_SECONDS
    for number, item in enumerate(items):
        if time.monotonic() >= due:
            print(f"Starfeed: {activity}: image {number + 1}{total}", file=sys.stderr, flush=True)
            due = time.monotonic() + _REPORT_SECONDS
        yield item


class _Pass:
    """One reading of the images, the masks and any classes."""

    def __init__(self, lists: list[Any], axes: str, activity: str | None) -> None:
        self._digests = [hashlib.sha256(axes.encode()) for _ in lists]
        images = _with_progress(lists[0], activity) if activity else lists[0]
        parts = zip(self._digests, ("image", "mask", "classes"), [images, *lists[1:]], strict=False)
        self.lists = [_digested(digest, what, items) for digest, what, items in parts]

    def digest(self, count: int | None = None) -> str:
        """After reading so many more items, or all."""
        for _ in itertools.islice(itertools.zip_longest(*self.lists), count):
            pass
        return hashlib.sha256(b"".join(each.digest() for each in self._digests)).hexdigest()


class ArrayCopies(contextlib.ExitStack):
    """Until the block ends, nobody removes the copies that it has given.

    A copy's folder is named by digests of its first item and of all, as `starfeed cache` expects.
    """

    def __init__(self, cache_dir: str | os.PathLike[str] | None) -> None:
        super().__init__()
        caches = os.environ.get("XDG_CACHE_HOME", "")
        default = Path(caches if os.path.isabs(caches) else "~/.cache") / "starfeed"
        self._root = Path(os.path.expanduser(cache_dir or default)).absolute() / "arrays"
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._root.chmod(0o700)  # It fails in a folder that another user has made.
            tempfile.TemporaryFile(dir=self._root).close()
        except OSError as error:
            log.warning("the copy of the arrays cannot be kept (%s): pass another cache_dir", error)
            self._root = Path(self.enter_context(tempfile.TemporaryDirectory("-starfeed-arrays")))

    def _lock(self, folder: Path, alone: bool = False) -> bool:
        if sys.platform == "win32":  # Each user has a file, which goes when it is closed.
            if alone:
                return not any(self._root.glob(f"{folder.name}.*.in-use"))
            mark = folder.with_suffix(f".{uuid.uuid4().hex[:8]}.in-use")
            self.callback(os.close, os.open(mark, os.O_CREAT | os.O_TEMPORARY))
            return True
        import fcntl

        try:
            self.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        except (BlockingIOError, FileNotFoundError):
            return False
        except OSError:  # Some network file systems have no locks.
            pass
        return True

    def _reuse(self, folder: Path) -> dict[str, str] | None:
        if not self._lock(folder) or (section := read_section(folder / "copy")) is None:
            return None
        os.utime(folder)
        return section

    def _remove_old(self) -> None:
        with contextlib.suppress(FileNotFoundError):  # Another process is at it.
            copies = sorted(self._root.glob("?" * 16 + "-" + "?" * 32), key=os.path.getmtime)
            for folder in copies[:-_KEPT]:
                if self._lock(folder, alone=True):
                    shutil.rmtree(folder, ignore_errors=True)

    def copy(self, name: str, lists: list[Any], axes: str) -> tuple[Path, dict[str, str]]:
        """The copy's folder, and the config's `data` section for it."""
        check_lists(*lists)
        # An iterator can be read only once.
        can_repeat = all(isinstance(items, Sized) for items in lists)
        start = _Pass(lists, axes, None).digest(1)[:16] if can_repeat else "0" * 16
        # Data that begins otherwise is read only once, as it is written.
        if can_repeat and any(self._root.glob(f"{start}-*")):
            whole = _Pass(lists, axes, f"comparing the {name} data with its copy").digest()[:32]
            if section := self._reuse(folder := self._root / f"{start}-{whole}"):
                return folder, section
        (draft := self._root / f"{'f' * 16}-{uuid.uuid4().hex}").mkdir()
        self._lock(draft)
        try:
            reading = _Pass(lists, axes, f"copying the {name} data to {self._root}")
            images, masks, *classes = reading.lists
            write_dataset(draft / "copy", images, masks, next(iter(classes), None), axes)
            folder = self._root / f"{start}-{reading.digest()[:32]}"
            if folder.exists() and not self._reuse(folder):
                shutil.rmtree(folder, ignore_errors=True)
            with contextlib.suppress(OSError):  # Another process may have been faster.
                draft.rename(folder)
            if not (section := self._reuse(folder)):
                raise DataError(f"{folder} is damaged and cannot be replaced: remove it.")
            self._remove_old()
            return folder, section
        finally:
            shutil.rmtree(draft, ignore_errors=True)
