"""Which daemon gets which batch: each goes to the one that would finish it first."""

import heapq
from collections.abc import Sequence

from starfeed._cluster.daemon_pool import Daemon
from starfeed._cluster.throughput import Throughput
from starfeed._rpc.stream_call import Request, StreamCall
from starfeed.v1 import starfeed_pb2 as pb

_MIN_SECONDS = 1e-5


class DaemonStream(StreamCall):
    """A call, with what the scheduler knows of its daemon."""

    def __init__(self, daemon: Daemon, opening: pb.Open, transport: str) -> None:
        super().__init__(daemon.check.channel, opening, transport)
        self.daemon = daemon
        self.throughput = Throughput()
        self.opened: pb.Opened | None = None
        """Set by whoever takes it from the inbox."""

    def room(self, urgent: bool) -> int:
        """An urgent batch does not wait for a slot."""
        room = self.opened.prefetch - self.throughput.in_flight if self.opened else 0
        return min(room, max(len(slots.free), urgent)) if (slots := self.slots) else room


def schedule(requests: Sequence[Request], streams: list[DaemonStream], now: float) -> None:
    """Sends the requests that no daemon has, or only a late one."""
    # If all are late, the batches are just slow.
    on_time = [stream for stream in streams if not stream.throughput.is_late(now)] or streams
    unassigned = [r for r in requests if not r.is_answered and r.sent_to.isdisjoint(on_time)]
    if not unassigned or not on_time:
        return
    first = requests[0]
    if len(on_time) == 1:
        assigned = {on_time[0]: unassigned[: on_time[0].room(urgent=unassigned[0] is first)]}
    else:
        assigned = _assign(unassigned, first, on_time, now)
    for stream, share in assigned.items():
        if share:
            stream.throughput.requested(len(share), now)
            stream.send(share)


def _assign(
    requests: list[Request], first: Request, streams: list[DaemonStream], now: float
) -> dict[DaemonStream, list[Request]]:
    known = [stream.throughput.seconds(now) for stream in streams]
    hoped = min((seconds for seconds in known if seconds is not None), default=1)
    costs = [max(hoped if seconds is None else seconds, _MIN_SECONDS) for seconds in known]
    finishes = [((s.throughput.in_flight + 1) * costs[i], i) for i, s in enumerate(streams)]
    heapq.heapify(finishes)
    assigned: dict[DaemonStream, list[Request]] = {}
    for request in requests:
        finish, i = finishes[0]
        heapq.heapreplace(finishes, (finish + costs[i], i))
        # A request waits for a fast daemon that is full, so a slow one gets those far ahead.
        share = assigned.setdefault(streams[i], [])
        if len(share) < streams[i].room(urgent=request is first):
            share.append(request)
    return assigned
