"""Writes a file whole, or leaves what was there."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from starfeed._base.errors import ConfigError


@contextlib.contextmanager
def draft_of(file: Path, ending: str = "draft") -> Iterator[Path]:
    """A path to write to, which becomes `file` if the block ends well."""
    draft = file.with_name(f".{file.name}.{ending}")
    try:
        yield draft
        draft.replace(file)
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def replace_file(file: Path, content: bytes) -> None:
    try:
        with draft_of(file, str(os.getpid())) as draft:
            draft.write_bytes(content)
    except OSError as error:
        raise ConfigError(
            f"{file} cannot be written ({error.strerror}): check its folder and the disk's free "
            "space."
        ) from error
