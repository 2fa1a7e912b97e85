"""The daemons of a feed, as they come and go."""

import math
import os
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from starfeed._base.errors import Error, Unavailable, log
from starfeed._base.threads import Wakeup, off_main_thread, start_thread
from starfeed._cluster.consistency import Reference, data_error
from starfeed._cluster.discovery import Resolver
from starfeed._cluster.health import (
    Event,
    Health,
    Refused,
    State,
    Timeouts,
    advance,
    reason_to_give_up,
)
from starfeed._cluster.health_check import SILENT_SECONDS, HealthCheck
from starfeed._process.local_daemon import LocalDaemon
from starfeed._rpc.auth import Credentials
from starfeed._rpc.endpoint import Endpoint
from starfeed._rpc.fork_proxy import ForkProxy
from starfeed._rpc.fork_safety import claim_grpc
from starfeed.v1 import starfeed_pb2 as pb

TICK_SECONDS = 0.05
# Once one daemon has answered, the others have this long before work starts without them.
GRACE_SECONDS = 1.0
_RESOLVE_SECONDS = 1.0
_REPORT_SECONDS = 2.0


class Daemon(NamedTuple):
    """One run of a daemon that serves, and a way to it."""

    check: HealthCheck
    status: pb.GetStatusResponse

    @property
    def address(self) -> str:
        return self.check.endpoint.address


class DaemonPool:
    """Thread-safe. A `local` daemon is waited for as long as it lives."""

    def __init__(
        self,
        resolver: Resolver,
        credentials: Credentials,
        timeout: float | None,
        local: LocalDaemon | None = None,
        reference: Reference | None = None,
    ) -> None:
        self.resolver, self.credentials, self.timeout = resolver, credentials, timeout
        self.local, self.reference = local, reference
        self.healths: dict[HealthCheck, Health] = {}
        """The oldest first. Like the next, it is replaced whole."""
        self.serving: dict[str, Daemon] = {}
        """By their instance."""
        self.first_instances: frozenset[str] = frozenset()
        """Those that served when the reference was chosen."""
        self._has_shrunk = False
        self._pid = os.getpid()
        self._proxy = None if off_main_thread(claim_grpc) else ForkProxy()
        self._lock = threading.Lock()
        self._changed, self._closing = Wakeup(), Wakeup()
        self._closed = False
        self._warned: set[str] = set()

    def start(self) -> Reference:
        """Returns once a daemon has its data."""
        off_main_thread(self._update_endpoints, self.resolver.endpoints())
        if not self.local:
            start_thread(self._keep_resolving)
        waiter, deadline = Waiter(self), None
        while True:
            if serving := self.serving:
                deadline = deadline or time.monotonic() + GRACE_SECONDS
                states = [health.state for health in self.healths.values()]
                if State.CONNECTING not in states or time.monotonic() > deadline:
                    break
            waiter.check()
            self._changed.wait(TICK_SECONDS)
        if not self.reference:
            first = next(Reference(daemon.address, daemon.status) for daemon in serving.values())
            for daemon in serving.values():
                if mismatch := data_error(daemon.address, daemon.status.data, first):
                    raise mismatch
            with self._lock:
                self.reference, self.first_instances = first, frozenset(serving)
                self._publish(self.healths)
        healths = self.healths
        heard = {c.endpoint.name for c, h in healths.items() if h.has_answered or h.error}
        if absent := sorted({check.endpoint.name for check in healths} - heard):
            log.warning("no answer yet from %r; going on with the others", ", ".join(absent))
        self._warn_of_refusals()
        return self.reference

    def has_first_recipe(self, status: pb.GetStatusResponse) -> bool:
        """Whether a stream may take its recipe from this daemon."""
        assert self.reference
        return (
            status.instance in self.first_instances
            or status.recipe_fingerprint == self.reference.status.recipe_fingerprint
        )

    def misses_a_daemon(self) -> bool:
        """Whether one is known to exist, though it is at none of the endpoints."""
        if self._has_shrunk or not self.reference or self.first_instances:
            return self._has_shrunk
        # A feed from connector() may have met only latecomers, while the right ones are away.
        return not any(self.has_first_recipe(each.status) for each in self.serving.values())

    def _keep_resolving(self) -> None:
        while True:
            self._closing.wait(_RESOLVE_SECONDS)
            if self._closed:
                return
            try:
                self._update_endpoints(self.resolver.endpoints())
            except Error as error:
                self.warn_once(f"keeping the daemons that are known: {error}")

    def _update_endpoints(self, endpoints: list[Endpoint]) -> None:
        silent_seconds = 3600 if self.local else SILENT_SECONDS
        with self._lock:
            if self._closed:
                return
            old = self.healths
            # A list is empty too while it is rewritten, or its file system is away.
            endpoints = endpoints or [check.endpoint for check in old if old[check].status]
            gone = [check for check in old if check.endpoint not in endpoints]
            self._has_shrunk |= any(old[c].has_answered and not old[c].error for c in gone)
            known = {check.endpoint for check in old}
            new = [
                HealthCheck(endpoint, self.credentials, self._proxy, self._report, silent_seconds)
                for endpoint in dict.fromkeys(endpoints)
                if endpoint not in known
            ]
            self._publish({c: old.get(c, Health()) for c in [*old, *new] if c not in gone})
        for check in new:
            check.start()
        for check in gone:
            check.close()

    def _report(self, check: HealthCheck, event: Event) -> None:
        with self._lock:
            if check not in self.healths:
                return
            self._publish(self.healths | {check: advance(self.healths[check], event)})
        self._warn_of_refusals()

    def _publish(self, healths: dict[HealthCheck, Health]) -> None:
        """Under the lock. Refuses the daemons that have other data."""
        healths, serving = dict(healths), dict[str, Daemon]()
        for check, health in healths.items():
            if health.state != State.SERVING or not health.status:
                continue
            daemon = Daemon(check, health.status)
            if self.reference and (
                error := data_error(daemon.address, daemon.status.data, self.reference)
            ):
                healths[check] = advance(health, Refused(error))
            else:
                serving.setdefault(daemon.status.instance, daemon)
        self.healths, self.serving = healths, serving
        self._changed.set()

    def _warn_of_refusals(self) -> None:
        for health in self.healths.values() if self.reference and self.serving else ():
            if health.error:
                self.warn_once(f"leaving out a daemon: {health.error}")

    def warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message if message.isprintable() else repr(message))

    def is_own_process(self) -> bool:
        return os.getpid() == self._pid

    def check_process(self) -> None:
        if not self.is_own_process():
            raise Error(
                "a feed and its streams cannot be used in a forked process: call "
                "starfeed.connect(feed.address) or feed.connector()() there, or give a "
                "DataLoader a starfeed.torch.Dataset."
            )

    def check_usable(self) -> None:
        self.check_process()
        if self._closed:
            raise Unavailable("the feed is closed: use its streams inside its `with` block.")

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._closing.set()
        for check in self.healths:
            check.close()
        if self._proxy:
            self._proxy.close()
        if self.local:
            self.local.stop()


