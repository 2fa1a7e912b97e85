"""Times `starfeed check` on many files, and the copy that `train_arrays` makes of as many."""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.bad_labels import read_pairs
from starfeed._data.array_copies import ArrayCopies
from starfeed._process.local_daemon import find_binary
from support.data import window, write_pairs


def crops(pairs, count, side):
    """Masks and images. Hardly two are the same."""
    random, shape = np.random.default_rng(0), (side, side)
    large = [pair for pair in pairs if min(pair["mask"].shape) >= side]
    chosen = random.choice(large, count)
    corners = [random.integers(np.array(pair["mask"].shape) - side + 1) for pair in chosen]
    return [
        [window(pair[kind], corner, shape) for pair, corner in zip(chosen, corners, strict=True)]
        for kind in ("mask", "image")
    ]


def seconds_of(work, *arguments, **keys):
    started = time.perf_counter()
    work(*arguments, **keys)
    return time.perf_counter() - started


def time_check(folder, masks, images, beside):
    data = write_pairs(folder, [mask.astype("u2") for mask in masks], images)
    check = [
        "check",
        "--set=patch_size=[64, 64]",
        *(f"--set=data.{k}={v}" for k, v in data.items()),
    ]
    ways = {"beside": [beside / "build/bin/starfeed", *check]} if beside else {}
    ways["check"] = [find_binary(), *check]
    ways["check --html"] = [find_binary(), *check, "--html", folder / "page.html"]
    times = [
        [seconds_of(subprocess.run, way, check=True, capture_output=True) for way in ways.values()]
        for _ in range(3)
    ]
    medians = list(map(statistics.median, zip(*times, strict=True)))
    for name, seconds in zip(ways, medians, strict=True):
        print(f"{name}: {seconds:.2f} s, {seconds / medians[0]:.2f} times the first")
    print(f"page: {(folder / 'page.html').stat().st_size / 1e6:.1f} MB", flush=True)


def time_copy(folder, masks, images):
    images = [image.astype("f4") for image in images]
    megabytes = sum(array.nbytes for array in (*images, *masks)) / 1e6
    for call in ("first", "second"):
        with ArrayCopies(folder) as copies:
            seconds = seconds_of(copies.copy, "training", [images, masks], "YX")
        print(f"train_arrays' {call} call, {len(masks)} pairs, {megabytes:.0f} MB: {seconds:.1f} s")


def main():
    parser = argparse.ArgumentParser(prog="./run bench-check-time", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="grey 2D images/ and masks/")
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--side", type=int, default=128, help="of the crops (default 128)")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="another, which is built")
    arguments = parser.parse_args()
    masks, images = crops(read_pairs(arguments.folder), arguments.files, arguments.side)
    with tempfile.TemporaryDirectory() as scratch:
        time_check(Path(scratch), masks, images, arguments.beside)
        time_copy(scratch, masks, images)


if __name__ == "__main__":
    main()
