"""Daemons as a source of streams."""

import contextlib
import functools
import json
import os
import platform
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import grpc
from numpy.typing import ArrayLike, NDArray

from starfeed._api.augmenter import AugmentedStream, BatchMaker, Workers, count_processes
from starfeed._api.batch import Batch, Targets
from starfeed._api.checkpoint import Shard, is_held_out
from starfeed._api.display import pictures, table
from starfeed._api.given_labels import TargetsFromLabels
from starfeed._api.stream import Stream
from starfeed._augment.apply import Augmenter
from starfeed._base.allocation import launched_rank
from starfeed._base.arguments import check_choice, check_int
from starfeed._base.config_json import recipe_json
from starfeed._base.errors import ConfigError, DeviceError, Error, log
from starfeed._base.finalizer import Finalizer
from starfeed._base.threads import off_main_thread
from starfeed._cluster.consistency import Reference
from starfeed._cluster.daemon_pool import Daemon, DaemonPool
from starfeed._cluster.discovery import Resolver
from starfeed._cluster.health_check import SILENT_SECONDS
from starfeed._cluster.images import fetch_image
from starfeed._cluster.prefetcher import Prefetcher
from starfeed._devices.training_devices import TrainingDevices, boot_id
from starfeed._preparation.preparation import prepare
from starfeed._rpc.auth import Credentials
from starfeed._rpc.channel import CallBroken
from starfeed._rpc.image_call import WholeImage as WholeImage
from starfeed._wire.encode_labels import Classes
from starfeed.v1 import starfeed_pb2 as pb

Split = Literal["train", "validation", "test", "unlabelled"]
Transport = Literal["auto", "shm", "grpc"]

_SPLITS = {
    "train": pb.SPLIT_TRAIN,
    "validation": pb.SPLIT_VALIDATION,
    "test": pb.SPLIT_TEST,
    "unlabelled": pb.SPLIT_UNLABELLED,
}
_STREAM_KEYWORDS = {"start", "count", "rank", "world_size", "prefetch", "resume", "workers"}
# For an augmenter's targets: their slots then hold the batches that are ahead, and the loop's.
_TARGETS_PREFETCH = 4


class Setup(NamedTuple):
    """What a feed's daemons run with."""

    version: str
    config: dict[str, Any] | None
    """With absolute paths. It is None, and `files` too, if no daemon has answered."""
    files: dict[str, list[str]] | None
    """The image files of each split."""
    data_fingerprint: str
    data_bytes: int
    """What the prepared images and masks take, in memory and in the cache."""
    sources: dict[str, dict[str, list[str]]] | None = None
    """With several sources: the same files for each, by its name."""


def _close(pool: DaemonPool, makers: "weakref.WeakSet[BatchMaker]") -> None:
    pool.close()
    for maker in list(makers):  # Their streams stay, to say that the feed is closed.
        maker.runner.close()


