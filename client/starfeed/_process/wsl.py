"""On Windows, a private daemon runs in WSL, and is reached through its relay of loopback ports."""

import contextlib
import functools
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Mapping

from starfeed._base.errors import Unavailable
from starfeed._base.threads import off_main_thread, start_thread
from starfeed._process.local_daemon import LocalDaemon

_SET_UP = (
    "Set it up with these two commands, or start a daemon on Linux and use starfeed.connect:\n"
    "  wsl --install\n"
    '  wsl -u root sh -c "apt-get update && apt-get install -y pipx && '
    'PIPX_HOME=/opt/pipx PIPX_BIN_DIR=/usr/local/bin pipx install PATH_TO_LINUX_WHEEL"'
)
_START_SECONDS = 120
_RELAY_SECONDS = 30
# Or wsl.exe would put the trainer's console into raw mode, in which Ctrl-C does nothing.
_OWN_CONSOLE = getattr(subprocess, "CREATE_NO_WINDOW", 0)


def _look_inside(wsl: str) -> list[str]:
    """WSL's paths of drive C and of the program. A login shell has the user's PATH."""
    ask = [wsl, "--exec", "sh", "-lc", "wslpath -u C:/ && command -v starfeed"]
    try:
        answer = subprocess.run(
            ask,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_START_SECONDS,
            creationflags=_OWN_CONSOLE,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable("WSL does not start: run `wsl` by itself to see why.") from None
    if answer.returncode != 0:
        raise Unavailable(f"WSL has no Linux with the starfeed program. {_SET_UP}")
    return os.fsdecode(answer.stdout).splitlines()[-2:]


@functools.cache
def _inside(wsl: str) -> list[str]:
    return off_main_thread(_look_inside, wsl)


def wsl_program(variables: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The command of the program in WSL, and the variables that hand `variables` on to it."""
    if not (wsl := shutil.which("wsl")):
        raise Unavailable(f"on Windows the daemon runs in WSL, which is missing. {_SET_UP}")
    drive_c, binary = _inside(wsl)
    # The program then reads paths as Windows writes them.
    variables = {**variables, "STARFEED_WINDOWS_C": drive_c}
    variables["WSLENV"] = ":".join(filter(None, [os.environ.get("WSLENV"), *variables]))
    return [wsl, "--exec", binary], variables


class WslDaemon(LocalDaemon):
    def __init__(self, arguments: list[str]) -> None:
        self.token = secrets.token_hex(32)  # The relay hides who connects.
        # Windows reserves ranges of ports that Linux knows nothing of.
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        super().__init__(
            arguments,
            *wsl_program({"STARFEED_TOKEN": self.token, "STARFEED_WSL_LISTEN": address}),
            creationflags=_OWN_CONSOLE,
            stderr=subprocess.PIPE,
        )

    def _relay_log(self) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as lines:
            for line in lines:
                with contextlib.suppress(OSError, ValueError):  # The pipe must never fill up.
                    print(line.decode(errors="replace"), end="", file=sys.stderr, flush=True)

    def _await_address(self) -> str:
        start_thread(self._relay_log)
        address = off_main_thread(super()._await_address)  # Ctrl-C ends no read on Windows.
        deadline = time.monotonic() + _RELAY_SECONDS
        while time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", int(address.rpartition(":")[2]))) == 0:
                    return address
            time.sleep(0.1)
        raise Unavailable(
            "Windows cannot reach the daemon in WSL: set localhostForwarding=true in .wslconfig, "
            "and run `wsl --shutdown`."
        )
