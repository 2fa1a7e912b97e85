"""Writes a file whole, or leaves what was there."""

import os
from pathlib import Path

from starfeed._base.errors import ConfigError


def replace_file(file: Path, content: bytes) -> None:
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        draft.write_bytes(content)
        draft.replace(file)
    except OSError as error:
        raise ConfigError(
            f"{file} cannot be written ({error.strerror}): check its folder and the disk's free "
            "space."
        ) from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()
