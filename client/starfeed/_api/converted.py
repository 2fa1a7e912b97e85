"""Takes a stream's batches and converts them on a thread, so that the loop only picks them up."""

import collections
import threading
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar, cast

from starfeed._api.batch import Batch
from starfeed._api.checkpoint import State, is_held_out
from starfeed._api.stats import Stats, StatsRecorder
from starfeed._api.stream import Stream
from starfeed._base.arguments import check_int
from starfeed._base.finalizer import Finalizer
from starfeed._base.threads import Wakeup, start_thread

Converted = TypeVar("Converted")

_TICK_SECONDS = 0.1
_IDLE_SECONDS = 60
_COMPILING_SECONDS = 30
# For the trainer to start its step, before this thread wants the interpreter and the cores.
_HEAD_START_SECONDS = 0.001


class _Ready(NamedTuple):
    converted: object
    patches: int
    state: State


class _Converter:
    """It does not know its iterator, so that its thread keeps none alive."""

    def __init__(self, stream: Stream, convert: Callable[[Batch], object], depth: int) -> None:
        self.ready: collections.deque[_Ready | BaseException] = collections.deque()
        self.arrived, self.taken = Wakeup(), Wakeup()
        self.running = threading.Lock()
        self._converting = threading.RLock()  # A collection within it may call `stop`.
        self.is_stopped = False
        self._stream, self._convert, self._depth = stream, convert, depth
        self._batch: Batch | None = None  # Kept until it has been converted, so that none is lost.

    def make(self) -> _Ready:
        self._batch = batch = self._batch or self._stream._next_as_received()
        with self._converting:
            ready = _Ready(self._convert(batch), len(batch.sources), self._stream.state())
        self._batch = None
        return ready

    def run(self) -> None:
        """Ends at an error or the stream's end. A second thread ends at once."""
        if not self.running.acquire(blocking=False):
            return
        try:
            while not self.is_stopped:
                if len(self.ready) >= self._depth:
                    self.taken.wait(_IDLE_SECONDS)
                    if self.ready:
                        time.sleep(_HEAD_START_SECONDS)
                    continue
                self.ready.append(self.make())
                self.arrived.set()
        except BaseException as error:
            self.ready.append(error)
        finally:
            self.running.release()
            self.arrived.set()

    def stop(self, seconds: float = 1) -> None:
        """Lets a conversion end, as compiled code may crash if Python exits beneath it."""
        self.is_stopped = True
        self.taken.set()
        if self.running.acquire(timeout=seconds):
            self.running.release()
        elif self._converting.acquire(timeout=_COMPILING_SECONDS):
            self._converting.release()
        self.ready.clear()


class ConvertedBatches(Generic[Converted]):
    """Yields what a function makes of each batch. Nothing runs before the first `next`.

    Args:
        stream: The batches.
        convert: The function, such as one that moves a batch to a GPU.
        ahead: How many results a thread makes in advance. With 0, all runs in the caller.
        packed: Any array that `convert` gets may then be a `PackedArray`, for it to expand.
    """

    stream: Stream

    def __init__(
        self,
        stream: Stream,
        convert: Callable[[Batch], Converted],
        ahead: int = 2,
        packed: bool = False,
    ) -> None:
        self.stream = stream
        self._convert, self._ahead = convert, check_int("ahead", ahead, 0, 64)
        self._state = stream.state()
        self._recorder = StatsRecorder()
        self._start_afresh()
        if packed:
            stream._keep_packed()

    def _start_afresh(self) -> None:
        self._converter = _Converter(self.stream, self._convert, self._ahead)
        self._stop = Finalizer(self, self._converter.stop)

    def __next__(self) -> Converted:
        asked, converter = time.perf_counter(), self._converter
        self.stream._prefetcher.pool.check_process()
        while not converter.ready:
            if converter.is_stopped:
                raise StopIteration
            if not self._ahead:
                converter.ready.append(converter.make())
                break
            if not converter.running.locked() and not converter.ready:
                start_thread(converter.run)
            converter.taken.set()
            converter.arrived.wait(_TICK_SECONDS)
        if not isinstance(first := converter.ready[0], _Ready):
            del first  # Its traceback gets this frame.
            raise cast(BaseException, converter.ready.popleft())
        self._recorder.add(first.patches, asked, time.perf_counter())
        self._state = first.state
        converter.ready.popleft()  # Late, so that Ctrl-C skips nothing.
        converter.taken.set()
        return cast(Converted, first.converted)

    def __iter__(self) -> "ConvertedBatches[Converted]":
        if is_held_out(self.stream.split):
            self._drop_converted()
            iter(self.stream)
        return self

    def _drop_converted(self) -> None:
        self._converter.stop(seconds=-1)
        self._stop()
        self._start_afresh()

    def rewind(self, start: int | None = None) -> None:
        """Rewinds the stream, and drops what was made in advance. `start` is as for a stream."""
        check_int("start", 0 if start is None else start, 0)  # Before anything is dropped.
        self._drop_converted()
        self.stream.rewind(start)
        self._state = self.stream.state()

    def state(self) -> State:
        """Returns a checkpoint as a stream's, without the batches that wait on the device."""
        return self._state

    def stats(self, reset: bool = False) -> Stats:
        """Returns the rate and the waiting, as `Stream.stats` does; `reset` starts anew."""
        return self._recorder.read(reset)

    def close(self) -> None:
        """Ends the stream."""
        self.stream.close()
        self._stop()
