"""A daemon's caps, and clients that strain it."""

import contextlib
import re
import socket
import threading
import time
from pathlib import Path

import grpc
import numpy as np
import psutil
import pytest

import starfeed
from starfeed._rpc.versions import METADATA
from starfeed.v1 import starfeed_pb2 as pb
from support.fleets import Reader, metrics_url, scrape
from support.processes import PATIENCE, eventually, starfeed_command, status_of
from support.wire import channel_to, exchange

STREAM = "/starfeed.v1.Starfeed/Stream"
LIMITS = "limits={patch_pixels: 4096, n_rays: 16, batch_size: 4, steps: 3, prefetch: 2}"


def test_each_cap_names_its_key(serve, config):
    with starfeed.connect(serve(LIMITS).address) as feed:
        for key, most, over in (
            ("patch_pixels", {"patch_size": [64, 64]}, {"patch_size": [64, 66]}),
            ("n_rays", {"n_rays": 16}, {"n_rays": 17}),
            ("batch_size", {"batch_size": 4}, {"batch_size": 5}),
            ("steps", {"augment": ["noise"] * 3}, {"augment": [{"one_of": ["noise"] * 4}]}),
        ):
            assert feed.batch(0, **most).index == 0
            with pytest.raises(starfeed.ConfigError, match=rf"but limits\.{key} is"):
                feed.stream(**over)
        assert feed.stream(prefetch=64)._prefetcher.group.opened.prefetch == 2
    assert "limits.n_rays is 8" in starfeed_command("check", config, "--set=limits.n_rays=8").stdout


def test_a_full_daemon_refuses_at_once_or_is_passed_over(serve, feed):
    full, free = serve("limits.streams=2"), serve()
    with starfeed.connect(full.address, timeout=None) as own:
        streams = [own.stream(), own.stream()]
        with pytest.raises(starfeed.Unavailable, match=r"all 2 of limits\.streams"):
            own.stream()
        with starfeed.connect([full.address, free.address]) as fleet:
            reader = Reader(fleet.stream(), feed)
            reader.take(20)
            assert list(reader.stream.daemons) == [free.address]
            streams.pop().close()
            reader.until_served_by(full.address)


def test_memory_is_granted_before_it_is_taken(serve, transport):
    daemon = serve("limits.stream_memory=600MB", "metrics=127.0.0.1:0", flags=["--log-format=json"])
    url, large = metrics_url(daemon), {"patch_size": [512, 512], "n_rays": 32, "grid": [1, 1]}
    with starfeed.connect(daemon.address) as feed:
        before = scrape(url)["resident_bytes"]
        with pytest.raises(starfeed.ConfigError, match=r"limits\.stream_memory"):
            feed.stream(transport=transport, patch_size=[4096, 4096], batch_size=64)
        streams = []

        def fill_up():
            for _ in range(40):
                streams.append(feed.stream(transport=transport, batch_size=1, **large))
                for _ in zip(range(6), streams[-1], strict=False):
                    pass

        with pytest.raises(starfeed.Unavailable, match="other streams leave"):
            fill_up()
        metrics = scrape(url)
        assert metrics["resident_bytes"] - before < metrics["stream_memory_bytes"] <= 600e6
        streams.clear()
        eventually(lambda: scrape(url)["stream_memory_bytes"] == 0)


def test_a_message_that_is_too_large(serve):
    labels = np.random.default_rng(0).integers(0, 9, (128, 128))
    with starfeed.connect(serve("limits.message_size=64KiB").address) as feed:
        with pytest.raises(starfeed.ConfigError, match=r"limits\.message_size"):
            feed.targets(labels)
        assert feed.targets(labels[:16]).prob.shape == (8, 64, 1)


@pytest.fixture(scope="module")
def unfilled(config):
    """A feed whose targets are of the labels just as they are."""
    with starfeed.local(config, data={"fill_holes": False}) as feed:
        yield feed


