"""Batches in order from any number of daemons, with a bounded number ahead."""

import collections
import time
from collections.abc import Callable, Sequence

from starfeed._base.finalizer import Finalizer
from starfeed._cluster.daemon_pool import Daemon, DaemonPool, Waiter
from starfeed._cluster.scheduler import schedule
from starfeed._cluster.stream_group import StreamGroup
from starfeed._rpc.stream_call import Request
from starfeed._wire.arrays import ReceivedBatch
from starfeed.v1 import starfeed_pb2 as pb

# However many daemons there are, unless one alone takes more.
_MAX_BYTES_AHEAD = 2 << 30


class Prefetcher:
    """For one thread at a time, except for close(), after which it raises StopIteration.

    After any exception, Ctrl-C too, it is unknown what is in flight, so the calls start afresh.
    """

    def __init__(
        self,
        pool: DaemonPool,
        opening_for: Callable[[Daemon], pb.Open],
        transport: str,
        split: str,
        prefetch: int,
    ) -> None:
        self.pool = pool
        self.split = split
        self.group = StreamGroup(pool, opening_for, transport)
        self.keeps_packed = False
        """For the requests from now on."""
        self._prefetch = prefetch
        self._requests: collections.deque[Request] = collections.deque()
        self._close = Finalizer(self, self.group.close)

    def open(self) -> pb.Opened:
        try:
            self.group.open()
        except BaseException:
            self.reset()
            raise
        return self.group.opened

    def prefetch(self, indices: Sequence[int], labels: Sequence[pb.Labels] = ()) -> None:
        """`indices` are all that are still to be taken."""
        self.group.open_streams()
        if not (windows := [s.opened.prefetch for s in self.group.active if s.opened]):
            return
        most = self._prefetch or max(*windows, _MAX_BYTES_AHEAD // max(self.group.batch_bytes, 1))
        window, requests = min(sum(windows), most), self._requests
        # Topping up by halves saves messages.
        if window - len(requests) >= min(window, *windows) // 2:
            wanted = indices[len(requests) : window]
            requests.extend(Request(index, labels, self.keeps_packed) for index in wanted)
        schedule(requests, self.group.active, time.monotonic())

    def go_on_with(self, indices: Sequence[int]) -> None:
        """Prefetches them, or ends the calls if none is left."""
        if indices:
            self.prefetch(indices)
        else:
            self.reset()

    def send_ahead(self, index: int, labels: Sequence[pb.Labels]) -> None:
        """Asks for a batch that is to be taken after those that are asked for already."""
        self._requests.append(Request(index, labels, self.keeps_packed))
        schedule(self._requests, self.group.active, time.monotonic())

    def take(self, indices: Sequence[int], labels: Sequence[pb.Labels] = ()) -> ReceivedBatch:
        """The batch of the first of `indices`."""
        self.open()
        if self._requests and self._requests[0].index != indices[0]:
            self.reset()  # The caller was interrupted before it could count the last batch.
        try:
            requests, waiter = self._requests, None
            while not (requests and (response := requests[0].response)):
                self.prefetch(indices, labels)
                if not (requests and requests[0].response):
                    self.group.wait(waiter := waiter or Waiter(self.pool))
            requests.popleft().response = None  # A late daemon still has the request.
            return response.take()
        except BaseException:
            self.reset()
            raise

    def reset(self) -> None:
        self._requests = collections.deque()
        self.group.reset()

    def close(self) -> None:
        self._close()
        self._requests = collections.deque()
