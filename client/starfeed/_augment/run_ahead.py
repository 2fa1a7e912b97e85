"""Makes batches ahead of the loop: one thread starts each, and another sends and receives it."""

import collections
import queue
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from starfeed._base.threads import start_thread, take

Result = TypeVar("Result")
Receive = Callable[[], Result]
Send = Callable[[], Receive[Result]]


@dataclass
class _Run:
    """Jobs in a row. After an error, the later ones are of no use."""

    is_wanted: bool = True


@dataclass
class _Job(Generic[Result]):
    indices: Sequence[int]
    run: _Run
    outcome: Result | BaseException | None = None
    done: "queue.SimpleQueue[None]" = field(default_factory=queue.SimpleQueue)

    def end(self, outcome: Result | BaseException) -> None:
        self.outcome = outcome
        self.done.put(None)


class RunAhead(Generic[Result]):
    """For one thread at a time, except for close(). Ctrl-C in take() loses nothing."""

    def __init__(self, start: Callable[[Sequence[int]], Send[Result]], depth: int) -> None:
        """`start` begins the first of the indices that are left. Each stage returns the next."""
        self._start, self._depth = start, depth
        self._jobs: collections.deque[_Job[Result]] = collections.deque()
        self._run = _Run()
        self._first: queue.SimpleQueue[_Job[Result] | None] = queue.SimpleQueue()
        self._second: queue.SimpleQueue[tuple[_Job[Result], Send[Result]] | None]
        self._second = queue.SimpleQueue()
        self._is_closed = False
        start_thread(self._start_jobs)
        start_thread(self._finish_jobs)

    def _start_jobs(self) -> None:
        while job := self._first.get():
            try:
                if self._is_closed or not job.run.is_wanted:
                    raise StopIteration
                self._second.put((job, self._start(job.indices)))
            except BaseException as error:
                job.run.is_wanted = False
                job.end(error)
            del job
        self._second.put(None)

    def _finish_jobs(self) -> None:
        sent: collections.deque[tuple[_Job[Result], Receive[Result]]] = collections.deque()
        while started := self._second.get():
            try:
                sent.append((started[0], started[1]()))
            except BaseException as error:
                started[0].end(error)
            del started  # It would keep a batch.
            # One is left in flight while the next is sent, so that the daemon need not wait.
            while len(sent) > (0 if self._second.empty() else 1):
                self._receive(*sent.popleft())

    @staticmethod
    def _receive(job: _Job[Result], receive: Receive[Result]) -> None:
        try:
            job.end(receive())
        except BaseException as error:
            job.end(error)

    def take(self, indices: Sequence[int]) -> Result:
        """The batch of the first of `indices`, which are all that are left."""
        if self._jobs and self._jobs[0].indices[0] != indices[0]:
            self._restart()  # The caller was interrupted before it could count the last batch.
        for ahead in range(len(self._jobs), len(indices[: self._depth + 1])):
            job = _Job[Result](indices[ahead:], self._run)
            self._first.put(job)  # First, so that no job is awaited that never runs.
            self._jobs.append(job)
        job = self._jobs[0]
        while job.outcome is None:
            if self._is_closed:
                raise StopIteration
            take(job.done)
        if isinstance(job.outcome, BaseException):
            self._restart()
            try:
                raise job.outcome
            finally:
                job.outcome = None  # Its traceback has this frame.
        self._jobs.popleft()
        return job.outcome

    def _restart(self) -> None:
        old, self._run, self._jobs = self._run, _Run(), collections.deque()
        old.is_wanted = False

    def close(self) -> None:
        self._is_closed = True
        self._first.put(None)
        for job in list(self._jobs):
            job.outcome = None
            job.done.put(None)
