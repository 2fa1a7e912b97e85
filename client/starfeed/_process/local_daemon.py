"""A private daemon. It holds the other end of a pipe, and stops when that closes, so it ends with
this process however this process ends."""

import contextlib
import errno
import functools
import gc
import importlib.metadata
import itertools
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from starfeed._base.allocation import allocated_cpus
from starfeed._base.errors import ConfigError, DataError, DeviceError, Error, Unavailable
from starfeed._base.threads import off_main_thread
from starfeed._process.visible_devices import allocated_environment

_READY = "listening on "
_PEM_START, _PEM_END = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
_TOO_LONG_FOR_WINDOWS = 206
_running: "weakref.WeakSet[LocalDaemon]" = weakref.WeakSet()


def _places() -> Iterator[str]:
    # The one that was installed with this package comes first: its environment may not be active.
    for package in importlib.metadata.distributions(name="starfeed"):
        yield from (str(file.locate()) for file in package.files or () if file.name == "starfeed")
    yield str(Path(sysconfig.get_path("scripts")) / "starfeed")
    yield "starfeed"


def find_binary() -> str:
    if chosen := os.environ.get("STARFEED_BINARY"):
        return chosen
    for place in _places():
        if found := shutil.which(place):
            return found
    advice = (
        "install Starfeed with pip, or set STARFEED_BINARY"
        if sys.platform == "linux"
        else "it runs on Linux only, so start it there and use starfeed.connect"
    )
    raise Unavailable(f"the starfeed program was not found: {advice}.")


def _collect_replaced_feeds(result: object = None) -> None:
    if sum(daemon.how_it_ended() is None for daemon in list(_running)) > 1:
        gc.collect()


@functools.cache
def _watch_notebook() -> None:
    """An interrupted cell's traceback keeps its feed in a cycle, which may stay for long."""
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        shell.events.register("post_run_cell", _collect_replaced_feeds)


class LocalDaemon:
    address = ""
    token: str | None = None
    certificate: str | None = None
    """The PEM text that a daemon with a token has made for itself."""

    def __init__(
        self,
        arguments: list[str],
        program: list[str] | None = None,
        variables: dict[str, str] | None = None,
        on_certificate: Callable[[str], None] | None = None,
        **options: Any,
    ) -> None:
        """Returns once the daemon is ready, however long it loads.

        `on_certificate` is called before it loads. `options` are Popen's.
        """
        self._on_certificate = on_certificate
        program = program or [find_binary()]
        environment = allocated_environment() | (variables or {})
        if cpus := allocated_cpus():
            environment.setdefault("STARFEED_CPUS", str(cpus))
        try:
            self._process = subprocess.Popen(
                [*program, "serve", "--child", *arguments],
                env=environment,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for the client, which may want to go on.
                **options,
            )
        except OSError as error:
            if error.errno == errno.E2BIG or getattr(error, "winerror", 0) == _TOO_LONG_FOR_WINDOWS:
                raise ConfigError("the config is too long for a dict: put it in a file.") from None
            raise Unavailable(
                f"{program[0]} cannot be started ({error.strerror}): install Starfeed again, or "
                f"correct STARFEED_BINARY."
            ) from None
        self.pid = self._process.pid
        _running.add(self)
        _watch_notebook()
        try:
            self.address = self._await_address()
        except BaseException:
            self.stop()
            raise

    def _await_address(self) -> str:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            lines = (os.fsdecode(line).rstrip("\n") for line in iter(output.readline, b""))
            if (line := next(lines, "")) == _PEM_START:
                body = itertools.takewhile(lambda each: each != _PEM_END, lines)
                self.certificate = "\n".join([_PEM_START, *body, _PEM_END, ""])
                if self._on_certificate:
                    self._on_certificate(self.certificate)
                line = next(lines, "")
        if line.startswith(_READY):
            return line.removeprefix(_READY)
        name, _, message = line.partition(": ")
        for kind in (ConfigError, DataError, DeviceError, Error):
            if name == kind.__name__:
                raise kind(message)
        self.stop()
        raise Unavailable(self.how_it_ended())

    def how_it_ended(self) -> str | None:
        """None while the daemon runs."""
        status = off_main_thread(self._process.poll)
        if status is None:
            return None
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        if status < 0 and status == -signal.SIGKILL:
            cause += " (SIGKILL, as when memory runs out)"
        return f"the private daemon {cause}: see its messages on stderr, and start it again."

    def wait(self) -> None:
        self._process.wait()

    def close_pipe(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()

    def stop(self) -> None:
        off_main_thread(self._stop)

    def _stop(self) -> None:
        self.close_pipe()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        # A daemon that was killed has not removed its socket's folder.
        socket = Path(self.address.removeprefix("unix:"))
        if socket.match("starfeed-??????/private.socket"):
            with contextlib.suppress(OSError):
                socket.unlink()
                socket.parent.rmdir()


def _disown_daemons() -> None:
    # A child's copy of the pipe would keep its parent's daemon alive.
    for daemon in _running:
        daemon.close_pipe()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_daemons)
