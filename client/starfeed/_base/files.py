"""Writes a file whole, or leaves what was there."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from starfeed._base.errors import ConfigError

# Windows replaces no file that another program is reading.
_RETRY_SECONDS = (0.05, 0.2, 1, 3) if sys.platform == "win32" else ()


@contextlib.contextmanager
def writing(file: Path) -> Iterator[None]:
    """Turns the block's OSError into an error that names the file."""
    try:
        yield
    except OSError as error:
        raise ConfigError(
            f"{file} cannot be written ({error.strerror or error}): check its folder and the "
            "disk's free space."
        ) from error


def flush_to_disk(file: Path) -> None:
    """Or a crash of the machine may leave it empty. A network disk may only now say it is full."""
    with open(file, "r+b") as opened:
        os.fsync(opened.fileno())


def rename_over(draft: Path, file: Path) -> None:
    for seconds in _RETRY_SECONDS:
        with contextlib.suppress(PermissionError):
            os.replace(draft, file)
            return
        time.sleep(seconds)
    os.replace(draft, file)


@contextlib.contextmanager
def draft_of(file: Path, ending: str = "draft") -> Iterator[Path]:
    """A path to write to, which becomes `file` if the block ends well."""
    draft = file.with_name(f".{file.name}.{ending}")
    try:
        yield draft
        flush_to_disk(draft)
        rename_over(draft, file)
    finally:
        if os.path.lexists(draft):
            draft.unlink()


@contextlib.contextmanager
def replacing(contents: Mapping[Path, bytes]) -> Iterator[None]:
    """Writes drafts of all the files before the block, and puts them in place after it."""
    with contextlib.ExitStack() as drafts:
        for file, content in contents.items():
            drafts.enter_context(writing(file))
            draft = drafts.enter_context(draft_of(file, str(os.getpid())))
            draft.write_bytes(content)
            flush_to_disk(draft)
        yield


def replace_files(contents: Mapping[Path, bytes]) -> None:
    with replacing(contents):
        pass
