"""A batch is a pure function of its index, and stays what it is."""

import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import starfeed
from support.data import batch_bytes, blobs, write_pairs
from support.processes import IS_LINUX, eventually, linux_only, slots_held_by, starfeed_command


@pytest.fixture(scope="module")
def expected(feed):
    return [batch_bytes(batch) for batch in feed.stream(count=40, transport="grpc")]


def test_a_stream_describes_its_batches_before_the_first(feed):
    stream = feed.stream(with_labels=True, batch_size=3)
    assert feed.n_channels == 1
    assert stream.transport == ("shm" if IS_LINUX else "grpc")
    assert stream.recipe["batch_size"] == 3
    assert stream.recipe["foreground_prob"] == 0.9
    angles = np.arange(12) * np.pi / 6
    np.testing.assert_allclose(stream.rays.T, [np.sin(angles), np.cos(angles)], atol=1e-6)
    assert stream.shapes == {
        "image": (3, 32, 48, 1),
        "prob": (3, 16, 24, 1),
        "dist_and_mask": (3, 16, 24, 13),
        "labels": (3, 32, 48),
    }
    batch = next(stream)
    assert {name: getattr(batch, name).shape for name in stream.shapes} == stream.shapes
    assert batch.labels.dtype == np.int64
    assert batch.prob_class is None
    assert batch.dist.shape == (3, 16, 24, 12)
    assert np.shares_memory(batch.dist_mask, batch.dist_and_mask)
    assert feed.batch(0).labels is None


def test_bytes_do_not_depend_on_transport_start_or_rank(feed, expected, transport):
    def take(**options):
        return [batch_bytes(batch) for batch in feed.stream(transport=transport, **options)]

    assert take(count=40) == expected
    assert take(start=17, count=5, prefetch=1) == expected[17:22]
    assert take(start=3, count=6, rank=2, world_size=5) == expected[5:35:5]
    assert take(count=0) == []
    assert batch_bytes(feed.batch(9, transport=transport)) == expected[9]


def test_a_sample_does_not_depend_on_the_batch_size(feed):
    pairs = np.concatenate([batch.image for batch in feed.stream(count=3)])
    np.testing.assert_array_equal(feed.batch(1, batch_size=3).image, pairs[3:])


def test_bytes_do_not_depend_on_threads_or_simd_target(start, tmp_path, monkeypatch):
    mask = blobs((40, 130, 130), 1)  # Large enough for every kernel to split it.
    data = write_pairs(tmp_path, [mask])
    keys = {"grid": [1, 2, 2], "n_rays": 20, "batch_size": 1, "anisotropy": [1.7, 1, 1]}
    keys["augment"] = ["flip_rot90", "intensity", "noise"]

    def take(threads):
        with start(data, [40, 128, 128], threads=threads, **keys) as feed:
            stream = feed.stream(count=2, prefetch=1)
            return stream.fingerprint, [batch_bytes(batch) for batch in stream]

    alone = take(1)
    assert take(7) == alone
    targets = starfeed_command("--version").stdout.splitlines()[1].split()[1:]
    for target in targets:
        monkeypatch.setenv("STARFEED_SIMD", target)
        assert take(2) == alone, target


def test_seed_and_recipe_change_bytes_and_fingerprint(feed, expected):
    assert batch_bytes(feed.batch(0, seed=1)) != expected[0]
    recipes = [{}, {"seed": 1}, {"n_rays": 8}, {"split": "validation"}]
    assert len({feed.stream(count=0, **recipe).fingerprint for recipe in recipes}) == 4
    stream = feed.stream(count=0, transport="grpc")
    assert feed.stream(count=0, **stream.recipe).fingerprint == stream.fingerprint


def test_kept_batches_are_never_overwritten(feed, expected, transport):
    with feed.stream(count=40, transport=transport) as stream:
        kept = list(stream)
    assert [batch_bytes(batch) for batch in kept] == expected


def test_a_kept_view_holds_its_slot(feed):
    views = [(batch.dist[1, 3:], batch.dist[1, 3:].copy()) for batch in feed.stream(count=40)]
    gc.collect()
    for view, copy in views:
        np.testing.assert_array_equal(view, copy)


def test_batches_outlive_their_feed(config, expected):
    with starfeed.local(config) as feed:
        stream = feed.stream()
        batch = next(stream)
    assert batch_bytes(batch) == expected[0]
    assert batch_bytes(pickle.loads(pickle.dumps(batch))) == expected[0]
    with pytest.raises(starfeed.Unavailable, match="feed is closed"):
        next(stream)


