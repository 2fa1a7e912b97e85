"""What a window is drawn for is still in the patch after the warp."""

import numpy as np
import pytest

from support.data import RAW, write_pairs

WARPS = [
    "fluorescence",
    [{"scale": {"factor": [0.4, 2]}}, "shear", {"translate": {"amount": [-30, 30]}}],
    ["flip_rot90", {"translate": {"amount": 0.5}}, {"rotate": {"p": 0.5}}, "elastic"],
]
SHAPES = [((90, 100), (32, 40)), ((32, 32), (32, 32)), ((14, 40, 40), (8, 16, 16))]


@pytest.mark.parametrize("border", ["mirror", "ignore"])
@pytest.mark.parametrize(("shape", "patch"), SHAPES)
def test_a_pixel_in_a_corner_is_in_every_patch(start, tmp_path, shape, patch, border):
    mask = np.zeros(shape, np.int8)
    mask.flat[-1] = 1
    feed = start(write_pairs(tmp_path, [mask]) | RAW, patch, border=border, targets=[])
    for steps in WARPS:
        labels = feed.batch(0, augment=steps, foreground_prob=1, batch_size=100).labels
        seen = (labels > 0).reshape(100, -1)
        assert seen.any(axis=1).all(), steps
        assert len(set(seen.argmax(axis=1))) > 50


@pytest.mark.parametrize(("shape", "patch"), SHAPES)
def test_by_labelled_gives_no_patch_without_labels(start, tmp_path, shape, patch):
    mask = np.full(shape, -1, np.int8)
    mask[..., :2, :2] = 0
    keys = {"sampling": {"windows": "by_labelled"}, "targets": [], "batch_size": 100}
    feed = start(write_pairs(tmp_path, [mask]) | RAW, patch, **keys)
    for steps in WARPS:
        assert (feed.batch(0, augment=steps).labels == 0).reshape(100, -1).any(axis=1).all(), steps


@pytest.mark.parametrize(("shape", "patch"), SHAPES)
def test_class_balance_shows_all_of_its_object(start, tmp_path, shape, patch):
    mask = np.zeros(shape, np.uint8)
    mask[(slice(2, 5),) * len(shape)] = 1
    data = write_pairs(tmp_path, [mask], [mask.astype("f4")]) | RAW
    keys = {"sampling": {"class_balance": 1}, "targets": [], "batch_size": 100, "border": "ignore"}
    feed = start(data | {"classes": data["masks"]}, patch, n_classes=1, **keys)
    for steps in WARPS:
        assert (feed.batch(0, augment=steps).labels == 1).reshape(100, -1).any(axis=1).all(), steps
    # Interpolation keeps the sum of an object that is whole.
    sums = feed.batch(0, augment=["rotate"]).image.reshape(100, -1).sum(axis=1)
    assert sums.min() > 0.7 * mask.sum()
    assert np.median(sums) == pytest.approx(mask.sum(), rel=0.02)


def test_a_window_that_shows_its_object_stays(start, tmp_path):
    mask = np.zeros((64, 64), np.uint8)
    mask[28:36, 28:36] = 1
    feed = start(write_pairs(tmp_path, [mask]), mask.shape, foreground_prob=1, batch_size=50)
    assert {each.origin for each in feed.batch(0, augment=["rotate", "elastic"]).sources} == {
        (0, 0)
    }