def test_targets_of_a_batch_beyond_one_request(unfilled):
    feed = unfilled
    random = np.random.default_rng(0)
    squares = np.arange(1, 64 * 64 + 1).reshape(64, 64).repeat(2, 0).repeat(2, 1)
    for labels, recipe in (
        (random.integers(0, 3, (2100, 4, 4)), {}),  # Over limits.batch_size.
        (random.integers(0, 9, (26, 512, 512), "u1"), {}),  # Over limits.message_size.
        (squares * (random.random((95, 128, 128)) < 0.9), {"n_classes": 1}),  # Over 2^20 fields.
    ):
        made = feed.targets(labels, n_rays=3, **recipe)
        np.testing.assert_array_equal(made.prob[..., 0] > 0, labels[:, ::2, ::2] > 0)
        for name, last in feed.targets(labels[-1], n_rays=3, **recipe).arrays.items():
            np.testing.assert_array_equal(made.arrays[name][-1], last)


def test_targets_of_one_patch_that_is_too_large(feed):
    with pytest.raises(starfeed.ConfigError, match=r"\(30000, 30000\).*patch_size"):
        feed.targets(np.broadcast_to(0.0, (30000, 30000)))
    labels = np.arange(1, 600 * 600 + 1).reshape(600, 600)
    assert feed.targets(labels, n_rays=3).prob.min() > 0
    with pytest.raises(starfeed.DataError, match=r"360000 objects.* 340000: cut it into tiles"):
        feed.targets(labels, n_rays=3, n_classes=1)


def abuse(address, random, metadata=()):
    """Bytes that are not HTTP/2, not protobuf, and too many."""
    host, port = address.split(":")
    with socket.create_connection((host, int(port))) as raw, contextlib.suppress(OSError):
        raw.sendall(random.bytes(2000))
    opening = pb.StreamRequest(open=pb.Open()).SerializeToString()
    with channel_to(address) as channel:
        for messages in ([b"\xff" * 9], [bytes(1 << 17)], [opening, b"\xff" + random.bytes(50)]):
            call = channel.stream_stream(STREAM)(iter(messages), PATIENCE, (*METADATA, *metadata))
            with contextlib.suppress(grpc.RpcError):
                answers = [pb.StreamResponse.FromString(raw).WhichOneof("kind") for raw in call]
                assert answers[-1] == "failure"
            assert call.code() != grpc.StatusCode.DEADLINE_EXCEEDED


def test_malformed_requests_fail_alone(serve, feed):
    address = serve("limits.message_size=64KiB").address
    with starfeed.connect(address) as own:
        reader = Reader(own.stream(), feed)
        for seed in range(10):
            abuse(address, np.random.default_rng(seed))
            reader.take(3)
        eventually(lambda: len(status_of(address)["streams"]) == 1)


def peak_bytes(daemon):
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) << 10


def test_a_small_request_cannot_stand_for_much_memory(serve):
    daemon = serve()
    before = peak_bytes(daemon)
    aliases = f"x: [&a {'a' * 200_000}{', *a' * 2500}]"
    for recipe, words in ((",", "stray comma"), (aliases, "aliases")):
        (answer,) = exchange(daemon.address, pb.StreamRequest(open={"recipe_json": recipe}))
        assert words in answer.failure.message
    labels = {"ids": bytes(1 << 20), "lengths": bytes(1 << 19)}
    requests = {"open": {"given_labels": True}}, {"fetch": {"items": [{"labels": [labels]}]}}
    answers = exchange(daemon.address, *(pb.StreamRequest(**request) for request in requests))
    assert "more runs" in answers[-1].failure.message
    with channel_to(daemon.address) as channel:
        ask = channel.unary_unary("/starfeed.v1.Starfeed/GetStatus")
        with pytest.raises(grpc.RpcError, match="over 4096 fields"):
            ask(b"\x0a\x00" * (4 << 20), PATIENCE)
        with pytest.raises(grpc.RpcError, match="ompression"):
            ask(bytes(200 << 20), PATIENCE, compression=grpc.Compression.Gzip)
    assert peak_bytes(daemon) - before < 100e6


