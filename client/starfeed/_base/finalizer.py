"""Closes a resource once: when asked, when its owner is collected, or at exit."""

import atexit
import math
import os
import weakref
from collections.abc import Callable

from starfeed._base.threads import Tasks, off_main_thread, start_thread, threads

# Only an augmenter that has not returned keeps a thread for this long after its feed is closed.
_EXIT_SECONDS = 2

_open: dict["Finalizer", Callable[[], None]] = {}
_closing = Tasks()


class Finalizer:
    def __init__(self, owner: object, close: Callable[[], None]) -> None:
        _open[self] = close
        self._finalizer = weakref.finalize(owner, self._close_elsewhere)
        self._finalizer.atexit = False

    def __call__(self) -> None:
        if self in _open:
            off_main_thread(self._close)

    def _close(self) -> None:
        self._finalizer.detach()
        _closing.running.add(task := object())
        try:
            if close := _open.pop(self, None):
                close()
        finally:
            _closing.running.discard(task)

    def _close_elsewhere(self) -> None:
        # The collector may run on a thread that holds one of gRPC's locks, or one of threading's.
        if self in _open:
            start_thread(self._close)


@atexit.register
def _close_all() -> None:
    for closer in reversed(list(_open)):
        closer()
    _closing.wait(math.inf)
    # Python 3.10 and early 3.11 crash if a thread starts while they exit (CPython's gh-108987).
    threads.wait(_EXIT_SECONDS)


# What a forked child inherits is its parent's to close.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)
