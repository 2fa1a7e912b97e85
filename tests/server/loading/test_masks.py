"""Masks in every form, frames, and the guesses about them."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage import measure

import starfeed
from support.data import RAW, blobs, folders, public, write_pairs

MASK = blobs((37, 45), 0).astype("u1")


def discs(shape, count=9):
    seeds = np.zeros(shape, np.uint16)
    places = np.random.default_rng(0).choice(seeds.size, count, replace=False)
    seeds.flat[places] = 1 + np.arange(count)
    distance, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    return seeds[tuple(nearest)] * (distance < 7)


@pytest.mark.parametrize("alpha", [None, "opaque", "cut out"])
@pytest.mark.parametrize("suffix", ["png", "tif", "npy"])
def test_a_colour_per_object(data, check, suffix, alpha):
    colours = np.random.default_rng(0).integers(1, 256, (256, 4), np.uint8)
    colours[:, 3] = 255
    colours[0] = [9, 9, 9, 0] if alpha == "cut out" else [0, 0, 0, 255]
    np.save(data["images"] / "a.npy", MASK)
    for grey in (False, True):
        colours[:, :3] = colours[:, :1] if grey else colours[:, :3]
        imagecodecs.imwrite(
            data["masks"] / f"a.{suffix}", colours[:, : 4 if alpha else 3][MASK].copy()
        )
        ids = colours[:, 0] if grey else colours[:, :3] @ np.array([65536, 256, 1])
        check(MASK, np.where(MASK > 0, ids[MASK], 0))


@pytest.mark.parametrize("shape", [(60, 61), (9, 20, 21)])
def test_binary_masks_and_the_ignore_label(data, check, shape):
    random = np.random.default_rng(0).random(shape)
    stored = np.select([random < 0.06, random < 0.1, random > 0.9], [255, 254, 128]).astype("u1")
    np.save(data["images"] / "a.npy", stored)
    for dtype in ("u1", "f4"):
        np.save(data["masks"] / "a.npy", stored.astype(dtype))
        pieces = np.where(stored == 128, -1, measure.label(stored > 200))
        check(stored, pieces, mask_kind="binary", ignore_label=128)
        check(stored, np.where(stored == 0, -1, stored.astype(int)), ignore_label=0)


def test_nan_and_channels(data, check):
    image = np.random.default_rng(0).random((3, *MASK.shape))
    image[0, 1, :3] = image[2, 5, :3] = [np.nan, np.inf, -np.inf]
    np.save(data["images"] / "a.npy", image)
    np.save(data["masks"] / "a.npy", MASK)
    check(image[1], MASK, channels=[1])
    check(
        np.dstack(np.nan_to_num(image[[2, 0]], nan=7, posinf=7, neginf=7)),
        MASK,
        channels=[2, 0],
        nan=7,
    )
    with pytest.raises(
        starfeed.DataError, match=r"has 3 channels, but data\.channels asks for channel 3"
    ):
        check(image, MASK, channels=[3])


@pytest.mark.parametrize(
    ("axes", "named", "patch"),
    [
        ("ZYX", False, 2),
        ("TYX", True, 2),
        ("TZCYX", True, 2),
        ("TZCYX", True, 3),
        ("TZYX", False, 3),
        ("ZYXC", False, 2),
    ],
)
def test_time_points_and_planes_are_separate_images(start, tmp_path, axes, named, patch):
    sizes = {"T": 5, "Z": 6, "C": 2, "Y": 8, "X": 9}
    image = np.random.default_rng(0).integers(0, 4000, [sizes[a] for a in axes], "u2")
    last = np.moveaxis(image, axes.index("C"), -1) if "C" in axes else image[..., None]
    mask = last[..., 0] // 1000
    options = {"imagej": True, "metadata": {"axes": axes}} if named else {}
    data = write_pairs(tmp_path, [mask, mask], [image, image], **options)
    frames = last.reshape(-1, *last.shape[-patch - 1 :])
    keys = RAW | {
        "keep_copies": True,
        "validation": 0.5,
        "normalize": {"pmin": 0, "pmax": 100, "joint": True},
    }
    feed = start(data | keys, mask.shape[-patch:], batch_size=len(frames), n_rays=4)
    for split in ("train", "validation"):
        batch = feed.batch(0, split=split, with_labels=True)
        assert len({source.name for source in batch.sources}) == 1
        assert sorted(source.frame for source in batch.sources) == list(range(len(frames)))
        for got, labels, source in zip(batch.image, batch.labels, batch.sources, strict=True):
            own = frames[source.frame]
            np.testing.assert_allclose(got, (own - own.min()) / np.ptp(own), atol=1e-6)
            np.testing.assert_array_equal(labels, own[..., 0] // 1000)


def test_three_planes_or_three_colours(start, data):
    stack = np.stack([MASK, 0 * MASK, 0 * MASK])
    for folder in ("images", "masks"):
        tifffile.imwrite(data[folder] / "a.tif", stack)
    with pytest.raises(
        starfeed.DataError, match=r"both as ZYX, a stack, and as CYX.*data\.mask_axes"
    ):
        start(data, MASK.shape)
    assert start(data | {"mask_axes": "ZYX"}, MASK.shape).n_channels == 1
    feed = start(data | {"mask_axes": "CYX"}, MASK.shape)
    np.testing.assert_array_equal(feed.batch(0, with_labels=True).labels[0], MASK.astype(int) << 16)


def test_mask_axes_turn_a_transposed_mask(data, check):
    np.save(data["images"] / "a.npy", MASK)
    np.save(data["masks"] / "a.npy", MASK.T)
    check(MASK, MASK, mask_axes="XY")


def plane_by_plane():
    return np.stack([measure.label(np.roll(discs((60, 60)), 9 * z, 0) > 0) for z in range(8)])


@pytest.mark.parametrize(
    ("make", "warning"),
    [
        (lambda mask: np.where(mask, mask % 2 + 1, 0), "has only 2 ids in"),
        (lambda mask: ndimage.zoom(mask * 20, 1.01, order=1)[:80, :80], "looks interpolated"),
        (lambda mask: mask.T, "looks transposed"),
        (lambda mask: np.where(mask == 0, 255, mask), "has no background"),
        (lambda mask: plane_by_plane(), "looks labelled plane by plane"),
    ],
)
def test_a_guess_stops_it_until_the_config_settles_it(start, tmp_path, capfd, make, warning):
    mask = make(discs((80, 80))).astype("u2")
    image = discs((80, 80)) > 0 if mask.ndim == 2 else mask > 0
    data = write_pairs(tmp_path, [mask], [image.astype("u1")])
    with pytest.raises(starfeed.DataError, match=rf"0\.tif {warning}.*set data\.mask_kind: labels"):
        start(data, mask.shape)
    capfd.readouterr()
    feed = start(data | RAW, mask.shape, n_rays=4)
    np.testing.assert_array_equal(feed.batch(0, with_labels=True).labels[0], mask)
    (line,) = [line for line in capfd.readouterr().err.splitlines() if "warning" in line]
    assert f"masks/0.tif {warning}" in line


@pytest.mark.parametrize(
    ("name", "dimensions"),
    [
        ("dsb2018_fluo/train", 2),
        ("dsb2018_histology", 2),
        ("gonuclear_3d", 3),
        ("idr0062_3d_omezarr", 3),
    ],
)
def test_sound_data_draws_no_guess(start, capfd, name, dimensions):
    start(folders(public(name)), [8] * dimensions)
    assert "warning" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "planes", "dtype"),
    [
        ("a.tif", 3, "u1"),
        ("a.tif", 4, "u1"),
        ("a.npy", 3, "u2"),
        ("a.npy", 4, "u2"),
        ("a.npy", 4, "u1"),
    ],
)
def test_a_few_planes_of_objects_are_not_colours(start, data, name, planes, dtype):
    np.save(data["images"] / "a.npy", MASK)
    stack = np.stack([(MASK % planes == i) * MASK for i in range(planes)]).astype(dtype)
    if name == "a.tif":
        tifffile.imwrite(data["masks"] / name, stack)
    else:
        np.save(data["masks"] / name, np.moveaxis(stack, 0, -1))
    with pytest.raises(starfeed.DataError, match=f"{name}.* objects cannot overlap"):
        start(data, [8, 8])


def test_colour_planes_that_are_declared(data, check):
    np.save(data["images"] / "a.npy", MASK)
    tifffile.imwrite(data["masks"] / "a.tif", np.stack([MASK, 0 * MASK, MASK]), photometric="rgb")
    check(MASK, MASK.astype(int) * 0x10001, mask_axes="CYX")
