"""One Stream call to one daemon, over either transport. A thread of its own receives."""

import collections
import copy
import queue
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import grpc
import numpy as np

from starfeed._batch import Batch, read_source
from starfeed._channel import Lost, error_of
from starfeed._errors import ConfigError, Error, log
from starfeed._fleet import Server
from starfeed._layout import Layout, Malformed, expect
from starfeed._loan import Loan, Spares
from starfeed._pace import Pace
from starfeed._packed import Expander
from starfeed._slots import Slots
from starfeed._threads import off_main_thread, start_thread
from starfeed.v1 import starfeed_pb2 as pb


@dataclass
class Delivery:
    """A batch that has arrived, ready for a trainer that must not wait. Call one method, once."""

    batch: Batch
    in_slot: tuple[Slots, Loan] | None = None
    arrived: float = field(default_factory=time.monotonic)
    together: int = 1
    """How many arrived in its message."""

    def hand_over(self) -> Batch:
        if not self.in_slot or self.in_slot[0].lend(self.in_slot[1]):
            return self.batch
        return copy.deepcopy(self.batch)

    def discard(self) -> None:
        if self.in_slot:
            self.in_slot[0].release()


@dataclass(eq=False)
class Order:
    """A batch that is wanted. The first delivery counts."""

    index: int
    labels: Sequence[pb.Labels] = ()
    asked_of: "set[Session]" = field(default_factory=set)
    delivery: Delivery | None = None
    is_filled: bool = False


Event = tuple["Session", pb.Opened | tuple[Order, Delivery] | BaseException]


def error_from(address: str, error: BaseException) -> BaseException:
    """What a failure in reading a call's responses means for the caller."""
    if isinstance(error, grpc.RpcError):
        if "larger than max" in (error.details() or ""):
            return ConfigError(
                f"a message to or from {address} is too large ({error.details()}): send fewer "
                "labels at once, or raise the daemon's limits.message_size."
            )
        return Lost(error.details())
    if isinstance(error, Error | Lost | MemoryError):
        return error
    what = str(error) if isinstance(error, Malformed) else f"what cannot be read ({error!r})"
    return Error(f"the daemon at {address} sent {what}: match their versions.")


def responses_of(server: Server, call: Any) -> Iterator[Any]:
    """For a reader that knows when it has had enough."""
    for response in call:
        server.link.heard = time.monotonic()
        if response.HasField("failure"):
            raise error_of(response.failure)
        yield response
    raise Lost("the daemon ended the call")


