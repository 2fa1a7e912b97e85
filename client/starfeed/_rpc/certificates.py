"""Finds the certificates that daemons make for themselves, where tls_folder.h and announcement.cc
put them."""

import contextlib
import functools
import os
import re
import ssl
import stat
import sys
from pathlib import Path

DAEMON_NAME = "starfeed"
_LARGEST = 1 << 20


@functools.lru_cache(4096)  # Lists are read every second.
def _if_valid(data: bytes) -> str | None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=data.decode("ascii"))
    except (ssl.SSLError, ValueError):
        return None
    return data.decode("ascii")


def stored_certificate_file() -> Path:
    configs = os.environ.get("XDG_CONFIG_HOME", "")
    configs = configs if os.path.isabs(configs) else os.path.expanduser("~/.config")
    return Path(os.environ.get("STARFEED_TLS_DIR") or Path(configs, "starfeed"), "certificate.pem")


def stored_certificate() -> str | None:
    with contextlib.suppress(OSError), stored_certificate_file().open("rb") as source:
        return _if_valid(source.read(_LARGEST))
    return None


def announced_certificate(list_file: Path, name: str) -> str | None:
    """Only this user's or root's, as others could announce a daemon to collect the token."""
    file = Path(os.path.realpath(list_file)).with_name(f".{re.sub('[/:]', '_', name)}.pem")
    flags = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    with (
        contextlib.suppress(OSError, ValueError),
        open(file, "rb", opener=lambda path, usual: os.open(path, usual | flags)) as source,
    ):
        status = os.fstat(source.fileno())
        is_trusted = sys.platform == "win32" or (  # It shows no owners.
            status.st_uid in (os.geteuid(), 0)
            and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        )
        if is_trusted and stat.S_ISREG(status.st_mode):
            return _if_valid(source.read(_LARGEST))
    return None
