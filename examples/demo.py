"""Streams batches into a Python loop and prints their shapes and rate.

usage: demo.py [DATA_DIR]

DATA_DIR holds images/ and masks/, itself or in train/. Without it, nuclei are generated.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

import starfeed

SECONDS = 3
FLAT: dict[str, Any] = {"patch_size": [256, 256], "grid": [2, 2]}
VOLUMES: dict[str, Any] = {
    "patch_size": [48, 96, 96],
    "grid": [1, 2, 2],
    "anisotropy": "auto",
    "batch_size": 2,
}
AUGMENT = ["flip_rot90", {"intensity": {"scale": [0.6, 2], "shift": [-0.2, 0.2]}}, "noise"]


def generate_nuclei(folder: Path, images: int = 8, size: int = 512) -> None:
    """Bright ellipses on a noisy background."""
    random = np.random.default_rng(0)
    y, x = np.mgrid[:size, :size].astype(np.float32)
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    for i in range(images):
        light = np.full((size, size), 20.0)
        mask = np.zeros((size, size), np.uint16)
        for label in range(1, 81):
            offset = ((y - random.uniform(0, size)) + 1j * (x - random.uniform(0, size))) * np.exp(
                1j * random.uniform(0, np.pi)
            )
            radius = np.hypot(offset.real / random.uniform(9, 18), offset.imag / 11)
            inside = (radius < 1) & (mask == 0)
            mask[inside] = label
            light[inside] += random.uniform(80, 200) * (1 - radius[inside] ** 4 / 2)
        tifffile.imwrite(folder / f"images/{i}.tif", random.poisson(light).astype(np.uint16))
        tifffile.imwrite(folder / f"masks/{i}.tif", mask)


def holds_volumes(masks: Path) -> bool:
    for file in sorted(masks.glob("[!.]*.[tT][iI][fF]*")):
        try:
            with tifffile.TiffFile(file) as tiff:
                return sum(size > 1 for size in tiff.series[0].shape) > 2
        except (OSError, tifffile.TiffFileError):
            continue  # The daemon will say what is wrong with it.
    return False


def stream_from(folder: Path) -> None:
    if not (folder / "images").exists() and (folder / "train").exists():
        folder /= "train"
    config = {
        "data": {"images": folder / "images", "masks": folder / "masks"},
        "augment": AUGMENT,
        **(VOLUMES if holds_volumes(folder / "masks") else FLAT),
    }
    with starfeed.local(config) as feed, feed.stream() as stream:
        for name, shape in stream.shapes.items():
            print(f"{name:<14} {shape} {stream.recipe['dtype']}")
        patches = 0
        started = time.perf_counter()
        for batch in stream:
            patches += len(batch.image)
            if (seconds := time.perf_counter() - started) > SECONDS:
                break
        print(
            f"{patches} patches in {seconds:.1f} s over {stream.transport}: "
            f"{patches / seconds:.0f} patches/s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Streams batches and prints their rate.")
    parser.add_argument("data_dir", nargs="?", type=Path, help="holds images/ and masks/")
    folder = parser.parse_args().data_dir
    try:
        with tempfile.TemporaryDirectory() as scratch:
            if folder is None:
                generate_nuclei(folder := Path(scratch))
            stream_from(folder)
    except starfeed.Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
