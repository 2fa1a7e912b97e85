"""Daemons as a source of streams."""

import contextlib
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import grpc
import numpy as np
from numpy.typing import ArrayLike, NDArray

from starfeed._access import Access
from starfeed._arguments import check_choice, whole
from starfeed._augmented import AugmentedStream, Augmenter, crop_of, without_targets
from starfeed._batch import Batch, Targets
from starfeed._channel import Lost
from starfeed._closer import Closer
from starfeed._errors import ConfigError, DeviceError
from starfeed._fleet import Fleet, Model, Server
from starfeed._given import GivenTargets
from starfeed._images import fetch_image
from starfeed._labels import Classes
from starfeed._line import Line
from starfeed._link import SILENT_SECONDS
from starfeed._members import Directory
from starfeed._position import Share
from starfeed._preparation import prepare
from starfeed._settings import recipe_json
from starfeed._stream import Stream
from starfeed._threads import off_main_thread
from starfeed._trains_on import TrainingDevices, boot_id
from starfeed.v1 import starfeed_pb2 as pb

Split = Literal["train", "validation"]
Transport = Literal["auto", "shm", "grpc"]

_SPLITS = {"train": pb.SPLIT_TRAIN, "validation": pb.SPLIT_VALIDATION}


class Feed:
    """A connection to one daemon or several, from `local` or `connect`. Thread-safe."""

    address: str
    """Where other processes can `connect` to the same daemons."""
    pid: int | None
    """The process id of a private daemon."""
    n_channels: int
    dimensions: int
    """2 or 3."""
    median_extents: tuple[float, ...]
    """Of the training objects' bounding boxes, in pixels. Empty if there is no object."""
    preparation: dict[str, Any]
    """What `prepare` does, as JSON values."""
    device: str
    """The device that makes the batches, in words."""

    _own_keys: frozenset[str] = frozenset()  # Of the config, given in Python.

    def __init__(self, fleet: Fleet, training: TrainingDevices) -> None:
        self._fleet = fleet
        self._training = training
        self._close = Closer(self, fleet.close)
        try:
            status = fleet.start().status
            for server in fleet.servers.values():
                if ids := training.ids_for(server.status):
                    off_main_thread(_refuse_conflict, server, ids)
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
        self._image_counts = {
            "train": status.data.train_images,
            "validation": status.data.validation_images,
        }
        self._given = GivenTargets(self.dimensions)
        self.device = status.device
        self.address = fleet.directory.name
        self.pid = fleet.daemon.pid if fleet.daemon else None

    @property
    def addresses(self) -> list[str]:
        """Of the daemons that serve now."""
        return [server.address for server in self._fleet.servers.values()]

    def _line(
        self, split: Split, transport: Transport, recipe: Mapping[str, Any], **fields: Any
    ) -> Line:
        check_choice("split", split, list(_SPLITS))
        check_choice("transport", transport, ["auto", "shm", "grpc"])
        self._fleet.check_usable()
        fields |= {"recipe_json": recipe_json(recipe), "split": _SPLITS[split]}
        training = self._training

        def request_for(server: Server) -> pb.Open:
            is_here = server.status.boot_id == (boot_id() or "")
            return pb.Open(
                training_devices=training.ids_for(server.status),
                shared_memory=transport == "shm" or (transport == "auto" and is_here),
                **fields,
            )

        return Line(self._fleet, request_for, transport, split, fields["prefetch"])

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
        **recipe: Any,
    ) -> Stream:
        """Yields `count` batches, at `start + rank`, `start + rank + world_size` and so on.

        The validation split is unaugmented and finite. `prefetch` is the most batches to make
        ahead; by default the daemon chooses by their size. `resume` is a stream's `state()`, in
        place of `start`. `augmenter` is StarDist's `(x, y) -> (x, y)`, which runs in `next`, after
        the recipe's steps and before the targets are made. Other keywords replace keys of the
        daemon's recipe, for this stream alone.
        """
        share = Share(start, count, rank, world_size, resume)
        depth = 0 if prefetch is None else whole("prefetch", prefetch, 1, 64)
        if augmenter is not None and not callable(augmenter):
            raise ConfigError(f"augmenter is {augmenter!r}: pass a function, or steps as augment.")
        if augmenter is None or split == "validation":
            line = self._line(
                split, transport, recipe, with_labels=bool(with_labels), prefetch=depth
            )
            return Stream(self, line, share)
        targets = self._line(split, transport, recipe, given_labels=True, prefetch=2)
        whole_recipe = json.loads(targets.open().recipe_json)
        if whole_recipe["dtype"] != "float32":  # The patches' stream would not check the data.
            self.stream(count=0, transport="grpc", prefetch=1, **recipe).close()
        patches = self._line(
            split,
            transport,
            recipe | without_targets(whole_recipe),
            with_labels=True,
            prefetch=depth,
            window_margin=crop_of(whole_recipe),
        )
        return AugmentedStream(self, patches, targets, share, augmenter, bool(with_labels))

    def batch(
        self,
        index: int,
        *,
        split: Split = "train",
        with_labels: bool = False,
        transport: Transport = "auto",
        augmenter: Augmenter | None = None,
        **recipe: Any,
    ) -> Batch:
        """The batch that a stream yields at `index`. For many, a stream is much faster."""
        index = whole("index", index, 0)
        if misplaced := recipe.keys() & {
            "start",
            "count",
            "rank",
            "world_size",
            "prefetch",
            "resume",
        }:
            raise ConfigError(f"{min(misplaced)} is for a stream, not one batch: remove it.")
        with self.stream(
            index, 1, split, 0, 1, with_labels, transport, augmenter=augmenter, **recipe
        ) as stream:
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
        """The targets of one patch of labels, or of a batch of them, by the daemon's recipe.

        With `n_classes`, `classes` is a dict from id to class, one class for all or None, or a
        list of those for a batch. "auto" is class 1, if there is no other.
        """
        self._fleet.check_usable()
        open_line = functools.partial(self._line, "train", transport, given_labels=True, prefetch=2)
        return self._given.make(labels, classes, transport, recipe, open_line)

    def prepare(
        self, image: ArrayLike, axes: str | None = None, *, source: int | None = None
    ) -> NDArray[np.float32]:
        """Picks an image's channels and normalises it, as the daemon does with its files.

        `axes` are the image's: by default `data.axes`, or else any channels come last. They do in
        the result, unless there is only one. `source` is needed where `data.sources` differ.
        Without percentiles, it warns of values that are on another scale than the data's.
        """
        return prepare(self.preparation, image, axes, source)

    def images(self, split: Split = "validation") -> tuple[list[NDArray[Any]], list[NDArray[Any]]]:
        """The split's whole images, prepared, and their masks, with -1 for "ignore"."""
        check_choice("split", split, list(_SPLITS))
        # For a split without images, the daemon has the advice.
        numbers = range(max(self._image_counts[split], 1))
        requests = (pb.GetImageRequest(split=_SPLITS[split], index=n) for n in numbers)
        pairs = [fetch_image(self._fleet, request) for request in requests]
        return [image for image, _ in pairs], [mask for _, mask in pairs]

    def connector(self) -> Callable[[], "Feed"]:
        """A function that can be pickled, and connects another process to the same daemons.

        It holds the token, if there is one.
        """
        fleet = self._fleet
        return functools.partial(_join, fleet.directory, fleet.access, fleet.timeout, fleet.model)

    def close(self) -> None:
        """Ends the feed's streams and its private daemon. Batches stay valid."""
        self._close()

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError(
            "a Feed cannot be pickled: pass feed.connector(), and call it in the worker"
        )


def _refuse_conflict(server: Server, training_ids: list[str]) -> None:
    request = pb.GetStatusRequest(training_devices=training_ids, brief=True)
    with contextlib.suppress(grpc.RpcError, Lost):  # Each stream is judged again.
        if conflict := server.link.channel.status(request, SILENT_SECONDS).device_conflict:
            raise DeviceError(conflict)


def _join(directory: Directory, access: Access, timeout: float | None, model: Model | None) -> Feed:
    # The first feed has answered for the GPUs.
    return Feed(
        Fleet(directory, access, timeout, model=model), TrainingDevices([], first_by_default=True)
    )
