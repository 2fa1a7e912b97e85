"""Patches a second of each workload, by each way in, beside StarDist's generator.

Daemon and client share the cores. StarDist's figure is the best of four ways to run it, in each
round. The daemon's memory is its largest resident size over all ways, shared memory included.
"""

from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from benchmarks.harness import Bench, Way, Ways, daemons, data, options
from benchmarks.peers.stardist_generator import fastest_generator, make_augmenter
from benchmarks.workloads import Workload
from starfeed._wire import unpack
from starfeed._wire.unpack_numpy import expand_in_numpy

OPTIONS = [options.data(), options.only(), options.seconds(1), options.rounds(5)]


def ways_in(workload: Workload, folder: Path, seconds: float) -> Ways:
    decoded = sum(array.nbytes for arrays in data.read_pairs(folder) for array in arrays)
    feed, start = daemons.time_start(workload.config(folder), listen="127.0.0.1:0")
    resident = [0]

    def rate(transport: str, after_a_write: bool = False, **recipe: Any) -> float:
        with daemons.open_stream(feed, transport=transport, **recipe) as stream:
            if after_a_write:
                next(stream).arrays["dist_and_mask"].flat[0] = 1
            result = daemons.stream_rate(daemons.warm_up(stream), seconds)
            resident.append(psutil.Process(feed.pid).memory_info().rss)
            return result

    def in_numpy() -> float:
        with mock.patch.object(unpack, "best_expander", return_value=expand_in_numpy):
            return rate("grpc")

    def resources() -> dict[str, float]:
        return {
            "s to the first batch": start,
            "MB beyond the data": (max(resident) - decoded) / 1e6,
        }

    ways: dict[str, Way] = {"shared memory": partial(rate, "shm"), "gRPC": partial(rate, "grpc")}
    if not workload.warps:
        augmented = partial(rate, "shm", augment=[])
        ways |= {
            "the notebook's augmenter": partial(augmented, augmenter=make_augmenter(workload)),
            "an augmenter that does nothing": partial(augmented, augmenter=lambda x, y: (x, y)),
            "after a write to the targets": partial(rate, "shm", after_a_write=True),
            "gRPC, expanded in NumPy": in_numpy,
        }
    return ways | {"the daemon": resources}


def run(bench: Bench) -> None:
    for workload, folder in bench.workloads():
        with fastest_generator(workload, folder, bench.options.seconds) as stardist:
            bench.compare(
                f"{workload.name} on {folder}",
                partial(ways_in, workload, folder, bench.options.seconds),
                peers={"StarDist": stardist},
                reference="StarDist",
            )
