"""Normalisation and hole filling."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import measure

import starfeed
from support.data import write_pairs


@pytest.fixture
def prepared(start, tmp_path):
    def prepare(mask, image=None, **data):
        files = write_pairs(tmp_path, [mask], None if image is None else [image])
        feed = start(files | {"mask_kind": "labels"} | data, mask.shape, batch_size=1, n_rays=4)
        return feed.batch(0, with_labels=True)

    return prepare


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("joint", [False, True])
def test_percentiles_are_numpys(prepared, dtype, joint):
    values = np.random.default_rng(0).normal([0, 10, -20], [5, 20, 10], (23, 31, 3))
    scale = 1 if dtype in ("u1", "i1", "f2", "f4") else 200
    image = ((np.abs(values) if dtype[0] == "u" else values) * scale).astype(dtype)
    low, high = np.percentile(image.astype(float), [3, 99.8], axis=None if joint else (0, 1))
    batch = prepared(np.ones((23, 31), "u1"), image, normalize={"pmin": 3, "joint": joint})
    np.testing.assert_allclose(batch.image[0], (image - low) / (high - low), atol=2e-6)


def test_divide_by(prepared):
    image = np.arange(64, dtype="u1").reshape(8, 8)
    batch = prepared(image, image, normalize={"divide_by": 255})
    np.testing.assert_array_equal(batch.image[0, ..., 0], image / np.float32(255))


@pytest.mark.parametrize(("spot", "warning"), [(50, "nearly constant"), (7, "constant, and")])
def test_a_nearly_empty_image_uses_its_full_range(prepared, capfd, spot, warning):
    image = np.full((40, 40), 7, "u2")
    image[3, 4] = spot
    np.testing.assert_array_equal(prepared(image, image).image[0, ..., 0], image > 7)
    assert f"0.tif is {warning}" in capfd.readouterr().err


def test_float16_is_refused_where_the_image_would_not_fit(start, tmp_path):
    image = np.full((8, 8), 65535, "u2")
    data = write_pairs(tmp_path, [image], [image]) | {"normalize": "none"}
    with pytest.raises(starfeed.ConfigError, match=r"0\.tif reaches 65535: use float32"):
        start(data, [8, 8], dtype="float16")


@pytest.mark.parametrize("shape", [(60, 61), (14, 20, 21)])
@pytest.mark.parametrize("seed", range(4))
def test_holes_are_filled_as_stardist_does(prepared, shape, seed):
    from stardist import fill_label_holes

    random = np.random.default_rng(seed)
    sponge = random.random(shape) < (0.62 if len(shape) == 2 else 0.78)
    mask = (sponge * (1 + np.indices(shape)[-1] // 7 % 2)).astype("u1")
    expected = fill_label_holes(mask)
    assert (expected != mask).any()
    np.testing.assert_array_equal(prepared(mask, fill_holes=True).labels[0], expected)
    np.testing.assert_array_equal(prepared(mask, fill_holes=False).labels[0], mask)
    unset = prepared(mask)
    np.testing.assert_array_equal(unset.labels[0], mask)
    np.testing.assert_array_equal(unset.prob[0, ..., 0] > 0, expected > 0)


@pytest.mark.parametrize(("outer", "inner"), [(1, 2), (2, 1), (-1, 2)])
def test_filling_overwrites_no_label_and_the_innermost_object_wins(prepared, outer, inner):
    depth = ndimage.distance_transform_cdt(np.pad(np.ones((11, 11)), 1))
    mask = np.select([depth == 1, depth == 4], [outer, inner]).astype("i2")
    between = max(outer, 0)  # An ignored region is not an object, and takes nothing.
    expected = np.select([depth >= 4, depth >= 2, depth == 1], [inner, between, outer])
    np.testing.assert_array_equal(prepared(mask, fill_holes=True).labels[0], expected)


@pytest.mark.parametrize("shape", [(41, 41), (15, 17, 19)])
@pytest.mark.parametrize("seed", range(6))
def test_holes_within_holes(prepared, shape, seed):
    random = np.random.default_rng(seed)
    depth = ndimage.distance_transform_cdt(np.pad(np.ones(np.array(shape) - 2), 1))
    ids = random.integers(0, 5, depth.max() + 1) * (np.arange(depth.max() + 1) % 2)
    mask = np.where(random.random(shape) < 0.004, random.integers(-1, 3, shape), ids[depth])
    pieces = measure.label(np.maximum(mask, 0))
    expected = mask.copy()
    for piece in range(pieces.max(), 0, -1):
        filled = ndimage.binary_fill_holes(pieces == piece)
        expected[filled & (expected == 0)] = mask[pieces == piece][0]
    np.testing.assert_array_equal(prepared(mask.astype("i2"), fill_holes=True).labels[0], expected)
