"""Times Starfeed's whole patch beside each oracle's target alone, on one thread each."""

import argparse
import functools
import statistics
import time
from pathlib import Path

import torch

import starfeed
from benchmarks.workloads import WORKLOADS, workloads_for
from support.dense_oracles import cellpose_flows, monai_hv, scipy_unet


def seconds_for(start, *arguments, **keys):
    started = time.perf_counter()
    for _ in start(*arguments, **keys):
        pass
    return time.perf_counter() - started


def measure(name, folder, arguments):
    workload = WORKLOADS[name]
    oracles = {"cellpose": cellpose_flows}
    if len(workload.patch_size) == 2:
        oracles["hover"] = monai_hv
    oracles["unet"] = functools.partial(scipy_unet, spacing=workload.anisotropy)
    count = arguments.batches or (32 if len(workload.patch_size) == 2 else 2)
    with starfeed.local(workload.config(folder), threads=1, log_level="error") as feed:
        patches = [each for batch in feed.stream(count=count, targets=[]) for each in batch.labels]
        for target, oracle in oracles.items():
            oracle(patches[0])  # For its imports.
            # The stream's opening counts against Starfeed.
            rounds = [
                (
                    seconds_for(map, oracle, patches),
                    seconds_for(feed.stream, count=count, targets=[target]),
                )
                for _ in range(arguments.repeats)
            ]
            ratios = [theirs / ours for theirs, ours in rounds]
            theirs, ours = (
                1e3 * statistics.median(each) / len(patches) for each in zip(*rounds, strict=True)
            )
            print(
                f"{name} {target}: {ours:.2f} ms a patch, and the oracle {theirs:.1f} ms: "
                f"{statistics.median(ratios):.0f} times as fast "
                f"({min(ratios):.0f} to {max(ratios):.0f})",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(prog="./run bench-targets", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    parser.add_argument("--batches", type=int, help="that both sides make (default 32, or 2 in 3D)")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for data in arguments.folders:
        for name, folder in workloads_for(data):
            if WORKLOADS[name].warps:
                measure(name, folder, arguments)


if __name__ == "__main__":
    main()
