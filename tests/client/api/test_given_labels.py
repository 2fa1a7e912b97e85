"""`feed.targets`, and streams with the user's own augmenter."""

import numpy as np
import pytest
from scipy import ndimage

import starfeed
from support.data import batch_bytes, blobs, write_pairs
from support.oracle import stardist_targets
from support.processes import linux_only

SHAPES = {2: (40, 48), 3: (12, 20, 24)}


def filled(mask):
    """With each object's holes. The objects must not be nested."""
    result = mask.copy()
    for id_ in np.unique(mask[mask > 0]):
        result[ndimage.binary_fill_holes(mask == id_) & (mask == 0)] = id_
    return result


def assert_like_stardist(targets, labels, recipe, classes=None):
    expected = stardist_targets(labels, recipe, classes)
    for ours, theirs in zip(targets, expected, strict=False):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert (targets[2] is None) == (len(expected) == 2)


@pytest.mark.parametrize("device", ["cpu", "opencl:cpu"])
@pytest.mark.parametrize(
    "recipe",
    [
        {"grid": [2, 2], "n_rays": 9},
        {"shape_completion": True, "completion_crop": 8, "n_classes": 3},
        {"grid": [1, 2, 2], "anisotropy": [2, 1, 1], "n_rays": 20, "n_classes": 3},
    ],
)
@linux_only
def test_targets_are_stardists(start, tmp_path, device, recipe):
    shape = SHAPES[len(recipe.get("grid", "YX"))]
    data = write_pairs(tmp_path, [blobs(shape, 9)]) | {"fill_holes": False}
    feed = start(data, [8] * len(shape), data_gen_device=device)
    labels = np.stack([blobs(shape, seed, ignored=True) for seed in range(3)]) * np.int64(10**10)
    classes = {id_: [1, 2, 3, None][i % 4] for i, id_ in enumerate(np.unique(labels))}
    whole = (
        feed.stream(count=0, **recipe | {"patch_size": shape, "n_classes": None}).recipe | recipe
    )
    for transport in ("shm", "grpc"):
        made = feed.targets(labels, classes, transport=transport, **recipe)
        for i, patch in enumerate(labels):
            one = feed.targets(patch, classes, transport=transport, **recipe)
            np.testing.assert_array_equal(one.dist, made.dist[i])
            assert_like_stardist(
                (one.prob, one.dist_and_mask, one.prob_class), patch, whole, classes
            )


def test_targets_stay_valid_and_few_calls_stay_open(feed):
    kept = [feed.targets(blobs((16, 16), seed)) for seed in range(12)]
    for size in range(2, 20, 2):
        assert feed.targets(np.ones((size, 4), bool)).prob.shape == (size // 2, 2, 1)
    assert len(feed._given._prefetchers) == 4
    for seed, targets in enumerate(kept):
        np.testing.assert_array_equal(targets.dist, feed.targets(blobs((16, 16), seed) * 1.0).dist)


def test_labels_beyond_grpcs_usual_message_size(feed):
    noise = np.random.default_rng(0).integers(0, 3, (1024, 1024))
    prob = feed.targets(noise, n_rays=3).prob[..., 0]
    np.testing.assert_array_equal(prob > 0, filled(noise)[::2, ::2] > 0)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (np.full((4, 4), 0.5), {}, "not whole ids"),
        (np.full((4, 4), np.nan), {}, "not whole ids"),
        (np.full((4, 4), 2**63, np.uint64), {}, "not whole ids"),
        (np.ones((2, 4, 4, 1)), {}, "without channels"),
        (np.ones((4, 5)), {}, "does not divide"),
        (np.ones((4, 4)), {"augment": ["flip"]}, "augment has no effect"),
        (np.ones((4, 4)), {"n_classes": 2}, "pass classes"),
        (np.ones((4, 4)), {"n_classes": 2, "classes": {2: 1}}, "lacks id 1"),
        (np.ones((4, 4)), {"n_classes": 2, "classes": 3}, "class 3, but n_classes is 2"),
        (np.ones((4, 4)), {"n_classes": 2, "classes": {1: "cell"}}, "use a number"),
        (np.ones((3, 4, 4)), {"classes": [1, 1]}, "2 items for 3 patches"),
    ],
)
def test_bad_labels(feed, labels, options, message):
    with pytest.raises(starfeed.Error, match=message):
        feed.targets(labels, **options)
    assert feed.targets(np.ones((4, 4))).prob.max() > 0


