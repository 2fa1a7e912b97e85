"""Where one daemon may be."""

from typing import NamedTuple


class Endpoint(NamedTuple):
    name: str
    """As it was listed."""
    address: str
    """One of that name's."""
    certificate: str | None = None
    """The daemon's own, as PEM text, if it came with the address from a trusted source."""

    @property
    def host(self) -> str:
        return "localhost" if self.name.startswith("unix:") else split_address(self.name)[0]


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
