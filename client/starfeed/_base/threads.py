"""Keeps Ctrl-C away from locks.

Python raises KeyboardInterrupt on the main thread, between any two steps. A lock that Python code
takes, as in gRPC, `threading.Event` and `subprocess`, may then stay taken for ever. So the main
thread uses only locks and queues that are written in C, and leaves the rest to other threads.
"""

import _thread
import contextlib
import os
import queue
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


class Tasks:
    """Those that have begun and not ended, for an exit to wait on."""

    def __init__(self) -> None:
        self.running: set[object] = set()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.running.clear)

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.running and time.monotonic() < deadline:
            time.sleep(0.002)


threads = Tasks()


def start_thread(work: Callable[..., object], *arguments: Any) -> None:
    """Safe on the main thread, and within the garbage collector."""
    task = object()

    def run() -> None:
        try:
            work(*arguments)
        finally:
            threads.running.discard(task)

    thread = threading.Thread(target=run, name="starfeed", daemon=True)
    threads.running.add(task)
    _thread.start_new_thread(_start, (thread,))  # Thread.start() waits on an Event.


def _start(thread: threading.Thread) -> None:
    try:
        thread.start()
    except RuntimeError:  # The interpreter is exiting, and someone may be waiting.
        thread.run()


def take(source: "queue.SimpleQueue[Result]") -> Result:
    """On Windows, Ctrl-C ends no wait, so this one pauses for it."""
    while True:
        with contextlib.suppress(queue.Empty):
            return source.get(timeout=0.25)


def off_main_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    """Waits for the result. Ctrl-C ends the wait, and the work goes on."""
    if threading.get_ident() != threading.main_thread().ident:
        return work(*arguments)
    outcome: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()

    def run() -> None:
        try:
            outcome.put((work(*arguments), None))
        except BaseException as error:
            outcome.put((None, error))

    try:
        start_thread(run)
    except RuntimeError:  # Python 3.12 starts no thread in an exit handler.
        run()
    result: Result
    result, error = take(outcome)
    try:
        if error:
            raise error
    finally:
        del error  # Its traceback has this frame.
    return result


class Wakeup:
    """An event for one waiter, which clears it."""

    def __init__(self) -> None:
        self._pending: queue.SimpleQueue[None] = queue.SimpleQueue()

    def set(self) -> None:
        if self._pending.empty():
            self._pending.put(None)

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._pending.get(timeout=seconds)
