"""What every streaming call shares: a thread that receives, liveness, and trying again."""

import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import grpc

from starfeed._errors import ConfigError, DataError, DeviceError, Error, Unavailable
from starfeed._link import Link, log
from starfeed.v1 import starfeed_pb2 as pb

T = TypeVar("T")

# After this long without an answer, the daemon is asked whether it is alive.
_QUIET_SECONDS = 0.5
# A daemon that answers but cannot deliver in this many calls will not do so later.
_MOST_ATTEMPTS = 5
_FAILURES = {
    pb.Failure.KIND_CONFIG: ConfigError,
    pb.Failure.KIND_DATA: DataError,
    pb.Failure.KIND_DEVICE: DeviceError,
}


class Lost(Exception):
    """The call broke. Another may succeed."""


def error_of(failure: pb.Failure) -> Error:
    return _FAILURES.get(failure.kind, Error)(failure.message)


def _receive(items: Iterator[Any], inbox: "queue.SimpleQueue[Any]") -> None:
    try:
        for item in items:
            inbox.put(item)
            del item
    except grpc.RpcError as error:
        inbox.put(Lost(error.details()))
    except (Error, Lost, MemoryError) as error:
        inbox.put(error)
    except Exception as error:
        inbox.put(Error(f"the daemon's answer cannot be read ({error!r}): match their versions."))


class Inbox:
    def __init__(self, link: Link, items: Iterator[Any]) -> None:
        """`items` decodes a call's responses, and is run in the background."""
        self._link = link
        self._items: queue.SimpleQueue[Any] = queue.SimpleQueue()
        # The thread holds no reference to the stream, so an abandoned one is collected.
        arguments = (items, self._items)
        threading.Thread(target=_receive, args=arguments, name="starfeed", daemon=True).start()

    def take(self) -> Any:
        while True:
            try:
                item = self._items.get(timeout=_QUIET_SECONDS)
            except queue.Empty:
                self._link.status(needless=lambda: not self._items.empty())
                continue
            if isinstance(item, BaseException):
                raise item
            return item


def retrying(
    link: Link,
    action: Callable[[], T],
    drop_call: Callable[[], None] = lambda: None,
    needless: Callable[[], bool] = lambda: False,
) -> T:
    """Raises StopIteration once `needless()`."""
    for _ in range(_MOST_ATTEMPTS):
        try:
            return action()
        except Lost as lost:
            reason = str(lost)
        except BaseException:
            drop_call()  # After Ctrl-C, say, it is unknown what is in flight.
            raise
        drop_call()
        if link.wait_until_serving(needless) is None:
            raise StopIteration
        log.warning("resuming a stream from %r, which broke: %r", link.address, reason)
    raise Unavailable(
        f"streams from {link.address} keep breaking ({reason}): see the daemon's log."
    )
