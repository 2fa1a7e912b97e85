"""Shared memory: slots that the daemon fills, lent to the user's arrays without a copy."""

import array
import collections
import ctypes
import functools
import mmap
import os
import socket
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._layout import Layout
from starfeed.v1 import starfeed_pb2 as pb

# However many batches are kept, this many slots stay with the stream.
_NEVER_LENT = 2
_MREMAP_MAYMOVE, _MREMAP_FIXED = 1, 2
_F_GET_SEALS, _F_SEAL_SHRINK = 1034, 2  # Not every build of Python has them.
_HANDOVER_SECONDS = 10


@functools.cache
def _libc() -> ctypes.CDLL:
    # Python's mmap keeps a descriptor per mapping, and kept batches would use them all up.
    libc = ctypes.CDLL(None, use_errno=True)
    pointer, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    libc.mmap.argtypes = [pointer, size, number, number, number, ctypes.c_long]
    libc.mremap.argtypes = [pointer, size, size, number, pointer]
    libc.munmap.argtypes = [pointer, size]
    libc.mmap.restype = libc.mremap.restype = pointer
    return libc


def _checked(address: int) -> int:
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return address


def _map(size: int, flags: int, fd: int) -> int:
    return _checked(_libc().mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, fd, 0))


class _Mapping:
    def __init__(self, address: int, size: int) -> None:
        self.address = address
        self.size = size
        # Not at exit, when other exit handlers may still read a batch.
        weakref.finalize(self, _libc().munmap, address, size).atexit = False

    def snapshot(self) -> int:
        copy = _map(self.size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1)
        ctypes.memmove(copy, self.address, self.size)
        return copy

    def replace_with(self, snapshot: int) -> None:
        flags = _MREMAP_MAYMOVE | _MREMAP_FIXED
        _checked(_libc().mremap(snapshot, self.size, self.size, flags, self.address))


class Loan:
    """The base of every array in a slot. When the last of them goes, the slot is free."""

    _give_back: Callable[[], None] | None = None

    def __init__(self, mapping: _Mapping, give_back: Callable[[], None]) -> None:
        self.mapping = mapping
        self.__array_interface__ = {
            "version": 3,
            "shape": (mapping.size,),
            "typestr": "|u1",
            "data": (mapping.address, False),
        }
        self._give_back = give_back

    def __del__(self) -> None:
        if self._give_back:
            self._give_back()


_loans: "weakref.WeakValueDictionary[int, Loan]" = weakref.WeakValueDictionary()
# A forked child gets copies of the batches, or they would change when its parent drops them.
_forking = threading.local()


def _take_snapshots() -> None:
    _forking.snapshots = []
    for reference in _loans.valuerefs():
        if loan := reference():
            _forking.snapshots.append((loan.mapping, loan.mapping.snapshot()))


def _drop_snapshots() -> None:
    for mapping, snapshot in vars(_forking).pop("snapshots"):
        _libc().munmap(snapshot, mapping.size)


def _use_snapshots() -> None:
    for mapping, snapshot in vars(_forking).pop("snapshots"):
        mapping.replace_with(snapshot)
    _loans.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_take_snapshots, after_in_parent=_drop_snapshots, after_in_child=_use_snapshots
    )


def _collect_files(offer: pb.SharedMemory) -> list[int]:
    if not offer.socket.startswith(b"\0starfeed-"):
        raise OSError("the daemon named a socket that is not Starfeed's")
    files = array.array("i")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as counter:
        counter.settimeout(_HANDOVER_SECONDS)
        counter.bind("")  # Linux picks an abstract name.
        counter.connect(offer.socket)
        counter.send(offer.ticket)
        space = socket.CMSG_SPACE(offer.slots * files.itemsize)
        _, extras, _, _ = counter.recvmsg(1, space, socket.MSG_CMSG_CLOEXEC)
    for _, _, data in extras:
        files.frombytes(data)
    return list(files)


def _cannot_shrink(file: int) -> bool:
    """Or reading it could raise SIGBUS."""
    import fcntl  # Windows has none.

    return bool(fcntl.fcntl(file, _F_GET_SEALS) & _F_SEAL_SHRINK)


class Slots:
    def __init__(self, offer: pb.SharedMemory, layout: Layout) -> None:
        """Raises ConnectionRefusedError if the daemon is on another host, or another OSError."""
        size = offer.slot_bytes
        files = _collect_files(offer)
        try:
            if len(files) != offer.slots or any(os.fstat(fd).st_size < size for fd in files):
                raise OSError("the slots did not all arrive; is the limit on open files reached?")
            if not all(map(_cannot_shrink, files)):
                raise OSError("the slots are not sealed")
            self._mappings = [_Mapping(_map(size, mmap.MAP_SHARED, fd), size) for fd in files]
        finally:
            for fd in files:
                os.close(fd)
        # Last in, first out: a slot that is never needed never takes memory.
        self.free = collections.deque(range(offer.slots))
        self._claimed = 0
        self._layout = layout.arrays

    def claim(self) -> int | None:
        """A slot for the daemon to fill, if one is free. Lend or release it afterwards."""
        if not self.free:
            return None
        self._claimed += 1
        return self.free.pop()

    def wrap(self, slot: int, samples: int) -> tuple[Loan, dict[str, NDArray[Any]]]:
        """The arrays in a filled slot. Any thread may call it."""
        # It runs wherever the garbage collector does, so it takes no lock.
        loan = Loan(self._mappings[slot], functools.partial(self.free.append, slot))
        memory = np.asarray(loan)
        return loan, {
            name: np.ndarray((samples, *shape), dtype, memory, offset)
            for name, (shape, dtype, offset) in self._layout.items()
        }

    def release(self) -> None:
        self._claimed -= 1

    def lend(self, loan: Loan) -> bool:
        """False if the stream would run short of slots, so that the user must get copies."""
        self.release()
        _loans[id(loan)] = loan
        return len(self.free) + self._claimed >= _NEVER_LENT
