"""What one stream or download has seen go wrong. The daemons may be well for other callers."""

import collections
import time

from starfeed._base.errors import Error, Unavailable
from starfeed._cluster.daemon_pool import Daemon
from starfeed._cluster.health import CallFailed, Event
from starfeed._rpc.channel import Busy, CallBroken

# A daemon that answers but cannot deliver in this many calls will not do so later.
_MAX_BREAKS = 5
# Until a daemon is tried again.
_BUSY_SECONDS = 0.25
_FAILED_SECONDS = 60


class CallFailures:
    """It goes by the daemons' instances, except that `breaks` go by address, across restarts."""

    def __init__(self) -> None:
        self.events: dict[str, Event] = {}
        self.breaks: collections.Counter[str] = collections.Counter()
        self._retry_at: dict[str, float] = {}

    def may_try(self, instance: str) -> bool:
        return self._retry_at.get(instance, 0) < time.monotonic()

    def record(self, daemon: Daemon, error: BaseException) -> Error | None:
        """Returns the error if it leaves the daemon out for long. Raises one of our own."""
        instance = daemon.status.instance
        if isinstance(error, CallBroken):
            daemon.check.mark_suspect(str(error))
            self.breaks[daemon.address] += 1
            if self.breaks[daemon.address] < _MAX_BREAKS:
                return None
            del self.breaks[daemon.address]
            error = Unavailable(f"calls to {daemon.address} keep breaking ({error}): see its log.")
        if not isinstance(error, Error):
            raise error
        is_busy = isinstance(error, Busy)
        pause = _BUSY_SECONDS if is_busy else _FAILED_SECONDS
        self._retry_at[instance] = time.monotonic() + pause
        self.events[instance] = CallFailed(error)
        return None if is_busy else error
