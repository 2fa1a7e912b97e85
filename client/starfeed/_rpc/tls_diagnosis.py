"""Tells a daemon that is down from one whose TLS does not fit, which gRPC reports alike."""

import socket
import ssl
from typing import Any

from starfeed._rpc.auth import Tls
from starfeed._rpc.endpoint import Endpoint, split_address

_SECONDS = 2
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def _connect(address: str) -> socket.socket:
    target: Any
    if address.startswith("unix:"):
        family, target = socket.AF_UNIX, address.removeprefix("unix:")
    else:
        family, *_, target = socket.getaddrinfo(
            *split_address(address), flags=socket.AI_NUMERICHOST
        )[0]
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


def tls_problem(endpoint: Endpoint, tls: Tls | None) -> str | None:
    """What is wrong with the daemon's TLS or ours, if that is why it cannot be reached."""
    name = (tls and tls.server_name) or endpoint.host
    try:
        with _connect(endpoint.address) as plain:
            secure = _context(tls).wrap_socket(plain, server_hostname=name)
    except ssl.SSLCertVerificationError as error:
        return (
            f"has a certificate that is not trusted ({error.verify_message}): give its authority "
            'as tls={"ca": ...}, and as "server_name" a name that it has'
        )
    except ssl.SSLError as error:
        speaks_plainly = tls and error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")
        return "does not use TLS: connect without tls" if speaks_plainly else None
    except (OSError, ValueError):  # A ConfigError too: its files are being renewed.
        return None
    with secure:
        if not tls:
            return 'uses TLS: connect with tls={"ca": ...}'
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
