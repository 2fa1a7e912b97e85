"""Real daemons and real clients, as child processes."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time

import psutil
import pytest

from starfeed._process.local_daemon import find_binary

# Only a hang takes this long.
PATIENCE = 60
IS_LINUX = sys.platform == "linux"
linux_only = pytest.mark.skipif(not IS_LINUX, reason="it needs a daemon on this host")


def program():
    if not IS_LINUX:
        pytest.skip("the starfeed program runs on Linux")
    return find_binary()


def starfeed_command(*arguments, timeout=PATIENCE, **options):
    command = [program(), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


def status_of(address):
    return json.loads(starfeed_command("status", address, "--json").stdout)


@contextlib.contextmanager
def running(command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), text=True, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(config, *assignments, listen="127.0.0.1:0", flags=(), within=(), **options):
    """Yields the process, with its `address`. `within` is a command that runs it."""
    flags = [*flags, *(f"--set={text}" for text in (f"listen={listen}", *assignments))]
    with running([*within, program(), "serve", config, *flags], **options) as daemon:
        line = daemon.stdout.readline()
        assert line.startswith("listening on "), daemon.stderr.read()
        daemon.address = line.removeprefix("listening on ").rstrip("\n")
        yield daemon


def client(script, *arguments, within=(), **options):
    preamble = "import os, sys, time, starfeed\n"
    return running(
        [*within, sys.executable, "-u", "-c", preamble + textwrap.dedent(script), *arguments],
        start_new_session=True,
        **options,
    )


def output_of(script, *arguments, timeout=PATIENCE, **options):
    with client(script, *arguments, **options) as process:
        output, log = process.communicate(timeout=timeout)
    assert process.returncode == 0, log
    return output


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def freeze(process):
    """Returns once all of its threads stand still."""
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


def has_ended(pid):
    try:
        if sys.platform == "win32":  # It lists an ended process while anyone has its handle.
            return not psutil.wait_procs([psutil.Process(pid)], timeout=0.01)[1]
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def slots_held_by(pid):
    with open(f"/proc/{pid}/maps") as maps:
        return len({line.split()[4] for line in maps if "starfeed-slot" in line})  # By inode.
