"""Daemons that Ray places, restarts and resizes."""

import contextlib
import os
import secrets
import time
from collections.abc import Mapping
from typing import Any

import ray

from starfeed._api.connect import DEFAULT_TIMEOUT, LogLevel, daemon_arguments
from starfeed._api.feed import Feed
from starfeed._base.arguments import check_int, check_timeout
from starfeed._base.errors import ConfigError, Unavailable, log
from starfeed._cluster.daemon_pool import DaemonPool
from starfeed._cluster.ray_actors import DaemonActor, Launch, RayResolver, Registry
from starfeed._devices.training_devices import TrainingDevices
from starfeed._rpc.auth import Credentials, TlsOptions

__all__ = ["Cluster", "cluster"]

_REPORT_SECONDS = 10


class _Actors:
    def __init__(self, launch: Launch, options: dict[str, Any]) -> None:
        self.name = launch.registry
        lasting = {"max_restarts": -1, "max_task_retries": -1}
        self.registry = ray.remote(Registry).options(name=self.name, num_cpus=0, **lasting).remote()
        self._start = ray.remote(DaemonActor).options(**{"max_restarts": -1, **options}).remote
        self._launch = launch
        self._started = 0
        self.daemons: dict[int, Any] = {}

    def resize(self, count: int) -> None:
        while len(self.daemons) < count:
            self._started += 1
            self.daemons[self._started] = self._start(self._started, self._launch)
        if len(self.daemons) > count:
            placed = ray.get(self.registry.endpoints.remote())
            # Those that wait for a place go first, and then the newest.
            for number in sorted(self.daemons, key=lambda n: (n not in placed, n))[count:]:
                ray.kill(self.daemons.pop(number), no_restart=True)

    def await_first(self, timeout: float | None, wanted: str) -> None:
        started_up = [actor.__ray_ready__.remote() for actor in self.daemons.values()]
        started = reported = time.monotonic()
        while True:
            placed, ready, error = ray.get(self.registry.progress.remote())
            if ready:
                return
            if error:
                raise error
            for answer in ray.wait(started_up, num_returns=len(started_up), timeout=0)[0]:
                with contextlib.suppress(ray.exceptions.ActorUnavailableError):
                    ray.get(answer)  # Raises if a node cannot run the actor at all.
            now = time.monotonic()
            if not placed and timeout is not None and now - started > timeout:
                raise Unavailable(
                    f"Ray has found no place for a daemon with {wanted} in {timeout:g} s: ask for "
                    "less, add a node, or allow a longer timeout."
                )
            if now - reported > _REPORT_SECONDS:
                reported = now
                log.warning("waiting for %s", "a daemon to load" if placed else f"Ray: {wanted}")
            time.sleep(0.1)

    def close(self) -> None:
        actors, self.daemons = [*self.daemons.values(), self.registry], {}
        # Ray would start anew for the call, and its shutdown has ended them.
        if ray.is_initialized():
            for actor in actors:
                with contextlib.suppress(Exception):  # They may be of an earlier session.
                    ray.kill(actor, no_restart=True)


class Cluster(Feed):
    """A feed that owns its daemons. Workers get theirs from `connector()`."""

    def __init__(self, actors: _Actors, credentials: Credentials, timeout: float | None) -> None:
        self._actors = actors
        resolver = RayResolver(actors.name, not (credentials.tls or credentials.insecure))
        pool = DaemonPool(resolver, credentials, timeout)
        super().__init__(pool, TrainingDevices(None, first_by_default=False))

    @property
    def size(self) -> int:
        """How many daemons Ray is asked for. `addresses` has those that serve."""
        return len(self._actors.daemons)

    def resize(self, daemons: int) -> None:
        """Asks Ray for so many `daemons` in all. Open streams take up new ones as they start.

        Raises:
            ConfigError: It is below 1.
        """
        self._pool.check_usable()
        self._actors.resize(check_int("daemons", daemons, 1))

    def close(self) -> None:
        """Ends the feed and its daemons."""
        super().close()
        if self._pool.is_own_process():
            self._actors.close()


def cluster(
    config: str | os.PathLike[str] | Mapping[str, Any],
    daemons: int = 1,
    cpus: float = 1,
    gpus: float = 0,
    *,
    timeout: float | None = DEFAULT_TIMEOUT,
    actor_options: Mapping[str, Any] | None = None,
    tls: Mapping[str, Any] | None = None,
    client_tls: TlsOptions = None,
    insecure: bool = False,
    log_level: LogLevel = "info",
    **overrides: Any,
) -> Cluster:
    """Starts daemons on Ray. Every node needs Starfeed, and the files at the same paths.

    Args:
        config, log_level, **overrides: As for `starfeed.local`.
        daemons: How many.
        cpus: Ray's CPUs for each.
        gpus: Ray's GPUs for each, up to 1. With any, it makes its batches on the one that it gets.
        timeout: As for `starfeed.connect`, and for Ray to find a place.
        actor_options: For Ray, e.g. `resources`, `memory` or `scheduling_strategy`.
        tls: The daemons' files "certificate" and "key", and a "ca" to check clients by. By default
            each daemon makes a certificate, which its clients get through Ray.
        client_tls: With that, `starfeed.connect`'s `tls`. Ray knows its nodes by their addresses,
            so one certificate for all needs a "server_name".
        insecure: Sends the token and the batches in clear text.

    Returns:
        The feed, once one daemon serves.

    Raises:
        Error: As `starfeed.local` does, and Unavailable if Ray has no place.
    """
    check_int("daemons", daemons, 1)
    check_timeout(timeout)
    if not (isinstance(cpus, int | float) and cpus > 0):
        raise ConfigError(f"cpus must be a number above 0, but is {cpus!r}.")
    if not (isinstance(gpus, int | float) and 0 <= gpus <= 1):
        raise ConfigError(f"gpus must be from 0 to 1, as a daemon uses one, but is {gpus!r}.")
    if taken := sorted(overrides.keys() & {"listen", "token_file"}):
        raise ConfigError(f"{taken[0]} is chosen by the cluster, with a token: remove it.")
    if bool(tls) != bool(client_tls):
        raise ConfigError("tls is for the daemons and client_tls for their clients: give both.")
    token = secrets.token_hex(32)
    credentials = Credentials.find(token, client_tls, insecure)  # Before any daemon is started.
    keys: dict[str, Any] = {"threads": max(1, round(cpus)), "training_devices": []}
    keys |= {"data_gen_device": "opencl"} if gpus else {}
    keys |= overrides | {"tls": tls or None, "insecure": insecure}
    if not isinstance(config, Mapping):
        config = os.path.abspath(os.path.expanduser(config))
    arguments = daemon_arguments(config, log_level, keys)
    launch = Launch(f"starfeed-{secrets.token_hex(8)}", arguments, os.getcwd(), token, gpus > 0)

    if not ray.is_initialized():
        ray.init()
    options = {"scheduling_strategy": "SPREAD", **(actor_options or {})}
    actors = _Actors(launch, options | {"num_cpus": cpus, "num_gpus": gpus})
    try:
        actors.resize(daemons)
        actors.await_first(timeout, f"{cpus:g} CPUs and {gpus:g} GPUs")
        return Cluster(actors, credentials, timeout)
    except BaseException:
        actors.close()
        raise
