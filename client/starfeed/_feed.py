"""A daemon as a source of streams."""

import operator
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from starfeed._batch import Batch
from starfeed._closer import Closer
from starfeed._daemon import Daemon
from starfeed._devices import DeviceIds, as_list
from starfeed._errors import ConfigError, DeviceError
from starfeed._fork import claim_grpc
from starfeed._link import Link
from starfeed._pin_record import pinned_ids
from starfeed._settings import assignments, recipe_json, to_json
from starfeed._stream import Stream
from starfeed._trains_on import TrainingDevices
from starfeed.v1 import starfeed_pb2 as pb

Split = Literal["train", "validation"]
Transport = Literal["auto", "shm", "grpc"]

_SPLITS = {"train": pb.SPLIT_TRAIN, "validation": pb.SPLIT_VALIDATION}


def _whole(name: str, value: Any, least: int, most: int = sys.maxsize - 1) -> int:
    if hasattr(value, "__index__") and least <= operator.index(value) <= most:
        return operator.index(value)
    limits = f"from {least} to {most}" if most < sys.maxsize - 1 else f"from {least} to 2^63 - 2"
    raise ConfigError(f"{name} must be a whole number {limits}, but is {value!r}.")


def _check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ConfigError(f"{name} must be {' or '.join(map(repr, choices))}, but is {value!r}.")


def _check_timeout(timeout: float | None) -> None:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise ConfigError(f"timeout must be seconds above 0, or None, but is {timeout!r}.")


class Feed:
    """A connection to a daemon, from `local` or `connect`. Thread-safe."""

    address: str
    """Where other processes can `connect` to the same daemon."""
    pid: int | None
    """The process id of a private daemon."""
    n_channels: int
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
        self.device = status.device
        self.address = link.address
        self.pid = link.daemon.pid if link.daemon else None

    def _refuse_conflict(self) -> None:
        if ids := self._training.ids_for(self._gpu_host):
            status = self._link.status(lambda: False, ids)
            if status and status.device_conflict:
                raise DeviceError(status.device_conflict)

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
        **recipe: Any,
    ) -> Stream:
        """Yields `count` batches, at `start + rank`, `start + rank + world_size` and so on.

        The validation split is unaugmented and finite. `prefetch` is the most batches to make
        ahead; by default the daemon chooses by their size. Other keywords replace keys of the
        daemon's recipe, for this stream alone.
        """
        _check_choice("split", split, list(_SPLITS))
        _check_choice("transport", transport, ["auto", "shm", "grpc"])
        world_size = _whole("world_size", world_size, 1)
        first = _whole("start", start, 0) + _whole("rank", rank, 0, world_size - 1)
        indices = range(first, sys.maxsize, world_size)
        if count is not None:
            indices = indices[: _whole("count", count, 0)]
        request = pb.Open(
            recipe_json=recipe_json(recipe),
            split=_SPLITS[split],
            with_labels=bool(with_labels),
            training_devices=self._training.ids_for(self._gpu_host),
            shared_memory=transport != "grpc",
            prefetch=0 if prefetch is None else _whole("prefetch", prefetch, 1, 64),
        )
        return Stream(self, self._link, request, transport, indices, ends=count is not None)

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
        index = _whole("index", index, 0)
        with self.stream(index, 1, split, 0, 1, with_labels, transport, **recipe) as stream:
            for batch in stream:
                return batch
        raise ConfigError(f"index {index} is beyond the {split} split's last batch.")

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
    timeout: float | None = 30,
    training_devices: DeviceIds | None = None,
) -> Feed:
    """Connects to a running daemon at "HOST:PORT" or "unix:PATH".

    `timeout` is the seconds of silence after which `Unavailable` is raised, now or in a stream.
    A daemon that is loading or busy is not silent. None waits for ever.

    A daemon on this host refuses a client that trains on the GPU that makes its batches.
    `training_devices` says where this one does; by default, on the GPUs that
    `pin_training_device` set, or else on its first visible GPU.
    """
    claim_grpc()
    _check_timeout(timeout)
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
    claim_grpc()
    _check_choice("log_level", log_level, ["debug", "info", "warning", "error"])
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
