"""Whose server is at an address of this host. The daemon's socket_owners.h does the same."""

import contextlib
import ipaddress
import os
import struct
import sys
from collections.abc import Iterator

from starfeed._rpc.endpoint import split_address

_Host = ipaddress.IPv4Address | ipaddress.IPv6Address


def _host(value: str | bytes) -> _Host:
    host = ipaddress.ip_address(value)
    return getattr(host, "ipv4_mapped", None) or host


def _loopback_host(address: str) -> _Host | None:
    try:
        host = _host(split_address(address)[0])
    except ValueError:  # A name without records.
        return None
    if host.is_unspecified:  # A connection to it goes to loopback.
        return _host("127.0.0.1" if host.version == 4 else "::1")
    return host if host.is_loopback else None


def _sockets_on(port: int, version: int) -> Iterator[tuple[_Host, int]]:
    """The host and the owner of each TCP socket that a process holds, with listeners first."""
    suffix = b":%04X" % port
    for table in ["/proc/net/tcp"] * (version == 4) + ["/proc/net/tcp6"]:
        # The kernel takes about 10 ms for a whole table, and searches only as far as it is read.
        with contextlib.suppress(FileNotFoundError), open(table, "rb", buffering=128) as lines:
            for fields in (line.split() for line in lines if suffix in line):
                if fields[1].endswith(suffix) and fields[9] != b"0":
                    digits = fields[1].removesuffix(suffix)
                    words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
                    yield _host(struct.pack(f"={len(words)}I", *words)), int(fields[7])


def owner_can_be_checked(address: str) -> bool:
    return sys.platform == "linux" and (
        address.startswith("unix:") or _loopback_host(address) is not None
    )


def another_user_holds(address: str, listener_decides: bool = False) -> bool:
    """False too where the owner cannot be checked.

    `listener_decides` is quicker, but misses connections that an earlier listener has accepted.
    """
    if sys.platform != "linux":
        return False
    if address.startswith("unix:"):
        try:
            return os.stat(address.removeprefix("unix:")).st_uid != os.geteuid()
        except OSError:
            return False
    if (host := _loopback_host(address)) is None:
        return False
    on_address, on_wildcard = [], []
    for bound, owner in _sockets_on(split_address(address)[1], host.version):
        if bound == host:
            on_address.append(owner)
            if listener_decides:
                break
        elif bound.is_unspecified:
            on_wildcard.append(owner)
    # A wildcard gets only the connections that no socket on the address itself takes.
    return any(owner != os.geteuid() for owner in on_address or on_wildcard)