class Session:
    """For one thread at a time, except for close(). All that it receives goes to `inbox`."""

    layout: Layout

    def __init__(self, server: Server, request: pb.Open, transport: str) -> None:
        self.server = server
        self.channel = server.link.channel
        self.opened: pb.Opened | None = None
        """Set by whoever takes it from the inbox."""
        self.pace = Pace()
        self.slots: Slots | None = None
        self._open = request
        self._transport = transport
        self.is_closed = False
        self._call: Any = None
        self._payload = np.empty(0, np.uint8)
        self._awaited: collections.deque[tuple[Order, int | None]] = collections.deque()
        self._requests: queue.SimpleQueue[pb.StreamRequest | None] = queue.SimpleQueue()
        self._requests.put(pb.StreamRequest(open=request))

    def start(self, inbox: "queue.SimpleQueue[Event]", spares: Spares) -> None:
        start_thread(self._receive, inbox, spares)

    def room(self, urgent: bool) -> int:
        """An urgent batch comes packed if no slot is free."""
        room = self.opened.prefetch - self.pace.in_flight if self.opened else 0
        return min(room, max(len(slots.free), urgent)) if (slots := self.slots) else room

    def ask(self, orders: Sequence[Order]) -> None:
        request = pb.StreamRequest()
        for order in orders:
            slot = slots.claim() if (slots := self.slots) else None
            item = request.fetch.items.add(index=order.index, slot=slot, labels=order.labels)
            if slots and slot is not None:
                item.targets_unchanged = slots.unchanged[slot]
            order.asked_of.add(self)
            self._awaited.append((order, slot))
        self._requests.put(request)

    def close(self) -> None:
        """Never waits for the daemon."""
        self.is_closed = True
        self.slots = None
        off_main_thread(self._hang_up)

    def _hang_up(self) -> None:
        if call := self._call:
            call.cancel()
        self._requests.put(None)

    def _receive(self, inbox: "queue.SimpleQueue[Event]", spares: Spares) -> None:
        try:
            self._call = self.channel.stream(iter(self._requests.get, None))
            if self.is_closed:  # Before there was a call to cancel.
                return
            responses = responses_of(self.server, self._call)
            first = next(responses)
            expect(first.HasField("opened"), "a batch before the stream was open")
            self.layout = Layout(self._open, first.opened, self.server.status.data.channels)
            expander = Expander(first.opened, self.layout, spares)
            if self._open.shared_memory:
                self._take_slots(first.opened)
            inbox.put((self, first.opened))
            for response in responses:
                if response.HasField("packed"):
                    inbox.put((self, self._expand(response.packed, responses, expander)))
                    continue
                expect(response.filled.batches, "a message out of turn")
                arrived, together = time.monotonic(), len(response.filled.batches)
                for filled in response.filled.batches:
                    inbox.put((self, self._find_in_slot(filled, arrived, together)))
        except Exception as error:
            if not self.is_closed:
                inbox.put((self, error_from(self.server.address, error)))
            error.__traceback__ = None  # Its frames hold batches.
        finally:
            self._hang_up()  # A draining daemon waits for this, and the trainer may be busy.
            self._call = None  # Its destructor takes a lock of gRPC's.
            self._awaited.clear()
            self._payload = np.empty(0, np.uint8)
            if self.is_closed:
                self.slots = None

    def _order_for(self, index: int, slot: int | None, sources: list[pb.Source]) -> Order:
        expect(self._awaited, "a batch that was not asked for")
        order, own_slot = self._awaited.popleft()
        expect((index, slot) == (order.index, own_slot), "a batch out of turn")
        self.layout.check_sources(sources, index, len(order.labels))
        return order

    def _find_in_slot(
        self, filled: pb.Filled.Batch, arrived: float, together: int
    ) -> tuple[Order, Delivery]:
        order = self._order_for(filled.index, filled.slot, sources := list(filled.sources))
        if not (slots := self.slots):
            raise Lost("the stream was closed")
        loan, arrays = slots.wrap(filled.slot, len(sources))
        batch = Batch(order.index, tuple(map(read_source, sources)), **arrays)
        return order, Delivery(batch, (slots, loan), arrived, together)

    def _expand(
        self, header: pb.Packed, responses: Iterator[pb.StreamResponse], expander: Expander
    ) -> tuple[Order, Delivery]:
        sources = [sample.source for sample in header.samples]
        order = self._order_for(header.index, None, sources)
        expect(header.bytes <= expander.most_bytes, "a batch of an impossible size")
        if len(self._payload) < header.bytes:
            self._payload = np.empty(min(2 * header.bytes, expander.most_bytes), np.uint8)
        room = self._payload[: header.bytes].data
        while room:
            chunk = next(responses).chunk
            expect(0 < len(chunk) <= len(room), "chunks that do not add up")
            room[: len(chunk)], room = chunk, room[len(chunk) :]
        arrays = expander.expand(header, self._payload[: header.bytes])
        return order, Delivery(Batch(order.index, tuple(map(read_source, sources)), **arrays))

    def _take_slots(self, opened: pb.Opened) -> None:
        expected = True  # A daemon on another host is no cause for a warning.
        try:
            if sys.platform != "linux":
                raise ConnectionRefusedError
            if not opened.HasField("shared_memory"):
                raise OSError(opened.shared_memory_problem)
            self.slots = Slots(opened.shared_memory, self.layout)
            return
        except ConnectionRefusedError:
            problem = "the daemon is on another host or in another network namespace"
        except OSError as error:
            problem, expected = str(error), False
        if self._transport == "shm":
            raise ConfigError(f'transport "shm" is not possible ({problem}): use "auto" or "grpc".')
        if not expected and not self.is_closed:
            log.warning("using the slower gRPC transport, as shared memory failed: %r", problem)
