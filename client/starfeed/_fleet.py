"""The daemons of a feed, as they come and go."""

import json
import os
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from starfeed._access import Access
from starfeed._agreement import data_error
from starfeed._channel import Busy
from starfeed._daemon import Daemon
from starfeed._errors import Error, Unavailable, log
from starfeed._fork import claim_grpc
from starfeed._link import SILENT_SECONDS, Link
from starfeed._members import Directory, Member
from starfeed._relay import Relay
from starfeed._threads import Wakeup, off_main_thread, start_thread
from starfeed.v1 import starfeed_pb2 as pb

TICK_SECONDS = 0.05
# Once one daemon has answered, the others have this long before work starts without them.
GRACE_SECONDS = 1.0
_LOOK_SECONDS = 1.0
_REPORT_SECONDS = 2.0


class Server(NamedTuple):
    """One run of a daemon, and a way to it."""

    link: Link
    status: pb.GetStatusResponse

    @property
    def address(self) -> str:
        return self.link.member.address


class Model(NamedTuple):
    """The first daemon of a feed. The others must have its data, and agree with its recipe."""

    address: str
    status: pb.GetStatusResponse


class Fleet:
    """Thread-safe. A private `daemon` is waited for as long as it lives."""

    def __init__(
        self,
        directory: Directory,
        access: Access,
        timeout: float | None,
        daemon: Daemon | None = None,
        model: Model | None = None,
    ) -> None:
        self.directory, self.access, self.timeout, self.daemon = directory, access, timeout, daemon
        self.links: dict[Member, Link] = {}
        """The oldest first. Like the next two, it is replaced whole."""
        self.servers: dict[str, Server] = {}
        """Those that take streams, by their instance."""
        self.refusals: dict[Link, Error] = {}
        self.founders: frozenset[str] = frozenset()
        """The instances that were there when the model was chosen."""
        self.model = model
        self.has_shrunk = False
        """Whether a daemon that was in use has left the list, and so may come back."""
        self._pid = os.getpid()
        self._relay = None if off_main_thread(claim_grpc) else Relay()
        self._lock = threading.Lock()
        self._changed, self._closing = Wakeup(), Wakeup()
        self._closed = False
        self._told: set[str] = set()

    def start(self) -> Model:
        """Returns once a daemon has its data."""
        off_main_thread(self._enlist, self.directory.members())
        if not self.daemon:
            start_thread(self._keep_looking)
        wait, deadline = Wait(self), None
        while True:
            if servers := self.servers:
                deadline = deadline or time.monotonic() + GRACE_SECONDS
                links = self.links.values()
                if all(link.was_tried for link in links) or time.monotonic() > deadline:
                    break
            wait.check()
            self._changed.wait(TICK_SECONDS)
        if not self.model:
            model = next(Model(server.address, server.status) for server in servers.values())
            for server in servers.values():
                if mismatch := self._data_error(server, model):
                    raise mismatch
            self.model, self.founders = model, frozenset(servers)
        self._review()
        heard = {
            link.member.name for link in self.links.values() if link.has_answered or link.refusal
        }
        if absent := sorted({member.name for member in self.links} - heard):
            log.warning("no answer yet from %r; going on with the others", ", ".join(absent))
        return self.model

    def may_lead(self, status: pb.GetStatusResponse) -> bool:
        """Whether a stream may take its recipe from this daemon."""
        assert self.model
        return (
            status.instance in self.founders
            or status.recipe_fingerprint == self.model.status.recipe_fingerprint
        )

    @staticmethod
    def _data_error(server: Server, model: Model) -> Error | None:
        try:
            return data_error(server.address, server.status.data, model.address, model.status.data)
        except json.JSONDecodeError:
            return Error(f"the daemon at {server.address} cannot be read: match their versions.")

    def _keep_looking(self) -> None:
        while True:
            self._closing.wait(_LOOK_SECONDS)
            if self._closed:
                return
            try:
                self._enlist(self.directory.members())
            except Error as error:
                self.warn_once(f"keeping the daemons that are known: {error}")

    def _enlist(self, members: list[Member]) -> None:
        patience = 3600 if self.daemon else SILENT_SECONDS
        with self._lock:
            if self._closed:
                return
            old = self.links
            # A list is empty too while it is rewritten, or its file system is away.
            members = members or [member for member, link in old.items() if link.status]
            self.has_shrunk |= any(
                link.has_answered and link not in self.refusals and member not in members
                for member, link in old.items()
            )
            new = {
                member: Link(member, self.access, self._relay, self._review, patience)
                for member in dict.fromkeys(members)
                if member not in old
            }
            self.links = {m: link for m, link in old.items() if m in members} | new
        for link in new.values():
            link.start()
        if gone := old.keys() - members:
            self._review()
            for member in gone:
                old[member].close()

    def _review(self) -> None:
        with self._lock:
            servers: dict[str, Server] = {}
            refusals = {}
            for link in self.links.values():
                status, refusal = link.status, link.refusal
                if status and status.HasField("data") and status.state != status.STATE_DRAINING:
                    server = Server(link, status)
                    refusal = self._data_error(server, self.model) if self.model else None
                    if not refusal:
                        servers.setdefault(status.instance, server)
                if refusal:
                    refusals[link] = refusal
            self.servers, self.refusals = servers, refusals
        self._changed.set()
        if self.model and servers:
            for refusal in refusals.values():
                self.warn_once(f"leaving out a daemon: {refusal}")

    def warn_once(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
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
        for link in self.links.values():
            link.close()
        if self._relay:
            self._relay.close()
        if self.daemon:
            self.daemon.stop()


class Wait:
    """Counts the silence of a whole fleet, while a caller waits for it."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._checked = self._reported = time.monotonic()
        self._silence = 0.0

    def check(self, setbacks: Mapping[Link, Error] | None = None) -> None:
        """Call it every tick. `setbacks` are living daemons of no use to the caller."""
        fleet, now = self._fleet, time.monotonic()
        fleet.check_usable()
        if fleet.daemon and (ending := fleet.daemon.how_it_ended()):
            raise Unavailable(ending)
        useless = {**fleet.refusals, **(setbacks or {})}
        others = [link for link in fleet.links.values() if link not in useless]
        final = [error for error in useless.values() if not isinstance(error, Busy)]
        may_return = fleet.has_shrunk or any(o.has_answered or not o.was_tried for o in others)
        if fleet.model and not fleet.founders:
            # A feed from connector() may have met only latecomers, while the right ones are away.
            statuses = (link.status for link in setbacks or ())
            may_return |= not any(status and fleet.may_lead(status) for status in statuses)
        if final and len(final) == len(useless) and not may_return:
            raise final[0]

        answering = [link for link in others if link.is_answering() or fleet.daemon]
        # Time for which this process stood still is not the daemons' silence.
        self._silence = 0 if answering else self._silence + min(now - self._checked, 0.5)
        self._checked = now
        if fleet.timeout is not None and self._silence >= fleet.timeout:
            raise Unavailable(self._give_up(others, useless))
        if now - self._reported > _REPORT_SECONDS:
            self._report(answering, useless)

    def _report(self, answering: list[Link], useless: Mapping[Link, Error]) -> None:
        name = self._fleet.directory.name
        if not answering and self._silence > _REPORT_SECONDS:
            reason = str(next(iter(useless.values()), "no answer"))
            log.warning("still trying for a Starfeed daemon at %r: %r", name, reason)
            self._reported = time.monotonic() + 60
        elif answering and not self._fleet.servers and (status := answering[0].status):
            log.warning("waiting for the daemon at %r: %r", name, status.activity or "stopping")
            self._reported = time.monotonic()

    def _give_up(self, silent: list[Link], useless: Mapping[Link, Error]) -> str:
        fleet = self._fleet
        span = f"at {fleet.directory.name} for {fleet.timeout:g} s"
        if useless:
            return f"no Starfeed daemon could be used {span}: {next(iter(useless.values()))}"
        reason = silent[0].problem if silent else "no address is listed under that name"
        return (
            f"no Starfeed daemon has answered {span} ({reason}): check the address, or start one "
            "with `starfeed serve CONFIG`."
        )
