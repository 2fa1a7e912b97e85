"""One address, and the judgement of whether a daemon there is alive."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

import grpc

from starfeed._access import Access
from starfeed._channel import Channel, Lost
from starfeed._errors import ConfigError, Error, Unavailable
from starfeed._handshake import tls_problem
from starfeed._members import Member
from starfeed._relay import Relay
from starfeed._threads import Wakeup, start_thread
from starfeed.v1 import starfeed_pb2 as pb

SILENT_SECONDS = 3.5
_BEAT_SECONDS = 0.5
_RETRY_SECONDS = 0.1
_BEAT = pb.GetStatusRequest(brief=True)


def _pause(failures: int) -> float:
    return _RETRY_SECONDS if failures < 10 else _BEAT_SECONDS


def _summary(status: pb.GetStatusResponse | None) -> object:
    return status and (status.instance, status.state)


class Link:
    """A thread of its own asks for the daemon's status, and calls `on_change` when it has changed.

    The question shares its connection with the batches, so it fails when they do.
    """

    def __init__(
        self,
        member: Member,
        access: Access,
        relay: Relay | None,
        on_change: Callable[[], None],
        silent_seconds: float,
    ) -> None:
        self.member = member
        self.channel = Channel(member, access, relay)
        self.status: pb.GetStatusResponse | None = None
        """None unless the latest question was answered."""
        self.refusal: Error | None = None
        self.problem = "no answer"
        self.was_tried = False
        self.has_answered = False
        self.heard = time.monotonic()
        """Any message counts: on a slow link, an answer waits behind the batches."""
        self._access, self._relay, self._on_change = access, relay, on_change
        self._silent_seconds = silent_seconds
        self._suspected_tls: str | None = None
        self._closed = False
        self._replacing = threading.Lock()
        self._wake = Wakeup()

    def start(self) -> None:
        start_thread(self._watch)

    def is_answering(self) -> bool:
        return self.status is not None and time.monotonic() - self.heard < 2 * _BEAT_SECONDS

    def doubt(self) -> None:
        """A call has broken, so the daemon must answer before it gets another."""
        self._set_status(None)
        self._wake.set()

    def _set_status(self, status: pb.GetStatusResponse | None, has_news: bool = False) -> None:
        """Each change is reported by the thread that makes it, so no order of two can lose one."""
        with self._replacing:
            before, self.status = self.status, status
        if has_news or _summary(before) != _summary(status):
            self._on_change()

    def _watch(self) -> None:
        patience, failures = self._silent_seconds, 0
        while not self._closed:
            asked, status = time.monotonic(), None
            before = str(self.refusal), self.was_tried
            try:
                status = self.channel.status(_BEAT, patience)
                self.heard, self.has_answered, failures = time.monotonic(), True, 0
                self.refusal, self._suspected_tls = None, None
            except Lost:
                self._renew_channel()
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED and self.heard > asked:
                    patience = max(self.heard + self._silent_seconds - time.monotonic(), 0.1)
                    continue
                self._fail(error)
                failures += 1
            # A problem with TLS is known only after a second try.
            self.was_tried |= bool(self.refusal or not self._suspected_tls)
            patience = self._silent_seconds
            self._set_status(status, has_news=before != (str(self.refusal), self.was_tried))
            is_loaded = status and status.HasField("data")
            self._wake.wait(_BEAT_SECONDS if is_loaded else _pause(failures))
        self.channel.close()

    def _renew_channel(self) -> None:
        """While a certificate cannot be read, as when it is renewed, the old channel stays."""
        if self._closed:
            return
        with contextlib.suppress(Error):
            old, self.channel = self.channel, Channel(self.member, self._access, self._relay)
            # Closing may wait for a write.
            start_thread(old.close)

    def _fail(self, error: Any) -> None:
        self.problem = error.details()
        self._set_status(None)
        daemon, code = f"the daemon at {self.member.address}", error.code()
        refusal: Error | None = None
        if code == grpc.StatusCode.UNAUTHENTICATED:
            refusal = ConfigError(f"{daemon} refuses this client: {self.problem}")
        elif code == grpc.StatusCode.UNIMPLEMENTED:
            refusal = Unavailable(
                f"the server at {self.member.address} is not a Starfeed daemon: check the address."
            )
        elif code == grpc.StatusCode.DEADLINE_EXCEEDED and not self._closed:
            self.problem = f"silent for {self._silent_seconds:g} s"
            self._renew_channel()  # TCP would back off for minutes.
        elif code == grpc.StatusCode.UNAVAILABLE and not self._closed:
            refusal = self._judge_tls(daemon)
        self.refusal = refusal

    def _judge_tls(self, daemon: str) -> Error | None:
        """Only the same finding twice counts: the daemon may have been starting or stopping."""
        found = tls_problem(self.member, self._access.tls)
        is_confirmed, self._suspected_tls = found and found == self._suspected_tls, found
        return ConfigError(f"tls: {daemon} {found}.") if is_confirmed else None

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self.channel.close()
