"""Starts daemons, and times what they deliver."""

import atexit
import itertools
import json
import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import starfeed
from benchmarks import ROOT

Config = Mapping[str, Any]

WARM_UP_BATCHES = 24

# Every stream goes on to new indices, so that no batch is made twice.
_starts = itertools.count(10**9, 10**9)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def seconds_of(work: Callable[..., object], *arguments: Any, **keys: Any) -> float:
    started = time.perf_counter()
    work(*arguments, **keys)
    return time.perf_counter() - started


def calls_per_second(work: Callable[[], object], seconds: float) -> float:
    calls, started = 0, time.perf_counter()
    while True:
        work()
        calls += 1
        if (elapsed := time.perf_counter() - started) > seconds:
            return calls / elapsed


def _command(name: str, config: Config) -> list[str]:
    program = os.environ.get("STARFEED_BINARY") or str(ROOT / "build/bin/starfeed")
    keys = (f"--set={key}={json.dumps(value, default=str)}" for key, value in config.items())
    return [program, name, "--log-level=error", *keys]


def run_program(name: str, config: Config, *words: object, may_fail: bool = False) -> str:
    """The output of `starfeed NAME`. `may_fail` is for a report that holds its own errors."""
    command = [*_command(name, config), *map(str, words)]
    if may_fail:
        return subprocess.run(command, capture_output=True, text=True).stdout
    return subprocess.check_output(command, text=True)


def time_stages(config: Config, device: str, seconds: float) -> Any:
    """What `starfeed bench` reports of that device."""
    words = "--json", f"--device={device}", f"--seconds={seconds}"
    return json.loads(run_program("bench", config, *words))["devices"][-1]


def local(config: Any, **keys: Any) -> starfeed.Feed:
    return starfeed.local(config, log_level="error", **keys)


def time_start(config: Config, **keys: Any) -> tuple[starfeed.Feed, float]:
    """A private daemon, and the seconds to its first batch."""
    started = time.perf_counter()
    feed = local(config, **keys)
    feed.batch(0)
    return feed, time.perf_counter() - started


def serve(config: Config, within: Sequence[str] = ()) -> tuple[int, str]:
    """The process id and the address of a daemon that ends with this process."""
    command = [*within, *_command("serve", {"listen": "127.0.0.1:0", **config})]
    daemon = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    atexit.register(daemon.kill)
    assert daemon.stdout
    if not (line := daemon.stdout.readline()):
        raise RuntimeError("the daemon has not started: see its messages above")
    return daemon.pid, line.split()[-1]


def open_stream(feed: starfeed.Feed, **options: Any) -> starfeed.Stream:
    return feed.stream(next(_starts), **options)


def warm_up(stream: starfeed.Stream) -> starfeed.Stream:
    for _ in itertools.islice(stream, WARM_UP_BATCHES):
        pass
    return stream


def stream_rate(stream: starfeed.Stream, seconds: float) -> float:
    """Patches a second, as dense arrays in a `for` loop."""
    patches, started = 0, time.perf_counter()
    for batch in stream:
        patches += len(batch.image)
        if (elapsed := time.perf_counter() - started) > seconds:
            break
    return patches / elapsed


def rate(feed: starfeed.Feed, seconds: float, **options: Any) -> float:
    """Patches a second from a new stream with those options, once it is warm."""
    with open_stream(feed, **options) as stream:
        return stream_rate(warm_up(stream), seconds)
