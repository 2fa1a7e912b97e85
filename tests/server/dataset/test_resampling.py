"""`data.diameter` and `data.pixel_size`, and `prepare` beside them."""

import numpy as np
import pytest
import tifffile

import starfeed
from support.data import RAW, batch_bytes, blobs, folders, write_pairs


def squares(shape, side):
    tiles = np.indices(shape) // side
    inside = (tiles % 2 == 1).all(axis=0)
    return np.where(inside, np.ravel_multi_index(tiles, shape), 0).astype(np.int32)


@pytest.mark.parametrize("shape", [(121, 160), (40, 50, 61)])
@pytest.mark.parametrize("diameter", [3, 8, 15])
def test_the_median_object_gets_the_diameter_and_prepare_follows(start, tmp_path, shape, diameter):
    mask = squares(shape, 10)
    data = write_pairs(tmp_path / "a", [mask]) | {"diameter": diameter}
    data["validation"] = write_pairs(tmp_path / "b", [squares(shape, 20)], [squares(shape, 20)])
    feed = start(data, [4] * len(shape), n_rays=4)
    np.testing.assert_allclose(feed.median_extents, diameter, atol=0.5)
    (image,), (labels,) = feed.images("train")
    assert (
        labels.shape
        == feed.images()[1][0].shape
        == tuple(int(s * diameter / 10 + 0.5) for s in shape)
    )
    nearest = [
        ((np.arange(n) + 0.5) * (s / n)).astype(int)
        for s, n in zip(shape, labels.shape, strict=True)
    ]
    np.testing.assert_array_equal(labels, mask[np.ix_(*nearest)])
    stored = tifffile.imread(tmp_path / "a/images/0.tif")
    np.testing.assert_allclose(feed.prepare(stored), image, atol=1e-5)


def test_shrinking_does_not_alias_and_moves_nothing(start, tmp_path):
    y, x = np.indices((300, 300))
    image = np.stack([(y + x) % 2, np.random.default_rng(0).normal(size=y.shape), y, x], -1)
    data = write_pairs(
        tmp_path, [squares(y.shape, 10)], [image.astype("f4")], photometric="minisblack"
    )
    feed = start(data | RAW | {"axes": "YXC", "diameter": 3}, [8, 8])
    board, noise, rows, columns = np.moveaxis(feed.images("train")[0][0][1:-1, 1:-1], -1, 0)
    assert np.abs(board - 0.5).max() < 0.05
    assert 0.3**2 / 1.5 < noise.var() < 0.3**2 * 1.5
    np.testing.assert_allclose(
        [rows, columns], (np.indices(rows.shape) + 1.5) / 0.3 - 0.5, atol=1e-3
    )


def write_with_pixel_sizes(root, sizes):
    for folder in folders(root).values():
        folder.mkdir()
    for i, size in enumerate(sizes):
        image = np.random.default_rng(i).integers(0, 999, (6, 40, 60), np.uint16)
        metadata = {"axes": "ZYX", "unit": "um", "spacing": 2}
        options = {"imagej": True, "resolution": (1 / size, 1 / size), "metadata": metadata}
        tifffile.imwrite(root / f"images/{i}.tif", image, **options)
        tifffile.imwrite(root / f"masks/{i}.tif", blobs(image.shape, i), photometric="minisblack")
    return folders(root)


def test_each_image_is_brought_to_the_pixel_size(start, tmp_path):
    data = write_with_pixel_sizes(tmp_path, [0.25, 1])
    feed = start(data | {"pixel_size": {"y": 0.5, "x": 0.5}}, [4, 8, 8], n_rays=4)
    images, _ = feed.images("train")
    assert [image.shape for image in images] == [(6, 20, 30), (6, 80, 120)]
    stored = tifffile.imread(tmp_path / "images/0.tif")
    np.testing.assert_allclose(feed.prepare(stored, pixel_size=0.25), images[0], atol=1e-5)
    with pytest.raises(starfeed.ConfigError, match="pass this image's as pixel_size"):
        feed.prepare(stored)
    with pytest.raises(starfeed.ConfigError, match="in micrometres"):
        feed.prepare(stored, pixel_size=250)
    feed = start(data | {"pixel_size": 1}, [4, 8, 8], n_rays=4)
    assert feed.prepare(stored, pixel_size=(2, 0.25, 0.25)).shape == (12, 10, 15)
    assert feed.images("train")[0][0].shape == (12, 10, 15)


def test_the_cache_gives_the_same_with_classes_and_ignored_pixels(start, tmp_path):
    mask = blobs((700, 800), 0, count=60, ignored=True)
    data = write_pairs(tmp_path, [mask]) | {
        "mask_kind": "labels",
        "diameter": 40,
        "validation": {"region": 0.3},
    }
    data["classes"] = write_pairs(tmp_path / "c", [np.where(mask > 0, 1 + mask % 3, 0)])["masks"]
    keys = {"n_classes": 3, "cache_dir": tmp_path / "cache", "batch_size": 12}
    held, cached = (start(data, [64, 64], memory_limit=m, **keys) for m in ("1GiB", "1MiB"))
    assert list((tmp_path / "cache/data").iterdir())
    batch = held.batch(0, with_labels=True)
    assert batch_bytes(cached.batch(0, with_labels=True)) == batch_bytes(batch)
    objects = batch.labels > 0
    np.testing.assert_array_equal(
        batch.prob_class.argmax(-1)[objects], 1 + batch.labels[objects] % 3
    )
    assert (batch.labels == -1).any()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pixel_size": 1}, r"0\.tif does not state its pixel size"),
        ({"diameter": 4000}, "by a factor of 400"),
        ({"diameter": 9, "pixel_size": 1}, "keep one of them"),
    ],
)
def test_what_is_refused(start, tmp_path, keys, message):
    with pytest.raises(starfeed.Error, match=message):
        start(write_pairs(tmp_path, [squares((40, 40), 10)]) | keys, [8, 8])
