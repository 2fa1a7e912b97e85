"""Tells a daemon that is down from one whose TLS does not fit, which gRPC reports alike."""

import socket
import ssl
from typing import Any

from starfeed._rpc.auth import Tls
from starfeed._rpc.certificates import stored_certificate_file
from starfeed._rpc.endpoint import Endpoint, split_address
from starfeed._rpc.route import Route

_SECONDS = 2
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def _connect(address: str) -> socket.socket:
    target: Any
    if address.startswith("unix:"):
        family, target = socket.AF_UNIX, address.removeprefix("unix:")
    else:
        records = socket.getaddrinfo(*split_address(address), flags=socket.AI_NUMERICHOST)
        family, *_, target = records[0]
    plain = socket.socket(family)
    try:
        plain.settimeout(_SECONDS)
        plain.connect(target)
    except OSError:
        plain.close()
        raise
    return plain


def _context(tls: Tls | None) -> ssl.SSLContext:
    if tls:
        return tls.context()
    # Nothing is sent, so any certificate will do.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    return context


def _is_clear_text(error: OSError) -> bool:
    return getattr(error, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")


def uses_tls(address: str) -> bool | None:
    """None if nothing answers."""
    try:
        with _connect(address) as plain, _context(None).wrap_socket(plain):
            return True
    except OSError as error:
        return False if _is_clear_text(error) else None


def _unknown_certificate() -> str:
    return (
        "has a certificate that is not trusted: copy it from the daemon's host to "
        f"{stored_certificate_file()}, connect to the file: that you have announced it in, or give "
        'its authority as tls={"ca": ...}'
    )


def tls_problem(endpoint: Endpoint, route: Route | None) -> str | None:
    """What is wrong with the daemon's TLS or ours, if that is why it cannot be reached."""
    tls = route.tls if route else None
    name = (tls and tls.server_name) or endpoint.host
    try:
        with _connect(endpoint.address) as plain:
            secure = _context(tls).wrap_socket(plain, server_hostname=name)
    except ssl.SSLCertVerificationError as error:
        if tls and tls.trusted:
            return _unknown_certificate()
        return (
            f"has a certificate that is not trusted ({error.verify_message}): give its authority "
            'as tls={"ca": ...}, and as "server_name" a name that it has'
        )
    except ssl.SSLError as error:
        if (route and not tls) or not _is_clear_text(error):
            return None
        if tls and not tls.trusted:
            return "does not use TLS: connect without tls"
        return "does not use TLS: start it with a token and without insecure, or pass insecure=True"
    except (OSError, ValueError):  # A ConfigError too: its files are being renewed.
        return None
    with secure:
        if not route:
            return _unknown_certificate()
        if not tls:
            if route.token:
                return "uses TLS: connect without insecure"
            return 'uses TLS, so it needs a token, e.g. in STARFEED_TOKEN, or tls={"ca": ...}'
        # TLS 1.3 judges the client's certificate after the handshake.
        try:
            secure.sendall(_HTTP2_PREFACE)
            if secure.recv(1):
                return None
        except TimeoutError:
            return None
        except OSError:
            pass
    return (
        'refuses this client: give tls a "certificate" and "key" from the authority of its tls.ca'
    )
