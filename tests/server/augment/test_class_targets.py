"""`prob_class` and shape completion against StarDist, over both transports."""

import json

import numpy as np
import pytest
from scipy import ndimage

from support.data import RAW, blobs, feed_of, folders, public, write_pairs
from support.oracle import check_against_stardist


@pytest.mark.parametrize("dimensions", [2, 3])
def test_prob_class(start, tmp_path, dimensions):
    mask = blobs((70, 90) if dimensions == 2 else (14, 30, 40), 1, count=25, ignored=True)
    classes = {int(i): [1, 2, 3, 0, None][i % 5] for i in np.unique(mask[mask > 0])}
    (tmp_path / "classes.json").write_text(json.dumps({"0.tif": classes}))
    data = write_pairs(tmp_path, [mask]) | {
        "classes": tmp_path / "classes.json",
        "fill_holes": True,
    }
    feed = start(data, [8] * dimensions, n_classes=4, n_rays=8, augment=["flip_rot90", "rotate"])
    random = np.random.default_rng(0)
    sizes = [([32, 48], [2, 2]), ([256, 8], [8, 8])] if dimensions == 2 else []
    for _ in range(8):
        grid = 2 ** random.integers(0, 3, dimensions)
        sizes.append((grid * random.integers(1, 60 // dimensions // grid), grid))
    for seed, (patch, grid) in enumerate(sizes):
        border = ["mirror", "ignore"][seed % 2]
        check_against_stardist(feed, classes=classes, patch_size=patch, grid=grid, border=border)

    kinds = {tuple(row) for b in feed.stream(count=9) for row in b.prob_class.reshape(-1, 5)}
    assert len(kinds) == 7  # Background, three classes, class 0, no class, and ignored.
    for transport in ("shm", "grpc"):
        half = feed.batch(0, dtype="float16", transport=transport).prob_class
        assert half.tobytes() == feed.batch(0).prob_class.astype(np.float16).tobytes()


def test_the_last_row_has_its_class_where_stardists_has_none(start, tmp_path):
    feed = start(write_pairs(tmp_path, [np.ones((32, 48), np.uint8)]), [32, 48], grid=[2, 2])
    assert feed.batch(0).prob_class is None
    assert (feed.batch(0, n_classes=1).prob_class == [0, 1]).all()


def test_shape_completion(start, tmp_path):
    masks = [blobs((120, 130), seed, count=60, ignored=True) for seed in range(2)]
    masks = [np.where(ndimage.binary_erosion(m != 0, iterations=2), m, 0) for m in masks]
    masks.append(np.random.default_rng(0).integers(0, 4, (120, 130)))  # Winding pieces.
    feed = start(
        write_pairs(tmp_path, masks) | RAW, [64, 64], shape_completion=True, completion_crop=8
    )
    random = np.random.default_rng(0)
    for seed in range(10):
        grid = 2 ** random.integers(0, 3, 2)
        crop = int(4 * random.integers(0, 5))
        recipe = {
            "grid": grid,
            "patch_size": 2 * crop + 4 * random.integers(1, 20, 2),
            "n_rays": 12,
        }
        recipe |= {"augment": ["flip_rot90"], "n_classes": 1 if seed % 2 else None}
        check_against_stardist(feed, seed=seed, completion_crop=crop, **recipe)

    for transport in ("shm", "grpc"):
        whole = feed.batch(0, shape_completion=False, with_labels=True, augment=["noise"])
        batch = feed.batch(0, with_labels=True, augment=["noise"], transport=transport)
        np.testing.assert_array_equal(batch.image, whole.image[:, 8:-8, 8:-8])
        np.testing.assert_array_equal(batch.labels, whole.labels)
        assert 0 < (batch.dist_mask > 0).sum() < (batch.prob > 0).sum()
        half = feed.batch(0, augment=["noise"], transport=transport, dtype="float16")
        for name in ("image", "dist_and_mask"):
            assert getattr(half, name).tobytes() == getattr(batch, name).astype("f2").tobytes()


def test_shape_completion_of_real_nuclei_and_long_rays(start, tmp_path):
    mask = np.pad(np.ones((40, 400), np.uint8), 4)
    keys = {"shape_completion": True, "grid": [2, 2], "batch_size": 2}
    feed = start(write_pairs(tmp_path, [mask]), mask.shape, completion_crop=8, n_rays=8, **keys)
    assert check_against_stardist(feed) > 255
    feed = start(folders(public("dsb2018_fluo/train")), [256, 256], augment=["flip_rot90"], **keys)
    assert check_against_stardist(feed, 3) > 10


@pytest.mark.parametrize("border", ["mirror", "ignore"])
@pytest.mark.parametrize("spare_ids", [0, 200])
def test_a_piece_that_the_source_cuts_is_cleared_wherever_it_lands(
    start, tmp_path, border, spare_ids
):
    mask = np.zeros((40, 44), np.int16)
    mask[1, 1:-1:2][: spare_ids // 10] = 1
    mask[2:12, 2:22].flat[:spare_ids] = np.arange(10, 10 + spare_ids)  # So that codes pass 255.
    mask[20:30, :8] = mask[22:28, 30:36] = 5  # One object, of a cut piece and a whole one.
    mask[33:39, 20:26] = 6  # One pixel from the edge.
    mask[13:19, 36:43] = mask[15, 43] = 7  # Cut by one pixel, which a warp may skip.
    pieces = mask.astype(np.float32)
    pieces[22:28, 30:36] = 8
    keys = {"shape_completion": True, "completion_crop": 4, "border": border, "batch_size": 8}
    feed = feed_of(start, tmp_path, pieces[..., None], mask, [90, 90], **keys)
    steps = [{"rotate": {"p": 0.7}}, {"scale": {"factor": [0.5, 1]}}, {"elastic": {"amount": 2}}]
    kept = 0
    for batch in (feed.batch(0, augment=each, with_labels=True) for each in ([], steps)):
        for image, labels, weights in zip(batch.image, batch.labels, batch.dist_mask, strict=True):
            image, weights = image[..., 0], weights[..., 0]
            assert not weights[
                (labels[4:-4, 4:-4] == 7) | ((image == 5) & (labels[4:-4, 4:-4] == 5))
            ].any()
            for label, value in ((5, 8), (6, 6)):
                found, _ = ndimage.label(labels == label, np.ones((3, 3)))
                at_edge = np.isin(found, [found[0], found[-1], found[:, 0], found[:, -1]])
                whole = (image == value) & ((found > 0) & ~at_edge)[4:-4, 4:-4]
                assert weights[whole].all()
                kept += whole.sum()
    assert kept > 500
