"""Runs an augmenter in worker processes, a patch to a task. Patches travel in shared memory."""

import concurrent.futures
import contextlib
import functools
import multiprocessing.util
import os
import queue
import signal
import sys
import threading
import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed._augment.apply import Augmenter, Finish, apply
from starfeed._augment.pickling import Failure, dump_augmenter, load_augmenter
from starfeed._augment.seeding import Seeded
from starfeed._augment.shared_bytes import SharedBytes, attach
from starfeed._base.errors import ConfigError, Error
from starfeed._wire.arrays import ReceivedBatch
from starfeed._wire.encode_labels import Runs

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class _Setup(NamedTuple):
    augmenter: bytes
    seed: int
    parent: int
    memory: tuple[str, int]
    record: np.dtype[Any]
    """Of one sample in the shared memory."""


_setup: _Setup


def _start_worker(setup: _Setup) -> None:
    def follow_parent() -> None:
        if sys.platform == "win32":  # There an orphan keeps its parent's id.
            import psutil

            with contextlib.suppress(psutil.NoSuchProcess):
                psutil.Process(setup.parent).wait()
        else:
            while os.getppid() == setup.parent:
                time.sleep(0.5)
        os._exit(0)

    global _setup
    _setup = setup
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the trainer, which may go on.
    threading.Thread(target=follow_parent, daemon=True).start()


@functools.cache
def _load() -> tuple[NDArray[Any], Seeded]:
    """Within a task, whose errors reach the loop."""
    seeded = Seeded(load_augmenter(_setup.augmenter), _setup.seed, has_own_process=True)
    return np.frombuffer(attach(*_setup.memory), _setup.record), seeded


def _work(place: int, sample: int, source: str) -> tuple[Runs, float] | Failure:
    try:
        records, seeded = _load()
        started = time.perf_counter()
        image, labels, out = (records[name][place] for name in ("image", "labels", "out"))
        # Copies, as the augmenter may keep them.
        runs = apply(functools.partial(seeded, sample), image.copy(), labels.copy(), source, out)
    except BaseException as error:
        return Failure(error)
    return runs, time.perf_counter() - started


class InProcesses:
    """The workers start with the first batch. One thread starts batches, and one ends them."""

    def __init__(self, augmenter: Augmenter, workers: int, seed: int, batches: int) -> None:
        if multiprocessing.current_process().daemon:
            raise ConfigError(
                "a DataLoader's worker cannot have workers, nor can any other process that was "
                "started with daemon=True: leave out workers."
            )
        self._pickled = dump_augmenter(augmenter)
        self._workers, self.busy_seconds = workers, 0.0
        self._seed, self._batches = seed, batches
        self._free: queue.SimpleQueue[int] = queue.SimpleQueue()  # Of the shared batches.
        self._lock = threading.Lock()
        self._is_closed = False
        self._setup: _Setup | None = None
        self._executor: Any = None
        # A process of multiprocessing, such as a rank, waits for its children before any exit
        # handler runs. This comes earlier, and before the pool's queues close at priority 10.
        self._at_exit = multiprocessing.util.Finalize(None, self.close, (True,), exitpriority=20)

    def _share_memory(self, arrays: dict[str, NDArray[Any]]) -> _Setup:
        record = np.dtype([(k, v.dtype, v.shape[1:]) for k, v in arrays.items()], align=True)
        self._shared = SharedBytes(self._batches * len(arrays["out"]) * record.itemsize)
        records = np.frombuffer(attach(*self._shared.place), record)
        self._records = records.reshape(self._batches, -1)
        for number in range(self._batches):
            self._free.put(number)
        return _Setup(self._pickled, self._seed, os.getpid(), self._shared.place, record)

    def _running_executor(self, arrays: dict[str, NDArray[Any]]) -> Any:
        import loky

        with self._lock:
            if self._is_closed:
                raise StopIteration
            self._setup = self._setup or self._share_memory(arrays)
            if self._executor is None:
                # The order of sets must be the same in all workers.
                environment = {name: os.environ.get(name, "1") for name in _THREAD_VARIABLES}
                self._executor = loky.ProcessPoolExecutor(
                    self._workers,
                    initializer=_start_worker,
                    initargs=(self._setup,),
                    env=environment | {"PYTHONHASHSEED": "0"},
                )
            return self._executor

    def start(self, patches: ReceivedBatch, out: NDArray[Any]) -> Finish:
        given = {name: patches.arrays[name] for name in ("image", "labels")}
        executor = self._running_executor(given | {"out": out})
        number, tasks = self._free.get(), []
        records = self._records[number]
        for name, array in given.items():
            records[name] = array
        try:
            for i, source in enumerate(patches.sources):
                place, sample = number * len(out) + i, patches.number * len(out) + i
                tasks.append(executor.submit(_work, place, sample, source.name))
        except Exception as error:
            tasks.append(concurrent.futures.Future())
            tasks[-1].set_exception(error)

        def finish() -> tuple[NDArray[Any], list[Runs]]:
            try:
                concurrent.futures.wait(tasks)  # None may go on writing.
                results = [task.result() for task in tasks]
                out[...] = records["out"]
            except concurrent.futures.BrokenExecutor as error:
                self._stop(executor)
                raise Error(
                    "a worker of the augmenter has died, as when it crashes or memory runs out: "
                    "see its messages on stderr, or try without workers."
                ) from error
            finally:
                self._free.put(number)
            for result in results:
                if isinstance(result, Failure):
                    raise result.as_error()
            runs, seconds = zip(*results, strict=True)
            self.busy_seconds += sum(seconds) / self._workers
            return out, list(runs)

        return finish

    def _stop(self, executor: Any, wait: bool = False) -> None:
        with self._lock:
            if self._executor is executor:
                self._executor = None
        executor.shutdown(wait=wait, kill_workers=True)

    def close(self, wait: bool = False) -> None:
        self._at_exit.cancel()
        with self._lock:
            self._is_closed = True
        if executor := self._executor:
            self._stop(executor, wait)
        if self._setup:
            self._shared.close()
