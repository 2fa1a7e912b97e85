"""Files are read as they were stored, or refused by name."""

import shutil

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import starfeed
from support.data import blobs, public

MASK = np.maximum(blobs((37, 45), 0), 0).astype("u2")
VOLUME = np.maximum(blobs((6, 20, 23), 0), 0).astype("u2")


def noise(shape, dtype="u2"):
    return np.random.default_rng(1).integers(0, 250, shape).astype(dtype)


@pytest.mark.parametrize(
    "options",
    [
        {"rowsperstrip": 5},
        {"tile": (16, 32)},
        {"byteorder": ">", "compression": "lzw", "predictor": True},
        {"bigtiff": True, "compression": "zstd"},
        {"compression": "packbits", "metadata": None},
        {"bitspersample": 12},
    ],
)
def test_tiff_encodings(data, check, options):
    tifffile.imwrite(data["images"] / "a.tif", image := noise(MASK.shape) * 16, **options)
    tifffile.imwrite(data["masks"] / "a.tiff", MASK, **options)
    check(image, MASK)


@pytest.mark.parametrize(
    ("axes", "channels", "options"),
    [
        ("YXC", 3, {"photometric": "rgb"}),
        ("YXC", 4, {"photometric": "rgb"}),
        ("YXC", 2, {}),
        ("YXC", 7, {"photometric": "minisblack", "planarconfig": "contig"}),
        ("CYX", 3, {"photometric": "rgb", "planarconfig": "separate", "tile": (16, 16)}),
        ("CYX", 5, {"metadata": None}),
        ("CYX", 2, {"imagej": True}),
        ("CYX", 2, {"ome": True, "metadata": {"axes": "CYX"}}),
        ("ZYX", 1, {"metadata": None}),
        (
            "ZYX",
            1,
            {"imagej": True, "metadata": {"axes": "ZYX"}, "truncate": True, "byteorder": ">"},
        ),
        ("ZYX", 1, {"truncate": True}),
        ("ZCYX", 2, {"imagej": True, "metadata": {"axes": "ZCYX"}}),
        ("ZCYX", 2, {}),
        ("ZYXC", 2, {}),
        ("ZYXC", 3, {"photometric": "rgb", "metadata": None}),
        ("CZYX", 6, {"metadata": {"axes": "CZYX"}}),
        ("CZYX", 6, {"ome": True, "metadata": {"axes": "CZYX"}}),
    ],
)
def test_channels_wherever_the_file_has_them(data, check, axes, channels, options):
    mask = VOLUME if "Z" in axes else MASK
    image = noise((*mask.shape, channels))
    stored = np.moveaxis(image, -1, axes.index("C")) if "C" in axes else image[..., 0]
    tifffile.imwrite(data["images"] / "a.tif", stored, **options)
    tifffile.imwrite(data["masks"] / "a.tif", mask)
    check(image, mask)


@pytest.mark.parametrize("shape", [(3, 20, 23), (1, 20, 23)])
def test_a_thin_volume_that_tifffile_took_for_colour(data, check, shape):
    tifffile.imwrite(data["images"] / "a.tif", image := noise(shape))
    tifffile.imwrite(data["masks"] / "a.tif", mask := noise(shape) // 100)
    check(image, mask)


@pytest.mark.parametrize("shape", [(6, 20, 23), (8, 8, 8), (3, 9, 8)])
@pytest.mark.parametrize("in_file", [False, True])
def test_a_mask_without_names_has_its_images_axes(data, check, shape, in_file):
    volume = noise(shape)
    stored = np.moveaxis(volume, 0, -1)
    tifffile.imwrite(data["images"] / "a.tif", stored, metadata={"axes": "YXZ"} if in_file else {})
    tifffile.imwrite(data["masks"] / "a.tif", stored)
    check(volume, volume, **({} if in_file else {"axes": "YXZ"}))


def test_a_description_that_is_not_the_pages_is_ignored(data, check):
    for folder in ("images", "masks"):
        tifffile.imwrite(
            data[folder] / "a.tif", MASK, metadata=None, description='{"shape": [45, 37]}'
        )
    check(MASK, MASK)


def test_ambiguous_axes_need_the_key(data, check):
    image = noise((*VOLUME.shape, 6))
    tifffile.imwrite(data["images"] / "a.tif", np.moveaxis(image, -1, 0))
    tifffile.imwrite(data["masks"] / "a.tif", VOLUME)
    with pytest.raises(starfeed.DataError, match=r"as ZCYX and as CZYX: set data\.axes"):
        check(image, VOLUME)
    check(image, VOLUME, axes="CZYX")
    with pytest.raises(starfeed.DataError, match=r"does not fit data\.axes"):
        check(image, VOLUME, axes="ZYX")


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize(("channels", "opaque"), [(1, 0), (1, 1), (2, 0), (3, 0), (3, 1), (4, 0)])
def test_png(data, check, dtype, channels, opaque):
    top = np.iinfo(dtype).max
    image = noise((*MASK.shape, channels), dtype) * (top // 255)
    stored = np.dstack([image, np.full((*MASK.shape, opaque), top, dtype)])
    (data["images"] / "a.png").write_bytes(imagecodecs.png_encode(stored.squeeze()))
    (data["masks"] / "a.PNG").write_bytes(imagecodecs.png_encode(MASK * 300))
    check(image, MASK * 300)


@pytest.mark.parametrize("grey", [False, True])
def test_a_palette_gives_a_masks_ids_and_an_images_values(data, check, grey):
    colours = noise((16, 1 if grey else 3), "u1")
    picture = Image.fromarray(MASK.astype("u1"))
    picture.putpalette(np.broadcast_to(colours, (16, 3)).tobytes())
    picture.save(data["images"] / "a.png")
    picture.save(data["masks"] / "a.png")
    check(colours[MASK], MASK)


def test_whole_valued_float_and_one_bit_masks(data, check):
    tifffile.imwrite(data["images"] / "a.tif", MASK)
    for mask in (MASK.astype("f4"), MASK > 0):
        tifffile.imwrite(data["masks"] / "a.tif", mask)
        check(MASK, mask)


def test_files_saved_by_imagej(data, check):
    stem = public("neubias_imagej") / "pairs/xy_8bit__mitocheck_incenp_t1"
    shutil.copy(f"{stem}.tif", data["images"] / "a.tif")
    shutil.copy(f"{stem}_labels.tif", data["masks"] / "a.tif")
    check(tifffile.imread(f"{stem}.tif"), tifffile.imread(f"{stem}_labels.tif"))

    for file in (public("neubias_imagej") / "hyperstacks").iterdir():
        with tifffile.TiffFile(shutil.copyfile(file, data["images"] / "a.tif")) as tiff:
            image, axes = tiff.asarray(), tiff.series[0].axes
        image = np.moveaxis(image, axes.index("C"), -1) if "C" in axes else image[..., None]
        tifffile.imwrite(data["masks"] / "a.tif", mask := np.zeros(image.shape[:-1], "u1"))
        check(image, mask)
