"""A process that measures when it is told to. Its environment says which checkout it uses."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from benchmarks import ROOT

Way = Callable[[], float | dict[str, float]]
"""Takes one measurement. If that has several figures, each is named with its unit."""
Ways = Mapping[str, Way]

_loaded: dict[str, Way] = {}


class WorkerError(Exception):
    """The worker has printed its traceback."""


class Worker(contextlib.ExitStack):
    """`within` is a command that runs it. Its private daemons end with it."""

    def __init__(self, variables: Mapping[str, str], within: Sequence[str] = ()) -> None:
        super().__init__()
        self._pipe, far_end = multiprocessing.Pipe()
        with far_end:
            script = f"import sys; sys.path.insert(0, {str(ROOT)!r}); import {__name__} as worker"
            command = [*within, sys.executable, "-c", f"{script}; worker.serve({far_end.fileno()})"]
            environment = {**os.environ, **variables}
            self.enter_context(
                subprocess.Popen(command, env=environment, pass_fds=[far_end.fileno()])
            )
        self.callback(self._pipe.close)

    def call(self, work: Callable[[], Any]) -> Any:
        """`work` is a module's function, or a `partial` of one."""
        try:
            self._pipe.send(work)
            result = self._pipe.recv()
        except (EOFError, OSError):
            raise WorkerError("the worker has ended") from None
        if isinstance(result, WorkerError):
            raise result
        return result

    def load(self, make_ways: Callable[[], Ways]) -> dict[str, Way]:
        """The ways stay in the worker, and the result calls them there."""
        names = self.call(partial(_load, make_ways))
        return {name: partial(self.call, partial(_measure, name)) for name in names}


def _load(make_ways: Callable[[], Ways]) -> list[str]:
    _loaded.update(make_ways())
    return list(_loaded)


def _measure(name: str) -> Any:
    return _loaded[name]()


def serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    with Connection(descriptor) as pipe, contextlib.suppress(EOFError):
        while work := pipe.recv():
            try:
                pipe.send(work())
            except Exception as error:
                traceback.print_exc()
                pipe.send(WorkerError(repr(error)))
