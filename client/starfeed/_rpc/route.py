"""How to speak to one daemon. Unless the client is insecure, the token goes only over TLS."""

from dataclasses import dataclass, field

from starfeed._rpc.auth import Credentials, Tls
from starfeed._rpc.certificates import DAEMON_NAME, stored_certificate
from starfeed._rpc.endpoint import Endpoint
from starfeed._rpc.socket_owners import owner_can_be_checked


@dataclass(frozen=True)
class Route:
    tls: Tls | None = None
    token: str | None = field(default=None, repr=False)
    checks_owner: bool = False
    """Whether the server must be this user's, as nothing else shows who answers."""


def may_leave_out_token(endpoint: Endpoint, credentials: Credentials) -> bool:
    """A token in the environment must not keep a user from their own daemon that has none."""
    is_chosen = credentials.tls or credentials.insecure or endpoint.certificate
    return bool(credentials.token) and not is_chosen and owner_can_be_checked(endpoint.address)


def choose_route(endpoint: Endpoint, credentials: Credentials, with_token: bool) -> Route | None:
    """None if there is no certificate to verify the daemon by."""
    if credentials.tls or credentials.insecure:
        return Route(credentials.tls, credentials.token)
    if not (credentials.token and with_token):
        return Route(checks_owner=owner_can_be_checked(endpoint.address))
    if trusted := endpoint.certificate or stored_certificate():
        return Route(Tls(server_name=DAEMON_NAME, trusted=trusted), credentials.token)
    return None
