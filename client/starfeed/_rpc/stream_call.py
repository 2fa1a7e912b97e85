"""One Stream call to one daemon, over either transport. Its own threads receive and expand."""

import collections
import copy
import os
import queue
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from starfeed._base.errors import ConfigError, log
from starfeed._base.ordered_pool import OrderedPool
from starfeed._base.threads import off_main_thread, start_thread
from starfeed._rpc.channel import CallBroken, Channel
from starfeed._wire.arrays import Layout, ReceivedBatch, Source, expect
from starfeed._wire.buffer_pool import BufferPool, Lease
from starfeed._wire.shared_memory import Slots
from starfeed._wire.unpack import Unpacker
from starfeed.v1 import starfeed_pb2 as pb

# More would wait for the one that receives.
_EXPANDING_THREADS = min(os.cpu_count() or 1, 4)


@dataclass(eq=False)
class Request:
    """A batch that is wanted, maybe of several daemons. The first response counts."""

    index: int
    labels: Sequence[pb.Labels] = ()
    keeps_packed: bool = False
    sent_to: "set[StreamCall]" = field(default_factory=set)
    response: "Response | None" = None
    is_answered: bool = False


@dataclass
class Response:
    """A batch that has arrived, ready for a trainer that must not wait. Call one method, once."""

    batch: ReceivedBatch
    slots: Slots | None = None
    """If one of them was claimed for it."""
    lease: Lease | None = None
    """If its arrays lie in that slot."""
    arrived: float = field(default_factory=time.monotonic)
    together: int = 1
    """How many arrived in its message."""

    def take(self) -> ReceivedBatch:
        self.discard()
        if self.slots and self.lease and not self.slots.lend(self.lease):
            return copy.deepcopy(self.batch)
        return self.batch

    def discard(self) -> None:
        if self.slots:
            self.slots.release()


Message = pb.Opened | tuple[Request, Response] | BaseException
Inbox = queue.SimpleQueue[tuple[Any, Message]]
"""Of calls, each with what it has received."""


