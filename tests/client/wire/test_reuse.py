"""Memory is used again for later batches, which must show nothing of earlier ones."""

import ctypes
import mmap
import os

import numpy as np
import pytest

import starfeed
from starfeed._cluster.throughput import Throughput
from starfeed._wire import memory_map
from starfeed._wire.buffer_pool import BufferPool
from starfeed._wire.unpack import Unpacker, best_expander
from starfeed._wire.unpack_numpy import expand_in_numpy
from support.data import batch_bytes, blobs, write_pairs
from support.fleets import Reader

# A batch's `dist_and_mask` then spans many pages, and begins and ends within one.
RECIPE = {"patch_size": [50, 62], "grid": [1, 1], "n_classes": 1, "with_labels": True}
COUNT = 40


@pytest.fixture(scope="module")
def expected(feed):
    """Each in fresh memory."""
    return [batch_bytes(feed.batch(index, **RECIPE)) for index in range(COUNT)]


def scribble(array, random):
    array.reshape(-1)[random.choice([0, -1, random.integers(array.size)])] = 7


def write_by_the_kernel(array, random):
    with open("/dev/urandom", "rb", buffering=0) as noise:
        noise.readinto(array[-1, random.integers(array.shape[1])].data)


@pytest.mark.parametrize("write", [scribble, write_by_the_kernel])
@pytest.mark.parametrize("name", ["image", "prob", "dist_and_mask", "prob_class"])
def test_what_a_user_writes_reaches_no_later_batch(feed, expected, transport, name, write):
    for random in map(np.random.default_rng, range(3)):
        for batch in feed.stream(count=COUNT, transport=transport, prefetch=2, **RECIPE):
            assert batch_bytes(batch) == expected[batch.index]
            if batch.index > 8 and random.random() < 0.3:
                write(getattr(batch, name), random)


def skip_without_guards():
    with open(os.memfd_create("probe"), "wb") as file:
        file.truncate(mmap.PAGESIZE)
        if not memory_map.guards_work(file.fileno()):
            pytest.skip("this kernel does not show which pages were written")


def promises_after(feed, use):
    stream = feed.stream(prefetch=2, **RECIPE)
    for _ in range(12):
        use(next(stream))
    return any(stream._prefetcher.group.active[0].slots.unchanged)


def test_only_a_write_to_the_targets_makes_the_daemon_clear_them_all(feed):
    skip_without_guards()
    assert promises_after(feed, lambda batch: (batch.dist.sum(), batch.image[0].fill(0)))
    assert not promises_after(feed, lambda batch: batch.dist_mask.fill(0))


def test_where_writes_cannot_be_seen_nothing_is_promised(feed, expected, monkeypatch):
    monkeypatch.setattr("starfeed._wire.memory_map.Mapping.may_have_copies", lambda self: False)
    for batch in feed.stream(count=COUNT, prefetch=2, **RECIPE):
        assert batch_bytes(batch) == expected[batch.index]
        batch.dist_and_mask.fill(7)


def test_a_slot_that_is_copied_while_the_daemon_fills_it(feed, expected):
    """As mlockall does."""
    skip_without_guards()
    stream = feed.stream(count=COUNT, prefetch=2, **RECIPE)
    slots = stream._prefetcher.group.active[0].slots
    claim, copied = slots.claim, []

    def claim_and_copy():
        """Between its promise and the daemon's writing, where a copy keeps the old targets."""
        slot = claim()
        if slot is not None and slots.unchanged[slot] and not copied:
            mapping = slots._mappings[slot]
            memory = (ctypes.c_char * mapping.size).from_address(mapping.address)
            memory.raw = memory.raw
            copied.append(slot)
        return slot

    slots.claim = claim_and_copy
    assert [batch_bytes(batch) for batch in stream] == expected
    assert copied


def test_a_streams_daemons_share_its_spare_memory(serve, feed, monkeypatch):
    pools, take = set(), BufferPool.take
    monkeypatch.setattr(BufferPool, "take", lambda self, size: pools.add(self) or take(self, size))
    addresses = [serve().address for _ in range(2)]
    with starfeed.connect(addresses) as fleet:
        Reader(fleet.stream(transport="grpc"), feed).until_served_by(*addresses)
    assert len(pools) == 1


def test_batches_that_arrive_together_share_their_time():
    pace = Throughput()
    pace.requested(32, now=0)
    for when in np.repeat([0.016, 0.032], 16):
        pace.received(when, together=16)
    assert pace.seconds(now=0.032) == pytest.approx(0.001)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("completes", [False, True])
def test_both_expanders_give_the_daemons_bytes(start, tmp_path, monkeypatch, dtype, completes):
    wide = np.ones((40, 330), "u1")  # Its steps take two bytes.
    wide[[0, -1]] = wide[:, [0, -1]] = 0
    data = write_pairs(tmp_path, [blobs((40, 330), 0, ignored=True), wide, 0 * wide])
    keys = {"dtype": dtype, "shape_completion": completes, "completion_crop": 4, "n_rays": 9}
    feed = start(data, [40, 330], batch_size=2, augment=["flip"], **keys)

    def take(transport):
        return [
            batch_bytes(batch) for batch in feed.stream(count=12, transport=transport, prefetch=1)
        ]

    assert best_expander() is not expand_in_numpy
    dense = take("shm")
    assert take("grpc") == dense
    monkeypatch.setattr("starfeed._wire.unpack.best_expander", lambda: expand_in_numpy)
    assert take("grpc") == dense


def test_packed_batches_travel_through_shared_memory_too(serve, monkeypatch):
    headers, unpack = [], Unpacker.unpack
    monkeypatch.setattr(Unpacker, "unpack", lambda *a: headers.append(a[1]) or unpack(*a))
    # Tiny slots cannot hold the padding of every section.
    tiny = {"patch_size": [2, 2], "grid": [1, 1], "batch_size": 64, "targets": []}
    with starfeed.connect(serve().address) as feed:
        for recipe in (RECIPE, tiny | {"with_labels": True}):
            stream = feed.stream(count=COUNT, transport="shm", prefetch=2, **recipe)
            stream._keep_packed()
            packed = list(stream)
            dense = feed.stream(count=COUNT, transport="shm", **recipe)
            assert list(map(batch_bytes, packed)) == list(map(batch_bytes, dense))
        assert [header.HasField("slot") for header in headers[:COUNT]] == [True] * COUNT


def test_without_the_library_numpy_expands_and_says_so(monkeypatch, caplog, tmp_path):
    monkeypatch.setenv("STARFEED_BINARY", str(tmp_path / "bin/starfeed"))
    with caplog.at_level("INFO", "starfeed"):
        assert best_expander.__wrapped__() is expand_in_numpy
    assert "expanding in NumPy" in caplog.text
