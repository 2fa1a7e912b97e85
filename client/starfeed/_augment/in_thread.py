"""Runs an augmenter on the calling thread."""

import functools
import threading
import time
from typing import Any

from numpy.typing import NDArray

from starfeed._augment.apply import Augmenter, Finish, apply
from starfeed._augment.seeding import Seeded
from starfeed._wire.arrays import ReceivedBatch


class InThread:
    def __init__(self, augmenter: Augmenter, seed: int) -> None:
        self.busy_seconds = 0.0
        self._seeded = Seeded(augmenter, seed)
        self._is_closed = False
        self._running = threading.RLock()

    def start(self, patches: ReceivedBatch, out: NDArray[Any]) -> Finish:
        runs, started = [], time.perf_counter()
        images, labels = patches.arrays["image"], patches.arrays["labels"]
        for i, source in enumerate(patches.sources):
            with self._running:
                if self._is_closed:
                    raise StopIteration
                augmenter = functools.partial(self._seeded, patches.number * len(out) + i)
                runs.append(apply(augmenter, images[i], labels[i], source.name, out[i]))
        self.busy_seconds += time.perf_counter() - started
        return lambda: (out, runs)

    def close(self) -> None:
        """Gives a call a moment to end, as compiled code may crash if Python exits beneath it."""
        self._is_closed = True
        if self._running.acquire(timeout=1):
            self._running.release()
