"""Memory that workers attach to by its name. It vanishes with its processes, and a container's
small /dev/shm does not limit it."""

import mmap
import os
import sys
import tempfile
import uuid


def attach(name: str, size: int) -> mmap.mmap:
    if sys.platform == "win32":
        return mmap.mmap(-1, size, name)
    with open(name, "r+b") as file:
        return mmap.mmap(file.fileno(), size)


class SharedBytes:
    """`attach(*place)` works until it is closed."""

    def __init__(self, size: int) -> None:
        if sys.platform == "win32":
            self.place = f"starfeed-{uuid.uuid4().hex}", size
            self.close = attach(*self.place).close
            return
        if hasattr(os, "memfd_create"):
            file = open(os.memfd_create("starfeed-patches"), "r+b")  # noqa: SIM115
            self.place = f"/proc/{os.getpid()}/fd/{file.fileno()}", size
            self.close = file.close
        else:
            named = tempfile.NamedTemporaryFile(prefix="starfeed-")  # noqa: SIM115
            self.place, self.close = (named.name, size), named.close
        os.truncate(*self.place)
