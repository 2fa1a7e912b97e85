"""Daemons and clients that stop, die, fork or are interrupted."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import starfeed
from starfeed._process.local_daemon import find_binary
from support.data import batch_bytes, write_pairs
from support.processes import (
    PATIENCE,
    client,
    eventually,
    free_address,
    has_ended,
    output_of,
    running,
    serving,
    slots_held_by,
    status_of,
)


def test_a_private_daemon_ends_with_its_feed(config):
    with starfeed.local(config) as feed:
        folder = Path(feed.address.removeprefix("unix:")).parent
        assert folder.stat().st_mode & 0o777 == 0o700
    assert has_ended(feed.pid)
    assert not folder.exists()

    stream = starfeed.local(config).stream()
    pid = stream._feed.pid
    assert next(stream).index == 0
    del stream
    eventually(lambda: has_ended(pid))


def test_a_feed_may_be_collected_while_grpc_holds_its_lock(config):
    stream = starfeed.local(config).stream()
    pid = stream._feed.pid
    with stream._prefetcher.group.active[0]._call._state.condition:
        del stream
    eventually(lambda: has_ended(pid))


@pytest.mark.parametrize(
    ("place", "prefetch"),
    [("_rpc.stream_call.StreamCall.send", 1), ("_api.stats.StatsRecorder.add", None)],
)
def test_an_interrupt_before_or_after_a_batch_is_taken_skips_nothing(
    feed, monkeypatch, place, prefetch
):
    stream = feed.stream(prefetch=prefetch)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(f"starfeed.{place}", interrupt)
        with pytest.raises(KeyboardInterrupt):
            next(stream)
    assert [next(stream).index for _ in range(20)] == list(range(20))


def test_a_private_daemon_outlives_the_thread_that_started_it(config):
    with ThreadPoolExecutor(1) as pool:
        feed = pool.submit(starfeed.local, config).result()
    with feed:
        assert feed.batch(2).index == 2


def test_a_missing_program_is_named(config, monkeypatch):
    monkeypatch.setenv("STARFEED_BINARY", "/nowhere/starfeed")
    with pytest.raises(starfeed.Unavailable, match="/nowhere/starfeed cannot be started"):
        starfeed.local(config)


def test_no_daemon_at_the_address():
    address = free_address()
    with pytest.raises(starfeed.Unavailable, match=f"answered at {address} for 0.2 s"):
        starfeed.connect(address, timeout=0.2)


@pytest.mark.parametrize(
    "addresses", [[], ["a:1", "b"], "a:0", "a:1;b:1", "file:", "config.yaml", 50051]
)
def test_a_bad_address(addresses):
    with pytest.raises(starfeed.ConfigError, match="HOST:PORT"):
        starfeed.connect(addresses)


def test_a_proxy_variable_is_not_used(config, monkeypatch):
    monkeypatch.setenv("grpc_proxy", f"http://{free_address()}")
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    with serving(config) as daemon, starfeed.connect(daemon.address, timeout=10) as feed:
        assert feed.batch(0).index == 0
        assert status_of(daemon.address)["state"] == "serving"


def test_a_killed_private_daemon(config, transport):
    with starfeed.local(config) as feed:
        stream = feed.stream(transport=transport)
        os.kill(feed.pid, signal.SIGKILL)
        with pytest.raises(starfeed.Unavailable, match="killed by signal 9"):
            list(stream)
    assert not Path(feed.address.removeprefix("unix:")).parent.exists()


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_a_dead_or_frozen_daemon(config, fate):
    with serving(config) as daemon, starfeed.connect(daemon.address, timeout=2) as feed:
        stream = feed.stream()
        daemon.send_signal(fate)
        with pytest.raises(starfeed.Unavailable, match=daemon.address):
            for _ in stream:
                pass


def test_a_stream_resumes_when_its_daemon_returns_unchanged(config, feed, transport):
    address = free_address()
    with serving(config, listen=address):
        stream = starfeed.connect(address).stream(transport=transport, prefetch=1)
        got = [next(stream)]
    with serving(config, listen=address):
        got += [next(stream) for _ in range(5)]
    assert list(map(batch_bytes, got)) == list(map(batch_bytes, feed.stream(count=6)))
    with (
        serving(config, "data.fill_holes=false", "data.normalize=none", listen=address),
        pytest.raises(starfeed.DataError, match="came back with other data"),
    ):
        list(zip(range(5), stream, strict=False))


def test_a_slow_batch_is_not_silence(start, tmp_path):
    data = write_pairs(tmp_path, [np.ones((600, 600), np.uint8)])
    slow = start(data, [600, 600], n_rays=12, batch_size=1, threads=1)
    with starfeed.connect(slow.address, timeout=0.4) as feed:
        assert feed.batch(0).prob.max() == 1


def test_idle_and_paused_daemons_sleep(config):
    with starfeed.local(config) as feed, feed.stream(prefetch=3) as stream:
        next(stream)
        eventually(lambda: status_of(feed.address)["batches_served"] == 4)
        daemon = psutil.Process(feed.pid)
        before = sum(daemon.cpu_times()[:2])
        time.sleep(1)
        assert sum(daemon.cpu_times()[:2]) - before < 0.05
        assert status_of(feed.address)["batches_served"] == 4


@pytest.mark.parametrize("action", ["stream", "feed"])
def test_closing_from_another_thread_ends_a_wait(config, action):
    with serving(config) as daemon, starfeed.connect(daemon.address, timeout=None) as feed:
        stream = feed.stream()
        daemon.send_signal(signal.SIGSTOP)
        threading.Timer(1, {"stream": stream, "feed": feed}[action].close).start()
        if action == "stream":
            assert len(list(stream)) < 100
        else:
            with pytest.raises(starfeed.Unavailable, match="closed"):
                list(stream)


def test_ctrl_c_interrupts_a_wait_and_the_stream_can_go_on(config):
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        feed = starfeed.local(sys.argv[1])
        stream = feed.stream()
        os.kill(feed.pid, signal.SIGSTOP)
        print("waiting")
        last = -1
        try:
            for batch in stream:
                last = batch.index
        except KeyboardInterrupt:
            os.kill(feed.pid, signal.SIGCONT)
            print(next(stream).index - last)
    """
    with client(script, config) as process:
        assert process.stdout.readline() == "waiting\n"
        time.sleep(1)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[0] == "1\n"
        assert process.returncode == 0


