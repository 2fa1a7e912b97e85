"""One Stream call: asks for batches by index and receives them in order, over either transport."""

import queue
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from starfeed._batch import Batch, read_source
from starfeed._calls import Inbox, Lost, error_of
from starfeed._errors import ConfigError
from starfeed._link import Link, log
from starfeed._packed import Expander
from starfeed._slots import Slots
from starfeed.v1 import starfeed_pb2 as pb


def _decode(responses: Iterator[pb.StreamResponse]) -> Iterator[Any]:
    """Yields an Opened, then a Filled.Batch or an expanded Batch for each batch."""
    for response in responses:
        kind = response.WhichOneof("kind")
        if kind == "filled":
            yield from response.filled.batches
        elif kind == "opened":
            expander = Expander(response.opened)
            yield response.opened
        elif kind == "packed":
            header = response.packed
            arrays = expander.expand(header, _join_chunks(responses, header.bytes))
            sources = tuple(read_source(sample.source) for sample in header.samples)
            yield Batch(header.index, sources, **arrays)
            del arrays  # Or they would live on while the next batch is awaited.
        elif kind == "failure":
            raise error_of(response.failure)
    raise Lost("the daemon ended the stream")


def _join_chunks(responses: Iterator[pb.StreamResponse], size: int) -> bytes:
    chunks = []
    for response in responses:
        chunks.append(response.chunk)
        size -= len(chunks[-1])
        if size <= 0:
            return b"".join(chunks)
    raise Lost("the daemon ended the stream within a batch")


class Session:
    """For one thread at a time, except for close()."""

    def __init__(self, link: Link, request: pb.Open, transport: str) -> None:
        self._requests: queue.SimpleQueue[pb.StreamRequest | None] = queue.SimpleQueue()
        self._slots: Slots | None = None
        self.in_flight = 0
        self._requests.put(pb.StreamRequest(open=request))
        self._call = link.call_stream(iter(self._requests.get, None))
        try:
            self._inbox = Inbox(link, _decode(self._call))
            self.opened: pb.Opened = self._inbox.take()
            if transport != "grpc":
                self._take_slots(required=transport == "shm")
        except BaseException:
            self.close()
            raise
        self.transport = "shm" if self._slots else "grpc"

    def _take_slots(self, required: bool) -> None:
        expected = True  # A daemon on another host is no cause for a warning.
        try:
            if sys.platform != "linux":
                raise ConnectionRefusedError
            if not self.opened.HasField("shared_memory"):
                raise OSError(self.opened.shared_memory_problem)
            self._slots = Slots(self.opened.shared_memory, self.opened.arrays)
            return
        except ConnectionRefusedError:
            problem = "the daemon is on another host or in another network namespace"
        except OSError as error:
            problem, expected = str(error), False
        if required:
            raise ConfigError(f'transport "shm" is not possible ({problem}): use "auto" or "grpc".')
        if not expected:
            log.warning("using the slower gRPC transport, as shared memory failed: %s", problem)

    def room(self) -> int:
        """How many batches to ask for now. Topping up by halves saves messages."""
        window = self.opened.prefetch
        room = window - self.in_flight
        if slots := self._slots:
            window = min(window, self.in_flight + len(slots.free))
            room = window - self.in_flight
        return room if room >= window // 2 else 0

    def ask(self, indices: Sequence[int], labels: Iterable[pb.Labels] = ()) -> None:
        request = pb.StreamRequest()
        slots = self._slots
        for index in indices:
            request.fetch.items.add(
                index=index, slot=slots.free.pop() if slots else None, labels=labels
            )
        self.in_flight += len(indices)
        self._requests.put(request)

    def receive(self) -> Batch:
        item = self._inbox.take()
        self.in_flight -= 1
        if isinstance(item, Batch):
            return item
        if not (slots := self._slots):
            raise Lost("the stream was closed")
        arrays = slots.arrays(item.slot, len(item.sources), self.in_flight)
        return Batch(item.index, tuple(map(read_source, item.sources)), **arrays)

    def close(self) -> None:
        """Never waits for the daemon."""
        self._slots = None
        self._call.cancel()
        self._requests.put(None)
