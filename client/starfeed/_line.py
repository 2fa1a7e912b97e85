"""Batches in order from any number of daemons, with a bounded number ahead."""

import collections
import time
from collections.abc import Callable, Sequence

from starfeed._batch import Batch
from starfeed._closer import Closer
from starfeed._crew import Crew
from starfeed._dispatch import dispatch
from starfeed._fleet import Fleet, Server, Wait
from starfeed._session import Order
from starfeed.v1 import starfeed_pb2 as pb

# However many daemons there are, unless one alone takes more.
_MOST_BYTES_AHEAD = 2 << 30


class Line:
    """For one thread at a time, except for close(), after which it raises StopIteration.

    After any exception, Ctrl-C too, it is unknown what is in flight, so the calls start afresh.
    """

    def __init__(
        self,
        fleet: Fleet,
        request_for: Callable[[Server], pb.Open],
        transport: str,
        split: str,
        prefetch: int,
    ) -> None:
        self.fleet = fleet
        self.split = split
        self.crew = Crew(fleet, request_for, transport)
        self._prefetch = prefetch
        self._orders: collections.deque[Order] = collections.deque()
        self._close = Closer(self, self.crew.close)

    def open(self) -> pb.Opened:
        try:
            self.crew.open()
        except BaseException:
            self.drop()
            raise
        return self.crew.opened

    def ask_ahead(self, indices: Sequence[int], labels: Sequence[pb.Labels] = ()) -> None:
        """`indices` are all that are still to be taken."""
        self.crew.muster()
        if not (windows := [s.opened.prefetch for s in self.crew.working if s.opened]):
            return
        most = self._prefetch or max(*windows, _MOST_BYTES_AHEAD // self.crew.batch_bytes)
        window, orders = min(sum(windows), most), self._orders
        # Topping up by halves saves messages.
        if window - len(orders) >= min(window, *windows) // 2:
            orders.extend(Order(index, labels) for index in indices[len(orders) : window])
        dispatch(orders, self.crew.working, time.monotonic())

    def take(self, indices: Sequence[int], labels: Sequence[pb.Labels] = ()) -> Batch:
        """The batch of the first of `indices`."""
        self.open()
        if self._orders and self._orders[0].index != indices[0]:
            self.drop()  # The caller was interrupted before it could count the last batch.
        try:
            orders, wait = self._orders, None
            while not (orders and (delivery := orders[0].delivery)):
                self.ask_ahead(indices, labels)
                if not (orders and orders[0].delivery):
                    self.crew.wait(wait := wait or Wait(self.fleet))
            orders.popleft().delivery = None  # A late daemon still has the order.
            return delivery.hand_over()
        except BaseException:
            self.drop()
            raise

    def drop(self) -> None:
        self._orders = collections.deque()
        self.crew.drop()

    def close(self) -> None:
        self._close()
        self._orders = collections.deque()
