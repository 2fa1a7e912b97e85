"""The start, memory and rate on a slide of 50,000 x 50,000 pixels with five labelled regions.

It generates the slide in `--scratch`, which needs 1 GB of room. A region has 1,000 x 1,000 pixels.
"""

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile

import starfeed
from benchmarks.harness import Array, Bench, Config, Ways, daemons, options

OPTIONS = [
    options.seconds(1),
    options.rounds(3),
    options.number("--outlines", 10_000, "it also starts with ten times as many", least=5),
]

SIDE, REGION, TILE = 50_000, 1000, 256
CORNERS = [(9000 * i + 700, 45_000 - 8000 * i) for i in range(5)]


def write_slide(file: Path) -> None:
    """As Aperio's scanners do. All tiles are alike, which makes it quick to write."""
    pixels = np.random.default_rng(0).integers(150, 200, (TILE // 4, TILE // 4, 3), np.uint8)
    tile = imagecodecs.jpeg8_encode(pixels.repeat(4, 0).repeat(4, 1), level=70)
    tiles = (tile for _ in range((-(-SIDE // TILE)) ** 2))
    layout: Any = {
        "shape": (SIDE, SIDE, 3),
        "dtype": "u1",
        "tile": (TILE, TILE),
        "compression": "jpeg",
    }
    tifffile.imwrite(file, tiles, **layout, description="Aperio|MPP = 0.25", metadata=None)


def write_outlines(file: Path, count: int) -> None:
    """Discs of 24 vertices on a lattice, so that more of them are smaller."""

    def feature(ring: Array, name: str) -> dict[str, Any]:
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


def time_start(config: Config) -> dict[str, float]:
    feed, seconds = daemons.time_start(config)
    with feed:
        status = Path(f"/proc/{feed.pid}/status").read_text().split()
    peak = int(status[status.index("VmHWM:") + 1]) * 1024
    return {"s to the first batch": seconds, "MB at most": peak / 1e6}


def ways(outlines: list[Path], scratch: Path, seconds: float) -> Ways:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    keys = {"patch_size": [256, 256], "grid": [2, 2], "cache_dir": folder / "cache"}
    data = {"images": scratch / "a.svs", "regions": "Training"}
    configs = [keys | {"data": data | {"masks": file}} for file in outlines]
    slide = daemons.local(configs[0])
    files = starfeed.write_dataset(folder / "regions", *slide.images("train"))
    return {
        **{
            f"{file.parent.name} outlines": partial(time_start, config)
            for file, config in zip(outlines, configs, strict=True)
        },
        "the regions as files": partial(daemons.rate, daemons.local(keys, data=files), seconds),
        "the slide": partial(daemons.rate, slide, seconds),
    }


def run(bench: Bench) -> None:
    write_slide(bench.scratch / "a.svs")
    outlines = []
    for count in (bench.options.outlines, 10 * bench.options.outlines):
        (bench.scratch / str(count)).mkdir()
        outlines.append(bench.scratch / str(count) / "a.geojson")
        write_outlines(outlines[-1], count)
    ours = partial(ways, outlines, bench.scratch, bench.options.seconds)
    bench.compare("A generated slide", ours, reference="the regions as files")
