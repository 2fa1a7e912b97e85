"""How fast one daemon has delivered, and whether it is late."""

_WEIGHT = 0.3
_MIN_LATE_SECONDS = 0.25
_FIRST_LATE_SECONDS = 1.0
_LATE_FACTOR = 4
# A daemon that was slow gets no work, and so no chance to show otherwise, unless that fades.
_HALF_LIFE = 3.0


class Throughput:
    def __init__(self) -> None:
        self.in_flight = 0
        self._seconds: float | None = None
        self._since = 0.0  # The latest delivery, or the request that ended a rest.

    def seconds(self, now: float) -> float | None:
        """Per batch. None before the first."""
        if self._seconds is None or self.in_flight:
            return self._seconds
        return float(self._seconds * 0.5 ** ((now - self._since) / _HALF_LIFE))

    def is_late(self, now: float) -> bool:
        usual = _FIRST_LATE_SECONDS if self._seconds is None else _LATE_FACTOR * self._seconds
        return self.in_flight > 0 and now - self._since > max(usual, _MIN_LATE_SECONDS)

    def requested(self, count: int, now: float) -> None:
        if not self.in_flight:
            self._seconds, self._since = self.seconds(now), now
        self.in_flight += count

    def received(self, when: float, together: int) -> None:
        """Batches that arrive together have one time, and share the wait for them."""
        if when > self._since:
            taken = (when - self._since) / together
            usual = taken if self._seconds is None else self._seconds
            self._seconds = usual + _WEIGHT * (taken - usual)
            self._since = when
        self.in_flight -= 1
