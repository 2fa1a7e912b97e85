"""Data for the examples: a folder of yours, or generated nuclei."""

import argparse
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

import starfeed

AUGMENT = ["flip_rot90", {"intensity": {"scale": [0.6, 2], "shift": [-0.2, 0.2]}}, "noise"]
HELD_OUT = {"validation": 0.15}
NUCLEI = {
    "looks": ["fluorescence"],
    "diameter": [20, 28],
    "elongation": [1.1, 1.5],
    "cover": [0.12, 0.2],
    "contrast": [15, 50],
    "noise": [0.03, 0.08],
    "black": [200],
    "white": [2000],
}


def generate_nuclei(folder: Path, shape: tuple[int, ...], images: int = 8) -> None:
    """Saves fluorescent nuclei from the generator. A stack's planes are two pixels apart.

    Class 1 is small, and class 2 large.
    """
    config = {"patch_size": shape, "batch_size": 1, "targets": [], "synthetic": NUCLEI}
    for kind in ("images", "masks", "classes"):
        (folder / kind).mkdir(parents=True)
    with starfeed.local(config, anisotropy=[2, 1, 1] if len(shape) == 3 else None) as feed:
        for batch in feed.stream(count=images):
            image, mask = batch.image[0, ..., 0], batch.arrays["labels"][0]
            is_large = np.bincount(mask.ravel()) > (400 if len(shape) == 2 else 3000)
            arrays = {"images": image, "masks": mask, "classes": (mask > 0) * (1 + is_large[mask])}
            for kind, array in arrays.items():
                tifffile.imwrite(folder / f"{kind}/{batch.index}.tif", array.clip(0).astype("u2"))


@contextlib.contextmanager
def data_in(folder: Path | None, shape: tuple[int, ...] = (512, 512)) -> Iterator[dict[str, Any]]:
    """The config's `data` section. Without a folder, images of that shape are generated."""
    with tempfile.TemporaryDirectory() as scratch:
        if folder is None:  # A stack holds few nuclei.
            generate_nuclei(folder := Path(scratch), shape, 8 if len(shape) == 2 else 32)
        if not (folder / "images").exists() and (folder / "train").exists():
            folder /= "train"
        yield {"images": folder / "images", "masks": folder / "masks"}


@contextlib.contextmanager
def feed_of(path: Path | None, recipe: dict[str, Any]) -> Iterator[starfeed.Feed]:
    """From a folder, or from a config, which keeps its data and its augmentation."""
    if path and path.is_file():
        with starfeed.local(path, **{k: v for k, v in recipe.items() if k != "augment"}) as feed:
            yield feed
        return
    with data_in(path) as data, starfeed.local(recipe, data=data | HELD_OUT) as feed:
        yield feed


def command_line(description: str | None, steps: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data_dir", nargs="?", type=Path, help="holds images/ and masks/, itself or in train/"
    )
    parser.add_argument("--steps", type=int, default=steps, help="of training (%(default)s)")
    return parser
