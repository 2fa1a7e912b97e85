"""A Stream call that is opened again when it has broken."""

from collections.abc import Callable

from starfeed._closer import Closer
from starfeed._errors import DataError
from starfeed._link import Link
from starfeed._session import Session
from starfeed.v1 import starfeed_pb2 as pb


class Line:
    """For one thread at a time, except for drop()."""

    transport: str

    def __init__(self, link: Link, request: pb.Open, transport: str) -> None:
        self.link = link
        self.split = "train" if request.split == pb.SPLIT_TRAIN else "validation"
        self._request = request
        self._wanted_transport = transport
        self._fingerprint: str | None = None
        self._session: Session | None = None
        self._close_session: Callable[[], None] = lambda: None

    def session(self) -> Session:
        if session := self._session:
            return session
        session = Session(self.link, self._request, self._wanted_transport)
        self._close_session = Closer(self, session.close)
        self._session = session
        self.transport = session.transport
        self._fingerprint = self._fingerprint or session.opened.fingerprint
        if session.opened.fingerprint != self._fingerprint:
            raise DataError(
                f"the daemon at {self.link.address} came back with other data, another recipe or "
                "another version: restart it as it was, or open a new stream."
            )
        return session

    def drop(self) -> None:
        self._session = None
        self._close_session()