def test_an_abandoned_stream_does_not_hold_up_exit(config, transport):
    script = """
        stream = starfeed.local(sys.argv[1], log_level="error").stream(transport=sys.argv[2])
        batch = next(stream)
    """
    with client(script, config, transport) as process:
        assert process.communicate(timeout=PATIENCE) == ("", "")
        assert process.returncode == 0


@pytest.mark.parametrize(
    "use",
    [
        "starfeed.connect(feed.address).batch(2)",
        "next(kept := starfeed.connect(feed.address).stream(transport='grpc'))",
        "next(kept := feed.stream(augmenter=lambda x, y: (x, y)))",
        "next(kept := starfeed.ConvertedBatches(feed.stream(), id))",
        "feed.targets([[1] * 4] * 4)",
    ],
)
def test_no_thread_works_on_while_python_exits(config, use):
    """One that starts another then can crash Python."""
    script = """
        import atexit
        from starfeed._base.threads import threads
        feed = starfeed.local(sys.argv[1])
        exec(sys.argv[2])
        print(bool(threads.running))
        atexit._run_exitfuncs()
        print(bool(threads.running))
    """
    assert output_of(script, config, use) == "True\nFalse\n"


def test_a_killed_client_leaves_no_private_daemon_even_if_its_child_lives(config):
    script = """
        feed = starfeed.local(sys.argv[1])
        batch = next(stream := feed.stream())
        if os.fork():
            print(feed.pid, feed.address)
        sys.stdin.read()
    """
    with client(script, config) as process:
        pid, address = process.stdout.readline().split()
        process.kill()
        eventually(lambda: has_ended(int(pid)))
        assert not Path(address.removeprefix("unix:")).parent.exists()


