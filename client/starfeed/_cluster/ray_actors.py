"""What runs on a Ray cluster: an actor for each daemon, and one that knows their addresses."""

import os
import socket
import threading
import time
from dataclasses import dataclass, field
from typing import Any

import ray

from starfeed._base.errors import Error, Unavailable, log
from starfeed._process.local_daemon import LocalDaemon
from starfeed._rpc.endpoint import Endpoint, join_address

_GPU_VARIABLES = ("CUDA", "HIP", "ROCR")
_PAUSE_AFTER_ERROR = 5
_ANNOUNCE_SECONDS = 2
_FORGET_SECONDS = 60


@dataclass
class Launch:
    registry: str
    arguments: list[str]
    folder: str
    token: str = field(repr=False)
    has_gpu: bool


class Registry:
    """Knows only what daemons keep telling it, so Ray may restart it too."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._entries: dict[int, tuple[Endpoint, float]] = {}
        self._has_served = False
        self._error: Error | None = None

    def announce(
        self, number: int, endpoint: Endpoint, has_served: bool, error: Error | None
    ) -> None:
        self._entries[number] = endpoint, time.monotonic()
        self._has_served |= has_served
        self._error = error or self._error

    def endpoints(self) -> dict[int, Endpoint]:
        oldest = time.monotonic() - _FORGET_SECONDS
        self._entries = {n: entry for n, entry in self._entries.items() if entry[1] > oldest}
        return {number: endpoint for number, (endpoint, _) in self._entries.items()}

    def listing(self) -> tuple[list[Endpoint], bool]:
        """The endpoints, and whether all daemons have had time to tell theirs."""
        is_whole = time.monotonic() - self._started > 3 * _ANNOUNCE_SECONDS
        return list(self.endpoints().values()), is_whole

    def progress(self) -> tuple[bool, bool, Error | None]:
        return bool(self.endpoints()), self._has_served, self._error


class RayResolver:
    def __init__(self, name: str, needs_certificates: bool) -> None:
        self._needs_certificates = needs_certificates
        self.name = f"Ray's {name}"
        self._registry = name, ray.get_runtime_context().namespace
        self._pid = os.getpid()
        self._known: list[Endpoint] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pid": None}

    def endpoints(self) -> list[Endpoint]:
        self._pid = self._pid or os.getpid()
        # A DataLoader's worker cannot use Ray, and keeps the addresses that it was given.
        if self._pid == os.getpid() and ray.is_initialized():
            try:
                registry = ray.get_actor(*self._registry)
                found, is_whole = ray.get(registry.listing.remote(), timeout=30)
            except Exception as error:
                raise Unavailable(
                    f"Ray does not list the daemons ({type(error).__name__}): see its logs."
                ) from None
            # An actor has its place a moment before its daemon has made a certificate.
            found = [each for each in found if each.certificate or not self._needs_certificates]
            self._known = found if is_whole else list(dict.fromkeys(self._known + found))
        return self._known


class DaemonActor:
    """Ends when its daemon does, so that Ray restarts both; and the daemon ends with it."""

    def __init__(self, number: int, launch: Launch) -> None:
        host = ray.util.get_node_ip_address()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, 0), family=family) as probe:
            address = join_address(host, probe.getsockname()[1])
        self._endpoint = Endpoint(address, address)
        self._has_served = False
        self._error: Error | None = None
        self._changed = threading.Event()
        registry = ray.get_actor(launch.registry)
        threading.Thread(target=self._announce, args=(registry, number), daemon=True).start()
        threading.Thread(target=self._run, args=(address, launch), daemon=True).start()

    def _announce(self, registry: Any, number: int) -> None:
        """From before loading, so that clients see it load, and wait."""
        while True:
            self._changed.clear()
            registry.announce.remote(number, self._endpoint, self._has_served, self._error)
            self._changed.wait(_ANNOUNCE_SECONDS)

    def _add_certificate(self, certificate: str) -> None:
        self._endpoint = self._endpoint._replace(certificate=certificate)
        self._changed.set()

    def _run(self, address: str, launch: Launch) -> None:
        os.environ.pop("STARFEED_TOKEN_FILE", None)
        os.environ["STARFEED_TOKEN"] = launch.token
        if not launch.has_gpu:
            os.environ.update({f"{api}_VISIBLE_DEVICES": "" for api in _GPU_VARIABLES})
        try:
            if os.path.isdir(launch.folder):
                os.chdir(launch.folder)
            daemon = LocalDaemon(
                [*launch.arguments, f'--set=listen="{address}"'],
                on_certificate=self._add_certificate,
            )
            self._has_served = True
            self._changed.set()
            daemon.wait()
        except Error as error:
            log.error("the daemon at %s cannot start: %r", address, str(error))
            self._error = error
            self._changed.set()
            time.sleep(_PAUSE_AFTER_ERROR)
        finally:
            os._exit(1)
