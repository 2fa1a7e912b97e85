"""Asks one endpoint for its status again and again, and reports what comes of that."""

import contextlib
import time
from collections.abc import Callable

import grpc

from starfeed._base.errors import ConfigError, Error, Unavailable
from starfeed._base.threads import Wakeup, start_thread
from starfeed._cluster.health import Answered, Event, Refused, Suspected, Unanswered
from starfeed._rpc.auth import Credentials
from starfeed._rpc.channel import CallBroken, Channel, of_another_user
from starfeed._rpc.endpoint import Endpoint
from starfeed._rpc.fork_proxy import ForkProxy
from starfeed._rpc.route import Route, choose_route, may_leave_out_token
from starfeed._rpc.socket_owners import another_user_holds
from starfeed._rpc.tls_diagnosis import tls_problem, uses_tls
from starfeed.v1 import starfeed_pb2 as pb

SILENT_SECONDS = 3.5
_HEARTBEAT_SECONDS = 0.5
_RETRY_SECONDS = 0.1
# Until the list of daemons has been read again.
_NEW_CERTIFICATE_SECONDS = 3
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
        self._sends_token = True
        self._route = choose_route(endpoint, credentials, self._sends_token)
        self.channel = Channel(endpoint, self._route or Route(), proxy)
        self._credentials, self._proxy, self._report = credentials, proxy, report
        self._silent_seconds = silent_seconds
        self._suspected: str | None = None
        self._suspected_since = 0.0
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
        timeout, failures, has_answered = self._silent_seconds, 0, False
        while not self._closed:
            if not has_answered:
                self._update_route()
            asked, is_loaded, has_answered = time.monotonic(), False, False
            try:
                if self.channel.route == self._route:
                    status = self.channel.status(_HEARTBEAT, timeout)
                    failures, self._suspected, has_answered = 0, None, True
                    is_loaded = status.HasField("data")
                    self._report(self, Answered(status))
                else:
                    self._diagnose(grpc.StatusCode.UNAVAILABLE, "no answer")
                    failures += 1
            except ConfigError as error:
                self._report(self, Suspected(str(error)))
                self._report(self, Refused(error))
                failures += 1
            except CallBroken as error:
                self._report(self, Unanswered(str(error)))
                self._renew_channel()
            except grpc.RpcError as error:
                # On a slow link, an answer waits behind the batches.
                if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED and self.channel.heard > asked:
                    timeout = max(self.channel.heard + self._silent_seconds - time.monotonic(), 0.1)
                    has_answered = True
                    continue
                self._diagnose(error.code(), error.details() or "")
                failures += 1
            timeout = self._silent_seconds
            self._wake.wait(_HEARTBEAT_SECONDS if is_loaded or failures >= 10 else _RETRY_SECONDS)
        self.channel.close()

    def _update_route(self) -> None:
        """The daemon that comes up may have another certificate, or no token."""
        if may_leave_out_token(self.endpoint, self._credentials):
            found = uses_tls(self.endpoint.address)
            self._sends_token = self._sends_token if found is None else found
        self._route = choose_route(self.endpoint, self._credentials, self._sends_token)
        if self._route != self.channel.route:
            self._renew_channel()

    def _renew_channel(self) -> None:
        """While a certificate cannot be read, as when it is renewed, the old channel stays."""
        if self._closed or not self._route:
            return
        with contextlib.suppress(Error):
            old, self.channel = self.channel, Channel(self.endpoint, self._route, self._proxy)
            start_thread(old.close)  # Closing may wait for a write.

    def _why_unreachable(self) -> ConfigError | None:
        address, given = self.endpoint.address, self._credentials
        if not given.tls and another_user_holds(address):
            return of_another_user(address)
        found = tls_problem(self.endpoint, self._route)
        return ConfigError(f"tls: the daemon at {address} {found}.") if found else None

    def _diagnose(self, code: grpc.StatusCode, problem: str) -> None:
        address = self.endpoint.address
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            problem = f"silent for {self._silent_seconds:g} s"
        self._report(self, Suspected(problem))
        event: Event = Unanswered(problem)
        if code == grpc.StatusCode.UNAUTHENTICATED:
            event = Refused(ConfigError(f"the daemon at {address} refuses this client: {problem}"))
        elif code == grpc.StatusCode.UNIMPLEMENTED:
            message = f"the server at {address} is not a Starfeed daemon: check the address."
            event = Refused(Unavailable(message))
        elif code == grpc.StatusCode.DEADLINE_EXCEEDED:
            self._renew_channel()  # TCP would back off for minutes.
        elif code == grpc.StatusCode.UNAVAILABLE and not self._closed:
            found = self._why_unreachable()
            before, self._suspected = self._suspected, str(found)
            if found and str(found) != before:  # The daemon may have been starting or stopping.
                self._suspected_since = time.monotonic()
                return
            # One that has answered before may be back with a certificate that it has announced.
            may_be_new = self.endpoint.certificate and self.channel.heard
            patience = _NEW_CERTIFICATE_SECONDS if may_be_new else 0
            if found and time.monotonic() - self._suspected_since >= patience:
                event = Refused(found)
        self._report(self, event)

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self.channel.close()
