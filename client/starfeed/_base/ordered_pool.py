"""Runs tasks on several threads, and hands their results on in order.

`concurrent.futures` would refuse work once the main thread has ended, while others may train on.
"""

import queue
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from starfeed._base.threads import start_thread

Result = TypeVar("Result")


class OrderedPool(Generic[Result]):
    """For one thread, which is not the main one. Workers start as they are needed."""

    def __init__(self, threads: int, deliver: Callable[[Result], None]) -> None:
        self._threads, self._started = threads, 0
        self._deliver = deliver
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._latest = threading.Lock()  # Free once the latest task's result has been delivered.

    def submit(self, work: Callable[[], Result]) -> None:
        """`work` must not raise."""
        earlier, delivered = self._latest, threading.Lock()
        delivered.acquire()
        self._latest = delivered

        def task() -> None:
            result = work()
            with earlier:
                self._deliver(result)
            delivered.release()

        self._tasks.put(task)
        if self._started < self._threads and (earlier.locked() or not self._started):
            self._started += 1
            start_thread(self._work)

    def _work(self) -> None:
        while task := self._tasks.get():
            task()
            del task  # It would keep a batch's bytes.

    def close(self) -> None:
        """Waits until all is delivered."""
        for _ in range(self._started):
            self._tasks.put(None)
        with self._latest:
            self._started = 0
