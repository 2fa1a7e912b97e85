"""Each fault in the data is a DataError that names the file and the remedy."""

import json
import os
import resource
import shutil
import zlib

import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile

import starfeed
from starfeed._process.local_daemon import find_binary
from support.data import blobs, write_pairs
from support.processes import running, starfeed_command

MASK = blobs((30, 40), 0).astype("u2")


def overwrite(name, array, **options):
    return lambda root: tifffile.imwrite(root / name, array, **options)


def replace_with_link(root):
    (root / "images/1.tif").unlink()
    (root / "images/1.tif").symlink_to("gone.tif")


def replace_with_pipe(root):
    (root / "images/1.tif").unlink()
    os.mkfifo(root / "images/1.tif")


FAULTS = {
    r"masks does not exist: correct data\.masks": lambda root: shutil.rmtree(root / "masks"),
    r"images has no image file": lambda root: [f.unlink() for f in root.glob("images/*")],
    r"masks/l\.tif has no image": lambda root: (root / "masks/1.tif").rename(root / "masks/l.tif"),
    r"masks/1\.tif has no image named": lambda root: (root / "images/1.tif").unlink(),
    r"images/1\.tif cannot be read \(No such file": replace_with_link,
    r"images/1\.tif cannot be read \(not a regular": replace_with_pipe,
    r"images/1\.tif is empty": lambda root: (root / "images/1.tif").write_text(""),
    r"masks/1\.tif is not a TIFF": lambda root: (root / "masks/1.tif").write_text("hello"),
    r"1\.png and .*1\.tif have the same name": lambda root: (root / "masks/1.png").touch(),
    r"masks/1\.tif is 30x39 but .*images/1\.tif is 30x40: export the mask at the image's size": (
        overwrite("masks/1.tif", MASK[:, 1:])
    ),
    r"masks/1\.tif is 40x30 but.*looks transposed": overwrite("masks/1.tif", MASK.T),
    r"masks/1\.tif has the value 0\.5": overwrite("masks/1.tif", np.full(MASK.shape, 0.5)),
    r"masks/1\.tif has the value nan": overwrite("masks/1.tif", np.full(MASK.shape, np.nan)),
    r"masks/1\.tif has channels \(2x30x40 \(CYX\)\)": overwrite(
        "masks/1.tif", np.stack([MASK] * 2), imagej=True
    ),
    r"masks/1\.tif is 5x30x40 but.*cannot overlap": overwrite("masks/1.tif", np.stack([MASK] * 5)),
    r"masks/1\.tif is compressed as JPEG": overwrite(
        "masks/1.tif", MASK.astype("u1"), compression="jpeg"
    ),
    r"images/1\.tif has NaN.*data\.nan": overwrite("images/1.tif", np.where(MASK > 0, np.nan, 0)),
    r"images/1\.tif has 2 channels but": overwrite("images/1.tif", np.stack([MASK] * 2)),
    r"masks/1\.tif is 30x40 but .* is 2x30x40 \(TYX\)": overwrite(
        "images/1.tif", np.stack([MASK] * 2), imagej=True, metadata={"axes": "TYX"}
    ),
    r"images/1\.tif has 64-bit values": overwrite("images/1.tif", MASK.astype("c8")),
    r"images/1\.tif: page 2 differs": overwrite("images/1.tif", MASK[1:], append=True),
    r"a\\x0ab\.tif has no image": lambda root: (root / "masks/a\nb.tif").touch(),
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults(start, tmp_path, message):
    data = write_pairs(tmp_path, [MASK] * 2)
    FAULTS[message](tmp_path)
    with pytest.raises(starfeed.DataError, match=message):
        start(data, [16, 16])


def test_planes_under_a_3d_patch(start, tmp_path):
    with pytest.raises(starfeed.DataError, match=r"one plane \(30x40\), but patch_size is 3D"):
        start(write_pairs(tmp_path, [MASK]), [8, 8, 8])


@pytest.mark.parametrize("channels", [1, 3])
def test_channels_under_a_3d_patch_are_not_an_axis(start, tmp_path, channels):
    picture = np.dstack([MASK] * channels)
    data = write_pairs(tmp_path, [picture])
    tifffile.imwrite(data["masks"] / "0.tif", picture)
    with pytest.raises(starfeed.DataError, match="is one plane"):
        start(data, [8, 8, 8])


def test_a_volume_whose_file_calls_its_planes_channels(start, tmp_path):
    data = write_pairs(tmp_path, [np.stack([MASK] * 5)], imagej=True)
    with pytest.raises(starfeed.DataError, match=r"5x30x40 \(CYX\): if the image's pages are Z"):
        start(data, [4, 8, 8])


def test_images_as_their_own_masks(start, tmp_path):
    images = write_pairs(tmp_path, [MASK])["images"]
    with pytest.raises(starfeed.DataError, match="its own mask"):
        start({"images": images, "masks": os.path.relpath(images)}, [8, 8])


def test_a_file_without_read_permission(tmp_path):
    data = write_pairs(tmp_path, [MASK])
    (data["masks"] / "0.tif").chmod(0)
    # Root reads everything, unless it gives up the capabilities to.
    as_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    keys = [f"--set=data.{key}={value}" for key, value in data.items()]
    keys += ["--set=patch_size=[8, 8]", "--set=listen=127.0.0.1:0"]
    with running([*as_user, find_binary(), "serve", *keys]) as daemon:
        assert daemon.wait(60) == 2
        assert "masks/0.tif cannot be read (Permission denied)" in daemon.stderr.read()


@pytest.mark.parametrize("kind", ["plain", "deflate", "imagej", "png", "npy", "hdf5"])
def test_a_file_cut_anywhere_is_refused_or_whole(start, tmp_path, kind):
    mask = MASK if kind == "png" else np.stack([MASK] * 5)
    options = {"deflate": {"compression": "zlib", "metadata": None}, "imagej": {"imagej": True}}
    data = write_pairs(tmp_path, [mask], [mask], **options.get(kind, {})) | {"normalize": "none"}
    file = data["images"] / "0.tif"
    if kind == "hdf5":
        with h5py.File(file, "w") as store:
            store.create_dataset("a", data=mask, chunks=(2, 8, 8), compression="gzip")
    encode = {"png": imagecodecs.png_encode, "npy": imagecodecs.numpy_encode}.get(kind)
    whole = encode(mask) if encode else file.read_bytes()
    messages = []
    for size in np.linspace(4, len(whole) - 1, 12).astype(int):
        file.write_bytes(whole[:size])
        try:
            image = start(data, mask.shape, n_rays=4).batch(0).image
        except starfeed.DataError as error:
            messages.append(str(error))
        else:
            np.testing.assert_array_equal(image[0, ..., 0], mask)
    assert len(messages) >= 10
    assert all("images/0.tif" in message for message in messages)


def test_a_damaged_jpeg_is_not_made_up(start, tmp_path):
    data = write_pairs(tmp_path, [MASK])
    whole = imagecodecs.jpeg8_encode(np.random.default_rng(0).integers(0, 255, MASK.shape, "u1"))
    (data["images"] / "0.tif").write_bytes(whole[:-200])
    with pytest.raises(starfeed.DataError, match="damaged or cut short"):
        start(data, [8, 8])


def test_garbled_hdf5_never_ends_the_daemon(tmp_path):
    with h5py.File(tmp_path / "whole.h5", "w") as store:
        store.create_dataset("a", data=MASK, chunks=(8, 8), compression="gzip").attrs["axes"] = "YX"
    whole = np.fromfile(tmp_path / "whole.h5", np.uint8)
    data = write_pairs(tmp_path, [MASK] * 40)
    random = np.random.default_rng(0)
    for file in data["images"].iterdir():
        garbled = whole.copy()
        garbled[random.integers(8, 1500, 12)] = random.integers(0, 256, 12)
        garbled.tofile(file)
    result = check_under_caps(tmp_path, data)
    assert 10 < len(json.loads(result.stdout)["errors"]) <= 40


def check_under_caps(root, data=None, text=None):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    config = {"data": data, "patch_size": [8, 8], "threads": 2, "cache_dir": "cache"}
    (root / "c.yaml").write_text(text or json.dumps(config, default=str))
    result = starfeed_command("check", root / "c.yaml", "--json", preexec_fn=cap)
    assert result.returncode == 2, result.stderr
    return result


def claim_tiff(file):
    tifffile.imwrite(file, MASK, metadata=None, compression="zlib")
    with tifffile.TiffFile(file, mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages[0].tags[tag].overwrite(60000)


def claim_png(file):
    header = b"IHDR" + (60000).to_bytes(4) * 2 + bytes([8, 0, 0, 0, 0])
    whole = imagecodecs.png_encode(MASK.astype("u1"))
    file.write_bytes(whole[:12] + header + zlib.crc32(header).to_bytes(4) + whole[33:])


def claim_npy(file):
    with open(file, "wb") as out:
        np.lib.format.write_array_header_1_0(
            out, {"descr": "<u2", "fortran_order": False, "shape": (60000, 60000)}
        )


def claim_hdf5(file):
    with h5py.File(file, "w") as store:
        store.create_dataset("a", (10**8, 10**8), "u2", chunks=(8, 8))


@pytest.mark.parametrize("claim", [claim_tiff, claim_png, claim_npy, claim_hdf5])
def test_a_small_file_that_claims_to_be_huge_is_refused_within_caps(tmp_path, claim):
    data = write_pairs(tmp_path, [MASK])
    claim(data["images"] / "0.tif")
    (error,) = json.loads(check_under_caps(tmp_path, data).stdout)["errors"]
    assert "0.tif" in error
    assert "claims" in error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 200_000, "c.yaml"),
        ("#" * (2 << 20), "c.yaml"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(20)),
            "aliases",
        ),
    ],
    ids=["nesting", "size", "aliases"],
)
def test_a_monstrous_config_is_refused_within_caps(tmp_path, text, message):
    (error,) = json.loads(check_under_caps(tmp_path, text=text).stdout)["errors"]
    assert message in error
