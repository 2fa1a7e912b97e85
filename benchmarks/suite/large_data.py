"""The start, memory and rate on 10,000 files, and on a volume far larger than memory_limit.

It generates them in `--scratch`, which needs a disk with four times the volume's size. The
comparison with the volume in memory is left out if the RAM is too small. Memory is the daemon's
largest resident size, without what it shares or maps from files.
"""

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import tifffile

from benchmarks.harness import Array, Bench, Config, Ways, daemons, data, options
from benchmarks.workloads import WARPS, WORKLOADS

OPTIONS = [
    options.seconds(2),
    options.rounds(3),
    options.number("--files", 10_000, "the pairs of 128x128"),
    options.number("--gigabytes", 10.0, "of the volume and its mask", least=0.1),
    options.number("--memory-limit", 1024, "in MiB"),
]

PLANE = 2048


def nuclei(shape: tuple[int, int, int]) -> Array:
    """Balls of radius 12 on a lattice, in a volume whose planes are two pixels apart."""
    z, y, x = np.ogrid[tuple(map(slice, shape))]
    inside = (2 * (z % 16) - 15) ** 2 + (y % 32 - 15.5) ** 2 + (x % 32 - 15.5) ** 2 < 12**2
    return (inside * (1 + y // 32 * (shape[2] // 32) + x // 32)).astype(np.uint16)


def write_volume(folder: Path, gigabytes: float) -> None:
    """As two 16-bit BigTIFFs that together decode to that size."""
    depth = round(gigabytes * 1e9 / (4 * PLANE**2))
    layer = nuclei((16, PLANE, PLANE))
    light = np.random.default_rng(0).integers(0, 300, layer.shape, np.uint16)
    light += np.uint16(500) * (layer > 0)
    image = (light[z % 16] + np.uint16(z) for z in range(depth))
    mask = (
        layer[z % 16] + (layer[z % 16] > 0) * np.uint16(z // 16 % 15 * 4096) for z in range(depth)
    )
    shape = depth, PLANE, PLANE
    for path, planes in zip(data.folders(folder).values(), [image, mask], strict=True):
        path.mkdir(parents=True)
        tifffile.imwrite(path / "a.tif", planes, shape=shape, dtype="u2", bigtiff=True)


@contextlib.contextmanager
def watched_memory(pid: int | None = None) -> Iterator[list[float]]:
    """Gets the MB of that daemon, or else of this worker's only one, every 20 ms and at the end."""
    sizes, done = [], threading.Event()

    def note() -> None:
        for daemon in [psutil.Process(pid)] if pid else psutil.Process().children():
            memory = daemon.memory_info()
            sizes.append((memory.rss - memory.shared) / 1e6)

    def watch() -> None:
        while not done.wait(0.02):
            note()

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield sizes
        note()
    finally:
        done.set()
        watcher.join()


def time_start(config: Config) -> dict[str, float]:
    os.sync()
    with watched_memory() as sizes:
        feed, seconds = daemons.time_start(config)
    feed.close()
    return {"s to the first batch": seconds, "MB": max(sizes)}


def start_twice(config: Config, scratch: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=scratch) as cache:
        return {
            f"{unit}, {which} start": value
            for which in ("first", "second")
            for unit, value in time_start({**config, "cache_dir": cache}).items()
        }


def streams(config: Config, scratch: Path, seconds: float) -> Ways:
    cache, overflow = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
    feeds = {
        "cached": daemons.local(config, cache_dir=cache),
        "in memory": daemons.local(config, memory_limit="1TiB", cache_dir=overflow),
    }
    if any(overflow.glob("data/*")):
        print("  This machine cannot hold the volume in memory, so there is no comparison.")
        feeds.pop("in memory").close()
    # The second daemon's loading may have pushed the cache out of the page cache.
    for entry in (cache / "data").iterdir():
        with entry.open("rb") as file:
            while file.read(1 << 24):
                pass

    def rates(name: str) -> dict[str, float]:
        with watched_memory(feeds[name].pid) as sizes:
            plain = daemons.rate(feeds[name], seconds)
            warped = daemons.rate(feeds[name], seconds, augment=WARPS)
        return {"patches/s of 3d": plain, "patches/s of 3d-warp": warped, "MB": max(sizes)}

    return {name: partial(rates, name) for name in feeds}


def run(bench: Bench) -> None:
    given = bench.options
    masks = [nuclei((8, 128, 128))[7]] * given.files
    files = data.write_pairs(bench.scratch / "many", masks, masks)
    few = data.write_pairs(bench.scratch / "few", masks[:2], masks[:2])
    sets: dict[str, Config] = {
        f"{given.files} pairs": files,
        "2 pairs": few,
        f"2 pairs, {given.files} unlabelled": few | {"unlabelled": files["images"]},
    }
    ways = {
        name: partial(time_start, {"data": each, "patch_size": [64, 64]})
        for name, each in sets.items()
    }
    bench.compare("Starting on files of 128x128", partial(dict, ways))

    write_volume(folder := bench.scratch / "volume", given.gigabytes)
    config = WORKLOADS["3d"].config(folder)
    config["memory_limit"] = f"{given.memory_limit}MiB"
    # Above 4 GB, 16 bits are too few for an id each, and the daemon would ask what the mask means.
    config["data"]["mask_kind"] = "labels"
    title = f"{given.gigabytes} GB under memory_limit: {config['memory_limit']}"
    starts = {
        name: partial(start_twice, config | {"threads": threads}, bench.scratch)
        for name, threads in (("all threads", "auto"), ("one thread", 1))
    }
    bench.compare(f"Starting on {title}", partial(dict, starts), reference="all threads")
    ours = partial(streams, config, bench.scratch, given.seconds)
    bench.compare(f"Streaming from {title}", ours, reference="in memory")
