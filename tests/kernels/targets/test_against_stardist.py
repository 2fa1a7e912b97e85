"""The targets are StarDist's, on both back ends and over both transports."""

import functools

import numpy as np
import pytest
import tifffile

from support.data import RAW, blobs, folders, public, write_pairs
from support.oracle import check_against_stardist

FLIPS = [{"flip_rot90": {"axes": "YX"}}]


@pytest.fixture(params=["cpu", "opencl:cpu"])
def start(start, request):
    return functools.partial(start, data_gen_device=request.param)


@pytest.mark.parametrize(("n_rays", "grid", "count"), [(32, 2, 16), (32, 1, 3), (96, 2, 2)])
def test_dsb2018(start, n_rays, grid, count):
    feed = start(folders(public("dsb2018_fluo/train")), [256, 256], augment=FLIPS)
    assert check_against_stardist(feed, count, n_rays=n_rays, grid=[grid, grid]) > 10


@pytest.mark.parametrize(
    ("name", "patch", "grid", "anisotropy"),
    [
        ("gonuclear_3d", [48, 96, 96], [1, 2, 2], [2, 1, 1]),
        ("gonuclear_3d", [32, 48, 64], [1, 1, 1], "auto"),
        ("idr0062_3d_omezarr", [96, 64, 64], [4, 1, 1], [0.5, 1.44, 1.44]),
        ("idr0062_3d_omezarr", [64, 80, 48], [2, 2, 2], "auto"),
    ],
)
def test_real_volumes(start, name, patch, grid, anisotropy):
    feed = start(folders(public(name)), patch, grid=grid, anisotropy=anisotropy, augment=FLIPS)
    assert check_against_stardist(feed, 2, batch_size=2) > 10


@pytest.mark.parametrize("n_rays", [7, 12, 24, 32, 36, 96])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_generated_masks(start, tmp_path, dimensions, n_rays):
    random = np.random.default_rng([dimensions, n_rays])
    longest = 130 if dimensions == 2 else 36
    shapes = random.integers(longest // 3, longest, (4, dimensions))
    masks = [blobs(tuple(s), random.integers(1000), ignored=True) for s in shapes]
    data = write_pairs(tmp_path, masks) | {"fill_holes": False}
    feed = start(data, [8] * dimensions, n_rays=n_rays, augment=FLIPS)
    for seed in range(8):
        grid = 2 ** random.integers(0, 3, dimensions)
        recipe = {
            "seed": seed,
            "grid": grid,
            "patch_size": grid * random.integers(1, longest // grid),
            "border": ["mirror", "ignore"][seed % 2],
        }
        if dimensions == 3:
            recipe["anisotropy"] = [random.uniform(0.3, 5), 1, random.uniform(0.9, 1.1)]
        check_against_stardist(feed, **recipe)


@pytest.mark.parametrize("n_rays", [7, 12, 32])
@pytest.mark.parametrize("filled", [True, False])
def test_rays_longer_than_255_steps(start, tmp_path, n_rays, filled):
    mask = np.ones((300, 620), np.uint8)
    if not filled:
        mask[140:143, 500:] = 0
        mask[1, 1] = 2
    feed = start(write_pairs(tmp_path, [mask]) | RAW, mask.shape, batch_size=1)
    assert check_against_stardist(feed, n_rays=n_rays, grid=[4, 2]) > 600


@pytest.mark.parametrize("patch", [[6, 10, 300], [1, 8, 8], [1, 1], [1, 9]])
def test_an_object_that_fills_the_patch(start, tmp_path, patch):
    mask = np.full([max(size, 5) for size in patch], 7, np.uint8)
    spacing = {"anisotropy": [3, 1, 1]} if len(patch) == 3 else {}
    feed = start(write_pairs(tmp_path, [mask]), patch, batch_size=1, n_rays=24, **spacing)
    assert check_against_stardist(feed) > 0


@pytest.mark.parametrize("length", [0.25, 1, 2.5])
def test_explicit_rays_are_used_as_they_are(start, tmp_path, length):
    rays = length * np.array([[0, 0, 1], [0.5, 0.5, -0.5], [-1, 0.25, 0], [0.1, -0.7, 0.3]])
    data = write_pairs(tmp_path, [blobs((21, 33, 40), 5)]) | {"fill_holes": True}
    feed = start(data, [20, 32, 38], grid=[1, 2, 1])
    np.testing.assert_array_equal(feed.stream(rays=rays).rays, rays.astype(np.float32))
    assert check_against_stardist(feed, rays=rays) > 5


def test_default_rays_are_stardists(start, tmp_path):
    from stardist import Rays_GoldenSpiral

    feed = start(write_pairs(tmp_path, [blobs((9, 9, 9), 0)]), [8, 8, 8], anisotropy=[2.2, 1, 1.1])
    for count in (4, 7, 64, 96, 300):
        expected = Rays_GoldenSpiral(count, anisotropy=(2.2, 1, 1.1)).vertices
        np.testing.assert_array_equal(feed.stream(count=0, n_rays=count).rays, expected)


def test_auto_anisotropy_is_stardists(start, tmp_path):
    from stardist import calculate_extents

    data = write_pairs(tmp_path, [blobs((14 + i, 40, 50), i) for i in range(4)])
    extents = calculate_extents([tifffile.imread(file) for file in data["masks"].iterdir()])
    recipe = start(data, [8, 8, 8], anisotropy="auto").stream(count=0).recipe
    np.testing.assert_allclose(recipe["anisotropy"], extents.max() / extents)


def test_any_64_bit_id(start, tmp_path, transport):
    ids = np.array([0, 1, 65536, 65537, 2**32 + 1, 2**53, 2**53 + 1, 2**63 - 1, -(2**63)])
    mask = ids[np.arange(32 * 36).reshape(32, 36) % 36 // 4]
    feed = start(write_pairs(tmp_path, [mask]), mask.shape, batch_size=1)
    batch = feed.batch(0, with_labels=True, transport=transport)
    np.testing.assert_array_equal(batch.labels[0], np.maximum(mask, -1))
    assert (batch.prob[0, :, -4:] == -1).all()
    assert (batch.dist_and_mask[0, :, -4:] == 0).all()
    check_against_stardist(feed)


def test_unsigned_ids_beyond_int64_stay_objects(start, tmp_path, capfd):
    mask = np.array([[1, 2**63, 2**64 - 1, 0]] * 2, np.uint64)
    batch = start(write_pairs(tmp_path, [mask]), mask.shape).batch(0, with_labels=True)
    assert batch.labels[0, 0].tolist() == [1, 2, 3, 0]
    assert "beyond int64" in capfd.readouterr().err


def test_more_than_65535_objects(start, tmp_path):
    mask = np.arange(1, 300 * 300 + 1, dtype=np.uint32).reshape(300, 300)
    batch = start(write_pairs(tmp_path, [mask]), mask.shape, n_rays=4).batch(0, with_labels=True)
    np.testing.assert_array_equal(batch.labels[0], mask)
    assert (batch.prob == 1).all()
    np.testing.assert_allclose(batch.dist, 0.5, atol=1e-6)


def test_float16_is_float32_rounded(feed, transport):
    single = feed.batch(3, transport=transport)
    half = feed.batch(3, transport=transport, dtype=np.float16)
    for name in ("image", "prob", "dist_and_mask"):
        assert getattr(half, name).dtype == np.float16
        assert getattr(half, name).tobytes() == getattr(single, name).astype(np.float16).tobytes()
