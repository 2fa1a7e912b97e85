"""Measures a volume that is far larger than memory_limit, and a folder of many files."""

import argparse
import os
import shutil
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import tifffile

import starfeed
from benchmarks.workloads import WARPS, WORKLOADS
from support.data import batch_bytes, folders

PLANE = 2048


def nuclei(shape):
    """Balls of radius 12 on a lattice, in a volume whose planes are two pixels apart."""
    z, y, x = np.ogrid[tuple(map(slice, shape))]
    inside = (2 * (z % 16) - 15) ** 2 + (y % 32 - 15.5) ** 2 + (x % 32 - 15.5) ** 2 < 12**2
    return (inside * (1 + y // 32 * (shape[2] // 32) + x // 32)).astype(np.uint16)


def write_volume(folder, gigabytes):
    """As two 16-bit BigTIFFs that together decode to that size."""
    depth = round(gigabytes * 1e9 / (4 * PLANE**2))
    layer = nuclei((16, PLANE, PLANE))
    light = np.random.default_rng(0).integers(0, 300, layer.shape, np.uint16) + np.uint16(500) * (
        layer > 0
    )
    ids = (
        layer[z % 16] + (layer[z % 16] > 0) * np.uint16(z // 16 % 15 * 4096) for z in range(depth)
    )
    for path, planes in zip(
        folders(folder).values(),
        [(light[z % 16] + np.uint16(z) for z in range(depth)), ids],
        strict=True,
    ):
        path.mkdir(parents=True)
        tifffile.imwrite(
            path / "a.tif", planes, shape=(depth, PLANE, PLANE), dtype="u2", bigtiff=True
        )


@contextmanager
def watched(config, **keys):
    """Yields the feed, its seconds to the first batch, and its anonymous bytes every 20 ms."""
    others = set(psutil.Process().children())
    sizes, done = [], threading.Event()

    def watch():
        while not done.wait(0.02):
            for daemon in list(set(psutil.Process().children()) - others)[:1]:
                memory = daemon.memory_info()
                sizes.append(memory.rss - memory.shared)

    watcher = threading.Thread(target=watch)
    watcher.start()
    started = time.perf_counter()
    try:
        with starfeed.local(config, log_level="error", **keys) as feed:
            feed.batch(0)
            yield feed, time.perf_counter() - started, sizes
            done.set()
            watcher.join()
    finally:
        done.set()


def rate(feed, start, seconds, **recipe):
    with feed.stream(start, **recipe) as stream:
        for _ in zip(range(8), stream, strict=False):
            pass
        patches, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            patches += len(next(stream).image)
    return patches / elapsed


def measure_volume(folder, arguments):
    write_volume(folder, arguments.gigabytes)
    config = WORKLOADS["3d"].config(folder) | {"cache_dir": folder / "cache"}
    small = {"memory_limit": arguments.memory_limit}
    print(f"{arguments.gigabytes} GB under memory_limit: {arguments.memory_limit}")
    starts = []
    for threads in ("auto", 1, "auto"):  # The first also pays for memory that was never used.
        shutil.rmtree(folder / "cache", ignore_errors=True)
        os.sync()
        with watched(config, **small, threads=threads) as (_, seconds, sizes):
            starts.append(seconds)
    print(f"  first start {seconds:.1f} s, with at most {max(sizes) / 1e6:.0f} MB")
    print(f"  that is {starts[1] / seconds:.2f} times as fast as on one thread", flush=True)
    with (
        starfeed.local(config, memory_limit="1TiB", log_level="error") as in_memory,
        watched(config, **small) as (cached, seconds, sizes),
    ):
        # The other daemon's loading may have pushed the cache out of the page cache.
        for entry in (folder / "cache/data").iterdir():
            with open(entry, "rb") as file:
                while file.read(1 << 24):
                    pass
        print(f"  second start {seconds:.2f} s")
        for name, recipe in [("3d", {}), ("3d-warp", {"augment": WARPS})]:
            streams = [feed.stream(count=10, **recipe) for feed in (cached, in_memory)]
            assert all(batch_bytes(a) == batch_bytes(b) for a, b in zip(*streams, strict=True))
            shares = [
                rate(cached, 10**6 * i, arguments.seconds, **recipe)
                / rate(in_memory, 10**6 * i, arguments.seconds, **recipe)
                for i in range(1, 6)
            ]
            print(
                f"  {name}: identical batches, at {median(shares):.0%} of the in-memory rate "
                f"({min(shares):.0%} to {max(shares):.0%})"
            )
        print(f"  streaming with at most {max(sizes) / 1e6:.0f} MB", flush=True)


def measure_many_files(folder, most):
    mask = nuclei((8, 128, 128))[7]
    data = folders(folder)
    for path in data.values():
        path.mkdir(parents=True)
    for count in (most // 10, most):
        for number in range(count):
            for path in data.values():
                tifffile.imwrite(path / f"{number}.tif", mask)
        os.sync()
        starts = []
        for _ in range(3):
            with watched({"data": data, "patch_size": [64, 64]}) as (_, seconds, sizes):
                time.sleep(0.1)
            starts.append(seconds)
        print(f"{count} pairs of 128x128: start {median(starts):.2f} s, {max(sizes) / 1e6:.0f} MB")


def main():
    parser = argparse.ArgumentParser(prog="./run bench-data", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="on a disk with 4 times the room")
    parser.add_argument(
        "--gigabytes", type=float, default=10, help="the comparison needs twice the RAM"
    )
    parser.add_argument("--memory-limit", default="1GiB")
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=2, help="per measurement (default 2)")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=arguments.folder))
    try:
        measure_many_files(scratch / "many", arguments.files)
        measure_volume(scratch / "volume", arguments)
    finally:
        shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