def test_a_killed_client_leaves_no_shared_memory(config):
    script = """
        batch = next(stream := starfeed.connect(sys.argv[1]).stream())
        print("streaming")
        sys.stdin.read()
    """
    with serving(config) as daemon, client(script, daemon.address) as process:
        process.stdout.readline()
        assert slots_held_by(daemon.pid) > 0
        process.kill()
        eventually(lambda: slots_held_by(daemon.pid) == 0)
        assert status_of(daemon.address)["streams"] == []


def test_a_forked_child_is_advised_and_keeps_its_batches(config):
    script = """
        feed = starfeed.local(sys.argv[1])
        batch = next(stream := feed.stream(prefetch=2))
        before = batch.image.copy()
        parent_is_done, tell_child = os.pipe()
        if (child := os.fork()) == 0:
            for use in (stream.__next__, feed.stream):
                try:
                    use()
                except starfeed.Error as error:
                    print("starfeed.connect" in str(error))
            with starfeed.connect(feed.address) as in_child:
                print((in_child.batch(0).image == before).all())
            os.read(parent_is_done, 1)
            print((batch.image == before).all())
            stream.close()
            feed.close()
            sys.exit(0)
        assert (batch.image == before).all()
        for _, batch in zip(range(30), stream):
            assert (batch.image == feed.batch(batch.index, transport="grpc").image).all()
        os.write(tell_child, b"!")
        print(os.waitpid(child, 0)[1], next(stream).index)
    """
    with client(script, config) as process:
        output, log = process.communicate(timeout=PATIENCE)
        assert output.split() == ["True"] * 4 + ["0", "31"], log
        assert "fork" not in log


def test_a_forked_child_can_do_all_through_its_own_connection(config):
    script = """
        import psutil
        def uses(feed):
            batches = [feed.batch(2, transport=t, with_labels=True) for t in ("shm", "grpc")]
            try:
                feed.stream(n_rays=0)
            except starfeed.ConfigError as error:
                message = str(error)
            arrays = [*feed.images()[0], feed.targets(batches[0].labels).dist, batches[1].dist]
            return message, feed.stream().transport, [array.tobytes() for array in arrays]
        feed = starfeed.local(sys.argv[1])
        expected = uses(feed)
        if os.fork() == 0:
            with feed.connector()() as in_child:
                print(uses(in_child) == expected, len(psutil.Process().children()))
            try:
                starfeed.connect(sys.argv[2], timeout=1)
            except starfeed.Unavailable:
                print(len(psutil.Process().children()))
            kept = starfeed.connect(feed.address)
            print(psutil.Process().children()[0].pid)
            os._exit(0)
        os.wait()
    """
    with client(script, config, free_address()) as process:
        output, log = process.communicate(timeout=PATIENCE)
        assert output.split()[:3] == ["True", "1", "0"], log
        eventually(lambda: has_ended(int(output.split()[3])))


def test_a_child_forked_before_any_use_works(config):
    script = """
        if os.fork() == 0:
            with starfeed.local(sys.argv[1]) as feed:
                print(feed.batch(3).index)
        else:
            os.wait()
    """
    with client(script, config) as process:
        assert process.communicate(timeout=PATIENCE)[0] == "3\n"


def test_auto_uses_grpc_where_the_daemon_is_in_another_network_namespace(config, feed, tmp_path):
    isolated = ["unshare", "--user", "--map-root-user", "--net"]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode != 0:
        pytest.skip("network namespaces are not allowed here")
    address = f"unix:{tmp_path}/s"
    with (
        running([*isolated, find_binary(), "serve", config, f"--set=listen={address}"]),
        starfeed.connect(address) as far,
    ):
        stream = far.stream()
        assert stream.transport == "grpc"
        assert batch_bytes(next(stream)) == batch_bytes(feed.batch(0))
        with pytest.raises(starfeed.ConfigError, match="another network namespace"):
            far.stream(transport="shm")


def test_the_package_imports_no_framework():
    script = "import starfeed, sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"tensorflow", "keras", "torch", "jax", "stardist"} & set(modules)
