"""A slot's memory: mapped, watched for writes, and copied for a fork. Linux only."""

import ctypes
import functools
import mmap
import os
import threading
import weakref

_MAP_FIXED = 0x10
_MREMAP_TO = 1 | 2  # MREMAP_MAYMOVE and MREMAP_FIXED
# The top byte of an entry of /proc/self/pagemap says: present, swapped, and a file's page.
_ABSENT_OR_OF_THE_FILE = bytes(top for top in range(256) if top & 0x20 or not top & 0xC0)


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


def _map(size: int, flags: int, fd: int, offset: int = 0, at: int | None = None) -> int:
    return _checked(_libc().mmap(at, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, fd, offset))


class Mapping:
    """A write to the `guarded` bytes copies their page, so it misses the file and can be seen."""

    def __init__(self, fd: int, size: int, guarded: range = range(0)) -> None:
        self.address = _map(size, mmap.MAP_SHARED, fd)
        self.size = size
        # Not at exit, when other exit handlers may still read a batch.
        weakref.finalize(self, _libc().munmap, self.address, size).atexit = False
        start = guarded.start - guarded.start % mmap.PAGESIZE
        self._guarded = range(self.address + start, self.address + guarded.stop, mmap.PAGESIZE)
        if guarded:
            _map(guarded.stop - start, mmap.MAP_PRIVATE | _MAP_FIXED, fd, start, self._guarded[0])

    def may_have_copies(self) -> bool:
        size, offset = 8 * len(self._guarded), 8 * (self._guarded.start // mmap.PAGESIZE)
        try:
            with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
                entries = os.pread(pagemap.fileno(), size, offset)
        except OSError:
            return True
        return len(entries) < size or bool(entries[7::8].translate(None, _ABSENT_OR_OF_THE_FILE))

    def snapshot(self) -> int:
        copy = _map(self.size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1)
        ctypes.memmove(copy, self.address, self.size)
        return copy

    def replace_with(self, snapshot: int) -> None:
        _checked(_libc().mremap(snapshot, self.size, self.size, _MREMAP_TO, self.address))

    def drop_guard(self, plain: "Mapping") -> None:
        """And the copies with it. A source of size 0 is mapped a second time."""
        _checked(_libc().mremap(plain.address, 0, self.size, _MREMAP_TO, self.address))


def guards_work(fd: int) -> bool:
    """POSIX promises none of it, and a sandbox may imitate Linux badly. Overwrites a byte."""
    plain, guarded = Mapping(fd, 1), Mapping(fd, 1, range(1))
    for value in (1, 0):
        ctypes.memset(plain.address, value, 1)
        if ctypes.string_at(guarded.address, 1)[0] != value or guarded.may_have_copies():
            return False
    ctypes.memset(guarded.address, 1, 1)
    if not guarded.may_have_copies():
        return False
    try:
        guarded.drop_guard(plain)
    except OSError:
        return False
    return ctypes.string_at(guarded.address, 1)[0] == 0


# A forked child gets copies of the batches, or they would change when its parent drops them.
_lent: "weakref.WeakKeyDictionary[object, Mapping]" = weakref.WeakKeyDictionary()
_forking = threading.local()


def copy_on_fork(mapping: Mapping, while_alive: object) -> None:
    _lent[while_alive] = mapping


def _take_snapshots() -> None:
    _forking.snapshots = []
    for reference in _lent.keyrefs():
        if (owner := reference()) is not None:
            _forking.snapshots.append((_lent[owner], _lent[owner].snapshot()))


def _drop_snapshots() -> None:
    for mapping, snapshot in vars(_forking).pop("snapshots"):
        _libc().munmap(snapshot, mapping.size)


def _use_snapshots() -> None:
    for mapping, snapshot in vars(_forking).pop("snapshots"):
        mapping.replace_with(snapshot)
    _lent.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_take_snapshots, after_in_parent=_drop_snapshots, after_in_child=_use_snapshots
    )
