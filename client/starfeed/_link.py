"""The channel to one daemon, and the judgement of whether that daemon is alive."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc

from starfeed._daemon import Daemon
from starfeed._errors import Error, Unavailable
from starfeed._fork import claim_grpc
from starfeed._relay import RelayChannel
from starfeed.v1 import starfeed_pb2 as pb

log = logging.getLogger("starfeed")

_OPTIONS = [
    ("grpc.enable_http_proxy", 0),  # It would apply even to localhost.
    ("grpc.max_receive_message_length", 32 << 20),  # The largest table of distances is 16 MiB.
    # The defaults back off for up to two minutes, and share that state between channels.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
]
_RETRY_SECONDS = 0.05
_REPORT_SECONDS = 2.0


class Link:
    """Thread-safe."""

    def __init__(self, address: str, timeout: float | None, daemon: Daemon | None = None) -> None:
        self.address = address
        self.daemon = daemon
        self.timeout = timeout
        self._pid = os.getpid()
        self._timeout = math.inf if timeout is None else timeout
        self._closed = False
        self._channel = (grpc.insecure_channel if claim_grpc() else RelayChannel)(address, _OPTIONS)
        self._get_status = self._channel.unary_unary(
            "/starfeed.v1.Starfeed/GetStatus",
            pb.GetStatusRequest.SerializeToString,
            pb.GetStatusResponse.FromString,
        )
        self._stream = self._channel.stream_stream(
            "/starfeed.v1.Starfeed/Stream",
            pb.StreamRequest.SerializeToString,
            pb.StreamResponse.FromString,
        )
        self._get_image = self._channel.unary_stream(
            "/starfeed.v1.Starfeed/GetImage",
            pb.GetImageRequest.SerializeToString,
            pb.GetImageResponse.FromString,
        )

    def check_process(self) -> None:
        if os.getpid() != self._pid:
            raise Error(
                "a feed and its streams cannot be used in a forked process: call "
                "starfeed.connect(feed.address) there, or give a DataLoader a "
                "starfeed.torch.Dataset."
            )

    def check_usable(self) -> None:
        self.check_process()
        if self._closed:
            raise Unavailable("the feed is closed: use its streams inside its `with` block.")

    def call_stream(self, requests: Iterator[pb.StreamRequest]) -> Any:
        self.check_usable()
        return self._stream(requests)

    def call_image(self, request: pb.GetImageRequest) -> Any:
        self.check_usable()
        return self._get_image(request)

    def status(
        self, needless: Callable[[], bool], training_devices: Sequence[str] = ()
    ) -> pb.GetStatusResponse | None:
        """Asks until the daemon answers or `needless()`. Silence for `timeout` is Unavailable."""
        started = time.monotonic()
        warned = False
        question = None
        while not needless():
            self.check_usable()
            silence = time.monotonic() - started
            if question is None:
                patience = min(max(self._timeout - silence, 0.1), 3600)
                question = self._get_status.future(
                    pb.GetStatusRequest(training_devices=training_devices), timeout=patience
                )
            try:
                answer: pb.GetStatusResponse = question.result(_RETRY_SECONDS)
                return answer
            except grpc.FutureTimeoutError:
                pass
            except (grpc.RpcError, grpc.FutureCancelledError):
                self._give_up_if_hopeless(question, time.monotonic() - started)
                question = None
                time.sleep(_RETRY_SECONDS)
            if not warned and silence > _REPORT_SECONDS:
                warned = True
                log.warning("no answer from a Starfeed daemon at %r; still trying", self.address)
        return None

    def _give_up_if_hopeless(self, error: Any, silence: float) -> None:
        self.check_usable()
        if self.daemon and (ending := self.daemon.how_it_ended()):
            raise Unavailable(ending) from None
        if error.code() == grpc.StatusCode.UNIMPLEMENTED:
            raise Unavailable(
                f"the server at {self.address} is not a Starfeed daemon: check the address."
            ) from None
        if silence >= self._timeout:
            raise Unavailable(
                f"no Starfeed daemon has answered at {self.address} for {self._timeout:g} s "
                f"({error.details()}): check the address, or start one with "
                "`starfeed serve CONFIG`."
            ) from None

    def wait_until_serving(
        self, needless: Callable[[], bool] = lambda: False
    ) -> pb.GetStatusResponse | None:
        """A daemon that says what it is doing is waited for without limit."""
        reported = time.monotonic()
        while (status := self.status(needless)) and not status.HasField("data"):
            if time.monotonic() - reported > _REPORT_SECONDS:
                reported = time.monotonic()
                log.warning("waiting for the daemon at %r: %r", self.address, status.activity)
            time.sleep(_RETRY_SECONDS)
        return status

    def close(self) -> None:
        self._closed = True
        self._channel.close()
        if self.daemon:
            self.daemon.stop()
