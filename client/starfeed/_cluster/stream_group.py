"""A stream's calls: one to each daemon that agrees with the others, opened again when it breaks."""

import collections
import contextlib
import math
import queue
import time
from collections.abc import Callable

from starfeed._base.errors import ConfigError, Error, log
from starfeed._base.threads import off_main_thread
from starfeed._cluster.call_failures import CallFailures
from starfeed._cluster.consistency import stream_error
from starfeed._cluster.daemon_pool import GRACE_SECONDS, TICK_SECONDS, Daemon, DaemonPool, Waiter
from starfeed._cluster.health import Refused
from starfeed._cluster.scheduler import DaemonStream
from starfeed._rpc.channel import CallBroken
from starfeed._rpc.stream_call import Inbox, Message
from starfeed._wire.buffer_pool import BufferPool
from starfeed.v1 import starfeed_pb2 as pb


class StreamGroup:
    """For one thread at a time, except for close()."""

    opened: pb.Opened
    """What all its daemons agree on, from open() on."""
    batch_bytes: int
    transport: str

    def __init__(
        self, pool: DaemonPool, opening_for: Callable[[Daemon], pb.Open], transport: str
    ) -> None:
        self.active: list[DaemonStream] = []
        self.delivered: collections.Counter[str] = collections.Counter()
        self._pool, self._opening_for, self._wanted_transport = pool, opening_for, transport
        self._leader: str | None = None  # The address that `opened` came from.
        self._closed = False
        self._streams: dict[str, DaemonStream] = {}  # By the daemons' instances.
        self._dropped: list[DaemonStream] = []  # What an interrupted reset() leaves for the next.
        self.reset()

    def open(self) -> None:
        """Daemons that have been in the feed from its start must agree, or nobody knows better."""
        waiter, deadline = Waiter(self._pool), math.inf
        while self._leader is None:
            self.open_streams()
            ready = {i: s.opened for i, s in self._streams.items() if s.opened}
            if ready and (len(ready) == len(self._streams) or time.monotonic() > deadline):
                first = next(iter(ready))
                leader = self._streams[first]
                self.opened, self.batch_bytes = ready[first], leader.layout.batch_bytes
                self._leader = leader.daemon.address
                for instance, opened in ready.items():
                    must_agree = instance in self._pool.first_instances
                    self._activate(self._streams[instance], opened, must_agree)
                return
            if ready:
                deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
            self.wait(waiter)

    def open_streams(self) -> None:
        """Takes what has arrived, and follows the pool. Never waits."""
        if self._closed:
            raise StopIteration
        while not self._inbox.empty():
            self._handle(*self._inbox.get())
        for stream in list(self._streams.values()):
            if stream.channel is not stream.daemon.check.channel:
                self._remove(stream, CallBroken("it has stopped answering"))
        for instance, daemon in self._pool.serving.items():
            if instance in self._streams or not self._failures.may_try(instance):
                continue
            if self._leader is not None or self._pool.has_first_recipe(daemon.status):
                stream = DaemonStream(daemon, self._opening_for(daemon), self._wanted_transport)
                self._streams[instance] = stream  # First, so that reset() finds it after Ctrl-C.
                stream.start(self._inbox, self._buffers)
        while self._warnings and self.active:
            self._pool.warn_once(f"leaving out a daemon: {self._warnings.pop()}")

    def wait(self, waiter: Waiter) -> None:
        """For one message, or a tick."""
        with contextlib.suppress(queue.Empty):
            stream, message = self._inbox.get(timeout=TICK_SECONDS)
            self._handle(stream, message)
            if not isinstance(message, BaseException):
                return
        events = dict(self._failures.events)
        for instance, daemon in self._pool.serving.items() if self._leader is None else ():
            if not self._pool.has_first_recipe(daemon.status):
                error = ConfigError(
                    f"the daemon at {daemon.address} has another recipe or version than this "
                    "feed began with: restart it as the others were, or connect anew."
                )
                events[instance] = Refused(error)
        if self._leader is not None or self._streams:
            waiter.check(events)
        else:  # A daemon that is full gets a moment, since a stream may have just been closed.
            waiter.check(events, busy=GRACE_SECONDS, waits_for_others=False)

    def _handle(self, stream: DaemonStream, message: Message) -> None:
        instance = stream.daemon.status.instance
        if self._streams.get(instance) is not stream:
            return
        if isinstance(message, tuple):
            request, response = message
            stream.throughput.received(response.arrived, response.together)
            self._failures.breaks.pop(stream.daemon.address, None)
            if request.is_answered:
                return response.discard()
            request.is_answered, request.response = True, response
            self.delivered[stream.daemon.address] += 1
        elif isinstance(message, pb.Opened):
            stream.opened = message
            self._failures.events.pop(instance, None)
            if self._leader is not None:
                self._activate(stream, message, must_agree=False)
        else:
            self._remove(stream, message)

    def _activate(self, stream: DaemonStream, opened: pb.Opened, must_agree: bool) -> None:
        assert self._leader is not None
        if error := stream_error(stream.daemon.address, opened, self._leader, self.opened):
            if must_agree:
                raise error
            return self._remove(stream, error)
        if opened.backend != self.opened.backend:
            self._pool.warn_once(
                "the daemons use different back ends, so a batch's bytes may differ by rounding, "
                "depending on which one makes it"
            )
        for warning in opened.warnings:
            self._pool.warn_once(warning)
        self.active.append(stream)
        transports = {"shm" if each.slots else "grpc" for each in self.active}
        self.transport = transports.pop() if len(transports) == 1 else "mixed"

    def _remove(self, stream: DaemonStream, error: BaseException) -> None:
        address, was_active = stream.daemon.address, stream in self.active
        stream.close()
        self._streams.pop(stream.daemon.status.instance, None)
        self.active = [each for each in self.active if each is not stream]
        if isinstance(error, CallBroken):
            self._pool.check_usable()
            if was_active and not self._closed:
                log.warning("lost the daemon at %r, and going on: %r", address, str(error))
        if final := self._failures.record(stream.daemon, error):
            self._warnings.append(final if address in str(final) else Error(f"{address}: {final}"))

    def reset(self) -> None:
        """Ends the calls, and forgets which daemons have failed."""
        self._dropped.extend(self._streams.values())
        self._streams, self.active = {}, []
        self._inbox: Inbox = queue.SimpleQueue()
        self._failures, self._buffers = CallFailures(), BufferPool()
        self._warnings: list[Error] = []  # For when another daemon serves, so that none is raised.
        if self._dropped:
            off_main_thread(self._close_dropped)

    def _close_dropped(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._dropped.pop().close()

    def close(self) -> None:
        self._closed = True
        self.reset()
