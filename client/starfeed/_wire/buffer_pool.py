"""Memory that is lent to the user's arrays, and used again when the last of them is gone."""

import collections
import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAX_FREE = 8


class Lease:
    """The base of every array in the memory. `owner` keeps that valid."""

    _give_back: Callable[[], None] | None = None

    def __init__(self, owner: Any, address: int, size: int, give_back: Callable[[], None]) -> None:
        """`give_back` runs wherever the garbage collector does, so it may take no lock."""
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, False),
        }
        self._give_back = give_back

    def __del__(self) -> None:
        if self._give_back:
            self._give_back()


class BufferPool:
    """A stream's large arrays. A fresh one costs more in page faults than it does to fill."""

    def __init__(self) -> None:
        self._free: dict[int, collections.deque[NDArray[np.uint8]]] = {}  # By size.

    def take(self, size: int) -> NDArray[np.uint8]:
        """Its contents are whatever its last user left. Thread-safe."""
        free = self._free.setdefault(size, collections.deque(maxlen=_MAX_FREE))
        try:
            memory = free.pop()
        except IndexError:
            memory = np.zeros(size, np.uint8)
        give_back = functools.partial(_keep, weakref.ref(free), memory)
        return np.asarray(Lease(memory, memory.ctypes.data, size, give_back))


def _keep(pool: "weakref.ref[collections.deque[Any]]", memory: NDArray[np.uint8]) -> None:
    """A batch that outlives its stream does not keep the stream's free buffers."""
    if (free := pool()) is not None:
        free.append(memory)