class Waiter:
    """Keeps the time while a caller waits for the pool, says so, and gives up when it is due."""

    def __init__(self, pool: DaemonPool) -> None:
        self._pool = pool
        self._started = self._checked = self._reported = time.monotonic()
        self._silence = 0.0

    def check(
        self,
        call_events: Mapping[str, Event] | None = None,
        busy: float = math.inf,
        waits_for_others: bool = True,
    ) -> None:
        """Call it every tick. `call_events` are what the caller alone has seen, by instance."""
        pool, now = self._pool, time.monotonic()
        pool.check_usable()
        if pool.local and (ending := pool.local.how_it_ended()):
            raise Unavailable(ending)
        healths, answering = [], []
        for check, health in pool.healths.items():
            if call_events and health.status and health.status.instance in call_events:
                health = advance(health, call_events[health.status.instance])
            healths.append(health)
            if not health.error and (pool.local or (health.status and check.was_just_heard())):
                answering.append(health)
        if pool.misses_a_daemon():
            healths.append(Health(State.LOST, problem="no address is listed under that name"))
        # Time for which this process stood still is not the daemons' silence.
        self._silence = 0 if answering else self._silence + min(now - self._checked, 0.5)
        self._checked, name = now, pool.resolver.name
        limits = Timeouts(pool.timeout, busy, waits_for_others)
        if error := reason_to_give_up(healths, limits, now - self._started, self._silence, name):
            raise error
        if now - self._reported < _REPORT_SECONDS:
            return
        if self._silence > _REPORT_SECONDS:
            reason = next((str(health.error) for health in healths if health.error), "no answer")
            log.warning("still trying for a Starfeed daemon at %r: %r", name, reason)
            self._reported = now + 60
        elif answering and not pool.serving and (status := answering[0].status):
            log.warning("waiting for the daemon at %r: %r", name, status.activity or "stopping")
            self._reported = now
