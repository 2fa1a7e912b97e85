"""What a client shows to its daemons, and whom it trusts."""

import contextlib
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from starfeed._base.errors import ConfigError

TlsOptions = bool | Mapping[str, str | os.PathLike[str]] | None

_TLS_KEYS = ("ca", "certificate", "key", "server_name")


def _read(key: str, path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(os.path.expanduser(path)).read_bytes()
    except OSError as error:
        raise ConfigError(
            f"{key}: {path} cannot be read ({error.strerror}): name a file that this user can read."
        ) from None


def _find_token(token: str | os.PathLike[str] | None) -> str | None:
    source = "token"
    if token is None and "STARFEED_TOKEN_FILE" in os.environ:
        token = Path(os.environ[source := "STARFEED_TOKEN_FILE"])
    elif token is None and (token := os.environ.get(source := "STARFEED_TOKEN")) is None:
        return None
    if isinstance(token, os.PathLike):
        token = _read(source, token).decode("utf-8-sig", "replace")
    text = token.strip() if isinstance(token, str) else ""
    if not 0 < len(text) <= 4096 or not all("!" <= letter <= "~" for letter in text):
        raise ConfigError(f"{source} must be the daemon's token: ASCII text without spaces.")
    return text


def _system_authorities() -> list[bytes]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    # OpenSSL reads a folder's certificates only when a handshake needs one, by these names.
    folders = os.environ.get("SSL_CERT_DIR") or ssl.get_default_verify_paths().openssl_capath
    for folder in filter(None, folders.split(os.pathsep)):
        for file in Path(folder).glob("[0-9a-f]" * 8 + ".[0-9]*"):
            with contextlib.suppress(OSError):  # As OpenSSL skips a broken one.
                context.load_verify_locations(file)
    return context.get_ca_certs(binary_form=True)


@dataclass(frozen=True)
class Tls:
    """The first three are paths of PEM files."""

    ca: str | None = None
    certificate: str | None = None
    key: str | None = None
    server_name: str | None = None
    trusted: str | None = None
    """PEM text, in place of `ca`."""

    def context(self) -> ssl.SSLContext:
        """The standard library's, which says more than gRPC of what is wrong."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_alpn_protocols(["h2"])
        try:
            if self.ca or self.trusted:
                context.load_verify_locations(self.ca, cadata=self.trusted)
            else:
                context.load_default_certs()
        except ssl.SSLError:
            raise ConfigError(f"tls.ca: {self.ca} holds no certificate: give it as PEM.") from None
        try:
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password="")
        except ssl.SSLError:
            raise ConfigError(
                f"tls.certificate and tls.key: {self.certificate} and {self.key} are not a "
                "certificate and its key: give both as PEM, with no passphrase."
            ) from None
        return context

    def credentials(self) -> grpc.ChannelCredentials:
        ca = _read("tls.ca", self.ca) if self.ca else None
        key = _read("tls.key", self.key) if self.key else None
        certificate = _read("tls.certificate", self.certificate) if self.certificate else None
        if self.trusted:
            ca = self.trusted.encode()
        if ca is None:  # grpcio would take a bundle of its own, without an institute's authority.
            authorities = _system_authorities()
            ca = "".join(map(ssl.DER_cert_to_PEM_cert, authorities)).encode() or None
        return grpc.ssl_channel_credentials(ca, key, certificate)


def _find_tls(options: TlsOptions) -> Tls | None:
    if options is None or options is False:
        return None
    keys = {} if options is True else options
    if not isinstance(keys, Mapping) or not set(keys) <= set(_TLS_KEYS):
        raise ConfigError(f"tls must be True, or a dict with any of {', '.join(_TLS_KEYS)}.")
    if ("certificate" in keys) != ("key" in keys):
        raise ConfigError("tls needs certificate and key together: give both, or neither.")
    values = {}
    for name, value in keys.items():
        if not isinstance(value, str | os.PathLike) or "\n" in (text := os.fspath(value)):
            raise ConfigError(f"tls.{name} must be a name or a path, not a file's contents.")
        if name != "server_name":
            _read(f"tls.{name}", text := os.path.abspath(os.path.expanduser(text)))
        values[name] = text
    tls = Tls(**values)
    tls.context()
    return tls


@dataclass(frozen=True)
class Credentials:
    token: str | None = field(default=None, repr=False)
    tls: Tls | None = None
    insecure: bool = False

    @classmethod
    def find(
        cls, token: str | os.PathLike[str] | None, tls: TlsOptions, insecure: bool
    ) -> "Credentials":
        if not isinstance(insecure, bool):
            raise ConfigError(f"insecure must be True or False, but is {insecure!r}.")
        if insecure and tls:
            raise ConfigError("insecure means no TLS: give only one of insecure and tls.")
        return cls(_find_token(token), _find_tls(tls), insecure)
