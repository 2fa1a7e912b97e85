"""Classes, regions, planes and slides."""

import gzip
import json
import os
import zlib

import numpy as np
import pytest
import scipy.stats
import tifffile
import zarr

from support.data import RAW, UNLIKELY
from support.outlines import box, feature, loaded, noise, painted, report, roi, save, save_rois


def test_the_smaller_wins_and_points_are_counted():
    save("a.tif", noise(32, 32))
    parts = {"type": "MultiPolygon", "coordinates": [[box(20, 20, 4)], [box(-2, 26, 4)]]}
    point = {"type": "Point", "coordinates": [3, 3]}
    features = [feature(box(4, 4, 3)), feature(box(2, 2, 10)), {"geometry": point}, parts]
    save("a.geojson", {"type": "FeatureCollection", "features": features})
    expected = painted((32, 32), (2, 2, 2, 10), (1, 4, 4, 3), (4, 20, 20, 4))
    expected[26:30, :2] = 4
    np.testing.assert_array_equal(loaded()[0].mask, expected)
    assert {"overlaps": 1, "skipped_outlines": 1}.items() <= report()["data"].items()


def test_classes_by_name(start):
    save("a.tif", noise(32, 32))
    kinds = ["Immune", "tumour", "fat", None, "Ignore*"]
    features = [feature(box(6 * i, 2, 4), kind=kind) for i, kind in enumerate(kinds)]
    features.append(feature(box(2, 9, 4), classification={"names": ["tumour", "positive"]}))
    save("a.geojson", features)
    names = ["tumour", "immune", "tumour: positive"]
    (each,) = loaded(class_names=names)
    assert each.classes == {1: 2, 2: 1, 4: -1, 6: 3}
    assert list(each.mask[3, ::6]) == [1, 2, -1, 4, -1, 0]
    told = report(class_names=names)
    assert told["data"]["classes"] == {"none": 1} | dict.fromkeys(names, 1)
    assert "does not list fat (1)" in told["warnings"][0]

    feed = start({"images": os.getcwd(), "masks": os.getcwd(), "class_names": names}, [32, 32])
    assert feed.class_names == tuple(feed.preparation["class_names"]) == tuple(names)
    assert feed.batch(0).prob_class.shape[-1] == 4
    with feed.stream(count=1, n_classes=None) as stream:
        assert "prob_class" not in next(iter(stream)).arrays


def test_qupaths_cells_and_its_nan():
    save("a.tif", noise(32, 32))
    cell = feature(box(2, 2, 12), name="NaN \\", measurements={"a": np.nan, "b": -np.inf})
    cell["nucleusGeometry"] = feature(box(5, 5, 4))["geometry"]
    save("a.tif.geojson.gz", gzip.compress(json.dumps([cell]).encode("utf-8-sig")))
    assert (loaded()[0].mask.sum(), loaded(cell_part="nucleus")[0].mask.sum()) == (144, 16)
    assert report()["data"]["outlines"] == {"NaN \\": 1}


@pytest.mark.parametrize("memory_limit", ["1GiB", "1MiB"])
def test_outside_the_regions_all_is_ignored(memory_limit):
    save("a.tif", noise(600, 600))
    rois = [roi(0, 0, 20, name="Training"), roi(4, 4, 5), roi(18, 2, 5), roi(25, 25, 5)]
    save_rois("a_RoiSet.zip", rois)
    expected = painted((600, 600), fill=-1)
    expected[:20, :20] = painted((20, 20), (2, 4, 4, 5), (3, 18, 2, 5))
    np.testing.assert_array_equal(loaded(2, memory_limit, regions="training")[0].mask, expected)


@pytest.mark.parametrize("foreground_prob", [0, 1])
def test_windows_come_by_their_labelled_share(start, foreground_prob):
    save("a.tif", noise(40, 80))
    regions = [feature(box(0, 0, 9), kind="R"), feature(box(58, 28, 12, 6), kind="R")]
    save("a.geojson", [*regions, feature(box(1, 1, 3)), feature(box(62, 30, 2))])
    data = {"images": os.getcwd(), "masks": os.getcwd(), "regions": "R"}
    feed = start(data, [16, 16], batch_size=4096, foreground_prob=foreground_prob, n_rays=3)
    windows = np.lib.stride_tricks.sliding_window_view(feed.images("train")[1][0], (16, 16))
    weights = (windows >= 0).sum((2, 3)) * ((windows > 0).any((2, 3)) | (not foreground_prob))
    counts = np.zeros(weights.shape)
    for index in range(4):
        np.add.at(counts, tuple(np.transpose([s.origin for s in feed.batch(index).sources])), 1)
    assert not counts[weights == 0].any()
    expected = weights[weights > 0] / weights.sum() * counts.sum()
    assert scipy.stats.chisquare(counts[weights > 0], expected).pvalue > UNLIKELY
    with feed.stream(count=1, sampling={"windows": "uniform"}, foreground_prob=0) as stream:
        assert any(weights[source.origin] == 0 for source in next(iter(stream)).sources)


