"""From what `connect` is given to the daemons' addresses, again and again."""

import functools
import ipaddress
import os
import re
import socket
import stat
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from starfeed._base.errors import ConfigError, log
from starfeed._rpc.certificates import announced_certificate
from starfeed._rpc.endpoint import Endpoint, join_address, split_address

_HOST_AND_PORT = re.compile(r"(\[[^\s\]]+\]|[^\s:,/\[\]]+):([0-9]{1,5})")
_LARGEST_LIST = 1 << 20
_BACK_OFF_SECONDS = 10

_resolving = threading.Lock()
_forking = threading.local()


def _await_look_up() -> None:
    """A child could inherit the C library's locks, held. A slow look-up only waits for a server."""
    _forking.has_lock = _resolving.acquire(timeout=0.2)


def _allow_look_ups() -> None:
    if _forking.has_lock:
        _resolving.release()


def _renew_lock() -> None:
    global _resolving
    _resolving = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_await_look_up, after_in_parent=_allow_look_ups, after_in_child=_renew_lock
    )


class Resolver(Protocol):
    """Can be pickled."""

    name: str

    def endpoints(self) -> list[Endpoint]:
        """Raises ConfigError for a list that cannot be read."""


def _is_address(text: str) -> bool:
    if text.startswith("unix:"):
        return text != "unix:"
    return bool((match := _HOST_AND_PORT.fullmatch(text)) and 0 < int(match[2]) < 1 << 16)


def _is_entry(text: object) -> bool:
    return isinstance(text, str) and (_is_address(text) or bool(re.fullmatch("file:.+", text)))


def _listed_in(file: Path) -> dict[str, str | None]:
    """Each name with its certificate."""
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            raise ConfigError(f"{file} is no file with addresses: name another path.")
        with file.open("rb") as source:
            data = source.read(_LARGEST_LIST + 1)
    except FileNotFoundError:  # No daemon has announced itself yet, or one has just left.
        return {}
    if len(data) > _LARGEST_LIST:
        raise ConfigError(f"{file} is too large for a list of addresses: name another path.")
    lines = data.decode("utf-8-sig", "replace").splitlines()
    entries = [line.partition("#")[0].strip() for line in lines]
    for number, entry in enumerate(entries, 1):
        if entry and not _is_address(entry):
            raise ConfigError(
                f"{file}:{number} is not HOST:PORT or unix:PATH: list one address on each line."
            )
    return {entry: announced_certificate(file, entry) for entry in entries if entry}


@functools.cache
def _warn_of_stray(file: Path) -> None:
    log.warning("skipping %r, which is no readable list of addresses", str(file))


def _listed_under(path: Path) -> dict[str, str | None]:
    try:
        if not path.is_dir():
            return _listed_in(path)
        files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
    except OSError as error:
        raise ConfigError(
            f"{path} is no readable list of addresses ({error.strerror}): name another path."
        ) from None
    names: dict[str, str | None] = {}
    for file in files:
        try:
            names |= _listed_in(file)
        except (ConfigError, OSError):
            _warn_of_stray(file)
    return names


class Addresses:
    """Addresses, names with any number of records, and lists in files."""

    def __init__(self, addresses: str | Sequence[str], certificate: str | None = None) -> None:
        """`certificate` is that of the daemons that are not listed in files."""
        self._certificate = certificate
        entries = list(addresses) if isinstance(addresses, list | tuple) else [addresses]
        if isinstance(addresses, str):
            pieces = [piece.strip() for piece in addresses.split(",")]
            entries = list(pieces) if all(map(_is_entry, pieces)) else entries
        if not entries or not all(map(_is_entry, entries)):
            raise ConfigError(
                'addresses must be "HOST:PORT", "unix:PATH" or "file:PATH", or a list of those, '
                f"not {addresses!r}."
            )
        self._entries = [
            f"file:{os.path.abspath(os.path.expanduser(text[5:]))}" if text[:5] == "file:" else text
            for text in map(str, entries)
        ]
        self._records: dict[str, list[str]] = {}
        self._failed_at: dict[str, float] = {}
        self.name = ",".join(self._entries)

    def endpoints(self) -> list[Endpoint]:
        names: dict[str, str | None] = {}
        for entry in self._entries:
            if entry.startswith("file:"):
                names |= _listed_under(Path(entry[5:]))
            else:
                names.setdefault(entry, self._certificate)
        self._records = {name: self._resolve(name) for name in names}
        return [
            Endpoint(name, address, names[name])
            for name, addresses in self._records.items()
            for address in addresses
        ]

    def _resolve(self, name: str) -> list[str]:
        if name.startswith("unix:"):
            return [name]
        host, port = split_address(name)
        try:
            return [join_address(str(ipaddress.ip_address(host)), port)]
        except ValueError:
            pass
        known = self._records.get(name, [name])  # gRPC says what is wrong with a bare name.
        if name in self._failed_at and time.time() - self._failed_at[name] < _BACK_OFF_SECONDS:
            return known
        started = time.time()
        try:
            with _resolving:
                records = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):  # A name server's outage must not end the training.
            if time.time() - started > 1:
                self._failed_at[name] = time.time()
            return known
        return sorted({join_address(str(record[4][0]), port) for record in records})
