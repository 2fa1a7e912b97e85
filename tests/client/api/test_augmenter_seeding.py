"""An augmenter's random numbers depend on the seed and the sample, wherever it runs."""

import itertools
import queue
import random
import secrets

import numpy as np
import pytest

from support.data import batch_bytes
from support.processes import PATIENCE


@pytest.fixture
def new_augmenter(tmp_path, monkeypatch):
    """Makes one as a new run of a seeded script would. Its images' last rows show its numbers."""
    (tmp_path / "own_module.py").write_text(
        "import numpy as np\nrng = np.random.default_rng()\ndef sample(): return rng.random()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import own_module

    class Lazy:
        rng = None

        def sample(self):
            self.rng = self.rng or np.random.default_rng(0)
            return self.rng.random()

    def make():
        np.random.seed(0), random.seed(0)
        new, old, plain = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
        held = {"deep": [np.random.default_rng(0), np.random.RandomState(np.random.PCG64(0))]}
        lazy, bound = Lazy(), np.random.rand

        def augmenter(x, y):
            samplers = [np.random.rand, random.random, new.random, old.rand, plain.random, bound]
            samplers += [held["deep"][0].random, held["deep"][1].rand]
            samplers += [own_module.sample, lazy.sample]
            x[0, :10] = [sample() for sample in samplers]
            secrets.randbits(1)  # Its generator cannot be seeded.
            return x[::-1], y[::-1]

        return augmenter

    return make


def test_every_generator_is_seeded_for_each_sample(feed, new_augmenter):
    def batches(**options):
        options = {"count": 6, "with_labels": True} | options
        return list(feed.stream(augmenter=new_augmenter(), **options))

    one = batches()
    for workers in (2, 3):
        assert list(map(batch_bytes, batches(workers=workers))) == list(map(batch_bytes, one))
    assert batch_bytes(batches(workers="auto", start=4, count=1)[0]) == batch_bytes(one[4])
    single = feed.batch(3, with_labels=True, augmenter=new_augmenter())
    assert batch_bytes(single) == batch_bytes(one[3])
    sampled = np.array([batch.image[:, -1, :10] for batch in one + batches(seed=1)])
    assert len(np.unique(sampled)) == sampled.size
    flipped = feed.batch(5, with_labels=True, augmenter=lambda x, y: (x[::-1], y[::-1]))
    np.testing.assert_array_equal(one[5].dist_and_mask, flipped.dist_and_mask)
    np.testing.assert_array_equal(one[5].labels, flipped.labels)


def test_ranks_and_resumes_sample_as_one_unbroken_stream(feed, new_augmenter):
    state, seen = feed.stream().state(), []
    for size, steps in np.random.default_rng(0).integers(1, 4, (4, 2)):
        ranks = [
            feed.stream(count=steps, resume=state, rank=r, world_size=size, augmenter=augmenter)
            for r, augmenter in enumerate([new_augmenter() for _ in range(size)])
        ]
        seen += [batch_bytes(next(stream)) for _ in range(steps) for stream in ranks]
        state = ranks[0].state()
    assert seen == list(map(batch_bytes, feed.stream(count=len(seen), augmenter=new_augmenter())))


def test_the_programs_generators_are_left_as_they_were(feed):
    rng = np.random.default_rng(1)
    np.random.seed(1), random.seed(1)

    def augmenter(x, y):
        return x + rng.random() + np.random.randn() + random.gauss(0, 1), y

    feed.batch(0, augmenter=augmenter)
    list(feed.stream(count=2, augmenter=augmenter))
    assert rng.random() == np.random.default_rng(1).random()
    assert np.random.randn() == np.random.RandomState(1).randn()
    assert random.gauss(0, 1) == random.Random(1).gauss(0, 1)


def test_the_trainer_may_sample_during_a_call_from_what_the_augmenter_does_not_use(feed):
    calls, entered, proceed = itertools.count(), queue.SimpleQueue(), queue.SimpleQueue()
    rng = np.random.default_rng()

    def augmenter(x, y):
        if next(calls) == 2:
            entered.put(None)
            proceed.get(timeout=PATIENCE)
        return x + rng.uniform(), y

    np.random.seed(1), random.seed(1)
    with feed.stream(count=2, augmenter=augmenter) as stream:
        next(stream)
        entered.get(timeout=PATIENCE)
        sampled = np.random.rand(), random.random()
        proceed.put(None)
    assert sampled == (np.random.RandomState(1).rand(), random.Random(1).random())


def rarely_and_by_a_local_import(x, y):
    from random import uniform

    return x * 0 + (uniform(1, 2) if np.random.rand() < 0.3 else 0), y


def by_a_name_in_a_string(x, y):
    return x * 0 + eval("__import__('random').random()"), y


def by_opencv(x, y):
    import cv2

    return cv2.randu(x, 0, 1), y


def with_augmend():
    augmend = pytest.importorskip("augmend")
    steps = augmend.Augmend()
    steps.add([augmend.FlipRot90(axis=(0, 1))] * 2)
    steps.add([augmend.AdditiveNoise(0.1), augmend.Identity()], probability=0.9)
    return lambda x, y: steps([x, y])


def with_albumentations():
    package = pytest.importorskip("albumentations")
    steps = package.Compose([package.Rotate(p=0.9), package.GaussNoise(p=0.9)], seed=0)

    def augmenter(x, y):
        result = steps(image=x.clip(0, 1), mask=y)
        return result["image"], result["mask"]

    return augmenter


def with_scipy():
    from scipy import ndimage, stats

    return lambda x, y: (ndimage.gaussian_filter(x, stats.uniform.rvs()), y)


@pytest.mark.parametrize(
    "make",
    [
        lambda: rarely_and_by_a_local_import,
        lambda: by_a_name_in_a_string,
        lambda: pytest.importorskip("cv2") and by_opencv,
        with_augmend,
        pytest.param(with_albumentations, marks=pytest.mark.slow),
        pytest.param(with_scipy, marks=pytest.mark.slow),
    ],
)
def test_other_ways_to_sample(feed, make, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # Its import would ask the internet.

    def images(start, **options):
        stream = feed.stream(start, 8 - start, augmenter=make(), patch_size=[32, 32], **options)
        return np.concatenate([batch.image for batch in stream])

    whole = images(0)
    np.testing.assert_array_equal(images(3), whole[6:])
    np.testing.assert_array_equal(images(0, workers=2), whole)
    assert len({image.tobytes() for image in whole}) > 2


def test_an_augmenter_may_read_another_augmented_stream(feed):
    with feed.stream(augmenter=lambda x, y: (x * 0 + 2, y)) as inner:
        outer = feed.stream(count=2, augmenter=lambda x, y: (next(inner).image[0], y))
        assert [batch.image.mean() for batch in outer] == [2, 2]
