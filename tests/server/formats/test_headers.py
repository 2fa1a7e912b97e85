"""What a header says about an array's orientation and its voxels is heeded."""

import itertools
import json

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import starfeed
from support.data import RAW, blobs, write_pairs

VOLUME = blobs((12, 14, 16), 0).astype("u1")  # As X, Y and Z.
TILTED = nibabel.affines.from_matvec(
    nibabel.eulerangles.euler2mat(0.2, 0.1, -0.1) * [0.5, 0.6, 2], [30, -20, 10]
)


def save_nifti(file, volume, affine, version=nibabel.Nifti1Image, form="sform"):
    image = version(volume, None)
    getattr(image, f"set_{form}")(affine, code=1)
    image.to_filename(file)


@pytest.mark.parametrize("version", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("form", ["sform", "qform"])
def test_a_nifti_mask_is_put_on_its_images_voxels(start, data, version, form):
    ways = list(itertools.product(itertools.permutations(range(3)), *[(1, -1)] * 3))
    for i, (order, *signs) in enumerate(ways):
        turned = nibabel.Nifti1Image(VOLUME, TILTED).as_reoriented(np.transpose([order, signs]))
        save_nifti(data["images"] / f"{i}.nii", VOLUME, TILTED, version, form)
        save_nifti(data["masks"] / f"{i}.nii", turned.dataobj, turned.affine, version, form)
    np.testing.assert_array_equal(start(data, [4] * 3).images("train")[1], [VOLUME.T] * len(ways))


@pytest.mark.parametrize(
    "elsewhere", [TILTED * [-1, 1, 1, 1], TILTED * [1, 1, 1, 1.1]], ids=["flipped", "shifted"]
)
def test_a_nifti_mask_that_lies_elsewhere(start, data, elsewhere):
    save_nifti(data["images"] / "a.nii", VOLUME, TILTED)
    save_nifti(data["masks"] / "a.nii", VOLUME, np.eye(4))  # As for a bare array.
    np.testing.assert_array_equal(start(data, [4] * 3).images("train")[1], [VOLUME.T])
    save_nifti(data["masks"] / "a.nii", VOLUME, np.vstack([elsewhere[:3], TILTED[3]]))
    with pytest.raises(starfeed.DataError, match=r"NIfTI headers.*data\.orientation: stored"):
        start(data, [4] * 3)
    feed = start(data | {"orientation": "stored"}, [4] * 3)
    np.testing.assert_array_equal(feed.images("train")[1], [VOLUME.T])


def save_tagged(file, shape, tag, byte_order="<"):
    """Returns the picture as it is stored, and as it is shown."""
    exif = Image.Exif()
    exif[0x0112], exif.endian = tag, byte_order
    pixels = np.random.default_rng(tag).integers(0, 256, (*shape, 3), "u1")
    Image.fromarray(pixels).save(file, exif=exif.tobytes())
    with Image.open(file) as image:
        return np.array(image), np.array(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_an_exif_orientation_is_applied_as_pillow_does(start, data, suffix):
    pictures = []
    for tag in range(1, 9):
        pictures.append(
            save_tagged(data["images"] / f"{tag}.{suffix}", (24, 24), tag, "<>"[tag % 2])
        )
        np.save(data["masks"] / f"{tag}.npy", np.ones((24, 24), "u1"))
    with pytest.raises(starfeed.DataError, match=r"EXIF orientation \d.*data\.orientation: shown"):
        start(data, [4, 4])
    for way, expected in zip(("stored", "shown"), zip(*pictures, strict=True), strict=True):
        images = start(data | {"orientation": way}, [4, 4]).images("train")[0]
        np.testing.assert_array_equal(images, expected)


@pytest.mark.parametrize("way", [0, 1], ids=["stored", "shown"])
@pytest.mark.parametrize("labels", ["mask", "coco"])
def test_the_labels_size_tells_whether_the_image_was_turned(start, data, way, labels):
    expected = save_tagged(data["images"] / "a.jpg", (16, 24), 6)[way]
    height, width = expected.shape[:2]
    if labels == "mask":
        np.save(data["masks"] / "a.npy", np.ones((height, width), "u1"))
    else:
        image = {"id": 1, "file_name": "a.jpg", "height": height, "width": width}
        shape = {"image_id": 1, "segmentation": [[1, 1, 9, 1, 9, 9]]}
        (data["masks"] / "a.json").write_text(
            json.dumps({"images": [image], "annotations": [shape]})
        )
    np.testing.assert_array_equal(start(data, [4, 4]).images("train")[0], [expected])


def test_the_default_anisotropy_is_the_files_voxel_size(start, tmp_path):
    def recipe_of(**keys):
        with start(data | RAW, [4] * 3, n_rays=8, **keys).stream(count=1) as stream:
            return stream.recipe["anisotropy"], stream.rays.tolist()

    data = write_pairs(tmp_path, [VOLUME])
    assert recipe_of()[0] == [1, 1, 1]
    size = {"resolution": (4, 4), "metadata": {"axes": "ZYX", "spacing": 0.75, "unit": "um"}}
    tifffile.imwrite(data["images"] / "0.tif", VOLUME, imagej=True, **size)
    assert recipe_of() == recipe_of(anisotropy=[3, 1, 1]) != recipe_of(anisotropy=[1, 1, 1])
    size = {"resolution": (20, 20), "metadata": {"axes": "ZYX", "unit": "um"}}  # None along Z.
    tifffile.imwrite(data["images"] / "0.tif", VOLUME, imagej=True, **size)
    assert recipe_of()[0] == [1, 1, 1]