@pytest.mark.parametrize("place", ["position", "name", "hyperstack"])
def test_rois_on_planes(place):
    def on(z, left, **fields):
        return roi(left, 2, 4, **fields | {
            "position": {"position": 2 * z + 2},
            "name": {"name": f"{2 * z + 1:04}-0004-{left:04}", "group": left},
            "hyperstack": {"z_position": z + 1, "c_position": 2},
        }[place])  # fmt: skip

    save("a.tif", noise(6, 2, 16, 16), imagej=True, metadata={"axes": "ZCYX"})
    save_rois("RoiSet.zip", [on(1, 2, name="x"), on(2, 9, name="y"), on(2, 2, name="x")])
    expected = np.zeros((6, 16, 16), int)
    expected[1:3, 2:6, 2:6], expected[2, 2:6, 9:13] = 1, 2
    (volume,) = loaded(3)
    np.testing.assert_array_equal(volume.mask, expected)
    np.testing.assert_array_equal(volume.image, noise(6, 2, 16, 16).transpose(0, 2, 3, 1))
    planes = loaded(2)
    np.testing.assert_array_equal([each.mask > 0 for each in planes], expected[1:3] > 0)
    np.testing.assert_array_equal([each.image for each in planes], volume.image[1:3])


def test_folders_of_rois():
    for name in "ab":
        save(f"images/{name}.tif", noise(2, 16, 16))
        for i in range(2):
            save(f"rois/{name}/{i}.roi", roi(6 * i, 2, 4))
    here = os.getcwd()
    for images, masks in [("images", "rois"), ("images/a.tif", "rois/a"), ("images", "rois/*")]:
        each = loaded(images=f"{here}/{images}", masks=f"{here}/{masks}")[0]
        np.testing.assert_array_equal(each.mask, painted((16, 16), (1, 0, 2, 4), (2, 6, 2, 4)))
        assert each.image.shape == (16, 16, 2)


def test_label_images_win_over_the_files_beside_them():
    save("a.tif", noise(16, 16))
    save("a_masks.tif", mask := painted((16, 16), (7, 1, 1, 5)).astype("u1"))
    save("a.geojson", [feature(box(1, 1, 5))])
    for name in ("a.mat", "a.nii", "b.mrc"):
        save(name, b"not read")
    np.testing.assert_array_equal(loaded()[0].mask, mask)


def save_slide(kind, side, corners):
    """Only the tiles at `corners` can be read."""
    tile = np.stack([noise(256, 256) // (c + 1) for c in range(3)], axis=-1)
    if kind == "zarr":
        array = zarr.create_array("a.zarr", shape=(side, side, 3), chunks=tile.shape, dtype="u1")
        save("a.zarr/c/100/100/0", b"damaged")
        for y, x in corners:
            array[y : y + 256, x : x + 256] = tile
        return tile
    places = range(0, side, 256)
    tiles = (
        zlib.compress(tile) if (y, x) in corners else b"damaged" for y in places for x in places
    )
    options = {"tile": (256, 256), "compression": "zlib", "photometric": "rgb", "metadata": None}
    with tifffile.TiffWriter("a.svs") as file:
        described = {"description": "Aperio Image Library|AppMag = 40|MPP = 0.25"}
        file.write(tiles, shape=(side, side, 3), dtype="u1", **options | described)
        file.write(noise(40, 70, 3), metadata=None)
    return tile


@pytest.mark.parametrize("kind", ["svs", "zarr"])
def test_a_slide_is_read_only_in_its_regions(start, kind):
    far = 156 * 256
    tile = save_slide(kind, 50_000, {(0, 256), (0, 512), (far, far)})
    shapes = [box(400, 10, 200, 100), box(far + 3, far + 5, 90)]
    cells = [feature(box(420, 20, 9)), feature(box(far + 9, far + 9, 9)), feature(box(9000, 9, 9))]
    save("a.geojson", [*cells, *(feature(shape, name="R") for shape in shapes)])
    assert "name them in data.regions" in report()["errors"][0]
    parts = [np.tile(tile, (1, 2, 1))[10:110, 144:344], tile[5:95, 3:93]]
    values = np.concatenate([part.reshape(-1, 3) for part in parts])
    low, high = np.percentile(values, [1, 99.8], axis=0)
    images = loaded(regions="R", normalize={"pmin": 1})
    for each, part, cell in zip(images, parts, [(1, 20, 10, 9), (2, 6, 4, 9)], strict=True):
        np.testing.assert_allclose(each.image, (part - low) / (high - low), atol=1e-6)
        np.testing.assert_array_equal(each.mask, painted(part.shape[:2], cell))

    data = {"images": os.getcwd(), "masks": os.getcwd(), "regions": "R"} | RAW
    batch = start(data | {"validation": {"region": 0.2}}, [16, 16], batch_size=32).batch(0)
    for source, pixels in zip(batch.sources, batch.image, strict=True):
        y, x = np.remainder(source.origin, 256)
        np.testing.assert_array_equal(pixels, np.tile(tile, (2, 2, 1))[y : y + 16, x : x + 16])
    assert report(regions="R")["data"].get("voxel_size_um") == (
        [0.25] * 2 if kind == "svs" else None
    )


def test_regions_of_a_large_image_that_is_read_whole():
    np.save("a.npy", image := np.resize(noise(999), (4100, 4100)))
    shapes = [box(10, 20, 50), box(40, 50, 50), box(4080, 0, 50)]
    save("a.geojson", [feature(shape, kind="R") for shape in shapes])
    first, second = loaded(regions="R")
    np.testing.assert_array_equal(np.squeeze(first.image), image[:50, 4080:])
    np.testing.assert_array_equal(np.squeeze(second.image), image[20:100, 10:90])
    np.testing.assert_array_equal(
        second.mask, painted((80, 80), (0, 0, 0, 50), (0, 30, 30, 50), fill=-1)
    )
