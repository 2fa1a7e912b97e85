"""Batches as a PyTorch `IterableDataset`, channels first."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed
import torch.utils.data

from starfeed._api.adapters import whole_passes_of
from starfeed._api.augmenter import count_processes
from starfeed._api.checkpoint import State, is_held_out, resumed_index
from starfeed._api.converted import ConvertedBatches
from starfeed._api.feed import Feed, check_feed
from starfeed._api.stream import Stream
from starfeed._augment.pickling import dump_augmenter
from starfeed._base.arguments import check_int
from starfeed._base.errors import ConfigError
from starfeed._deliver import expansion
from starfeed._deliver.to_torch import ToDevice, checked_device, finish, is_channels_last, views_of

__all__ = ["Dataset"]

_MAX_WORKERS = 256
_MAX_RANKS_PER_HOST = 64
_BATCHES_AHEAD = 2
_ONE_PROCESS = (
    "a stream stays in the process that opened it: give the DataLoader num_workers=0, or give the "
    "Dataset the feed."
)
_Batches = ConvertedBatches[tuple[dict[str, Any], Any]]  # Of what `finish` takes.


@dataclass
class _Pass:
    """One epoch, as one worker sees it."""

    start: int  # The index of rank 0's first batch.
    steps: int
    taken: int = 0  # By this worker.


class _Progress:
    """What outlives a pass. Workers get copies of the data set, so this is in shared memory, and so
    may ranks, so each has a row."""

    def __init__(self, start: int, steps: int) -> None:
        self._rows = torch.zeros(_MAX_RANKS_PER_HOST, 2 + 2 * _MAX_WORKERS, dtype=torch.int64)
        self._rows[:, 0], self._rows[:, 1] = start, steps
        self._rows.share_memory_()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._rows = state["_rows"].share_memory_()  # Again, after a deep copy.

    def of(self, rank: int) -> tuple[Any, Any, Any]:
        """Views of the first pass's start and steps, and the passes each worker began and ended."""
        row = self._rows[rank % len(self._rows)]
        return row[:2], row[2 : 2 + _MAX_WORKERS], row[2 + _MAX_WORKERS :]


def _worker() -> tuple[int, int]:
    if (info := torch.utils.data.get_worker_info()) is None:
        return 0, 1
    return info.id, check_int("num_workers", info.num_workers, 1, _MAX_WORKERS)


