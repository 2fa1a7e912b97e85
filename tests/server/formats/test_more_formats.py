"""NIfTI, MRC and SVS, and grey beside colour."""

import os
from pathlib import Path

import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

import starfeed
from support.data import blobs, public
from support.outlines import loaded, noise, report, save


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_reads(file, expected, dimensions=3, channels=False):
    np.save("m.npy", np.zeros(expected.shape[: -1 if channels else None], "u1"))
    images = loaded(dimensions, images=Path(file).absolute(), masks=Path("m.npy").absolute())
    ours = np.reshape([each.image for each in images], expected.shape)
    np.testing.assert_allclose(ours, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "name", "dtype"),
    [(nibabel.Nifti1Image, "a.nii", ">i2"), (nibabel.Nifti2Image, "a.nii.gz", "<f8")],
)
def test_nifti(kind, name, dtype):
    header = kind.header_class(endianness=dtype[0])
    image = kind(noise(9, 8, 7, 2) / 7, np.diag([0.5, 0.5, 2, 1]), header, dtype=dtype)
    image.header.set_xyzt_units("micron")
    nibabel.save(image, name)
    assert_reads(name, nibabel.load(name).get_fdata().T)
    assert report(images=name, masks="m.npy")["data"]["voxel_size_um"] == [0.5, 0.5]
    Path(name).write_bytes(Path(name).read_bytes()[:-40])
    assert "cut short" in report(images=name, masks="m.npy")["errors"][0]


@pytest.mark.parametrize("dtype", ["i1", ">i2", "u2", "f2", ">f4"])
def test_mrc(dtype):
    mrcfile.write("a.mrc", values := (noise(7, 8, 9) // 2).astype(dtype), voxel_size=20)
    assert_reads("a.mrc", values)
    size = report(images="a.mrc", masks="m.npy")["data"]["voxel_size_um"]
    assert size == pytest.approx([0.002] * 2)


def test_public_volumes_and_slides():
    root = public("formats_microscopes")
    for file in root.glob("nifti/*.nii*"):
        assert_reads(file, nibabel.load(file).get_fdata().T)
    for file in root.glob("mrc/*.map*"):
        assert_reads(file, mrcfile.read(file))
    for file in (root / "svs/small.svs", root / "svs/boxes.tiff"):
        assert_reads(file, tifffile.imread(file, key=0), 2, channels=True)


@pytest.mark.parametrize("channels", ["grey", "rgb"])
def test_grey_beside_colour(start, channels):
    images = {"a": noise(20, 30), "b": noise(20, 30, 3)}
    for name, image in images.items():
        save(f"{name}.tif", image)
        save(f"{name}_masks.tif", blobs((20, 30), 0))
    assert "grey or rgb" in report()["errors"][0]
    alike = {
        "grey": [images["a"], images["b"].mean(-1)],
        "rgb": [np.dstack([images["a"]] * 3), images["b"]],
    }
    for each, expected in zip(loaded(channels=channels), alike[channels], strict=True):
        np.testing.assert_allclose(np.squeeze(each.image), expected, rtol=1e-6)
    feed = start({"images": os.getcwd(), "masks": os.getcwd(), "channels": channels}, [8, 8])
    for served, image in zip(feed.images("train")[0], images.values(), strict=True):
        np.testing.assert_array_equal(served, feed.prepare(image))
    save("b.tif", noise(2, 20, 30))
    assert "neither grey nor RGB" in report(channels=channels)["errors"][0]
    with pytest.raises(starfeed.DataError, match="2 channel"):
        feed.prepare(noise(20, 30, 2))


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA"])
def test_bmp(data, check, mode):
    colours = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    picture = Image.fromarray(colours).convert(mode)
    picture.save(data["images"] / "a.bmp")
    (mask := Image.fromarray(colours).quantize(9)).save(data["masks"] / "a.bmp")
    check(np.array(picture.convert("L" if mode in "1L" else "RGB")), np.array(mask))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(data, check, save):
    image, file = np.arange(30.0).reshape(5, 6), data["images"] / "a.npz"
    save(file, X=np.asfortranarray(image), y=image.astype(">i2"), names=np.array([{}]))
    check(image, image, images=f"{file}:/X", masks=f"{file}:y")
    with pytest.raises(starfeed.DataError, match="holds the arrays /X, /y: name one"):
        check(image, image, images=f"{file}:/x", masks=f"{file}:y")
    stored = bytearray(file.read_bytes())
    stored[stored.index(b"y.npy") - 40] ^= 1  # Near the end of X.
    file.write_bytes(stored)
    with pytest.raises(starfeed.DataError, match="damaged"):
        check(image, image, images=f"{file}:/X", masks=f"{file}:y")
