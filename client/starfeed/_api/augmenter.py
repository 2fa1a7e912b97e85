"""A stream with the user's own augmenter: patches come here, and their labels go back."""

import functools
import json
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from starfeed._api.batch import Batch, with_arrays
from starfeed._api.checkpoint import Shard
from starfeed._api.stream import Stream
from starfeed._augment.apply import Augmenter
from starfeed._augment.in_processes import InProcesses
from starfeed._augment.in_thread import InThread
from starfeed._augment.run_ahead import Receive, RunAhead, Send
from starfeed._augment.seeding import is_within_augmenter
from starfeed._base.allocation import usable_cpus
from starfeed._base.arguments import check_int
from starfeed._base.finalizer import Finalizer
from starfeed._cluster.prefetcher import Prefetcher
from starfeed._wire.encode_labels import Runs
from starfeed.v1 import starfeed_pb2 as pb

Workers = int | Literal["auto"]

_BATCHES_AHEAD = 2
_MAX_WORKERS = 256


def count_processes(workers: Workers) -> int:
    """0 stands for a thread."""
    if workers == "auto":
        return usable_cpus()
    count = check_int('workers, unless it is "auto",', workers, 0, _MAX_WORKERS)
    return count if count > 1 else 0


class BatchMaker:
    """It does not know its stream, so that the threads keep none alive."""

    def __init__(
        self,
        patches: Prefetcher,
        targets: Prefetcher,
        augmenter: Augmenter,
        processes: int,
        with_labels: bool,
    ) -> None:
        self.patches, self.targets, self.with_labels = patches, targets, with_labels
        opened = targets.open()
        self._image = opened.arrays[0]
        # Enough for every worker to have a patch waiting.
        self.depth = max(_BATCHES_AHEAD, -(-2 * processes // self._image.shape[0]))
        seed = json.loads(opened.recipe_json)["seed"]
        self.runner: InThread | InProcesses = (
            InProcesses(augmenter, processes, seed, self.depth + 1)
            if processes
            else InThread(augmenter, seed)
        )
        self.ahead: RunAhead[Batch] | None = None

    def start(self, indices: Sequence[int]) -> Send[Batch]:
        patches = self.patches.take(indices)
        self.patches.go_on_with(rest := indices[1:])
        index, sources, whole = patches.number, patches.sources, patches.arrays["labels"].shape
        shape = (*self._image.shape[:-1], patches.arrays["image"].shape[-1])
        finish_augmenting = self.runner.start(patches, np.empty(shape, self._image.dtype))

        def send() -> Receive[Batch]:
            image, runs = finish_augmenting()
            messages = [each.message() for each in runs]
            self.targets.send_ahead(index, messages)
            return functools.partial(receive, image, runs, messages)

        def receive(image: NDArray[Any], runs: list[Runs], messages: list[pb.Labels]) -> Batch:
            arrays = self.targets.take([index], messages).arrays
            if not rest:
                self.targets.reset()
            arrays["image"] = image
            if self.with_labels:
                ids, lengths = map(np.concatenate, zip(*runs, strict=True))
                arrays["labels"] = np.repeat(ids, lengths).reshape(whole)
            return with_arrays(Batch, arrays, index=index, sources=sources)

        return send

    def close(self) -> None:
        if self.ahead:
            self.ahead.close()
        self.patches.close()
        self.targets.close()
        self.runner.close()


class AugmentedStream(Stream):
    """Nothing runs before the first `next`."""

    def __init__(self, feed: object, maker: BatchMaker, shard: Shard) -> None:
        self._maker = maker
        self._close = Finalizer(self, maker.close)
        self._in_caller = False
        super().__init__(feed, maker.patches, shard)

    @property
    def augmenter_seconds(self) -> float:
        return self._maker.runner.busy_seconds

    def _describe(self, opened: pb.Opened) -> None:
        super()._describe(self._maker.targets.open())
        whole = {array.name: tuple(array.shape) for array in opened.arrays}
        self.shapes["image"] = (*self.shapes["image"][:-1], whole["image"][-1])
        if self._maker.with_labels:
            self.shapes["labels"], self.dtypes["labels"] = whole["labels"], "int64"

    def _keep_packed(self) -> None:
        self._is_packed = self._maker.targets.keeps_packed = True

    def _drop_calls(self) -> None:
        if not self._maker.ahead:  # Or else the calls are its threads'.
            super()._drop_calls()
            self._maker.targets.reset()

    def close(self) -> None:
        super().close()
        self._close()

    def _take(self) -> Batch:
        maker, indices = self._maker, self._indices[self._position :]
        # If an augmenter reads this stream, a thread would wait for that augmenter's generators.
        if self._in_caller or (is_within_augmenter() and not maker.ahead):
            return maker.start(indices)()()
        maker.ahead = maker.ahead or RunAhead(maker.start, maker.depth)
        return maker.ahead.take(indices)
