"""Shared memory: slots that the daemon fills, lent to the user's arrays without a copy."""

import array
import collections
import functools
import os
import socket
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._wire.arrays import Layout
from starfeed._wire.buffer_pool import Lease
from starfeed._wire.memory_map import Mapping, copy_on_fork, guards_work
from starfeed.v1 import starfeed_pb2 as pb

# However many batches are kept, this many slots stay with the stream.
_NEVER_LENT = 2
_F_GET_SEALS, _F_SEAL_SHRINK = 1034, 2  # Not every build of Python has them.
_HANDOVER_SECONDS = 10


def _collect_files(offer: pb.SharedMemory) -> list[int]:
    if not offer.socket.startswith(b"\0starfeed-"):
        raise OSError("the daemon named a socket that is not Starfeed's")
    files = array.array("i")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.settimeout(_HANDOVER_SECONDS)
        link.bind("")  # Linux picks an abstract name.
        link.connect(offer.socket)
        link.send(offer.ticket)
        space = socket.CMSG_SPACE(offer.slots * files.itemsize)
        _, extras, _, _ = link.recvmsg(1, space, socket.MSG_CMSG_CLOEXEC)
    for _, _, data in extras:
        files.frombytes(data)
    return list(files)


def _cannot_shrink(file: int) -> bool:
    """Or reading it could raise SIGBUS."""
    import fcntl  # Windows has none.

    return bool(fcntl.fcntl(file, _F_GET_SEALS) & _F_SEAL_SHRINK)


class Slots:
    """The daemon saves most of its work on a slot whose sparse arrays are as it left them.

    So those are lent behind a guard, until the user is seen to write to them. From then on the
    daemon clears them whole, which is cheaper than the guard's copies.
    """

    def __init__(self, offer: pb.SharedMemory, layout: Layout) -> None:
        """Raises ConnectionRefusedError if the daemon is on another host, or another OSError."""
        size = offer.slot_bytes
        files = _collect_files(offer)
        try:
            if len(files) != offer.slots or any(os.fstat(fd).st_size < size for fd in files):
                raise OSError("the slots did not all arrive; is the limit on open files reached?")
            if not all(map(_cannot_shrink, files)):
                raise OSError("the slots are not sealed")
            sparse = [array.place for array in layout.arrays.values() if array.is_mostly_zeros]
            self._is_guarding = bool(sparse) and guards_work(files[0])
            guarded = range(sparse[0].start, sparse[-1].stop) if self._is_guarding else range(0)
            self._mappings = [Mapping(fd, size, guarded) for fd in files]
            self._unguarded = {slot: Mapping(fd, size) for slot, fd in enumerate(files) if guarded}
        finally:
            for fd in files:
                os.close(fd)
        # Last in, first out: a slot that is never needed never takes memory.
        self.free = collections.deque(range(offer.slots))
        self.unchanged = [False] * offer.slots
        self._claimed = 0
        self._layout = layout.arrays

    def claim(self) -> int | None:
        """A slot for the daemon to fill, if one is free. Release it afterwards."""
        if not self.free:
            return None
        self._claimed += 1
        return self.free.pop()

    def memory_of(self, slot: int) -> NDArray[np.uint8]:
        """Of a filled slot, which is free again once this is gone. For the receiving thread."""
        mapping = self._mappings[slot]
        self._is_guarding = self._is_guarding and not mapping.may_have_copies()
        if not self._is_guarding and slot in self._unguarded:
            mapping.drop_guard(self._unguarded.pop(slot))
        self.unchanged[slot] = self._is_guarding
        give_back = functools.partial(self.free.append, slot)
        return np.asarray(Lease(mapping, mapping.address, mapping.size, give_back))

    def wrap(self, slot: int, samples: int) -> tuple[Any, dict[str, NDArray[Any]]]:
        """The lease of a filled slot, and its dense arrays."""
        memory = self.memory_of(slot)
        return memory.base, {
            name: np.ndarray((samples, *array.shape), array.dtype, memory, array.place.start)
            for name, array in self._layout.items()
        }

    def release(self) -> None:
        self._claimed -= 1

    def lend(self, lease: Lease) -> bool:
        """False if the stream would run short of slots, so that the user must get copies."""
        copy_on_fork(lease.owner, while_alive=lease)
        return len(self.free) + self._claimed >= _NEVER_LENT