def test_a_slow_batch_holds_up_neither_other_clients_nor_the_end(serve, feed):
    daemon = serve()
    blurs = [{"defocus": {"radius": [30, 32]}}] * 32
    with starfeed.connect(daemon.address) as hog, starfeed.connect(daemon.address) as own:
        with hog.stream(batch_size=1024, augment=blurs, patch_size=[64, 64], prefetch=1):
            Reader(own.stream(), feed).take(20)
            assert status_of(daemon.address)["streams"][0]["batches_served"] == 0
        eventually(lambda: status_of(daemon.address)["streams"] == [])
    assert peak_bytes(daemon) < 200e6
    daemon.terminate()
    assert daemon.wait(10) == 0


def test_a_batch_in_slices_is_the_same(unfilled, transport):
    feed = unfilled
    whole = feed.batch(0, batch_size=150, transport=transport, with_labels=True)
    for i, part in enumerate(feed.stream(count=150, batch_size=1, with_labels=True)):
        assert whole.sources[i] == part.sources[0]
        for name in ("image", "dist_and_mask", "labels"):
            assert np.array_equal(getattr(whole, name)[i], getattr(part, name)[0])
    targets = feed.targets(whole.labels, transport=transport)
    assert np.array_equal(targets.dist_and_mask, whole.dist_and_mask)


@pytest.mark.parametrize("requests", [[], [{"open": {}}, {"open": {}}]], ids=["silent", "failed"])
@pytest.mark.slow
def test_a_call_that_leads_nowhere_loses_its_seat(serve, requests):
    address, done = serve("limits.streams=1").address, threading.Event()

    def send():
        yield from (pb.StreamRequest(**request).SerializeToString() for request in requests)
        done.wait()

    with channel_to(address) as channel, starfeed.connect(address) as own:
        call = channel.stream_stream(STREAM)(send(), PATIENCE, METADATA)
        with pytest.raises(grpc.RpcError, match="CANCELLED"):
            list(call)
        done.set()
        assert own.batch(0).index == 0


@contextlib.contextmanager
def stalled_client(address):
    """Asks for large batches, and reads none."""
    opening = pb.Open(recipe_json='{"patch_size": [512, 512], "grid": [1, 1]}', prefetch=8)
    requests = [{"open": opening}, {"fetch": {"items": [{"index": i} for i in range(8)]}}]
    done = threading.Event()

    def send():
        yield from (pb.StreamRequest(**request).SerializeToString() for request in requests)
        done.wait()

    with channel_to(address) as channel:
        call = channel.stream_stream(STREAM)(send(), metadata=METADATA)
        try:
            yield
        finally:
            call.cancel()
            done.set()


@pytest.mark.timeout(800)
@pytest.mark.parametrize("seconds", [4, pytest.param(600, marks=pytest.mark.slow)])
def test_64_clients_and_one_of_them_stalled(serve, feed, seconds):
    daemon = serve("threads=2", "limits.message_size=64KiB")
    process = psutil.Process(daemon.pid)
    expected = [batch.dist_and_mask.copy() for batch in feed.stream(count=40)]
    starfeed.connect(daemon.address).batch(0)
    eventually(lambda: not status_of(daemon.address)["streams"])
    time.sleep(0.5)
    descriptors = process.num_fds()
    counts, failures, done = [0] * 63, [], threading.Event()

    def train(number):
        try:
            with starfeed.connect(daemon.address) as own:
                while not done.is_set():  # A new stream for each epoch.
                    for batch in own.stream(count=40, transport=("shm", "grpc")[number % 2]):
                        assert np.array_equal(batch.dist_and_mask, expected[batch.index])
                        counts[number] += 1
                        if done.wait(0.2):
                            break
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=train, args=[number]) for number in range(63)]
    memory = []
    with stalled_client(daemon.address):
        for thread in threads:
            thread.start()
        try:
            eventually(lambda: failures or min(counts) > 0)
            for seed in range(20):
                abuse(daemon.address, np.random.default_rng(seed))
                time.sleep(seconds / 20)
                memory.append(process.memory_info().rss)
        finally:
            done.set()
            for thread in threads:
                thread.join()
    print(f"{sum(counts)} batches; MB: {[round(size / 1e6) for size in memory]}")
    assert failures == []
    assert min(counts) > max(counts) / 3
    assert max(memory[10:]) < 1.15 * max(memory[:10])
    eventually(lambda: process.num_fds() <= descriptors)
