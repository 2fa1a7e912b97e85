"""The two ways to a feed."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

from starfeed._api.feed import Feed
from starfeed._base.arguments import check_choice, check_timeout
from starfeed._base.config_json import assignments, to_json
from starfeed._cluster.daemon_pool import DaemonPool
from starfeed._cluster.discovery import Addresses
from starfeed._devices.inventory import DeviceIds, as_list
from starfeed._devices.training_devices import TrainingDevices
from starfeed._process.local_daemon import LocalDaemon
from starfeed._process.visible_devices import pinned_ids
from starfeed._process.wsl import WslDaemon
from starfeed._rpc.auth import Credentials, TlsOptions

LogLevel = Literal["debug", "info", "warning", "error"]

DEFAULT_TIMEOUT = 30


def connect(
    addresses: str | Sequence[str],
    *,
    token: str | os.PathLike[str] | None = None,
    tls: TlsOptions = None,
    insecure: bool = False,
    timeout: float | None = DEFAULT_TIMEOUT,
    training_devices: DeviceIds | None = None,
) -> Feed:
    """Connects to running daemons, and follows them as they come and go.

    Args:
        addresses: "HOST:PORT", where a name may have many records; "unix:PATH"; or "file:PATH", a
            list such as `starfeed serve --announce PATH` keeps. Give several as a list or with
            commas.
        token: The text, or a `Path` of its file. By default STARFEED_TOKEN_FILE or STARFEED_TOKEN.
            It is sent only over TLS, to a daemon whose certificate is announced with its address,
            or is the certificate.pem of STARFEED_TLS_DIR or else of ~/.config/starfeed.
        tls: For daemons with a `tls` key: True, or a dict with any of the files "ca",
            "certificate" and "key", and the "server_name" that the daemons' certificates have.
        insecure: For daemons with `insecure: true`. The token is sent in clear text to whoever
            answers, and a daemon on this host may be another user's.
        timeout: The seconds of silence from all daemons to bear, now or in a stream. One that is
            loading or busy is not silent. None waits for ever.
        training_devices: The GPUs that this process trains on. By default those that
            `pin_training_device` set, or else its first visible one.

    Returns:
        The feed, once a daemon has its data.

    Raises:
        ConfigError: An argument is wrong, the daemons refuse the token or the certificate, they
            are not trusted, or their version cannot work with this client's.
        DataError: The daemons have different data.
        DeviceError: A daemon on this host makes its batches on a GPU that trains.
        Unavailable: No daemon has answered within `timeout`.
    """
    check_timeout(timeout)
    training = TrainingDevices(training_devices, first_by_default=True)
    resolver, credentials = Addresses(addresses), Credentials.find(token, tls, insecure)
    return Feed(DaemonPool(resolver, credentials, timeout), training)


def daemon_arguments(
    config: str | os.PathLike[str] | Mapping[str, Any],
    log_level: LogLevel,
    overrides: Mapping[str, Any],
) -> list[str]:
    check_choice("log_level", log_level, get_args(LogLevel))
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
    """Starts a private daemon, on Windows in WSL, which ends with the feed or with this process.

    Args:
        config: A YAML file or a dict. Relative paths in a dict start at the working folder.
        log_level: The least level that the daemon logs to stderr.
        **overrides: Keys that replace the config's. Those in `data` are replaced one by one.

    Returns:
        The feed, once the data is loaded.

    Raises:
        ConfigError: A key is unknown or wrong.
        DataError: A file is missing, unreadable or does not fit the others.
        DeviceError: `data_gen_device` cannot be used.
        Unavailable: The `starfeed` program is missing, or has ended.
    """
    given = as_list(overrides.get("training_devices")) not in ([None], ["auto"])
    arguments = daemon_arguments(config, log_level, overrides)
    return _private_feed(arguments, overrides, None if given else pinned_ids(), given)


def local_with(
    config: str | os.PathLike[str], assignments: Sequence[str], gpus: Sequence[str]
) -> Feed:
    """`local` for a command line's KEY=VALUE. The daemon keeps off the `gpus` too."""
    arguments = [*(f"--set={each}" for each in assignments), *daemon_arguments(config, "info", {})]
    keys = [each.partition("=")[0].partition(".")[0] for each in assignments]
    return _private_feed(arguments, keys, list(gpus) or None, True)


def _private_feed(
    arguments: list[str], keys: Iterable[str], pinned: list[str] | None, is_settled: bool
) -> Feed:
    if pinned is not None:
        arguments.append(f"--pinned={to_json('pinned', pinned)}")
    in_wsl = sys.platform == "win32"
    daemon = WslDaemon(arguments) if in_wsl else LocalDaemon(["--private", *arguments])
    # The daemon has kept off the config's training devices, which leaves only a later pin to check.
    training = TrainingDevices([] if is_settled else None, first_by_default=False)
    resolver = Addresses([daemon.address], daemon.certificate)
    feed = Feed(DaemonPool(resolver, Credentials(daemon.token), DEFAULT_TIMEOUT, daemon), training)
    feed.overrides = frozenset(keys)
    return feed
