"""Measures each workload beside StarDist's generator, taking turns on the same cores."""

import argparse
import os
import subprocess
from contextlib import closing
from dataclasses import replace
from statistics import median

import tifffile

from benchmarks.baseline import Baseline
from benchmarks.measure import Run
from benchmarks.workloads import WORKLOADS, tiffs_in, workloads_for
from starfeed._daemon import find_binary

TRANSPORTS = ("shm", "grpc")


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("data_dirs", nargs="+", metavar="DATA_DIR", help="has images/ and masks/")
    parser.add_argument("--seconds", type=float, default=3, help="per measurement (default 3)")
    parser.add_argument("--repeats", type=int, default=3, help="the median counts (default 3)")
    parser.add_argument("--only", choices=WORKLOADS, help="one workload")
    parser.add_argument("--soak", type=int, metavar="BATCHES", help="also follow memory over these")
    return parser.parse_args()


def compare_speed(run, baseline, arguments):
    rounds = [
        (
            baseline.rates(arguments.seconds),
            {transport: run.rate(transport, arguments.seconds) for transport in TRANSPORTS},
        )
        for _ in range(arguments.repeats)
    ]
    for way in rounds[0][0]:
        rate = median(theirs[way] for theirs, _ in rounds)
        print(f"  {'StarDist, ' + way:<32}{rate:8.1f} patches/s")
    for transport in TRANSPORTS:
        rate = median(ours[transport] for _, ours in rounds)
        ratios = [ours[transport] / max(theirs.values()) for theirs, ours in rounds]
        print(
            f"  {'Starfeed, ' + transport:<32}{rate:8.1f} patches/s  {median(ratios):5.1f}x "
            f"StarDist's best ({min(ratios):.1f} to {max(ratios):.1f})"
        )


def compare_with_plain(run, workload, folder, arguments):
    plain = replace(workload, warps=False).config(folder)["augment"]
    shares = [
        run.rate("shm", arguments.seconds) / run.rate("shm", arguments.seconds, augment=plain)
        for _ in range(arguments.repeats)
    ]
    print(
        f"  the warps keep {median(shares):.0%} of the plain rate "
        f"({min(shares):.0%} to {max(shares):.0%})"
    )


def report_resources(run, folder, arguments):
    if arguments.soak:
        for who, sizes in zip(
            ("daemon", "client"), zip(*run.memory_over(arguments.soak), strict=True), strict=True
        ):
            shown = " ".join(f"{size / 1e6:.0f}" for size in sizes)
            print(f"  {who}'s MB over {arguments.soak} batches: {shown}")
    files = tiffs_in(folder / "images") + tiffs_in(folder / "masks")
    decoded = sum(tifffile.imread(file).nbytes for file in files)
    daemon, client = run.paused_cpu_share(arguments.seconds)
    print(
        f"  first batch after {run.first_batch_seconds:.2f} s; daemon's memory: the decoded "
        f"{decoded / 1e6:.0f} MB + {(run.peak_bytes - decoded) / 1e6:.0f} MB; CPU while paused: "
        f"daemon {daemon:.1%}, client {client:.1%}",
        flush=True,
    )


def main():
    arguments = parse_arguments()
    cores = len(os.sched_getaffinity(0))
    jobs = [job for data_dir in arguments.data_dirs for job in workloads_for(data_dir)]
    version = subprocess.check_output([find_binary(), "--version"], text=True).splitlines()
    version = ", ".join(version[:2])
    print(f"{version}, SIMD target {os.environ.get('STARFEED_SIMD', 'best')}, {cores} cores")
    for name, folder in jobs:
        if arguments.only not in (None, name):
            continue
        print(f"\n{name} on {folder}", flush=True)
        with closing(Run(WORKLOADS[name].config(folder))) as run:
            with closing(Baseline(name, folder, cores)) as baseline:
                compare_speed(run, baseline, arguments)
            if WORKLOADS[name].warps:
                compare_with_plain(run, WORKLOADS[name], folder, arguments)
            report_resources(run, folder, arguments)


main()
