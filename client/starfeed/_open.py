"""The two ways to a feed."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from starfeed._access import Access, TlsOptions
from starfeed._arguments import check_choice, check_timeout
from starfeed._daemon import Daemon
from starfeed._devices import DeviceIds, as_list
from starfeed._feed import Feed
from starfeed._fleet import Fleet
from starfeed._members import Addresses
from starfeed._pin_record import pinned_ids
from starfeed._settings import assignments, to_json
from starfeed._trains_on import TrainingDevices

LogLevel = Literal["debug", "info", "warning", "error"]

DEFAULT_TIMEOUT = 30


def connect(
    addresses: str | Sequence[str],
    *,
    token: str | os.PathLike[str] | None = None,
    tls: TlsOptions = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    training_devices: DeviceIds | None = None,
) -> Feed:
    """Connects to running daemons, and follows them as they come and go.

    An address is "HOST:PORT", where a name may have many records; "unix:PATH"; or "file:PATH", a
    list such as `starfeed serve --announce PATH` keeps. Give several as a list, or with commas.

    `token` is the text, or a `Path` of its file; by default it comes from STARFEED_TOKEN_FILE or
    STARFEED_TOKEN. `tls` is True, or a dict with any of the files "ca", "certificate" and "key",
    and the "server_name" that the daemons' certificates have.

    `timeout` is the seconds of silence from all of them after which `Unavailable` is raised, now or
    in a stream. A daemon that is loading or busy is not silent. None waits for ever.

    A daemon on this host refuses a client that trains on the GPU that makes its batches.
    `training_devices` says where this one does; by default, on the GPUs that
    `pin_training_device` set, or else on its first visible GPU.
    """
    check_timeout(timeout)
    training = TrainingDevices(training_devices, first_by_default=True)
    return Feed(Fleet(Addresses(addresses), Access.find(token, tls), timeout), training)


def daemon_arguments(
    config: str | os.PathLike[str] | Mapping[str, Any],
    log_level: LogLevel,
    overrides: Mapping[str, Any],
) -> list[str]:
    check_choice("log_level", log_level, ["debug", "info", "warning", "error"])
    arguments = [f"--log-level={log_level}", *assignments(overrides)]
    if isinstance(config, Mapping):
        return assignments(config, "--file-key") + arguments
    path = os.path.expanduser(config)
    return [*arguments, os.path.join(".", path) if path.startswith("-") else path]


def local(
    config: str | os.PathLike[str] | Mapping[str, Any],
    *,
    log_level: LogLevel = "info",
    **overrides: Any,
) -> Feed:
    """Starts a private daemon, which ends with the feed or with this process.

    `config` is a YAML file or a dict, and keywords override its keys. Relative paths in a dict or
    a keyword start at the working folder. The daemon logs to stderr.
    """
    arguments = ["--private", *daemon_arguments(config, log_level, overrides)]
    given = as_list(overrides.get("training_devices")) not in ([None], ["auto"])
    if not given and (pinned := pinned_ids()) is not None:
        arguments.append(f"--pinned={to_json('pinned', pinned)}")
    daemon = Daemon(arguments)
    # The daemon has kept off the config's training devices, which leaves only a later pin to check.
    training = TrainingDevices([] if given else None, first_by_default=False)
    feed = Feed(Fleet(Addresses([daemon.address]), Access(), DEFAULT_TIMEOUT, daemon), training)
    feed._own_keys = frozenset(overrides)
    return feed
