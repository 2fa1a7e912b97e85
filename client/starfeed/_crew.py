"""A stream's calls: one to each daemon that agrees with the others, opened again when it breaks."""

import collections
import contextlib
import math
import queue
import time
from collections.abc import Callable

from starfeed._agreement import stream_error
from starfeed._channel import Busy, Lost
from starfeed._errors import ConfigError, Error, Unavailable, log
from starfeed._fleet import GRACE_SECONDS, TICK_SECONDS, Fleet, Server, Wait
from starfeed._link import Link
from starfeed._loan import Spares
from starfeed._session import Delivery, Event, Order, Session
from starfeed._threads import off_main_thread
from starfeed.v1 import starfeed_pb2 as pb

# A daemon that answers but cannot deliver in this many calls will not do so later.
MOST_BREAKS = 5
# Until a daemon is tried again.
_BUSY_SECONDS = 0.25
_FAILED_SECONDS = 60


class Crew:
    """For one thread at a time, except for close()."""

    opened: pb.Opened
    """What all its daemons agree on, from open() on."""
    batch_bytes: int
    transport: str

    def __init__(
        self, fleet: Fleet, request_for: Callable[[Server], pb.Open], transport: str
    ) -> None:
        self.working: list[Session] = []
        self.delivered: collections.Counter[str] = collections.Counter()
        self._fleet, self._request_for, self._wanted_transport = fleet, request_for, transport
        self._leader: str | None = None
        self._closed = False
        self._inbox: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._spares = Spares()
        # These go by the daemons' instances. A setback has the time of the next try.
        self._sessions: dict[str, Session] = {}
        self._setbacks: dict[str, tuple[Error, float]] = {}
        self._breaks: collections.Counter[str] = collections.Counter()
        self._untold: list[Error] = []
        self._dropped: list[Session] = []  # What an interrupted drop() leaves for the next.

    def open(self) -> None:
        """Daemons that have been in the feed from its start must agree, or nobody knows better."""
        if self._leader is not None:
            return
        wait, started, deadline = Wait(self._fleet), time.monotonic(), math.inf
        while True:
            self.muster()
            ready = {i: s.opened for i, s in self._sessions.items() if s.opened}
            if ready and (len(ready) == len(self._sessions) or time.monotonic() > deadline):
                leader = next(iter(ready))
                self.opened, self._leader = ready[leader], self._sessions[leader].server.address
                self.batch_bytes = self._sessions[leader].layout.batch_bytes
                for instance, opened in ready.items():
                    self._vet(self._sessions[instance], opened, instance in self._fleet.founders)
                return
            if ready:
                deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
            self.wait(wait)
            if not self._sessions:
                self._refuse_to_open(waited=time.monotonic() - started)

    def _refuse_to_open(self, waited: float) -> None:
        """A daemon that is full gets a moment, since a stream may have just been closed."""
        leaders = [
            i for i, server in self._fleet.servers.items() if self._fleet.may_lead(server.status)
        ]
        errors = [self._setbacks[i][0] for i in leaders if i in self._setbacks]
        if not errors or len(errors) < len(leaders):
            return
        if not (busy := [error for error in errors if isinstance(error, Busy)]):
            raise errors[0]
        if waited > GRACE_SECONDS:
            raise Unavailable(str(busy[0]))

    def muster(self) -> None:
        """Takes what has arrived, and follows the fleet. Never waits."""
        if self._closed:
            raise StopIteration
        while not self._inbox.empty():
            self._handle(*self._inbox.get())
        for session in list(self._sessions.values()):
            if session.channel is not session.server.link.channel:
                self._lose(session, Lost(session.server.link.problem))
        for instance, server in self._fleet.servers.items():
            if instance in self._sessions or not server.link.status:
                continue
            if self._leader is None and not self._fleet.may_lead(server.status):
                continue
            if instance not in self._setbacks or self._setbacks[instance][1] < time.monotonic():
                session = Session(server, self._request_for(server), self._wanted_transport)
                self._sessions[instance] = session  # First, so that drop() finds it after Ctrl-C.
                session.start(self._inbox, self._spares)
        while self._untold and self.working:
            self._fleet.warn_once(f"leaving out a daemon: {self._untold.pop()}")

    def wait(self, wait: Wait) -> None:
        """For one message, or a tick."""
        try:
            session, item = self._inbox.get(timeout=TICK_SECONDS)
        except queue.Empty:
            pass
        else:
            self._handle(session, item)
            if not isinstance(item, BaseException):
                return
        wait.check(self._current_setbacks())

    def _current_setbacks(self) -> dict[Link, Error]:
        fleet, errors = self._fleet, {i: error for i, (error, _) in self._setbacks.items()}
        for instance, server in fleet.servers.items() if self._leader is None else ():
            if not fleet.may_lead(server.status):
                errors[instance] = ConfigError(
                    f"the daemon at {server.address} has another recipe or version than this feed "
                    "began with: restart it as the others were, or connect anew."
                )
        statuses = ((link, link.status) for link in fleet.links.values())
        return {link: errors[s.instance] for link, s in statuses if s and s.instance in errors}

    def _handle(
        self, session: Session, item: pb.Opened | tuple[Order, Delivery] | BaseException
    ) -> None:
        instance = session.server.status.instance
        if self._sessions.get(instance) is not session:
            return
        if isinstance(item, tuple):
            order, delivery = item
            session.pace.delivered(delivery.arrived, delivery.together)
            self._breaks.pop(instance, None)
            if order.is_filled:
                return delivery.discard()
            order.is_filled, order.delivery = True, delivery
            self.delivered[session.server.address] += 1
        elif isinstance(item, pb.Opened):
            session.opened = item
            self._setbacks.pop(instance, None)
            if self._leader is not None:
                self._vet(session, item, must_agree=False)
        else:
            self._lose(session, item)

    def _vet(self, session: Session, opened: pb.Opened, must_agree: bool) -> None:
        assert self._leader is not None
        if error := stream_error(session.server.address, opened, self._leader, self.opened):
            if must_agree:
                raise error
            return self._lose(session, error)
        if opened.backend != self.opened.backend:
            self._fleet.warn_once(
                "the daemons use different back ends, so a batch's bytes may differ by rounding, "
                "depending on which one makes it"
            )
        for warning in opened.warnings:
            self._fleet.warn_once(warning)
        self.working.append(session)
        transports = {"shm" if each.slots else "grpc" for each in self.working}
        self.transport = transports.pop() if len(transports) == 1 else "mixed"

    def _lose(self, session: Session, error: BaseException) -> None:
        instance, address = session.server.status.instance, session.server.address
        session.close()
        self._sessions.pop(instance, None)
        was_working = session in self.working
        self.working = [each for each in self.working if each is not session]
        if isinstance(error, Lost):
            self._fleet.check_usable()
            session.server.link.doubt()
            if was_working and not self._closed:
                log.warning("lost the daemon at %r, and going on: %r", address, str(error))
            self._breaks[instance] += 1
            if self._breaks[instance] < MOST_BREAKS:
                return
            del self._breaks[instance]
            error = Unavailable(f"streams from {address} keep breaking ({error}): see its log.")
        if isinstance(error, Busy):
            self._setbacks[instance] = error, time.monotonic() + _BUSY_SECONDS
        elif isinstance(error, Error):
            self._setbacks[instance] = error, time.monotonic() + _FAILED_SECONDS
            self._untold.append(error if address in str(error) else Error(f"{address}: {error}"))
        else:
            raise error

    def drop(self) -> None:
        """Ends the calls, and forgets which daemons have failed."""
        self._dropped.extend(self._sessions.values())
        self._sessions, self.working = {}, []
        self._inbox, self._setbacks, self._untold = queue.SimpleQueue(), {}, []
        self._spares = Spares()
        if self._dropped:
            off_main_thread(self._close_dropped)

    def _close_dropped(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._dropped.pop().close()

    def close(self) -> None:
        self._closed = True
        self.drop()
