"""Whether this client and a daemon can work together. network/versions.h has the same words."""

from starfeed._base.errors import ConfigError
from starfeed._base.version import VERSION
from starfeed.v1 import starfeed_pb2 as pb

METADATA = (("starfeed-protocol", str(pb.PROTOCOL_CURRENT)), ("starfeed-version", VERSION))

_COMMAND = "`pip install --upgrade --find-links dist starfeed`"


def check_protocol(address: str, daemon: pb.GetStatusResponse) -> None:
    if daemon.protocol == pb.PROTOCOL_CURRENT:
        return
    if daemon.protocol < pb.PROTOCOL_CURRENT:
        remedy = f"upgrade the daemon with {_COMMAND}, and restart it"
    else:
        remedy = f"upgrade the client with {_COMMAND}"
    raise ConfigError(
        f"the daemon at {address} is Starfeed {daemon.version} (protocol {daemon.protocol}), but "
        f"this client is {VERSION} (protocol {pb.PROTOCOL_CURRENT}): {remedy}."
    )
