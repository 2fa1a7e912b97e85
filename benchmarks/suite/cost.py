# /// script
# dependencies = ["nvidia-dali-cuda120", "opencv-python-headless"]
# ///
"""The CPU time of a patch, in daemon and client together, beside OpenCV's and NVIDIA DALI's.

All make batches of four 256x256 patches on one thread. Ours come through shared memory.

  render         a rotation and a gain, with the labels and no targets. The peers do just this.
  fluorescence   that preset, with 32 rays on grid 2
  histology      that preset, likewise
  synthetic      generated cells of all looks, in three channels, likewise

The last figure of each is the time that NumPy takes to fill arrays of the same size.
"""

import itertools
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import Bench, Config, Ways, daemons, data, options
from benchmarks.peers import bare_warps
from benchmarks.workloads import INTENSITY, ROTATE, WORKLOADS

OPTIONS = [
    options.data("two: fluorescence in grey, and H&E in RGB"),
    options.only(),
    options.seconds(1.5),
    options.rounds(5),
]
UNIT = "ms of CPU"
BATCH_SIZE = WORKLOADS["2d"].batch_size


def milliseconds(make_batch: Callable[[], object], seconds: float, *others: int) -> float:
    """For each patch, in this process and those with the other ids."""

    def spent() -> float:
        return time.process_time() + sum(sum(psutil.Process(i).cpu_times()[:2]) for i in others)

    for _ in range(daemons.WARM_UP_BATCHES):
        make_batch()
    batches, before, end = 0, spent(), time.perf_counter() + seconds
    while not batches or time.perf_counter() < end:
        make_batch()
        batches += 1
    return 1000 * (spent() - before) / (batches * BATCH_SIZE)


def cost_of(config: Config, seconds: float) -> dict[str, float]:
    with daemons.local(config, threads=1) as feed, daemons.open_stream(feed) as stream:
        assert feed.pid
        making = milliseconds(stream.__next__, seconds, feed.pid)
        size = sum(array.nbytes for array in next(stream).arrays.values())
        places = {next(stream).image.ctypes.data for _ in range(100)}
    slots = itertools.cycle(np.ones((len(places), size), np.uint8))  # The daemon takes turns too.
    return {UNIT: making, "ms to fill it": milliseconds(lambda: next(slots).fill(1), seconds / 5)}


def ways(configs: dict[str, Config], seconds: float) -> Ways:
    return {name: partial(cost_of, config, seconds) for name, config in configs.items()}


def workloads(grey: Path, stained: Path) -> dict[str, Config]:
    plain = WORKLOADS["2d"].config(grey)
    return {
        "render": plain | {"augment": [ROTATE, INTENSITY], "targets": []},
        "fluorescence": plain | {"augment": "fluorescence"},
        "histology": plain | {"augment": "histology", "data": data.folders(stained)},
        "synthetic": plain | {"augment": [], "data": None, "synthetic": {"channels": 3}},
    }


def run(bench: Bench) -> None:
    if len(bench.options.data) != 2:
        raise SystemExit("Name two folders: one of fluorescence in grey, and one of H&E in RGB.")
    grey, stained = map(data.training_folder, bench.options.data)
    configs, seconds = workloads(grey, stained), bench.options.seconds
    pairs = bare_warps.prepared(*data.read_pairs(grey))
    peers = {"OpenCV": bare_warps.with_opencv(pairs), "DALI": bare_warps.with_dali(pairs)}
    bench.compare(
        f"{grey} and {stained}",
        partial(ways, {name: configs[name] for name in bench.chosen(configs)}, seconds),
        unit=UNIT,
        peers={name: partial(milliseconds, make, seconds) for name, make in peers.items()},
        reference="OpenCV",
    )
