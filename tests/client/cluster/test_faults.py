"""Daemons that are killed, frozen or restarted while a stream goes on."""

import signal
import threading
import time

import pytest

import starfeed
from support.fleets import Reader
from support.processes import PATIENCE, client, eventually, freeze, status_of
from support.wire import health_of


@pytest.fixture
def pair(serve):
    daemons = serve(), serve()
    with starfeed.connect([daemon.address for daemon in daemons]) as fleet:
        yield fleet, *daemons


def test_a_killed_daemon(pair, feed, transport):
    fleet, victim, _ = pair
    reader = Reader(fleet.stream(transport=transport), feed)
    reader.until_served_by(victim.address)
    victim.kill()
    reader.take(100)
    assert len(fleet.images()[0]) == 3


def test_a_frozen_daemon_is_passed_over_and_dropped_and_taken_back(pair, feed, transport):
    fleet, victim, other = pair
    reader = Reader(fleet.stream(transport=transport), feed)
    reader.until_served_by(victim.address)
    freeze(victim)
    frozen = time.monotonic()
    reader.take(40)
    assert victim.address in fleet.addresses, "its batches were not asked for elsewhere"
    eventually(lambda: fleet.addresses == [other.address])
    assert time.monotonic() - frozen < 5
    reader.take(40)
    victim.send_signal(signal.SIGCONT)
    reader.until_served_by(victim.address)


def test_kept_batches_cannot_block_those_of_a_lost_daemon(pair, feed):
    fleet, victim, _ = pair
    stream = fleet.stream()
    kept = [next(stream) for _ in range(40)]
    freeze(victim)
    kept += [next(stream) for _ in range(40)]
    Reader(iter(kept), feed).take(80)


def test_closing_never_waits_for_a_silent_daemon(pair):
    fleet, *daemons = pair
    stream = fleet.stream(transport="grpc")
    for daemon in daemons:
        freeze(daemon)
    closing = threading.Thread(target=lambda: (stream.close(), fleet.close()))
    closing.start()
    closing.join(2)  # A daemon is found silent only later.
    assert not closing.is_alive()


def test_a_rolling_restart(pair, serve, feed, transport):
    fleet, *daemons = pair
    reader = Reader(fleet.stream(transport=transport), feed)
    for old in daemons:
        old.terminate()
        reader.until(lambda old=old: old.poll() == 0)
        reader.until_served_by(serve(listen=old.address).address)


def test_with_all_gone_the_stream_waits_and_can_go_on(serve, feed):
    daemons = serve(), serve()
    with starfeed.connect([daemon.address for daemon in daemons], timeout=3) as fleet:
        reader = Reader(fleet.stream(), feed)
        for daemon in daemons:
            daemon.kill()
        killed = time.monotonic()
        with pytest.raises(starfeed.Unavailable, match="for 3 s"):
            reader.take(100)
        assert time.monotonic() - killed >= 3
        threading.Timer(0.5, serve, kwargs={"listen": daemons[1].address}).start()
        reader.take(100)


def test_a_busy_trainer_does_not_hold_up_a_drain(serve):
    daemon = serve("drain_timeout=1000")
    with starfeed.connect(daemon.address) as feed, feed.stream(prefetch=3) as stream:
        eventually(lambda: status_of(daemon.address)["batches_served"] == 3)
        daemon.terminate()
        assert daemon.wait(PATIENCE) == 0
        assert [next(stream).index for _ in range(3)] == [0, 1, 2]


def test_a_draining_daemon_waits_for_its_streams_but_not_for_ever(serve):
    script = """
        stream = starfeed.connect(sys.argv[1]).stream()
        print("open")
        sys.stdin.read()
    """
    for keys, signals in ((["drain_timeout=2"], 1), (["drain_timeout=1000"], 2)):
        daemon = serve(*keys)
        with client(script, daemon.address) as trainer:
            trainer.stdout.readline()
            freeze(trainer)
            daemon.terminate()
            eventually(lambda daemon=daemon: health_of(daemon.address) == "NOT_SERVING")
            if signals == 2:
                assert status_of(daemon.address)["state"] == "draining"
                assert health_of(daemon.address, b"liveness") == "SERVING"
                daemon.terminate()
            assert daemon.wait(PATIENCE) == 0


PAUSING = """
    stream = starfeed.connect(sys.argv[1], timeout=2).stream()
    print(next(stream).index)
    sys.stdin.readline()
    print(sum(batch.index == i for i, batch in zip(range(1, 51), stream)))
"""


def pause(daemon, seconds):
    """One trainer sleeps and one is stopped, as by Ctrl-Z. Gives the streams that are left."""
    with client(PAUSING, daemon.address) as asleep, client(PAUSING, daemon.address) as stopped:
        assert asleep.stdout.readline() == stopped.stdout.readline() == "0\n"
        freeze(stopped)
        time.sleep(seconds)
        left = len(status_of(daemon.address)["streams"])
        stopped.send_signal(signal.SIGCONT)
        assert asleep.communicate("\n", PATIENCE) == ("50\n", "")
        assert stopped.communicate("\n", PATIENCE)[0] == "50\n"
    return left


def test_a_client_that_stands_still_is_let_go_and_comes_back(serve):
    assert pause(serve("client_timeout=2"), 7) == 1


@pytest.mark.slow
@pytest.mark.timeout(800)
def test_a_pause_of_ten_minutes(serve):
    assert pause(serve(), 600) == 2
