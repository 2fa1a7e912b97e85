"""The steps that go by the objects: their size, their brightness, and pasting more."""

import numpy as np
import pytest
from scipy import ndimage

import starfeed
from support.data import RAW, batch_bytes, blobs, feed_of, window, write_pairs
from support.oracle import check_against_stardist


def boxes(shape, side, step, first_id=1):
    mask = np.zeros(shape, np.int64)
    corners = np.stack(np.meshgrid(*(range(2, size - side - 1, step) for size in shape)), -1)
    for number, corner in enumerate(corners.reshape(-1, len(shape)), first_id):
        window(mask, corner, [side] * len(shape))[...] = number
    return mask


@pytest.fixture(params=[2, 3])
def pasting(request, start, tmp_path):
    """Image 0 has dark objects of class 1. Only image 1 has whole ones, bright and of class 2."""
    shape = (16, 30, 30)[-request.param :]
    target = np.zeros(shape, np.int64)
    target[..., :6, :] = -1
    target[..., 12:15, :9], target[..., 20:, 18:24] = 7, 2**63 - 1
    masks = [target, boxes(shape, 5, 9)]
    data = write_pairs(tmp_path, masks, [np.full(shape, v, "f4") for v in (0, 9)]) | RAW
    classes = [(mask > 0) * own for own, mask in enumerate(masks, 1)]
    data["classes"] = write_pairs(tmp_path / "c", classes)["masks"]
    steps = [{"paste_objects": {"count": [3, 6]}}]
    return start(data, shape, n_rays=4, n_classes=2, batch_size=20, augment=steps), target


def test_a_pasted_object_brings_its_pixels_and_class_and_a_new_id(pasting):
    feed, target = pasting
    batch = feed.batch(0, with_labels=True)
    own = [i for i, source in enumerate(batch.sources) if source.name == "0.tif"]
    assert len(own) == 10
    counts = set()
    for labels, image, classes in zip(
        batch.labels[own], batch.image[own, ..., 0], batch.prob_class[own], strict=True
    ):
        pasted = ~np.isin(labels, np.unique(target))
        counts.add(len(np.unique(labels[pasted])))
        np.testing.assert_array_equal(labels[~pasted], target[~pasted])
        assert not (pasted & (target < 0)).any()
        assert not image[target < 0].any()
        for each in np.unique(labels[labels > 0]):
            whole = (target == each).sum() or 5**target.ndim
            assert (labels == each).sum() >= whole / 2
        np.testing.assert_array_equal(classes.argmax(-1)[labels > 0], 1 + pasted[labels > 0])
        square = np.ones([1, 3, 3][-target.ndim :], bool)
        assert image[pasted].min() >= 6 - 1e-5
        assert image.max() == pytest.approx(9)
        np.testing.assert_array_equal(image > 0, ndimage.binary_dilation(pasted, square))
    assert counts <= {3, 4, 5, 6}
    assert len(counts) > 2
    assert {source.origin for source in batch.sources} == {(0,) * target.ndim}


def test_an_augmenter_keeps_the_classes_of_pasted_objects(pasting):
    feed, _ = pasting
    assert batch_bytes(feed.batch(1, augmenter=lambda x, y: (x, y))) == batch_bytes(feed.batch(1))


def test_the_targets_are_those_of_the_changed_labels(start, tmp_path):
    data = write_pairs(tmp_path, [blobs((70, 80), seed, 30, ignored=True) for seed in range(3)])
    steps = ["rotate", "paste_objects", "object_intensity", "elastic"]
    feed = start(data | {"fill_holes": True}, [40, 48], n_rays=8, augment=steps)
    check_against_stardist(feed, count=2)


def test_a_step_that_changes_nothing_gives_the_plain_batch(start, tmp_path):
    data = write_pairs(tmp_path, [blobs((300, 400), 0, 90, ignored=True)])
    keys = {"shape_completion": True, "completion_crop": 4, "batch_size": 30, "with_labels": True}
    plain = start(data, [40, 40], n_rays=4).batch(0, augment=["flip_rot90"], **keys)
    steps = ["flip_rot90", {"object_intensity": {"share": 0}}]
    for limit in ("1GiB", "1MiB"):
        batch = start(data, [40, 40], n_rays=4, memory_limit=limit).batch(0, augment=steps, **keys)
        assert batch.sources == plain.sources
        for name, array in plain.arrays.items():
            np.testing.assert_allclose(batch.arrays[name], array, atol=1e-6, err_msg=name)


def test_object_intensity(start, tmp_path):
    mask = boxes((200, 200), 3, 5)
    feed = feed_of(start, tmp_path, np.ones((200, 200, 2)), mask, mask.shape, batch_size=1)
    step = {"scale": [1.2, 1.7], "share": 0.4, "channels": [1]}
    image = feed.batch(0, augment=[{"object_intensity": step}]).image[0]
    assert (image[..., 0] == 1).all()
    assert (image[mask == 0] == 1).all()
    ids = np.arange(1, mask.max() + 1)
    factors = ndimage.maximum(image[..., 1], mask, ids)
    np.testing.assert_array_equal(factors, ndimage.minimum(image[..., 1], mask, ids))
    assert (factors != 1).mean() == pytest.approx(0.4, abs=0.04)
    np.testing.assert_allclose(
        np.quantile(factors[factors != 1], [0, 0.5, 1]), [1.2, 1.45, 1.7], atol=0.03
    )


def test_scale_brings_every_image_to_the_diameter(start, tmp_path):
    data = write_pairs(tmp_path, [boxes((200, 200), side, 2 * side) for side in (4, 24)])
    steps = [{"scale": {"diameter": 12}}]
    feed = start(data, [60, 60], n_rays=4, border="ignore", augment=steps)
    for labels in feed.batch(0, with_labels=True).labels:
        assert np.bincount(labels[labels > 0]).max() == 144


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["paste_objects"], "nothing to paste"),
        (["noise", "object_intensity"], "list all object steps first"),
        ([{"one_of": ["paste_objects"]}], "is an object step"),
        ([{"scale": {"diameter": 9, "factor": 2}}], "cannot go with diameter"),
        ([{"noise": {"sigma": {"log": [0, 1]}}}], "must be above 0"),
        (["shuffle_channels"], "needs two channels"),
        ("histology", "needs red, green and blue"),
        ("fluorescent", "auto, fluorescence, histology, phase_contrast, or a list"),
    ],
)
def test_what_is_refused(start, tmp_path, steps, message):
    with pytest.raises(starfeed.ConfigError, match=message):
        start(write_pairs(tmp_path, [np.ones((9, 9), "u1")]), [8, 8], augment=steps)
