"""Asks one endpoint for its status again and again, and reports what comes of that."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import grpc

from starfeed._base.errors import ConfigError, Error, Unavailable
from starfeed._base.threads import Wakeup, start_thread
from starfeed._cluster.health import Answered, Event, Refused, Suspected, Unanswered
from starfeed._rpc.auth import Credentials
from starfeed._rpc.channel import CallBroken, Channel
from starfeed._rpc.endpoint import Endpoint
from starfeed._rpc.fork_proxy import ForkProxy
from starfeed._rpc.tls_diagnosis import tls_problem
from starfeed.v1 import starfeed_pb2 as pb

SILENT_SECONDS = 3.5
_HEARTBEAT_SECONDS = 0.5
_RETRY_SECONDS = 0.1
_HEARTBEAT = pb.GetStatusRequest(brief=True)


class HealthCheck:
    """On a thread of its own. The heartbeat shares the batches' channel, and fails with them."""

    def __init__(
        self,
        endpoint: Endpoint,
        credentials: Credentials,
        proxy: ForkProxy | None,
        report: Callable[["HealthCheck", Event], None],
        silent_seconds: float,
    ) -> None:
        self.endpoint = endpoint
        self.channel = Channel(endpoint, credentials, proxy)
        self._credentials, self._proxy, self._report = credentials, proxy, report
        self._silent_seconds = silent_seconds
        self._suspected_tls: str | None = None
        self._closed = False
        self._wake = Wakeup()

    def start(self) -> None:
        start_thread(self._run)

    def was_just_heard(self) -> bool:
        return time.monotonic() - self.channel.heard < 2 * _HEARTBEAT_SECONDS

    def mark_suspect(self, problem: str) -> None:
        self._report(self, Suspected(problem))
        self._wake.set()

    def _run(self) -> None:
        timeout, failures = self._silent_seconds, 0
        while not self._closed:
            asked, is_loaded = time.monotonic(), False
            try:
                status = self.channel.status(_HEARTBEAT, timeout)
                failures, self._suspected_tls, is_loaded = 0, None, status.HasField("data")
                self._report(self, Answered(status))
            except CallBroken as error:
                self._report(self, Unanswered(str(error)))
                self._renew_channel()
            except grpc.RpcError as error:
                # On a slow link, an answer waits behind the batches.
                if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED and self.channel.heard > asked:
                    timeout = max(self.channel.heard + self._silent_seconds - time.monotonic(), 0.1)
                    continue
                self._diagnose(error)
                failures += 1
            timeout = self._silent_seconds
            self._wake.wait(_HEARTBEAT_SECONDS if is_loaded or failures >= 10 else _RETRY_SECONDS)
        self.channel.close()

    def _renew_channel(self) -> None:
        """While a certificate cannot be read, as when it is renewed, the old channel stays."""
        if self._closed:
            return
        with contextlib.suppress(Error):
            old, self.channel = self.channel, Channel(self.endpoint, self._credentials, self._proxy)
            start_thread(old.close)  # Closing may wait for a write.

    def _diagnose(self, error: Any) -> None:
        address, code, problem = self.endpoint.address, error.code(), error.details()
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            problem = f"silent for {self._silent_seconds:g} s"
        self._report(self, Suspected(problem))
        event: Event = Unanswered(problem)
        if code == grpc.StatusCode.UNAUTHENTICATED:
            event = Refused(ConfigError(f"the daemon at {address} refuses this client: {problem}"))
        elif code == grpc.StatusCode.UNIMPLEMENTED:
            event = Refused(
                Unavailable(f"the server at {address} is not a Starfeed daemon: check the address.")
            )
        elif code == grpc.StatusCode.DEADLINE_EXCEEDED:
            self._renew_channel()  # TCP would back off for minutes.
        elif code == grpc.StatusCode.UNAVAILABLE and not self._closed:
            found = tls_problem(self.endpoint, self._credentials.tls)
            before, self._suspected_tls = self._suspected_tls, found
            if found and found != before:  # The daemon may have been starting or stopping.
                return
            if found:
                event = Refused(ConfigError(f"tls: the daemon at {address} {found}."))
        self._report(self, event)

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self.channel.close()
