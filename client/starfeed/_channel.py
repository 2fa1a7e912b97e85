"""One connection to one daemon, and its calls."""

from collections.abc import Iterator
from typing import Any

from starfeed._access import Access
from starfeed._errors import ConfigError, DataError, DeviceError, Error, Unavailable
from starfeed._members import Member
from starfeed._relay import Relay, open_channel
from starfeed.v1 import starfeed_pb2 as pb

_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.enable_http_proxy", 0),  # It would apply even to localhost.
    ("grpc.max_receive_message_length", 32 << 20),  # The largest table of distances is 16 MiB.
    # The defaults back off for up to two minutes, and share that state between channels.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
]


class Busy(Unavailable):
    """The daemon is stopping or full, which may pass."""


_FAILURES = {
    pb.Failure.KIND_CONFIG: ConfigError,
    pb.Failure.KIND_DATA: DataError,
    pb.Failure.KIND_DEVICE: DeviceError,
    pb.Failure.KIND_UNAVAILABLE: Busy,
}


class Lost(Exception):
    """The call broke. Another may succeed."""


def error_of(failure: pb.Failure) -> Error:
    return _FAILURES.get(failure.kind, Error)(failure.message)


class Channel:
    """Thread-safe. Once it is closed, its calls raise Lost."""

    def __init__(self, member: Member, access: Access, relay: Relay | None) -> None:
        options = list(_OPTIONS)
        if access.tls:
            options.append(("grpc.ssl_target_name_override", access.tls.server_name or member.host))
        self._channel = (relay.channel if relay else open_channel)(
            member.address, options, access.tls
        )
        self._metadata = access.metadata
        self._status = self._method("unary_unary", "GetStatus", pb.GetStatusResponse)
        self._stream = self._method("stream_stream", "Stream", pb.StreamResponse)
        self._image = self._method("unary_stream", "GetImage", pb.GetImageResponse)

    def _method(self, kind: str, name: str, response: Any) -> Any:
        return getattr(self._channel, kind)(
            f"/starfeed.v1.Starfeed/{name}", lambda m: m.SerializeToString(), response.FromString
        )

    def _call(self, method: Any, argument: Any, timeout: float | None = None) -> Any:
        try:
            return method(argument, timeout=timeout, metadata=self._metadata)
        except ValueError:
            raise Lost("the connection was closed") from None

    def status(self, request: pb.GetStatusRequest, timeout: float) -> pb.GetStatusResponse:
        response: pb.GetStatusResponse = self._call(self._status, request, timeout)
        return response

    def stream(self, requests: Iterator[pb.StreamRequest]) -> Any:
        return self._call(self._stream, requests)

    def image(self, request: pb.GetImageRequest) -> Any:
        return self._call(self._image, request)

    def close(self) -> None:
        self._channel.close()