class Dataset(torch.utils.data.IterableDataset):
    """Yields dicts of `index` and `Batch.arrays`, with `dist` and `dist_mask` for `dist_and_mask`.

    Their `dataset` has each sample's place in `Feed.datasets`.

    They are whole batches, so give a `DataLoader` `batch_size=None`. Each pass over the training
    split is the next epoch. Every rank gets all of the validation split.

    Args:
        feed: A feed, to whose daemons any workers connect. Or a stream that is open, which has its
            own start, rank and options, and which no worker can read.
        steps_per_epoch: For each rank, whatever the number of workers. Training needs it, unless
            one epoch is all of a stream's `count`.
        start: The index of rank 0's first batch.
        rank, world_size: By default, those of `torch.distributed`.
        device: Where the tensors arrive, each contiguous. The targets cross packed and ahead of
            the loop, and are expanded there. Without it they are views, on the CPU.
        memory_format: Of those tensors: `torch.contiguous_format`, which is the default, or
            `torch.channels_last` or its 3D form.
        **options: Those of `Feed.stream`.

    Raises:
        Error: As `Feed.stream` does.
    """

    recipe: dict[str, Any]
    shapes: dict[str, tuple[int, ...]]
    """A stream's, with the channels last."""

    def __init__(
        self,
        feed: Feed | Stream,
        steps_per_epoch: int | None = None,
        *,
        start: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        device: Any = None,
        memory_format: Any = None,
        **options: Any,
    ) -> None:
        if "count" in options or "resume" in options:
            raise ConfigError("a Dataset has steps_per_epoch and load_state_dict: use those.")
        self._channels_last = memory_format is not None and is_channels_last(memory_format)
        self._device = None
        if device is not None or memory_format is not None:
            self._device = checked_device("cpu" if device is None else device)
        self._stream = feed if isinstance(feed, Stream) else None
        self._of_stream: ConvertedBatches[Any] | None = None
        self._rank, self._world_size = rank, world_size
        self._ranks_when_pickled = 0, 1
        if isinstance(feed, Stream):
            place = {"start": start or None, "rank": rank, "world_size": world_size}
            given = options | {name: value for name, value in place.items() if value is not None}
            self._describe(whole_passes_of(feed, given), steps_per_epoch)
            return
        self._feed: Feed | None = check_feed(feed)
        self._pid = os.getpid()
        self._connect = feed.connector()
        self._options = options
        with feed.stream(start, **options) as stream:
            self._describe(stream, steps_per_epoch)
        self._progress = _Progress(start, self._steps)
        self._pass: _Pass | None = None  # The one that runs in this process.
        self._already_taken = 0
        self._kept: dict[object, _Batches] = {}

    def _describe(self, stream: Stream, steps: int | None) -> None:
        self.recipe, self.shapes, self._first_state = stream.recipe, stream.shapes, stream.state()
        self._is_held_out = is_held_out(stream.split)
        if steps is None or self._is_held_out:
            with suppress(TypeError):  # It has no end.
                steps = len(stream)
        if steps is None:
            raise ConfigError("ranks must agree on where an epoch ends: pass steps_per_epoch.")
        self._steps = check_int("steps_per_epoch", steps, 0 if self._is_held_out else 1)

    def _group_ranks(self) -> tuple[int, int]:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return self._ranks_when_pickled  # A spawned worker is in no process group.

    def _ranks(self) -> tuple[int, int]:
        if self._is_held_out:
            return 0, 1
        rank, size = self._group_ranks()
        size = size if self._world_size is None else check_int("world_size", self._world_size, 1)
        return check_int("rank", rank if self._rank is None else self._rank, 0, size - 1), size

    def __getstate__(self) -> dict[str, Any]:
        if self._stream:
            raise ConfigError(_ONE_PROCESS)
        return vars(self) | {"_feed": None, "_kept": {}, "_ranks_when_pickled": self._group_ranks()}

    def _numbered_pass(self, number: int) -> _Pass:
        start, first_steps = self._progress.of(self._ranks()[0])[0].tolist()
        if number == 0 or self._is_held_out:
            return _Pass(start, first_steps)
        steps_before = first_steps + (number - 1) * self._steps
        return _Pass(start + steps_before * self._ranks()[1], self._steps)

    def __len__(self) -> int:
        return self._steps

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if self._stream:
            return self._epoch_of(self._stream)
        worker, workers = _worker()
        if torch.utils.data.get_worker_info() and self._device and self._device.type != "cpu":
            raise ConfigError(
                "a Dataset with a device works ahead by itself: give the DataLoader num_workers=0 "
                "and no pin_memory, and the Dataset workers= for an augmenter."
            )
        _, begun, _ = self._progress.of(self._ranks()[0])
        number = int(begun[worker])
        # Workers must count alike, though one may never be read. Together they fill every place,
        # so the next pass may have another number of them.
        if torch.utils.data.get_worker_info():
            begun[worker::workers] = number + 1
        self._pass = self._numbered_pass(number)
        self._pass.taken, self._already_taken = self._already_taken, 0
        return self._run(self._pass, number)

    def _converted(self, stream: Stream) -> _Batches:
        if self._device is None:
            return ConvertedBatches(stream, lambda batch: (views_of(batch), None), ahead=0)
        kind, convert = self._device.type, ToDevice(self._device, self._channels_last)
        # PyTorch's other devices, such as Apple's, are not safe to use from two threads.
        ahead = _BATCHES_AHEAD if kind in ("cpu", "cuda") else 0
        return ConvertedBatches(stream, convert, ahead, expansion.is_worth_packing(kind))

    def _epoch_of(self, stream: Stream) -> Iterator[dict[str, Any]]:
        if torch.utils.data.get_worker_info():
            raise ConfigError(_ONE_PROCESS)
        # One for all epochs, or the batches that it has taken in advance would be lost.
        self._of_stream = batches = iter(self._of_stream or self._converted(stream))
        for _ in range(self._steps):
            if (batch := next(batches, None)) is None:
                raise ConfigError("the stream has ended: keep it open, and leave out its count.")
            yield finish(*batch)

    @contextmanager
    def _batches_from(self, start: int, count: int, stride: int) -> Iterator[_Batches]:
        given = self._feed if os.getpid() == self._pid else None
        options: dict[str, Any] = self._options | {"rank": self._ranks()[0], "world_size": stride}
        augmenter = None if self._is_held_out else options.get("augmenter")
        if augmenter is None or not count_processes(options.get("workers", 1)):
            with (
                nullcontext(given) if given else self._connect() as feed,
                feed.stream(start, count, **options) as stream,
                closing(self._converted(stream)) as batches,
            ):
                yield batches
            return
        # Workers take seconds to start, so they stay, unless the loop has changed the augmenter.
        key = os.getpid(), options["rank"], count, stride, dump_augmenter(augmenter)
        if kept := self._kept.pop(key, None):
            kept.rewind(start)
        self._kept.clear()
        batches = kept or self._converted(
            (given or self._connect()).stream(start, count, **options)
        )
        try:
            with suppress(GeneratorExit):  # The loop has broken off.
                yield batches
        except BaseException:
            batches.close()
            raise
        self._kept[key] = batches

    def _run(self, this: _Pass, number: int) -> Iterator[dict[str, Any]]:
        (rank, world_size), (worker, workers) = self._ranks(), _worker()
        _, begun, ended = self._progress.of(rank)
        begun[worker::workers] = number + 1
        steps = range(worker, this.steps, workers)[this.taken :]
        start, stride = this.start + steps.start * world_size, world_size * workers
        with self._batches_from(start, len(steps), stride) as batches:
            for batch in batches:
                this.taken += 1
                yield finish(*batch)
        ended[worker::workers] = number + 1

    def state_dict(self, batch: Mapping[str, Any] | None = None) -> State:
        """Makes a checkpoint.

        Args:
            batch: The loop's latest. Workers run ahead, so within an epoch they need it.

        Returns:
            JSON values, which are the same on all ranks.

        Raises:
            ConfigError: `batch` is needed, or is of another epoch.
        """
        if self._stream:
            return (self._of_stream or self._stream).state()
        rank, world_size = self._ranks()
        _, begun_by_each, ended = self._progress.of(rank)
        this, begun = self._pass, int(begun_by_each.max())
        if this and torch.utils.data.get_worker_info():  # For torchdata's StatefulDataLoader.
            return self._state_at(this, 0) | {"worker_taken": this.taken, "world_size": world_size}
        latest = self._numbered_pass(max(begun - 1, 0))
        if batch is not None:
            step = (int(batch["index"]) - latest.start) // world_size
            if not 0 <= step < latest.steps:
                raise ConfigError("that batch is of another epoch: pass the latest one.")
            return self._state_at(latest, step + 1)
        if begun > 0 and this and this.start == latest.start:
            return self._state_at(this, this.taken)
        if int(ended.min()) < begun:
            raise ConfigError(
                "workers are within an epoch: call state_dict(batch) with the latest."
            )
        return self._state_at(self._numbered_pass(begun), 0)

    def _state_at(self, this: _Pass, step: int) -> State:
        index = this.start + step * self._ranks()[1]
        return self._first_state | {"index": index, "steps_left": this.steps - step}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass the rest of a checkpoint's epoch. The `world_size` may have changed.

        Args:
            state: What `state_dict` gave.

        Raises:
            ConfigError: It is no such checkpoint, or a worker's under another `world_size`; or the
                data set has a stream, which is at another batch.
        """
        if self._is_held_out:
            return
        start = resumed_index(state, self._first_state)
        if self._stream:
            if start != self.state_dict()["index"]:
                raise ConfigError("an open stream cannot move: open it with resume=state.")
            return
        steps = check_int("steps_left", state.get("steps_left", 0), 0) or self._steps
        (rank, world_size), (worker, workers) = self._ranks(), _worker()
        taken = state.get("worker_taken", 0)
        now = world_size, self.recipe["batch_size"]
        if taken and (state["world_size"], state["batch_size"]) != now:
            raise ConfigError(
                "a StatefulDataLoader with workers resumes only under the same world size and "
                "batch_size: save the data set's own state_dict(batch) instead."
            )
        # A lone process may yet start the ranks.
        for row in range(_MAX_RANKS_PER_HOST) if world_size == 1 else [rank]:
            first, begun, ended = self._progress.of(row)
            first[0], first[1] = start, min(steps, self._steps)
            begun[worker::workers] = ended[worker::workers] = 0
        self._pass, self._already_taken = None, taken