class Feed:
    """A connection to one daemon or several, from `local` or `connect`. Thread-safe."""

    address: str
    """Where other processes can `connect` to the same daemons. `connector` has any token too."""
    pid: int | None
    """The process id of a private daemon."""
    n_channels: int
    dimensions: int
    """2 or 3."""
    image_counts: dict[str, int]
    """By split. Each frame of a file counts, and each part of a frame. If there are unlabelled
    images, "unlabelled" counts their files."""
    datasets: tuple[str, ...]
    """The names of the data's sources, and then "synthetic"."""
    median_extents: tuple[float, ...]
    """Of the training objects' bounding boxes, in pixels. Empty if there is no object."""
    class_names: tuple[str, ...]
    """Of the classes 1, 2, ..., as `data.class_names` gives them. Empty without that key."""
    preparation: dict[str, Any]
    """What `prepare` does, as JSON values."""
    device: str
    """The device that makes the batches, in words."""
    overrides: frozenset[str] = frozenset()
    """The config's keys that `local` was given as keywords."""

    def __init__(self, pool: DaemonPool, training: TrainingDevices) -> None:
        self._pool = pool
        self._training = training
        self._makers: weakref.WeakSet[BatchMaker] = weakref.WeakSet()
        self._close = Finalizer(self, functools.partial(_close, pool, self._makers))
        try:
            self._status = status = pool.start().status
            for daemon in pool.serving.values():
                if ids := training.ids_for(daemon.status):
                    off_main_thread(_refuse_conflict, daemon, ids)
        except BaseException:
            self.close()
            raise
        self.n_channels = status.data.channels
        self.dimensions = status.data.dimensions
        self.median_extents = tuple(status.data.median_extents)
        self.preparation = json.loads(status.data.preparation_json) | {
            "dimensions": self.dimensions,
            "n_channels": self.n_channels,
        }
        self.class_names = tuple(self.preparation.get("class_names", ()))
        self.image_counts = {
            "train": status.data.train_images,
            "validation": status.data.validation_images,
            "test": status.data.test_images,
        }
        if status.data.unlabelled_images:
            self.image_counts["unlabelled"] = status.data.unlabelled_images
        self.datasets = tuple(status.data.datasets)
        self._given = TargetsFromLabels(self.dimensions)
        self.device = status.device
        self.address = pool.resolver.name
        self.pid = pool.local.pid if pool.local else None

    @property
    def addresses(self) -> list[str]:
        """Of the daemons that serve now."""
        return [daemon.address for daemon in self._pool.serving.values()]

    def _prefetcher(
        self,
        split: Split,
        transport: Transport,
        recipe: Mapping[str, Any],
        rank: int = 0,
        **fields: Any,
    ) -> Prefetcher:
        check_choice("split", split, list(_SPLITS))
        check_choice("transport", transport, get_args(Transport))
        self._pool.check_usable()
        fields |= {"recipe_json": recipe_json(recipe), "split": _SPLITS[split]}
        host = platform.node().encode(errors="replace").decode()
        fields["client"] = pb.Client(
            host=host, process=os.getpid(), rank=(rank or launched_rank()) % 2**32
        )
        training = self._training

        def opening_for(daemon: Daemon) -> pb.Open:
            is_here = daemon.status.boot_id == (boot_id() or "")
            return pb.Open(
                training_devices=training.ids_for(daemon.status),
                shared_memory=is_here if transport == "auto" else transport != "grpc",
                **fields,
            )

        return Prefetcher(self._pool, opening_for, transport, split, fields["prefetch"])

    def stream(
        self,
        start: int = 0,
        count: int | None = None,
        split: Split = "train",
        rank: int = 0,
        world_size: int = 1,
        with_labels: bool = False,
        transport: Transport = "auto",
        *,
        prefetch: int | None = None,
        resume: Mapping[str, Any] | str | None = None,
        augmenter: Augmenter | None = None,
        workers: Workers = 1,
        **recipe: Any,
    ) -> Stream:
        """Opens a stream of the batches `start + rank`, `start + rank + world_size` and so on.

        Args:
            start: The index of rank 0's first batch.
            count: How many batches. By default, training has no end.
            split: "train"; "validation" or "test", which are unaugmented and finite; or
                "unlabelled", whose batches have no labels or targets.
            rank: This process's number among the `world_size` that share the batches.
            world_size: How many processes share them.
            with_labels: Add the augmented masks, as `labels`.
            transport: "shm", "grpc", or "auto" for shared memory wherever it is possible.
            prefetch: The most batches to make ahead. By default the daemon chooses by their size.
            resume: A stream's `state()`, in place of `start`.
            augmenter: StarDist's `(x, y) -> (x, y)`. It runs ahead of the loop, after the
                recipe's steps and before the targets are made. Its random generators are seeded
                for each sample, from the recipe's `seed` and the sample's number.
            workers: For the augmenter: 1 is a thread, which calls it in order. More, or "auto" for
                one per core, are processes.
            **recipe: Keys that replace those of the daemon's recipe, such as `targets` or `views`.

        Returns:
            An iterator of `Batch`es, whose `next` raises the same errors.

        Raises:
            ConfigError: An argument or a key is wrong.
            DataError: The data does not suit the recipe, or the augmenter's result is wrong.
            DeviceError: The daemon's device has failed, or is the one that trains.
            Unavailable: No daemon answers or has room, or the feed is closed.
        """
        shard = Shard(start, count, rank, world_size, resume)
        depth = 0 if prefetch is None else check_int("prefetch", prefetch, 1, 64)
        processes = count_processes(workers)
        if augmenter is not None and not callable(augmenter):
            raise ConfigError(f"augmenter is {augmenter!r}: pass a function, or steps as augment.")
        prefetcher = functools.partial(self._prefetcher, split, transport, rank=int(rank))
        with_labels = bool(with_labels)
        if augmenter is None or is_held_out(split):
            return Stream(self, prefetcher(recipe, with_labels=with_labels, prefetch=depth), shard)
        targets = prefetcher(recipe, given_labels=True, prefetch=_TARGETS_PREFETCH)
        # The patches' stream would not check the data against another dtype.
        if targets.open().arrays[0].dtype != "float32":
            self.stream(count=0, transport="grpc", prefetch=1, **recipe).close()
        recipe |= {"targets": [], "dtype": "float32"}
        patches = prefetcher(recipe, with_labels=True, narrow_labels=True, prefetch=depth)
        if extras := {array.name for array in patches.open().arrays} - {"image", "labels"}:
            raise ConfigError(
                f"an augmenter would move the image but not {min(extras)}: use built-in steps, or "
                "pass layers=[] and views=None."
            )
        maker = BatchMaker(patches, targets, augmenter, processes, with_labels)
        self._makers.add(maker)
        return AugmentedStream(self, maker, shard)

    def batch(self, index: int, *, split: Split = "train", **options: Any) -> Batch:
        """Makes one batch. For many, a stream is much faster.

        Args:
            index: Which one.
            split, **options: As for `stream`: `with_labels`, `transport`, `augmenter` and the
                recipe's keys. The augmenter runs on the caller's thread.

        Returns:
            The batch that a stream yields at `index`.

        Raises:
            Error: As `stream` does, and a ConfigError for an index beyond the split's end.
        """
        index = check_int("index", index, 0)
        if misplaced := options.keys() & _STREAM_KEYWORDS:
            raise ConfigError(f"{min(misplaced)} is for a stream, not one batch: remove it.")
        with self.stream(index, 1, split, **options) as stream:
            if isinstance(stream, AugmentedStream):
                stream._in_caller = True
            for batch in stream:
                return batch
        raise ConfigError(
            f"index {index} is beyond the {split} split's last batch: use a lower one."
        )

    def targets(
        self,
        labels: ArrayLike,
        classes: Sequence[Classes] | Classes | Literal["auto"] = "auto",
        *,
        transport: Transport = "auto",
        **recipe: Any,
    ) -> Targets:
        """Computes the targets of labels from anywhere, by the daemon's recipe.

        Args:
            labels: One patch of ids or a batch of them: 0 is background, and below 0 is "ignore".
            classes: With `n_classes`: a dict from id to class, one class for all or None, or a
                list of those for a batch. "auto" is class 1, if there is no other.
            transport, **recipe: As for `stream`.

        Returns:
            A batch's target arrays, without the batch axis for one patch.

        Raises:
            Error: As `stream` does, and a DataError for labels or classes that do not fit.
        """
        self._pool.check_usable()
        open_prefetcher = functools.partial(
            self._prefetcher, "train", transport, given_labels=True, prefetch=2
        )
        return self._given.make(labels, classes, transport, recipe, open_prefetcher)

    def prepare(self, image: ArrayLike, axes: str | None = None, **options: Any) -> NDArray[Any]:
        """Returns what `starfeed.prepare` makes of an `image`, with its `axes` and `options`."""
        return prepare(self.preparation, image, axes, **options)

    def images(self, split: Split = "validation") -> tuple[list[NDArray[Any]], list[NDArray[Any]]]:
        """Returns the prepared images of a `split`, and their masks, which have -1 for "ignore".

        Raises:
            ConfigError: The split has no image.
            Unavailable: No daemon answers.
        """
        whole = list(self.whole_images(split))
        return [each.image for each in whole], [each.mask for each in whole]

    def whole_images(
        self, split: Split = "validation", with_classes: bool = False
    ) -> Iterator[WholeImage]:
        """Returns the images of a `split` one at a time, each with its mask, name and place.

        `with_classes` adds the objects' classes. The errors are those of `images`.
        """
        check_choice("split", split, list(_SPLITS))
        # For a split without images, the daemon has the advice.
        for number in range(max(self.image_counts.get(split, 0), 1)):
            request = pb.GetImageRequest(
                split=_SPLITS[split], index=number, with_classes=with_classes
            )
            yield fetch_image(self._pool, request)

    def setup(self) -> Setup:
        """Returns the daemons' version, config and files."""
        self._pool.check_usable()
        request, sent = pb.GetStatusRequest(brief=True, with_setup=True), {}
        for daemon in list(self._pool.serving.values()):
            with contextlib.suppress(grpc.RpcError, CallBroken):
                answer = off_main_thread(daemon.check.channel.status, request, SILENT_SECONDS)
                if answer.HasField("data"):  # One that has just restarted is still loading.
                    sent = json.loads(answer.setup_json)
                    break
        else:
            log.warning("no daemon has sent its config and files, so they are not known")
        version, data = self._status.version, self._status.data
        size = data.memory_bytes + data.cache_bytes
        return Setup(
            version,
            sent.get("config"),
            sent.get("files"),
            data.fingerprint,
            size,
            sent.get("sources"),
        )

    def connector(self) -> Callable[[], "Feed"]:
        """Returns a function without arguments, which gives another process a feed of its own.

        It connects to the same daemons. It can be pickled, and holds any token.
        """
        pool = self._pool
        return functools.partial(
            _join, pool.resolver, pool.credentials, pool.timeout, pool.reference
        )

    def close(self) -> None:
        """Ends the feed's streams and its private daemon. Batches stay valid."""
        self._close()

    def _repr_html_(self) -> str:
        counts = (f"{count} for {split}" for split, count in self.image_counts.items() if count)
        rows = {
            "images": ", ".join(counts)
            .replace("for train", "for training")
            .replace("for un", "un"),
            "sources": ", ".join(self.datasets[:-1]),
            "channels": self.n_channels,
            "median object": " x ".join(f"{side:g}" for side in self.median_extents),
            "classes": ", ".join(self.class_names),
            "made on": self.device,
        }
        try:
            preview = pictures(self.batch(0, with_labels=True).arrays)
        except Error as error:
            preview = table({"no preview": error})
        return table({name: value for name, value in rows.items() if value}) + preview

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError(
            "a Feed cannot be pickled: pass feed.connector(), and call it in the worker"
        )


def check_feed(feed: Any) -> Feed:
    if not isinstance(feed, Feed):
        raise ConfigError(
            f"expected a Feed from starfeed.local() or starfeed.connect(), got a "
            f"{type(feed).__name__}."
        )
    return feed


def _refuse_conflict(daemon: Daemon, training_ids: list[str]) -> None:
    request = pb.GetStatusRequest(training_devices=training_ids, brief=True)
    with contextlib.suppress(grpc.RpcError, CallBroken):  # Each stream is judged again.
        if conflict := daemon.check.channel.status(request, SILENT_SECONDS).device_conflict:
            raise DeviceError(conflict)


def _join(
    resolver: Resolver, credentials: Credentials, timeout: float | None, reference: Reference | None
) -> Feed:
    # The first feed has answered for the GPUs.
    training = TrainingDevices([], first_by_default=True)
    return Feed(DaemonPool(resolver, credentials, timeout, reference=reference), training)
