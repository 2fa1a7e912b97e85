"""`starfeed.decode.cellpose`, and the outlines of what a decoder finds."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.draw import polygon2mask
from stardist.matching import matching

import starfeed
from support.cells import balls


def targets_of(mask):
    with starfeed.local({"synthetic": 1, "patch_size": mask.shape}) as feed:
        return feed.targets(mask, targets=["cellpose"])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [(160, 192), (24, 48, 56)])
def test_a_batchs_own_targets_give_its_labels_and_classes(shape, seed):
    targets = targets_of(mask := balls(shape, 40, 11, seed=seed))
    found = starfeed.decode.cellpose(
        targets.flows, targets.foreground, prob_class=np.eye(4)[1 + mask % 3]
    )
    assert matching(mask, found.labels, thresh=0.95).f1 == 1
    numbers = np.arange(1, len(found) + 1)
    np.testing.assert_allclose(
        found.centres, ndimage.center_of_mass(mask > 0, found.labels, numbers)
    )
    np.testing.assert_array_equal(
        found.classes, ndimage.median(1 + mask % 3, found.labels, numbers)
    )
    np.testing.assert_array_equal(found.areas, np.bincount(found.labels.ravel())[1:])
    assert (found.scores == 1).all()


def test_long_cells_and_weak_flows():
    flows, foreground = np.zeros((9, 1500, 2)), np.zeros((9, 1500))
    for (y, x), size, strength in ((2, 700), (2, 700), 1), ((7, 8), (1, 8), 0.08):
        window = tuple(slice(at - by, at + by + 1) for at, by in zip((y, x), size, strict=True))
        way = np.subtract((y, x), np.moveaxis(np.mgrid[window], 0, -1))
        flows[window], foreground[window] = strength * np.sign(way) / 1.4, 1
    found = starfeed.decode.cellpose(flows, foreground)
    np.testing.assert_array_equal(found.labels, ndimage.label(foreground)[0])
    assert len(starfeed.decode.cellpose(flows, foreground, min_size=100)) == 1
    assert not starfeed.decode.cellpose(flows, foreground / 3).labels.any()


@pytest.mark.parametrize("centre", [(6, 6), (6.5, 6), (6.5, 6.5), (6.5, 6.5, 6.5)])
def test_a_small_cell_wherever_its_centre_lies(centre):
    way = np.subtract(centre, np.moveaxis(np.indices([13] * len(centre)), 0, -1))
    length = np.linalg.norm(way, axis=-1, keepdims=True)
    is_inside = length[..., 0] < 2.4
    found = starfeed.decode.cellpose(way / np.maximum(length, 1), is_inside)
    np.testing.assert_array_equal(found.labels, is_inside)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Sparse invariant")
@pytest.mark.parametrize("shape", [(320, 384), (24, 64, 64)])
def test_it_agrees_with_cellpose(shape):
    from cellpose import dynamics

    targets = targets_of(balls(shape, 150, 14))
    noise = np.random.default_rng(0).normal(0, 0.4, targets.flows.shape)
    flows, foreground = (
        ndimage.gaussian_filter(each, 1, axes=range(len(shape))).astype("f4")
        for each in (targets.flows + noise, targets.foreground[..., 0])
    )
    theirs = dynamics.compute_masks(
        5 * np.moveaxis(flows, -1, 0), foreground - 0.5, flow_threshold=0, min_size=15
    )
    assert matching(theirs, starfeed.decode.cellpose(flows, foreground).labels, 0.75).f1 > 0.98


@pytest.mark.parametrize("shape", [(120, 130), (1, 300), (9, 40, 40), (1, 1, 1)])
def test_any_flows_give_the_same_on_any_threads(shape):
    random = np.random.default_rng(0)
    flows = ndimage.gaussian_filter(random.normal(0, 4, (*shape, len(shape))), 2).clip(-1, 1)
    foreground = random.random(shape)
    one, many = (
        starfeed.decode.cellpose(flows, foreground, prob_thresh=0.1, threads=count)
        for count in (1, 5)
    )
    np.testing.assert_array_equal(one.labels, many.labels)
    assert one.labels.max() == len(one)
    assert not one.labels[foreground <= 0.1].any()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(14, 17), (3, 8, 9)])
def test_outlines_hold_exactly_their_objects_pixels(shape, seed):
    labels = np.random.default_rng(seed).choice(3, shape, p=[0.15, 0.7, 0.15])
    objects = starfeed.decode.Objects(labels, np.ones(2), None, None)
    for label, rings in enumerate(objects.outlines, 1):
        painted = np.zeros(shape, int)
        for ring in rings:
            *z, y, x = ring.T
            turn = np.sign(x @ np.roll(y, -1) - y @ np.roll(x, -1)).astype(int)
            painted[tuple(int(v[0]) for v in z)] += turn * polygon2mask(shape[-2:], ring[:, -2:])
        np.testing.assert_array_equal(painted, labels == label)


@pytest.mark.parametrize(
    ("flows", "foreground", "message"),
    [
        (np.ones((2, 8, 8)), np.ones((8, 8)), "as Y, X, 2"),
        (np.ones((1, 8, 8, 2)), np.ones((1, 8, 8, 1)), "as Y, X, 2"),
        (np.ones((8, 8, 2)), np.ones((4, 4)), "those of one image"),
        (np.full((8, 8, 2), 3.5), np.ones((8, 8)), "by 5"),
        (np.full((8, 8, 2), np.inf), np.ones((8, 8)), "flows has NaN or infinite"),
        (np.ones((8, 8, 2)), np.full((8, 8), -6), "the sigmoid"),
        ([["a"]], np.ones((8, 8)), "array of numbers"),
    ],
)
def test_bad_arrays(flows, foreground, message):
    with pytest.raises(starfeed.DataError, match=message):
        starfeed.decode.cellpose(flows, foreground)