class StreamCall:
    """For one thread at a time, except for close()."""

    layout: Layout

    def __init__(self, channel: Channel, opening: pb.Open, transport: str) -> None:
        self.channel = channel
        self.slots: Slots | None = None
        self._opening = opening
        self._transport = transport
        self._is_closed = False
        self._call: Any = None
        self._awaited: collections.deque[tuple[Request, int | None]] = collections.deque()
        self._outbox: queue.SimpleQueue[pb.StreamRequest | None] = queue.SimpleQueue()
        self._outbox.put(pb.StreamRequest(open=opening))

    def start(self, inbox: Inbox, buffers: BufferPool) -> None:
        start_thread(self._receive, inbox, buffers)

    def send(self, requests: Sequence[Request]) -> None:
        """A batch for which no slot is free comes over gRPC."""
        message = pb.StreamRequest()
        for request in requests:
            slot = slots.claim() if (slots := self.slots) else None
            item = message.fetch.items.add(index=request.index, slot=slot, labels=request.labels)
            if slots and slot is not None:
                item.targets_unchanged = slots.unchanged[slot]
                item.packed = request.keeps_packed
            request.sent_to.add(self)
            self._awaited.append((request, slot))
        self._outbox.put(message)

    def close(self) -> None:
        """Never waits for the daemon."""
        self._is_closed = True
        self.slots = None
        off_main_thread(self._hang_up)

    def _hang_up(self) -> None:
        if call := self._call:
            call.cancel()
        self._outbox.put(None)

    def _receive(self, inbox: Inbox, buffers: BufferPool) -> None:
        try:
            self._call = self.channel.stream(iter(self._outbox.get, None))
            if not self._is_closed:  # Before there was a call to cancel.
                self._read(self.channel.responses_of(self._call), inbox, buffers)
        except Exception as error:
            if not self._is_closed:
                inbox.put((self, self.channel.error_from(error)))
            error.__traceback__ = None  # Its frames hold batches.
        finally:
            self._hang_up()  # A draining daemon waits for this, and the trainer may be busy.
            self._call = None  # Its destructor takes a lock of gRPC's.
            self._awaited.clear()
            if self._is_closed:
                self.slots = None

    def _read(self, messages: Iterator[Any], inbox: Inbox, buffers: BufferPool) -> None:
        first = next(messages)
        expect(first.HasField("opened"), "a batch before the stream was open")
        self.layout = Layout(self._opening, first.opened)
        unpacker = Unpacker(self.layout, buffers)
        if self._opening.shared_memory:
            self._take_slots(first.opened)
        inbox.put((self, first.opened))
        expanders = OrderedPool[Message](_EXPANDING_THREADS, lambda made: inbox.put((self, made)))
        try:
            for message in messages:
                expect(not isinstance(message, memoryview), "a message out of turn")
                if message.HasField("packed"):
                    expanders.submit(self._read_packed(message.packed, messages, unpacker))
                    continue
                expect(message.filled.batches, "a message out of turn")
                arrived, together = time.monotonic(), len(message.filled.batches)
                for filled in message.filled.batches:
                    inbox.put((self, self._find_in_slot(filled, arrived, together)))
        finally:
            expanders.close()  # Batches come before the error that follows them.

    def _next_awaited(
        self, index: int, sources: list[pb.Source]
    ) -> tuple[Request, int | None, tuple[Source, ...]]:
        expect(self._awaited, "a batch that was not asked for")
        request, slot = self._awaited.popleft()
        expect(index == request.index, "a batch out of turn")
        return request, slot, self.layout.read_sources(sources, index, len(request.labels))

    def _open_slots(self) -> Slots:
        if not (slots := self.slots):
            raise CallBroken("the stream was closed")
        return slots

    def _find_in_slot(
        self, filled: pb.Filled.Batch, arrived: float, together: int
    ) -> tuple[Request, Response]:
        request, slot, sources = self._next_awaited(filled.index, list(filled.sources))
        expect(slot == filled.slot, "a batch out of turn")
        slots = self._open_slots()
        lease, arrays = slots.wrap(filled.slot, len(sources))
        batch = ReceivedBatch(request.index, sources, arrays)
        return request, Response(batch, slots, lease, arrived, together)

    def _read_packed(
        self, header: pb.Packed, messages: Iterator[Any], unpacker: Unpacker
    ) -> Callable[[], Message]:
        """Takes the batch's chunks, and returns the rest of the work."""
        sent_sources = [sample.source for sample in header.samples]
        request, slot, sources = self._next_awaited(header.index, sent_sources)
        slots = None if slot is None else self._open_slots()
        in_slot = slots.memory_of(slot) if slots and slot is not None else None
        if header.HasField("slot"):
            expect(slot == header.slot and request.keeps_packed, "a batch out of turn")
        else:
            in_slot = None  # The daemon has not used it, and this frees it.
        unpacker.check_size(header)
        chunks, left = [], header.bytes if in_slot is None else 0
        while left:
            message = next(messages)
            chunks.append(message if isinstance(message, memoryview) else message.chunk)
            expect(0 < len(chunks[-1]) <= left, "chunks that do not add up")
            left -= len(chunks[-1])

        def unpack() -> Message:
            nonlocal in_slot
            try:
                payload = unpacker.join(chunks) if in_slot is None else in_slot[: header.bytes]
                arrays = unpacker.unpack(header, payload, request.keeps_packed)
                return request, Response(ReceivedBatch(request.index, sources, arrays), slots)
            except Exception as error:
                return self.channel.error_from(error.with_traceback(None))
            finally:
                in_slot = None  # So that it is free by the time that the batch is taken.

        return unpack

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
        if self._transport != "auto":
            raise ConfigError(f'transport "shm" is not possible ({problem}): use "auto" or "grpc".')
        if not expected and not self._is_closed:
            log.warning("using the slower gRPC transport, as shared memory failed: %r", problem)