@linux_only
def test_a_plain_loop_gets_shared_memory_and_may_write_to_it(feed, expected):
    addresses = set()
    for batch in feed.stream(count=40, prefetch=2):
        assert batch_bytes(batch) == expected[batch.index]
        assert not batch.dist_and_mask.flags.owndata
        addresses.add(batch.image.ctypes.data)
        for array in (batch.image, batch.prob, batch.dist_and_mask):
            array[...] = np.nan
    assert len(addresses) <= 4


def test_a_single_batch_takes_no_keyword_of_a_stream(feed):
    with pytest.raises(starfeed.ConfigError, match="rank is for a stream"):
        feed.batch(0, rank=1)


@linux_only
def test_single_batches_hold_no_descriptors_and_free_their_memory(config):
    with starfeed.local(config) as feed:
        feed.batch(0)
        gc.collect()
        slots, descriptors = slots_held_by(os.getpid()), len(os.listdir("/proc/self/fd"))
        kept = [feed.batch(i) for i in range(50)]
        assert len(os.listdir("/proc/self/fd")) < descriptors + 10
        assert slots_held_by(os.getpid()) <= slots + len(kept)
        del kept
        assert slots_held_by(os.getpid()) <= slots
        eventually(lambda: slots_held_by(feed.pid) == 0)


@linux_only
def test_clients_with_different_recipes_share_a_daemon(feed):
    def take(n_rays):
        with starfeed.connect([feed.address]) as connected:
            return [batch_bytes(batch) for batch in connected.stream(count=20, n_rays=n_rays)]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(take, [5, 6, 7, 8]))
    assert together == [take(n_rays) for n_rays in [5, 6, 7, 8]]


def test_validation_is_fixed_unaugmented_and_finite(feed, transport):
    stream = feed.stream(split="validation", transport=transport)
    assert len(stream) == 2
    batches = list(stream)
    assert [len(batch.image) for batch in batches] == [2, 1]
    assert [len(batch.dist_and_mask) for batch in batches] == [2, 1]
    plain = feed.stream(split="validation", augment=[])
    assert list(map(batch_bytes, stream)) == list(map(batch_bytes, plain))
    assert list(map(batch_bytes, stream)) == list(map(batch_bytes, batches))

    next(iter(stream))
    assert [batch.index for batch in stream] == [0, 1]

    longer = {"split": "validation", "validation_patches": 9}
    assert len(feed.stream(**longer)) == 5
    assert [b.index for b in feed.stream(rank=1, world_size=2, **longer)] == [1, 3]
    assert len(feed.stream(count=99, start=4, **longer)) == 1
    with pytest.raises(starfeed.ConfigError, match="index 5 is beyond"):
        feed.batch(5, **longer)


def test_only_a_finite_stream_has_a_length(feed):
    assert len(feed.stream(count=7)) == 7
    with pytest.raises(TypeError, match="no end"):
        len(feed.stream())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_ray": 8}, 'did you mean "n_rays"'),
        ({"grid": (3, 3)}, "grid must be powers of two"),
        ({"patch_size": [33, 48]}, "grid 2 does not divide patch_size 33x48"),
        ({"patch_size": [8, 8, 8]}, "patch_size must be 2 numbers"),
        ({"n_classes": 2}, "set data.classes"),
        ({"data": {"images": "/"}}, "not part of the recipe"),
        ({"seed": object()}, "seed cannot be sent"),
        ({"augment": [lambda x, y: (x, y)]}, "augment cannot be sent"),
        ({"batch_size": 1024, "patch_size": [4096, 4096]}, "lower batch_size"),
        ({"patch_size": [8192, 8192]}, "limits.patch_pixels"),
        ({"start": -1}, "start must be"),
        ({"count": 1.5}, "count must be"),
        ({"rank": 2, "world_size": 2}, "rank must be a whole number from 0 to 1"),
        ({"split": "val"}, "split must be 'train'.* 'validation' or 'test'"),
        ({"split": "test"}, "set data.test"),
        ({"transport": "tcp"}, "transport must be"),
        ({"start": 2**62}, "there is no batch"),
    ],
)
def test_a_bad_stream_is_refused_and_the_feed_goes_on(feed, expected, options, message):
    with pytest.raises(starfeed.ConfigError, match=message):
        next(feed.stream(**options))
    assert batch_bytes(feed.batch(0)) == expected[0]


@pytest.mark.parametrize("augmenter", [None, lambda x, y: (x, y)])
def test_a_stream_describes_its_arrays_and_rewinds(feed, augmenter):
    stream = feed.stream(3, with_labels=True, augmenter=augmenter)
    first, _ = next(stream), next(stream)
    assert stream.dtypes == {name: array.dtype.name for name, array in first.arrays.items()}
    assert (stream.split, stream.augmenter_seconds > 0) == ("train", bool(augmenter))
    stream.rewind()
    assert batch_bytes(next(stream)) == batch_bytes(first)
