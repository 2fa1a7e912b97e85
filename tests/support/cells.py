"""Twelve discs in 48x64, as a mask, as outlines and under several microscopes."""

import json
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import yaml
import zarr
from scipy.spatial import KDTree

from support.outlines import box, feature, save
from support.processes import starfeed_command

Y, X = np.mgrid[:48, :64]
MASK = (((Y % 16 - 8) ** 2 + (X % 16 - 8) ** 2 <= 25) * (Y // 16 * 4 + X // 16 + 1)).astype("u1")
RINGS = [box(16 * (i % 4) + 4, 16 * (i // 4) + 4, 8) for i in range(12)]
CELLS = list(map(feature, RINGS))


def image_of(seed, mask=MASK):
    noise = np.random.default_rng(seed).integers(10, 99, mask.shape)
    return ((mask > 0) * 120 + noise).astype("u1")


def stained(seed):
    noise = np.random.default_rng(seed).integers(0, 30, (*MASK.shape, 1))
    return (np.array([[225, 180, 210], [90, 40, 130]])[np.sign(MASK)] + noise).astype("u1")


def put(root, name, array):
    file, _, inside = name.partition(":")
    (path := Path(root, file)).parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".h5":
        with h5py.File(path, "a") as store:
            store[inside] = array
    elif path.suffix == ".zarr":
        zarr.open_group(path).create_array(inside, data=array)
    elif path.suffix == ".geojson":
        save(path, CELLS)
    else:
        imagecodecs.imwrite(path, array)


def coco_of(names):
    images = [{"id": i, "file_name": n, "height": 48, "width": 64} for i, n in enumerate(names)]
    shapes = [np.reshape(ring, (1, -1)).tolist() for ring in RINGS]
    entries = [{"image_id": i, "segmentation": s} for i in range(len(names)) for s in shapes]
    return {"images": images, "annotations": entries}


def init(folder=".", *options):
    """In the working folder. Gives the config, what `check` reports of it, and the log."""
    result = starfeed_command("init", folder, *options)
    assert result.returncode == 0, result.stderr
    told = json.loads(starfeed_command("check", "config.yaml", "--json").stdout)
    assert told["errors"] == []
    return yaml.safe_load(Path("config.yaml").read_text()), told, result.stderr


def balls(shape, count, radius, spacing=1, seed=0):
    """Convex objects, many of which touch. Their centres lie over a radius apart."""
    random, centres = np.random.default_rng(seed), []
    for centre in random.uniform(4, np.subtract(shape, 4), (20 * count, len(shape))) * spacing:
        if all(np.linalg.norm(centre - other) > 1.3 * radius for other in centres):
            centres.append(centre)
    pixels = np.moveaxis(np.indices(shape), 0, -1) * spacing
    distances, nearest = KDTree(centres[:count]).query(pixels)
    return np.where(distances < radius, nearest + 1, 0)
