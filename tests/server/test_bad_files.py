"""Each fault in the data is a DataError that names the file and the remedy."""

import os
import shutil

import imagecodecs
import numpy as np
import pytest
import tifffile

import starfeed
from starfeed._daemon import find_binary
from support.data import blobs, write_pairs
from support.processes import running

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
    r"images has no TIFF or PNG file": lambda root: [f.unlink() for f in root.glob("images/*")],
    r"images/1\.tif has no mask named 1\.tif": lambda root: (root / "masks/1.tif").unlink(),
    r"masks/1\.tif has no image named": lambda root: (root / "images/1.tif").unlink(),
    r"images/1\.tif cannot be read \(No such file": replace_with_link,
    r"images/1\.tif cannot be read \(not a regular": replace_with_pipe,
    r"images/1\.tif is empty": lambda root: (root / "images/1.tif").write_text(""),
    r"masks/1\.tif is neither a TIFF": lambda root: (root / "masks/1.tif").write_text("hello"),
    r"1\.png and .*1\.tif have the same name": lambda root: (root / "masks/1.png").touch(),
    r"masks/1\.tif is 30x39 but .*images/1\.tif is 30x40: export the mask at the image's size": (
        overwrite("masks/1.tif", MASK[:, 1:])
    ),
    r"masks/1\.tif is 40x30 but": overwrite("masks/1.tif", MASK.T),
    r"masks/1\.tif has the value 0\.5": overwrite("masks/1.tif", np.full(MASK.shape, 0.5)),
    r"masks/1\.tif has the value nan": overwrite("masks/1.tif", np.full(MASK.shape, np.nan)),
    r"masks/1\.tif has colours": overwrite("masks/1.tif", np.dstack([MASK] * 3), photometric="rgb"),
    r"masks/1\.tif is a stack \(5x30x40\)": overwrite("masks/1.tif", np.stack([MASK] * 5)),
    r"images/1\.tif has NaN": overwrite("images/1.tif", np.where(MASK > 0, np.nan, 0)),
    r"images/1\.tif has 2 channels but": overwrite("images/1.tif", np.stack([MASK] * 2)),
    r"images/1\.tif has 2 time points": overwrite(
        "images/1.tif", np.stack([MASK] * 2), imagej=True, metadata={"axes": "TYX"}
    ),
    r"images/1\.tif has 64-bit values": overwrite("images/1.tif", MASK.astype("c8")),
    r"images/1\.tif: page 2 differs": overwrite("images/1.tif", MASK[1:], append=True),
    r"a\\x0ab\.tif has no mask": lambda root: (root / "images/a\nb.tif").touch(),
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


@pytest.mark.parametrize(("channels", "message"), [(3, "has colours"), (1, "is one plane")])
def test_channels_under_a_3d_patch_are_not_an_axis(start, tmp_path, channels, message):
    picture = np.dstack([MASK] * channels)
    data = write_pairs(tmp_path, [picture])
    tifffile.imwrite(data["masks"] / "0.tif", picture)
    with pytest.raises(starfeed.DataError, match=message):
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


@pytest.mark.parametrize("kind", ["plain", "deflate", "imagej", "png"])
def test_a_file_cut_anywhere_is_refused_or_whole(start, tmp_path, kind):
    mask = MASK if kind == "png" else np.stack([MASK] * 5)
    options = {"deflate": {"compression": "zlib", "metadata": None}, "imagej": {"imagej": True}}
    data = write_pairs(tmp_path, [mask], [mask], **options.get(kind, {})) | {"normalize": "none"}
    file = data["images"] / "0.tif"
    whole = imagecodecs.png_encode(mask) if kind == "png" else file.read_bytes()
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