@pytest.fixture
def with_classes(start, tmp_path):
    masks = [blobs((60, 70), seed, ignored=True) for seed in range(3)]
    images = [np.random.default_rng(0).random((60, 70, 2))] * 3
    classes = [np.maximum(mask, 0) * (i + 1) % 4 for i, mask in enumerate(masks)]
    data = starfeed.write_dataset(tmp_path / "d", images, masks, classes)
    return start(data, [32, 32], n_classes=3, grid=[2, 2], augment=["rotate", "noise"])


@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {"dtype": "float16", "sampling": {"class_balance": 1}},
        {"dtype": "float16", "augment": [{"intensity": {"scale": 1000}}] * 2},
    ],
)
def test_an_idle_augmenter_changes_no_byte(with_classes, transport, recipe):
    options = {"count": 9, "rank": 1, "world_size": 2, "with_labels": True, **recipe}
    plain = with_classes.stream(**options)
    augmented = with_classes.stream(augmenter=lambda x, y: (x, y), transport=transport, **options)
    assert (augmented.recipe, augmented.shapes) == (plain.recipe, plain.shapes)
    assert augmented.state() == plain.state()
    assert list(map(batch_bytes, list(augmented))) == list(map(batch_bytes, plain))


@pytest.mark.parametrize("recipe", [{}, {"shape_completion": True, "completion_crop": 4}])
def test_targets_follow_the_augmenter(config, recipe):
    feed = starfeed.local(config, data={"fill_holes": False})  # As for StarDist's generator.

    def augmenter(x, y):
        assert (x.shape, x.dtype, y.dtype) == ((32, 48), np.float32, np.int32)
        return 2.0 * x[::-1], ndimage.shift(y[::-1], (0, 3), order=0)

    stream = feed.stream(augmenter=augmenter, with_labels=True, **recipe)
    batch, before = next(stream), feed.batch(0, with_labels=True)
    inner = np.s_[:, 4:-4, 4:-4] if recipe else np.s_[:]
    np.testing.assert_array_equal(batch.image, 2 * before.image[:, ::-1][inner])
    np.testing.assert_array_equal(batch.labels[..., 3:], before.labels[:, ::-1, :-3])
    for i, labels in enumerate(batch.labels):
        assert_like_stardist((batch.prob[i], batch.dist_and_mask[i], None), labels, stream.recipe)


def test_validation_is_not_augmented(feed):
    assert len(list(feed.stream(split="validation", augmenter=lambda x, y: 1 / 0))) == 2


@pytest.mark.parametrize(
    ("augmenter", "message"),
    [
        (lambda x, y: x, r"return \(x, y\)"),
        (lambda x, y: (x[1:], y[1:]), "have it keep them"),
        (lambda x, y: (x, y / 7), "nearest neighbour"),
        (lambda x, y: (x, y + 1000), r"\.npy has no id 1\d\d\d|has no id 999"),
        (lambda x, y: next(iter([])), "raised StopIteration"),
        (["flip"], "steps as augment"),
    ],
)
def test_bad_augmenters(with_classes, augmenter, message):
    with pytest.raises(starfeed.Error, match=message):
        next(with_classes.stream(augmenter=augmenter))


def test_an_augmenters_error_skips_no_batch(feed):
    calls = iter([0, 0, 0, KeyError("mine"), *[0] * 4])

    def augmenter(x, y):
        if error := next(calls):
            raise error
        return x, y

    stream = feed.stream(count=3, augmenter=augmenter)
    assert next(stream).index == 0
    with pytest.raises(KeyError, match="mine"):
        next(stream)
    assert [batch.index for batch in stream] == [1, 2]


def test_an_idle_augmenter_moves_no_window_under_shape_completion(with_classes):
    recipe = {"sampling": {"class_balance": 1}, "shape_completion": True, "completion_crop": 8}
    plain = with_classes.stream(count=9, **recipe)
    augmented = with_classes.stream(count=9, augmenter=lambda x, y: (x, y), **recipe)
    for expected, batch in zip(plain, augmented, strict=True):
        assert batch.sources == expected.sources
        np.testing.assert_array_equal(batch.image, expected.image)


def test_an_augmenter_escapes_no_check(feed, start, tmp_path):
    with pytest.raises(starfeed.ConfigError, match=r"set data\.classes"):
        feed.stream(augmenter=lambda x, y: (x, y), n_classes=2)
    with pytest.raises(starfeed.ConfigError, match="float16 ends at 65504, but the augmenter"):
        feed.batch(0, augmenter=lambda x, y: (x - 1e5, y), dtype="float16")
    mask = blobs((20, 20), 0)
    data = starfeed.write_dataset(tmp_path, [mask * 1e5], [mask]) | {"normalize": "none"}
    with pytest.raises(starfeed.ConfigError, match=r"float16 ends at 65504, but 000000\.npy"):
        start(data, [8, 8]).stream(augmenter=lambda x, y: (x, y), dtype="float16")
