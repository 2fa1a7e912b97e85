"""Holes stay holes, but in the arrays of the one target that needs them filled."""

import numpy as np
import pytest

from support.data import blobs, write_pairs

STARDIST = ["prob", "dist_and_mask", "prob_class"]
OTHERS = ["labels", "flows", "semantic", "weights", "foreground", "class_map"]


def rings(shape):
    """So many that their holes need wider codes than they do."""
    place = np.indices(shape) % 9
    cells = np.ravel_multi_index(np.indices(shape) // 9, [size // 9 + 1 for size in shape])
    is_hole = ((place > 2) & (place < 7)).all(axis=0)
    return ((cells + 1) * ((place > 0).all(axis=0) & ~is_hole)).astype(np.uint8)


@pytest.mark.parametrize(
    ("mask", "patch", "keys"),
    [
        (rings((95, 96)), [30, 32], {}),
        (rings((25, 26)), [40, 40], {"shape_completion": True, "completion_crop": 4}),
        (blobs((50, 60), 1, ignored=True), [40, 40], {"border": "ignore", "grid": [2, 2]}),
        (rings((18, 24, 25)), [10, 14, 14], {}),
    ],
)
def test_stardist_alone_fills_them_even_where_the_patch_cuts_one(
    start, tmp_path, mask, patch, keys
):
    data = write_pairs(tmp_path, [mask])
    keys = keys | {"targets": ["stardist", "cellpose", "unet"], "n_rays": 8, "n_classes": 1}
    keys |= {"augment": ["flip", {"rotate": {"p": 0.5}}], "foreground_prob": 0, "batch_size": 8}
    feeds = [
        start(data | fill, patch, **keys)
        for fill in ({}, *({"fill_holes": f} for f in (True, False)))
    ]
    unset, filled, kept = (feed.batch(0, with_labels=True).arrays for feed in feeds)
    assert (filled["labels"] != kept["labels"]).any()
    assert (filled["prob"] != kept["prob"]).any()
    for name in STARDIST:
        np.testing.assert_array_equal(unset[name], filled[name], name)
    for name in OTHERS:
        np.testing.assert_array_equal(unset[name], kept[name], name)
    np.testing.assert_array_equal(
        feeds[0].images("train")[1][0], np.maximum(mask, -1) if mask.min() < 0 else mask
    )


@pytest.mark.parametrize("keys", [{}, {"memory_limit": "2MiB"}])
def test_an_augmenter_that_keeps_the_labels_keeps_the_holes_that_are_cut(start, tmp_path, keys):
    data = write_pairs(tmp_path, [np.pad(rings((90, 90)), (0, 700))])
    steps = [{"paste_objects": {"p": 0.5}}, {"translate": {"amount": [-40, 40]}}]
    keys = keys | {"cache_dir": tmp_path / "cache", "n_rays": 4, "n_classes": 1, "augment": steps}
    feed = start(data, [20, 20], batch_size=16, **keys)
    plain, own = feed.batch(0), feed.batch(0, augmenter=lambda x, y: (2 * x, y))
    for name in STARDIST:
        np.testing.assert_array_equal(own.arrays[name], plain.arrays[name], name)


def test_pasted_and_given_labels_keep_their_holes(start, tmp_path):
    mask = np.pad(rings((9, 9)), (10, 40))
    steps = [{"paste_objects": {"count": 2}}]
    feed = start(write_pairs(tmp_path, [mask]), mask.shape, n_rays=4, augment=steps)
    for options in ({}, {"augmenter": lambda x, y: (x.T, y.T)}):
        batch = feed.batch(0, with_labels=True, batch_size=8, **options)
        is_apart = (batch.labels > 0).sum(axis=(1, 2)) == 3 * 48
        assert is_apart.sum() > 3
        assert ((batch.prob[is_apart] > 0).sum(axis=(1, 2, 3)) == 3 * 64).all()
