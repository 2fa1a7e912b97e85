"""Whether a loop waits for its data."""

from dataclasses import dataclass


@dataclass
class Stats:
    batches: int = 0
    patches: int = 0
    seconds: float = 0
    """From asking for the first of those batches to having the last."""
    wait_seconds: float = 0

    @property
    def patches_per_second(self) -> float:
        return self.patches / self.seconds if self.seconds else 0

    @property
    def wait_share(self) -> float:
        """From 0 to 1."""
        return self.wait_seconds / self.seconds if self.seconds else 0

    def __str__(self) -> str:
        rate = self.patches_per_second
        return f"{rate:.1f} patches/s, waiting for data {self.wait_share:.1%} of the time"


class StatsRecorder:
    def __init__(self) -> None:
        self.stats = Stats()
        self._since: float | None = None

    def add(self, patches: int, asked: float, received: float) -> None:
        if self._since is None:
            self._since = asked
        old = self.stats  # Replaced whole, as another thread may be reading it.
        self.stats = Stats(
            old.batches + 1,
            old.patches + patches,
            received - self._since,
            old.wait_seconds + received - asked,
        )

    def read(self, reset: bool) -> Stats:
        stats = self.stats
        if reset:
            self.stats, self._since = Stats(), None
        return stats
