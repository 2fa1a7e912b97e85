"""A daemon as a source of streams."""

import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from starfeed._arguments import check_choice, check_timeout, whole
from starfeed._augmented import AugmentedStream, Augmenter, without_targets
from starfeed._batch import Batch, Targets
from starfeed._calls import retrying
from starfeed._closer import Closer
from starfeed._daemon import Daemon
from starfeed._devices import DeviceIds, as_list
from starfeed._errors import ConfigError, DeviceError
from starfeed._given import GivenTargets
from starfeed._images import fetch_image
from starfeed._labels import Classes
from starfeed._line import Line
from starfeed._link import Link
from starfeed._pin_record import pinned_ids
from starfeed._position import Share
from starfeed._preparation import prepare
from starfeed._settings import assignments, recipe_json, to_json
from starfeed._stream import Stream
from starfeed._trains_on import TrainingDevices
from starfeed.v1 import starfeed_pb2 as pb

Split = Literal["train", "validation"]
Transport = Literal["auto", "shm", "grpc"]

_DEFAULT_TIMEOUT = 30
_SPLITS = {"train": pb.SPLIT_TRAIN, "validation": pb.SPLIT_VALIDATION}


class Feed:
    """A connection to a daemon, from `local` or `connect`. Thread-safe."""

    address: str
    """Where other processes can `connect` to the same daemon."""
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

    def __init__(self, link: Link, training: TrainingDevices) -> None:
        self._link = link
        self._training = training
        self._close = Closer(self, link.close)
        try:
            status = link.wait_until_serving()
            assert status is not None
            self._gpu_host = status.gpu_host
            self._refuse_conflict()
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
        self.address = link.address
        self.pid = link.daemon.pid if link.daemon else None

    def _refuse_conflict(self) -> None:
        if ids := self._training.ids_for(self._gpu_host):
            status = self._link.status(lambda: False, ids)
            if status and status.device_conflict:
                raise DeviceError(status.device_conflict)

    def _line(
        self, split: Split, transport: Transport, recipe: Mapping[str, Any], **fields: Any
    ) -> Line:
        check_choice("split", split, list(_SPLITS))
        check_choice("transport", transport, ["auto", "shm", "grpc"])
        request = pb.Open(
            recipe_json=recipe_json(recipe),
            split=_SPLITS[split],
            training_devices=self._training.ids_for(self._gpu_host),
            shared_memory=transport != "grpc",
            **fields,
        )
        return Line(self._link, request, transport)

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
        resolved = json.loads(
            retrying(self._link, targets.session, targets.drop).opened.recipe_json
        )
        recipe |= without_targets(resolved)
        patches = self._line(split, transport, recipe, with_labels=True, prefetch=depth)
        return AugmentedStream(self, patches, targets, share, augmenter, bool(with_labels))

    def batch(
        self,
        index: int,
        *,
        split: Split = "train",
        with_labels: bool = False,
        transport: Transport = "auto",
        **recipe: Any,
    ) -> Batch:
        """The batch that a stream yields at `index`. For many, a stream is much faster."""
        index = whole("index", index, 0)
        with self.stream(index, 1, split, 0, 1, with_labels, transport, **recipe) as stream:
            for batch in stream:
                return batch
        raise ConfigError(f"index {index} is beyond the {split} split's last batch.")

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
        self._link.check_usable()
        open_line = functools.partial(self._line, "train", transport, given_labels=True, prefetch=2)
        return self._given.make(labels, classes, transport, recipe, open_line)

    def prepare(
        self, image: ArrayLike, axes: str | None = None, *, source: int | None = None
    ) -> NDArray[np.float32]:
        """Picks an image's channels and normalises it, as the daemon does with its files.

        `axes` are the image's: by default `data.axes`, or else any channels come last. They do in
        the result, unless there is only one. `source` is needed where `data.sources` differ.
        """
        return prepare(self.preparation, image, axes, source)

    def images(self, split: Split = "validation") -> tuple[list[NDArray[Any]], list[NDArray[Any]]]:
        """The split's whole images, prepared, and their masks, with -1 for "ignore"."""
        check_choice("split", split, list(_SPLITS))
        # For a split without images, the daemon has the advice.
        numbers = range(max(self._image_counts[split], 1))
        requests = (pb.GetImageRequest(split=_SPLITS[split], number=n) for n in numbers)
        pairs = [
            retrying(self._link, functools.partial(fetch_image, self._link, r)) for r in requests
        ]
        return [image for image, _ in pairs], [mask for _, mask in pairs]

    def connector(self) -> Callable[[], "Feed"]:
        """A function that can be pickled, and connects another process to the same daemon."""
        timeout = _DEFAULT_TIMEOUT if self._link.daemon else self._link.timeout
        # This feed has answered for the GPUs.
        return functools.partial(connect, self.address, timeout=timeout, training_devices=[])

    def close(self) -> None:
        """Ends the feed's streams and its private daemon. Batches stay valid."""
        self._close()

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a Feed cannot be pickled: pass feed.address, and connect in the worker")


def connect(
    addresses: str | Sequence[str],
    *,
    timeout: float | None = _DEFAULT_TIMEOUT,
    training_devices: DeviceIds | None = None,
) -> Feed:
    """Connects to a running daemon at "HOST:PORT" or "unix:PATH".

    `timeout` is the seconds of silence after which `Unavailable` is raised, now or in a stream.
    A daemon that is loading or busy is not silent. None waits for ever.

    A daemon on this host refuses a client that trains on the GPU that makes its batches.
    `training_devices` says where this one does; by default, on the GPUs that
    `pin_training_device` set, or else on its first visible GPU.
    """
    check_timeout(timeout)
    listed = list(addresses) if isinstance(addresses, list | tuple) else [addresses]
    if len(listed) != 1 or not isinstance(listed[0], str) or ":" not in listed[0]:
        raise ConfigError(
            f'addresses must be one "HOST:PORT" or "unix:PATH" in this version, not {addresses!r}.'
        )
    return Feed(Link(listed[0], timeout), TrainingDevices(training_devices, first_by_default=True))


def local(
    config: str | os.PathLike[str] | Mapping[str, Any],
    *,
    log_level: Literal["debug", "info", "warning", "error"] = "info",
    **overrides: Any,
) -> Feed:
    """Starts a private daemon, which ends with the feed or with this process.

    `config` is a YAML file or a dict, and keywords override its keys. Relative paths in a dict or
    a keyword start at the working folder. The daemon logs to stderr.
    """
    check_choice("log_level", log_level, ["debug", "info", "warning", "error"])
    arguments = [f"--log-level={log_level}", *assignments(overrides)]
    if isinstance(config, Mapping):
        # Like a file's, a dict's `listen` is for `starfeed serve`.
        arguments[:0] = assignments({k: v for k, v in config.items() if k != "listen"})
    else:
        path = os.path.expanduser(config)
        arguments.append(os.path.join(".", path) if path.startswith("-") else path)
    given = as_list(overrides.get("training_devices")) not in ([None], ["auto"])
    if not given and (pinned := pinned_ids()) is not None:
        arguments.append(f"--pinned={to_json('pinned', pinned)}")
    daemon = Daemon(arguments)
    # The daemon has kept off the config's training devices, which leaves only a later pin to check.
    training = TrainingDevices([] if given else None, first_by_default=False)
    return Feed(Link(daemon.address, None, daemon), training)
