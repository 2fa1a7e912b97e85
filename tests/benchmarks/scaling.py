"""Measures how a patch's cost follows the source's size, the ids, and the objects."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

import starfeed
from benchmarks.workloads import WORKLOADS
from starfeed._process.local_daemon import find_binary

# Sides of the source, the patch with ten times the volume, and radii. The second radius is usual.
SETTINGS = {
    "2d": ([512, 2048, 8192], (816, 816), [4, 12, 36, 108, 324]),
    "3d": ([128, 256, 512], (104, 208, 208), [4, 12, 36, 90]),
}
STAGES = ("window", "intensity", "packing", "distances", "probability", "expansion")


def balls(dimensions, side, radius, share):
    """A lattice of balls that cover about `share`, each with its own id. Z is half as fine."""
    pitch = max(
        2 * radius + 1, round(radius * ((np.pi, 4.19)[dimensions - 2] / share) ** (1 / dimensions))
    )
    axes = [np.arange(0, side, 2), np.arange(side), np.arange(side)][-dimensions:]
    cells = side // pitch + 1
    squares, ids = np.float32(0), np.int32(0)
    for axis in np.ix_(*axes):
        squares = squares + ((axis % pitch - pitch // 2) ** 2).astype(np.float32)
        ids = ids * cells + (axis // pitch).astype(np.int32)
    return np.where(squares < radius**2, ids + 1, 0)


def cases(name):
    """(title, mask, patch), of which the first is what the others are compared with."""
    (small, *larger), tenfold, radii = SETTINGS[name]
    patch = WORKLOADS[name].patch_size
    dimensions, usual = len(patch), radii[1]
    mask = balls(dimensions, small, usual, 0.2)
    yield f"radius {usual}, source side {small}", mask, patch
    for side in larger:
        yield f"source side {side}", balls(dimensions, side, usual, 0.2), patch
    yield "ids from 2^62", np.where(mask > 0, mask + np.int64(1 << 62), 0), patch
    for radius, share in [(usual, 0.05), (usual, 0.6), (radii[0], 0.6), (radii[2], 0.6)]:
        yield f"radius {radius}", balls(dimensions, 2 * small, radius, share), patch
    for radius, share in [(usual, 0.2), *((radius, 0.6) for radius in (radii[0], *radii[2:]))]:
        yield (
            f"tenfold patch, radius {radius}",
            balls(dimensions, 2 * small, radius, share),
            tenfold,
        )


def measure(config, seconds):
    command = [find_binary(), "bench", config, "--device=cpu", "--json", "--log-level=error"]
    (report,) = json.loads(subprocess.check_output([*command, f"--seconds={seconds}"]))["devices"]
    return report


def write_case(folder, name, mask, patch):
    """Returns the config, the objects in a patch and the share of it that they cover."""
    image = np.random.default_rng(0).integers(0, 256, mask.shape, np.uint8)
    data = starfeed.write_dataset(folder, [image], [mask]) | {"fill_holes": False}
    config = WORKLOADS[name].config(folder) | {"data": data, "patch_size": patch}
    (file := folder / "config.yaml").write_text(json.dumps(config))
    with starfeed.local(file, log_level="error", n_rays=4) as feed:
        patches = feed.batch(0, with_labels=True, batch_size=4).labels
    return file, np.mean([len(np.unique(each)) - 1 for each in patches]), np.mean(patches > 0)


def main():
    parser = argparse.ArgumentParser(prog="./run bench-scaling", description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="per measurement (default 0.5)")
    parser.add_argument("--repeats", type=int, default=3, help="the median counts (default 3)")
    parser.add_argument("--only", choices=SETTINGS, help="one workload")
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else SETTINGS:
        with tempfile.TemporaryDirectory() as scratch:
            written = [
                (title, *write_case(Path(scratch, str(i)), name, mask, patch))
                for i, (title, mask, patch) in enumerate(cases(name))
            ]
            rounds = [
                [measure(config, arguments.seconds) for _, config, _, _ in written]
                for _ in range(arguments.repeats)
            ]
        print(f"\n{name:<32} objects cover  cost (range)    ms of: {', '.join(STAGES)}")
        for i, (title, _, objects, cover) in enumerate(written):
            costs = [
                each[0]["patches_per_second"] / each[i]["patches_per_second"] for each in rounds
            ]
            stages = (median(each[i]["seconds_per_patch"][s] for each in rounds) for s in STAGES)
            print(
                f"  {title:<30}{objects:8.0f}{cover:6.0%}{median(costs):6.2f} times the first "
                f"({min(costs):.2f} to {max(costs):.2f}) ",
                *(f"{s * 1e3:.2f}" for s in stages),
                flush=True,
            )


main()
