"""Ctrl-C at any moment, and threads that meet at the wrong one."""

import queue
import sys
import threading
from pathlib import Path

import grpc
import numpy as np
import pytest

import starfeed
from starfeed._cluster.health_check import HealthCheck
from support.processes import client, eventually, status_of

CALLS = """
    import numpy as np

    def calls(config, address):
        feed = starfeed.connect(address)
        stream, validation = feed.stream(), feed.stream(split="validation")

        def take():
            before = stream.state()["index"]
            assert next(stream).index == before

        return feed, [
            lambda: starfeed.local(config, log_level="error").close(),
            lambda: starfeed.connect(address).batch(0),
            lambda: starfeed.connect(address).close(),
            lambda: feed.batch(0),
            lambda: feed.batch(0, transport="grpc"),
            lambda: feed.batch(0, augmenter=lambda x, y: (x, y)),
            lambda: feed.stream().close(),
            lambda: [take() for _ in range(20)],
            lambda: list(validation),
            lambda: feed.targets(np.eye(8, dtype=int)),
            lambda: feed.images(),
        ]
"""


def test_ctrl_c_at_random_times_in_every_call(config, serve):
    script = """
    import faulthandler, gc, signal
    faulthandler.dump_traceback_later(150, exit=True)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    sys.unraisablehook = lambda report: None  # One that lands in a destructor is lost.
    random, interrupted = np.random.default_rng(0), []
    feed, works = calls(*sys.argv[1:])
    for work in works:
        started = time.perf_counter()
        work()
        usual = time.perf_counter() - started
        interrupted.append(0)
        for delay in usual * random.random(40) ** 2:
            try:
                signal.setitimer(signal.ITIMER_REAL, delay + 1e-6)
                work()
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                interrupted[-1] += 1
        work()
    feed.close()
    del works, work
    gc.collect()
    print(min(interrupted))
    sys.stdin.read()
    """
    daemon = serve()
    with client(CALLS + script, config, daemon.address) as process:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        assert int(line) > 0
        eventually(lambda: status_of(daemon.address)["streams"] == [])
        process.communicate(timeout=60)
        assert process.returncode == 0


def test_the_main_thread_takes_no_lock_in_python_code(config, serve):
    """Random times would rarely find such a place."""
    scope = {"starfeed": starfeed}
    exec("if True:" + CALLS, scope)
    places = set()

    def note(frame, event, _):
        file, name = Path(frame.f_code.co_filename), frame.f_code.co_name
        is_lock = (file.name, name) in (("threading.py", "__enter__"), ("subprocess.py", "poll"))
        is_grpc = file.is_relative_to(Path(grpc.__file__).parent) and name != "__del__"
        if event == "call" and (is_lock or is_grpc):
            places.add((file.name, name))

    address = serve().address
    assert threading.current_thread() is threading.main_thread()
    sys.setprofile(note)
    try:
        feed, works = scope["calls"](config, address)
        for work in works:
            work()
        feed.close()
    finally:
        sys.setprofile(None)
    assert not places


def test_a_broken_call_at_any_step_of_a_heartbeat_leaves_the_daemon_in_use(serve, monkeypatch):
    monkeypatch.setattr("starfeed._cluster.health_check._HEARTBEAT_SECONDS", 0.002)
    countdown = queue.SimpleQueue()
    steps = []

    def trace(frame, event, _):
        check = frame.f_locals.get("self")
        if not isinstance(check, HealthCheck):
            return None
        if event == "line" and steps:
            steps[0] -= 1
            if steps[0] < 0:
                steps.clear()
                check.mark_suspect("a call broke")
                countdown.put(None)
        return trace

    threading.settrace(trace)
    try:
        feed = starfeed.connect(serve().address)
    finally:
        threading.settrace(None)
    with feed:
        for step in np.random.default_rng(0).integers(0, 40, 120):
            steps.append(step)
            countdown.get(timeout=60)
            eventually(lambda: feed.addresses)
        assert feed.batch(0).index == 0


@pytest.mark.parametrize("ending", ["close", "reset"])
def test_a_stream_that_ends_before_its_call_starts_leaves_none_open(serve, ending):
    daemon = serve()
    with starfeed.connect(daemon.address) as feed:
        for _ in range(50):
            prefetcher = feed._prefetcher("train", "auto", {}, prefetch=1)
            prefetcher.group.open_streams()
            getattr(prefetcher, ending)()
        eventually(lambda: status_of(daemon.address)["streams"] == [])
