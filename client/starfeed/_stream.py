"""A sequence of batches. It is a position and a recipe, so a broken call is simply opened again."""

import json
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from starfeed._batch import Batch
from starfeed._closer import Closer
from starfeed._errors import DataError, Error, Unavailable
from starfeed._fork import claim_grpc
from starfeed._link import Link, log
from starfeed._session import Lost, Session
from starfeed.v1 import starfeed_pb2 as pb

T = TypeVar("T")

# A daemon that answers but cannot deliver one batch in this many calls will not do so later.
_MOST_ATTEMPTS = 5


class Stream:
    """An iterator of batches that are made ahead, in the background. `Feed.stream` makes one."""

    recipe: dict[str, Any]
    """The whole recipe, with defaults and `auto` resolved."""
    rays: NDArray[np.float32]
    """(n_rays, 2) steps as (y, x), or (n_rays, 3) as (z, y, x)."""
    shapes: dict[str, tuple[int, ...]]
    """The shape of each array of a full batch."""
    fingerprint: str
    """Streams with the same fingerprint give the same bytes for the same index."""
    transport: str
    """What is in use: "shm" or "grpc"."""

    def __init__(
        self, feed: object, link: Link, request: pb.Open, transport: str, indices: range, ends: bool
    ) -> None:
        self._feed = feed  # Keeps a private daemon alive.
        self._link = link
        self._request = request
        self._wanted_transport = transport
        self._indices = indices
        self._ends = ends
        self._position = 0
        self._lock = threading.Lock()
        self._closed = False
        self._session: Session | None = None
        self._close_session: Callable[[], Any] = lambda: None
        self._retrying(lambda: self._ask_ahead(0))

    def _describe(self, opened: pb.Opened) -> None:
        self.fingerprint = opened.fingerprint
        self.recipe = json.loads(opened.recipe_json)
        self.rays = np.array(opened.rays, np.float32).reshape(self.recipe["n_rays"], -1)
        self.shapes = {array.name: tuple(array.shape) for array in opened.arrays}
        self._repeats = opened.HasField("batch_count")
        if self._repeats:
            whole = self._indices
            self._indices = range(whole.start, min(whole.stop, opened.batch_count), whole.step)
            self._ends = True

    def _open(self) -> Session:
        session = Session(self._link, self._request, self._wanted_transport)
        self._close_session = Closer(self, session.close)
        self._session = session
        self.transport = session.transport
        if not hasattr(self, "fingerprint"):
            self._describe(session.opened)
        elif session.opened.fingerprint != self.fingerprint:
            raise DataError(
                f"the daemon at {self._link.address} came back with other data, another recipe or "
                "another version: restart it as it was, or open a new stream."
            )
        return session

    def _drop_session(self) -> None:
        self._session = None
        self._close_session()

    def _ask_ahead(self, position: int) -> Session:
        session = self._session or self._open()
        first = position + session.in_flight
        if wanted := self._indices[first : first + session.room()]:
            session.ask(wanted)
        return session

    def _take(self) -> Batch:
        batch = self._ask_ahead(self._position).receive()
        if batch.index != self._indices[self._position]:
            raise Error(f"the daemon sent batch {batch.index} out of turn: match their versions.")
        if self._position + 1 == len(self._indices):
            self._drop_session()
        elif self._session:
            self._ask_ahead(self._position + 1)
        return batch

    def _retrying(self, action: Callable[[], T]) -> T:
        for _ in range(_MOST_ATTEMPTS):
            try:
                return action()
            except Lost as lost:
                reason = str(lost)
            except BaseException:
                self._drop_session()  # After Ctrl-C, say, the next call starts from `_position`.
                raise
            self._drop_session()
            if self._link.wait_until_serving(needless=lambda: self._closed) is None:
                raise StopIteration
            log.warning("resuming a stream from %r, which broke: %r", self._link.address, reason)
        raise Unavailable(
            f"streams from {self._link.address} keep breaking ({reason}): see the daemon's log."
        )

    def __next__(self) -> Batch:
        claim_grpc()
        with self._lock:
            if self._closed or self._position >= len(self._indices):
                raise StopIteration
            self._link.check_usable()
            batch = self._retrying(self._take)
            self._position += 1  # Last, so that Ctrl-C skips nothing.
            return batch

    def __iter__(self) -> "Stream":
        # So that one validation stream serves every epoch.
        if self._repeats and self._position > 0:
            self._drop_session()
            self._position = 0
        return self

    def __len__(self) -> int:
        """The batches that the stream yields in all."""
        if not self._ends:
            raise TypeError("a training stream without a count has no end, and so no len()")
        return len(self._indices)

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        """Ends the stream at once. Its batches stay valid."""
        self._closed = True
        self._drop_session()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
