"""Generated data sets, and the public ones where they are present."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile

ROOT = Path(__file__).resolve().parents[2]
PUBLIC = Path(os.environ.get("STARFEED_TEST_DATA", ROOT.parent / "shared/data"))
RAW = {"normalize": "none", "fill_holes": False, "mask_kind": "labels", "labelled": "everything"}
UNLIKELY = 1e-3  # For statistical tests.


def public(name):
    if not (PUBLIC / name).exists():
        pytest.skip(f"the public data set {name} is absent: set STARFEED_TEST_DATA")
    return PUBLIC / name


def folders(root):
    return {"images": Path(root) / "images", "masks": Path(root) / "masks"}


def write_pairs(root, masks, images=None, **options):
    """Writes 0.tif, 1.tif, ... and returns the config's `data` section."""
    data = folders(root)
    for folder in data.values():
        folder.mkdir(parents=True, exist_ok=True)
    for i, mask in enumerate(masks):
        noise = np.random.default_rng(i).integers(0, 4000, mask.shape, np.uint16)
        image = noise if images is None else images[i]
        tifffile.imwrite(data["images"] / f"{i}.tif", image, **options)
        tifffile.imwrite(data["masks"] / f"{i}.tif", mask, photometric="minisblack")
    return data


def feed_of(start, root, image, mask, patch, psfs=None, **keys):
    """Serves one image, channels last, as it is."""
    data = write_pairs(root, [mask], [image.astype(np.float32)], photometric="minisblack")
    data |= RAW | {"axes": "ZYXC"[-image.ndim :], "psfs": psfs}
    return start(data, patch, **({"n_rays": 4} | keys))


def blobs(shape, seed, count=12, ignored=False):
    """Touching, concave, split and one-pixel objects, some cut by the edge."""
    random = np.random.default_rng(seed)
    mask = np.zeros(shape, np.int32)
    axes = np.ogrid[tuple(map(slice, shape))]
    for _ in range(count):
        centre = random.uniform(0, shape)
        radii = random.uniform(1, np.maximum(np.array(shape) / 4, 2))
        depth = sum(((a - c) / r) ** 2 for a, c, r in zip(axes, centre, radii, strict=True))
        inside = depth < 1
        if random.random() < 0.3:
            inside &= (depth > 0.3) | (axes[-1] < centre[-1] - 1)
        mask[inside] = -3 if ignored and random.random() < 0.2 else random.integers(1, count)
    mask.flat[random.integers(0, mask.size, 4)] = count + np.arange(4)
    return mask


def assert_same_objects(labels, expected, mask):
    """But that a reflection may have a new id, which then stands for one object of the mask."""
    is_new = labels > mask.max()
    np.testing.assert_array_equal(labels[~is_new], expected[~is_new])
    assert (expected[is_new] > 0).all()
    pairs = set(zip(labels[is_new], expected[is_new], strict=True))
    assert len(pairs) == len(dict(pairs))


def window(array, origin, shape):
    return array[tuple(slice(o, o + s) for o, s in zip(origin, shape, strict=True))]


def batch_bytes(batch):
    return batch.index, batch.sources, {k: array.tobytes() for k, array in batch.arrays.items()}
