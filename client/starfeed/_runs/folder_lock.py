"""Lets one run at a time write into a model's folder. The lock ends with its process."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from starfeed._base.errors import ConfigError, log
from starfeed._base.files import writing

_FILE = ".lock"
_held: set[int] = set()


def _close_inherited() -> None:
    """Or a forked child would keep the lock of a run that is killed."""
    while _held:
        os.close(_held.pop())


if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, is_locked: bool) -> None:
        # Nobody can read a locked byte, so it lies far beyond the file's end.
        os.lseek(descriptor, 1 << 30, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if is_locked else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    os.register_at_fork(after_in_child=_close_inherited)

    def _set_lock(descriptor: int, is_locked: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if is_locked else fcntl.LOCK_UN)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder / _FILE, os.O_RDWR | os.O_CREAT, 0o666)
    _held.add(descriptor)
    try:
        try:
            _set_lock(descriptor, True)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                raise ConfigError(
                    f"another run is writing to {folder}: wait until it ends, or name another "
                    "folder."
                ) from None
            log.warning(
                "the file system of %s has no locks (%s): start only one run in that folder",
                folder,
                error.strerror,
            )
        yield
    finally:
        if descriptor in _held:
            _held.remove(descriptor)
            with contextlib.suppress(OSError):
                _set_lock(descriptor, False)
            os.close(descriptor)
