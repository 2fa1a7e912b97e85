"""One connection to one daemon, and its calls."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from starfeed._base.errors import ConfigError, DataError, DeviceError, Error, Unavailable
from starfeed._rpc.endpoint import Endpoint
from starfeed._rpc.fork_proxy import ForkProxy, open_channel
from starfeed._rpc.route import Route
from starfeed._rpc.socket_owners import another_user_holds
from starfeed._rpc.versions import METADATA, check_protocol
from starfeed._wire.arrays import Malformed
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


class CallBroken(Exception):
    """The call broke. Another may succeed."""


def of_another_user(address: str) -> ConfigError:
    return ConfigError(
        f"{address} belongs to another user: start your own daemon at another address, or get "
        "that user's token and certificate."
    )


def _parse_stream_response(data: bytes) -> pb.StreamResponse | memoryview:
    """A large chunk is a view of the message, where protobuf would copy it twice."""
    size = len(data) - 4
    if size >> 14 in range(1, 128):  # Its field's tag, and a length in three bytes of seven bits.
        tag = pb.StreamResponse.CHUNK_FIELD_NUMBER << 3 | 2
        start = tag, size | 128, size >> 7 | 128, size >> 14
        if data.startswith(bytes(byte & 255 for byte in start)):
            return memoryview(data)[4:]
    return pb.StreamResponse.FromString(data)


class Channel:
    """Thread-safe. Once it is closed, its calls raise CallBroken."""

    def __init__(self, endpoint: Endpoint, route: Route, proxy: ForkProxy | None) -> None:
        self.address, self.route = endpoint.address, route
        self.heard = 0.0
        """When the latest message of any call came."""
        options = list(_OPTIONS)
        if route.tls:
            server_name = route.tls.server_name or endpoint.host
            options.append(("grpc.ssl_target_name_override", server_name))
        self._channel = (proxy.channel if proxy else open_channel)(self.address, options, route.tls)
        authorization = [("authorization", f"Bearer {route.token}")] if route.token else []
        self._metadata = (*METADATA, *authorization)
        self._checked_instance: str | None = None
        self._status = self._method("unary_unary", "GetStatus", pb.GetStatusResponse.FromString)
        self._stream = self._method("stream_stream", "Stream", _parse_stream_response)
        self._image = self._method("unary_stream", "GetImage", pb.GetImageResponse.FromString)

    def _method(self, kind: str, name: str, parse: Callable[[bytes], Any]) -> Any:
        return getattr(self._channel, kind)(
            f"/starfeed.v1.Starfeed/{name}", lambda m: m.SerializeToString(), parse
        )

    def _call(self, method: Any, argument: Any, timeout: float | None = None) -> Any:
        try:
            return method(argument, timeout=timeout, metadata=self._metadata)
        except ValueError:
            raise CallBroken("the connection was closed") from None

    def _check_owner(self, listener_decides: bool = True) -> None:
        """gRPC reconnects by itself, to whoever has the address by then."""
        if self.route.checks_owner and another_user_holds(self.address, listener_decides):
            raise of_another_user(self.address)

    def status(self, request: pb.GetStatusRequest, timeout: float) -> pb.GetStatusResponse:
        response: pb.GetStatusResponse = self._call(self._status, request, timeout)
        if response.instance != self._checked_instance:  # Other users cannot learn it.
            self._check_owner(listener_decides=False)
            self._checked_instance = response.instance
        check_protocol(self.address, response)
        self.heard = time.monotonic()
        return response

    def stream(self, requests: Iterator[pb.StreamRequest]) -> Any:
        self._check_owner()
        return self._call(self._stream, requests)

    def image(self, request: pb.GetImageRequest) -> Any:
        self._check_owner()
        return self._call(self._image, request)

    def responses_of(self, call: Any) -> Iterator[Any]:
        """For a reader that knows when it has had enough."""
        for response in call:
            self.heard = time.monotonic()
            if not isinstance(response, memoryview) and response.HasField("failure"):
                raise _FAILURES.get(response.failure.kind, Error)(response.failure.message)
            yield response
        raise CallBroken("the daemon ended the call")

    def error_from(self, error: BaseException) -> BaseException:
        """What a failure in reading a call's responses means for the caller."""
        if isinstance(error, grpc.RpcError):
            if "larger than max" in (error.details() or ""):
                return ConfigError(
                    f"a message to or from {self.address} is too large ({error.details()}): cut "
                    "the labels into smaller patches, or raise the daemon's limits.message_size."
                )
            return CallBroken(error.details())
        if isinstance(error, Error | CallBroken | MemoryError):
            return error
        what = str(error) if isinstance(error, Malformed) else f"what cannot be read ({error!r})"
        return Error(f"the daemon at {self.address} sent {what}: match their versions.")

    def close(self) -> None:
        self._channel.close()
