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


def generate_nuclei(folder: Path, shape: tuple[int, ...], images: int = 8) -> None:
    """Bright ellipses on a noisy background. A stack's planes are two pixels apart.

    Class 1 is round, and class 2 long.
    """
    random = np.random.default_rng(0)
    *planes, y, x = (axis.astype(np.float32) for axis in np.ogrid[tuple(map(slice, shape))])
    for kind in ("images", "masks", "classes"):
        (folder / kind).mkdir(parents=True)
    for i in range(images):
        light = np.full(shape, 20.0)
        mask, classes = np.zeros((2, *shape), np.uint16)
        for label in range(1, mask.size // (20000 if planes else 3200)):
            centre = random.uniform(0, shape).tolist()
            turn = np.exp(1j * random.uniform(0, np.pi))
            offset = ((y - centre[-2]) + 1j * (x - centre[-1])) * turn
            radius = np.hypot(offset.real / (length := random.uniform(9, 18)), offset.imag / 11)
            for z in planes:
                radius = np.hypot(radius, (z - centre[0]) / 6)
            inside = (radius < 1) & (mask == 0)
            mask[inside], classes[inside] = label, 1 + (length > 14)
            light[inside] += random.uniform(80, 200) * (1 - radius[inside] ** 4 / 2)
        tifffile.imwrite(folder / f"images/{i}.tif", random.poisson(light).astype(np.uint16))
        tifffile.imwrite(folder / f"masks/{i}.tif", mask)
        tifffile.imwrite(folder / f"classes/{i}.tif", classes)


@contextlib.contextmanager
def data_in(folder: Path | None, shape: tuple[int, ...] = (512, 512)) -> Iterator[dict[str, Any]]:
    """The config's `data` section. Without a folder, images of that shape are generated."""
    with tempfile.TemporaryDirectory() as scratch:
        if folder is None:
            generate_nuclei(folder := Path(scratch), shape)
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
