"""Measures a slide of 50,000 x 50,000 pixels that is labelled in five regions of 1,000 x 1,000."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from statistics import median

import imagecodecs
import numpy as np
import tifffile

import starfeed
from benchmarks.large_data import rate, watched

SIDE, REGION, TILE = 50_000, 1000, 256
CORNERS = [(9000 * i + 700, 45_000 - 8000 * i) for i in range(5)]


def write_slide(file):
    """As Aperio's scanners do. All tiles are alike, which makes it quick to write."""
    pixels = np.random.default_rng(0).integers(150, 200, (TILE // 4, TILE // 4, 3), np.uint8)
    tile = imagecodecs.jpeg8_encode(pixels.repeat(4, 0).repeat(4, 1), level=70)
    tiles = (tile for _ in range((-(-SIDE // TILE)) ** 2))
    layout = {"shape": (SIDE, SIDE, 3), "dtype": "u1", "tile": (TILE, TILE), "compression": "jpeg"}
    tifffile.imwrite(file, tiles, **layout, description="Aperio|MPP = 0.25", metadata=None)


def write_outlines(file, count):
    """Discs of 24 vertices on a lattice, so that more of them are smaller."""

    def feature(ring, name):
        geometry = {"type": "Polygon", "coordinates": [np.round(ring, 2).tolist()]}
        return {"type": "Feature", "geometry": geometry, "properties": {"name": name}}

    across = int(np.ceil(np.sqrt(count / len(CORNERS))))
    step, angles = REGION / across, np.linspace(0, 2 * np.pi, 25)
    disc = 0.4 * step * np.c_[np.cos(angles), np.sin(angles)]
    square = REGION * np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    centres = step * (0.5 + np.array(list(np.ndindex(across, across))[: count // len(CORNERS)]))
    features = [feature(square + corner, "Training") for corner in CORNERS]
    features += [feature(disc + at + corner, "cell") for corner in CORNERS for at in centres]
    file.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def measure_start(config, count):
    write_outlines(config["data"]["masks"], count)
    starts = []
    for _ in range(3):
        with watched(config) as (feed, seconds, _):
            status = Path(f"/proc/{feed.pid}/status").read_text().split()
        starts.append(seconds)
    peak = int(status[status.index("VmHWM:") + 1]) * 1024
    print(f"{count} outlines: first batch in {median(starts):.2f} s, {peak / 1e6:.0f} MB at most")
    return median(starts)


def measure(folder, arguments):
    write_slide(folder / "a.svs")
    data = {"images": folder / "a.svs", "masks": folder / "a.geojson", "regions": "Training"}
    config = {"data": data, "patch_size": [256, 256], "grid": [2, 2], "cache_dir": folder / "cache"}
    many, few = (measure_start(config, times * arguments.outlines) for times in (10, 1))
    cached = sum(file.stat().st_size for file in (folder / "cache").rglob("*.chunks"))
    print(f"ten times the outlines take {many / few:.1f} times as long; {cached} bytes are cached")
    with starfeed.local(config, log_level="error") as slide:
        files = starfeed.write_dataset(folder / "regions", *slide.images("train"))
        with starfeed.local(config | {"data": files}, log_level="error") as plain:
            shares = [
                rate(slide, 10**6 * i, arguments.seconds)
                / rate(plain, 10**6 * i, arguments.seconds)
                for i in range(5)
            ]
    spread = f"{min(shares):.0%} to {max(shares):.0%}"
    print(f"{median(shares):.0%} ({spread}) of the rate that the regions give as files")


def main():
    parser = argparse.ArgumentParser(prog="./run bench-slide", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="on a disk with 1 GB of room")
    parser.add_argument("--outlines", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=1, help="per measurement (default 1)")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=arguments.folder)).absolute()
    try:
        measure(scratch, arguments)
    finally:
        shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
