"""What is drawn, and how often. The seeds are fixed, so the statistical tests cannot flicker."""

from collections import Counter

import numpy as np
import pytest
import tifffile
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats

import starfeed
from support.data import RAW, UNLIKELY, assert_same_objects, blobs, window, write_pairs


def sources(feed, count, **recipe):
    return [source for batch in feed.stream(count=count, **recipe) for source in batch.sources]


def test_every_image_comes_once_per_pass(feed):
    passes = np.array([source.name for source in sources(feed, 70, batch_size=5)]).reshape(-1, 7)
    assert all(len(set(names)) == 7 for names in passes)
    assert len({tuple(names) for names in passes}) > 45


@pytest.mark.parametrize("foreground_prob", [0, 0.6, 1])
@pytest.mark.parametrize(("shape", "patch"), [((40, 70), (8, 16)), ((9, 20, 21), (4, 8, 8))])
def test_windows_are_uniform_over_foreground_or_over_all(
    start, tmp_path, shape, patch, foreground_prob
):
    mask = np.zeros(shape, np.int8)
    mask.flat[[0, mask.size // 2 + 31, mask.size // 2 + 33]] = 1
    mask.flat[-1] = -1
    holds = sliding_window_view(mask > 0, patch).any(axis=tuple(range(-len(patch), 0)))
    chances = foreground_prob * holds / holds.sum() + (1 - foreground_prob) / holds.size

    feed = start(write_pairs(tmp_path, [mask]), patch, n_rays=4, batch_size=1000)
    counts = np.zeros(holds.shape)
    for source in sources(feed, 40, foreground_prob=foreground_prob):
        counts[source.origin] += 1
    assert counts[chances == 0].sum() == 0
    assert stats.chisquare(counts[chances > 0], chances[chances > 0] * 40_000).pvalue > UNLIKELY


def test_an_empty_mask_is_sampled_everywhere(start, tmp_path):
    feed = start(write_pairs(tmp_path, [np.zeros((10, 10), np.uint8)]), [8, 8], foreground_prob=1)
    assert len({source.origin for source in sources(feed, 50)}) == 9
    assert not feed.batch(0).dist_and_mask.any()


@pytest.mark.parametrize("border", ["mirror", "ignore"])
@pytest.mark.parametrize("shape", [(5, 30), (1, 7), (2, 9, 20)])
def test_images_smaller_than_the_patch(start, tmp_path, shape, border):
    mask = blobs(shape, 0)
    image = np.random.default_rng(0).random(shape, np.float32)
    patch = [16] * len(shape)
    feed = start(write_pairs(tmp_path, [mask], [image]) | RAW, patch, border=border, batch_size=20)
    if border == "mirror":
        image, mask = np.pad(image, 16, "reflect"), np.pad(mask, 16, "reflect")
    else:
        image, mask = np.pad(image, 16), np.pad(mask, 16, constant_values=-1)
    batch = feed.batch(0, with_labels=True)
    for i, source in enumerate(batch.sources):
        assert shape[0] - 16 <= source.origin[0] <= 0
        origin = np.add(source.origin, 16)
        np.testing.assert_array_equal(batch.image[i, ..., 0], window(image, origin, patch))
        assert_same_objects(batch.labels[i], window(mask, origin, patch), mask)


@pytest.mark.parametrize(
    ("patch", "axes", "ways"), [((4, 6), "YX", 8), ((3, 4, 6), "YX", 8), ((3, 4, 6), "ZYX", 48)]
)
def test_flip_rot90_moves_real_pixels_in_every_way_alike(start, tmp_path, patch, axes, ways):
    shape = (9,) * len(patch)
    ids = np.arange(1, np.prod(shape) + 1, dtype=np.uint16).reshape(shape)
    steps = [{"flip_rot90": {"axes": axes}}]
    feed = start(write_pairs(tmp_path, [ids], [ids]) | RAW, patch, augment=steps, n_rays=4)
    batch = feed.batch(0, with_labels=True, batch_size=2400)
    np.testing.assert_array_equal(batch.image[..., 0], batch.labels)
    seen = Counter()
    for labels, source in zip(batch.labels, batch.sources, strict=True):
        assert labels.min() == ids[source.origin]
        strides = [np.unique(np.diff(labels, axis=axis)).item() for axis in range(len(patch))]
        seen[tuple(strides)] += 1
    assert len(seen) == ways
    assert stats.chisquare(list(seen.values())).pvalue > UNLIKELY


@pytest.fixture
def zeros_and_ones(start, tmp_path):
    image = np.tile(np.array([0, 1], np.uint8), (64, 32))
    return start(write_pairs(tmp_path, [image], [image]) | RAW, [64, 64], grid=[64, 64], n_rays=3)


def test_intensity_draws_scale_and_shift_per_sample(zeros_and_ones):
    steps = [{"intensity": {"scale": [0.5, 2], "shift": [-1, 0], "p": 0.75}}]
    image = zeros_and_ones.batch(0, augment=steps, batch_size=2000).image[:, 0, :, 0]
    shift, scale = image[:, 0], image[:, 1] - image[:, 0]
    applied = shift != 0
    assert (scale[~applied] == 1).all()
    assert stats.binomtest(applied.sum(), 2000, 0.75).pvalue > UNLIKELY
    assert stats.kstest(shift[applied], stats.uniform(-1, 1).cdf).pvalue > UNLIKELY
    assert stats.kstest(scale[applied], stats.uniform(0.5, 1.5).cdf).pvalue > UNLIKELY
    assert stats.pearsonr(shift[applied], scale[applied]).pvalue > UNLIKELY


def test_steps_apply_in_order(zeros_and_ones):
    steps = [{"intensity": {"shift": 1}}, {"intensity": {"scale": 3}}]
    assert zeros_and_ones.batch(0, augment=steps).image[0, 0, :2, 0].tolist() == [3, 6]


def test_noise_is_white_and_gaussian(zeros_and_ones):
    steps = [{"intensity": {"scale": 0}}, {"noise": {"sigma": 0.5}}]
    noise = zeros_and_ones.batch(0, augment=steps, batch_size=100).image.ravel()
    assert stats.kstest(noise, stats.norm(0, 0.5).cdf).pvalue > UNLIKELY
    for lag in (1, 16, 32, 48, 64, 64 * 64):
        for power in (1, 2):
            assert abs(np.corrcoef(noise[lag:] ** power, noise[:-lag] ** power)[0, 1]) < 0.007

    steps[1] = {"noise": {"sigma": [1, 3]}}
    sigmas = zeros_and_ones.batch(0, augment=steps, batch_size=300).image.std(axis=(1, 2, 3))
    assert stats.kstest(sigmas, stats.uniform(1, 2).cdf).pvalue > UNLIKELY


def test_the_split_is_disjoint_and_moves_only_with_split_seed(config):
    def split(**keys):
        with starfeed.local(config, **keys) as feed:
            held_out = {source.name for source in sources(feed, None, split="validation")}
            trained = {source.name for source in sources(feed, 7)}
        assert (len(trained), len(held_out), len(trained | held_out)) == (7, 3, 10)
        return held_out

    assert split(seed=5) == split()
    assert split(data={"split_seed": 1}) != split()


def test_validation_from_its_own_folders(start, tmp_path):
    train = write_pairs(tmp_path / "train", [blobs((20, 20), 0)])
    held_out = write_pairs(tmp_path / "val", [blobs((16, 16), 1)])
    feed = start(train | RAW | {"validation": held_out}, [16, 16])
    (batch,) = feed.stream(split="validation", with_labels=True)
    np.testing.assert_array_equal(batch.labels, [tifffile.imread(held_out["masks"] / "0.tif")])

    with pytest.raises(starfeed.ConfigError, match=r"set data\.validation"):
        start(train, [16, 16]).stream(split="validation")
    with pytest.raises(starfeed.ConfigError, match="no image for training"):
        start(train | {"validation": 0.5}, [16, 16])
