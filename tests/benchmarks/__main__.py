"""Measures each workload beside StarDist's generator, taking turns on the same cores."""

import argparse
import functools
import itertools
import os
import subprocess
from contextlib import ExitStack, closing
from dataclasses import replace
from statistics import median
from unittest import mock

import tifffile

from benchmarks.baseline import Baseline
from benchmarks.measure import Run, floor_rate, paused_cpu_share, ways_in
from benchmarks.other_checkout import OtherCheckout
from benchmarks.workloads import WORKLOADS, tiffs_in, workloads_for
from starfeed._process.local_daemon import find_binary
from starfeed._wire.unpack_numpy import expand_in_numpy


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("data_dirs", nargs="+", metavar="DATA_DIR", help="has images/ and masks/")
    parser.add_argument("--seconds", type=float, default=3, help="per measurement (default 3)")
    parser.add_argument("--repeats", type=int, default=3, help="the median counts (default 3)")
    parser.add_argument("--only", choices=WORKLOADS, help="one workload")
    parser.add_argument("--soak", type=int, metavar="BATCHES", help="also follow memory over these")
    parser.add_argument("--beside", metavar="CHECKOUT", help="also measure that one, as built")
    return parser.parse_args()


def ways_to_run(run, workload, avx2_run, other):
    """Each gives a rate, from the seconds to take."""

    def in_numpy(seconds):
        with mock.patch("starfeed._wire.unpack.best_expander", return_value=expand_in_numpy):
            return run.rate("grpc", seconds)

    ways = {}
    for way, rate in ways_in(run, workload).items():
        ways[way] = rate
        if other:
            ways[f"{way}, the other checkout"] = functools.partial(other.rate, way)
    if workload.warps:
        return ways
    if avx2_run:
        ways["shm, AVX2 alone"] = lambda seconds: avx2_run.rate("shm", seconds)
    return ways | {
        "shm, after a write": lambda seconds: run.rate("shm", seconds, after_a_write=True),
        "grpc, NumPy": in_numpy,
    }


def compare_speed(ways, baseline, floor, arguments):
    seconds = arguments.seconds
    # Back and forth, so that no way always follows the same other.
    orders = itertools.cycle([list(ways), list(reversed(ways))])
    rounds = [
        (baseline.rates(seconds), {way: ways[way](seconds) for way in order}, floor(seconds / 3))
        for order in itertools.islice(orders, arguments.repeats)
    ]
    for way in rounds[0][0]:
        rate = median(theirs[way] for theirs, _, _ in rounds)
        print(f"  {'StarDist, ' + way:<48}{rate:8.1f} patches/s")
    print(f"  {'The floor':<48}{median(floor for _, _, floor in rounds):8.1f} patches/s")
    for way in ways:
        rate = median(ours[way] for _, ours, _ in rounds)
        ratios = [ours[way] / max(theirs.values()) for theirs, ours, _ in rounds]
        print(
            f"  {'Starfeed, ' + way:<48}{rate:8.1f} patches/s  {median(ratios):5.1f}x "
            f"StarDist's best ({min(ratios):.1f} to {max(ratios):.1f}), "
            f"{median(floor / ours[way] for _, ours, floor in rounds):.1f}x the floor's time"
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


def report_resources(run, config, folder, arguments):
    if arguments.soak:
        for who, sizes in zip(
            ("daemon", "client"), zip(*run.memory_over(arguments.soak), strict=True), strict=True
        ):
            shown = " ".join(f"{size / 1e6:.0f}" for size in sizes)
            print(f"  {who}'s MB over {arguments.soak} batches: {shown}")
    files = tiffs_in(folder / "images") + tiffs_in(folder / "masks")
    decoded = sum(tifffile.imread(file).nbytes for file in files)
    daemon, client = paused_cpu_share(config, 3 * arguments.seconds)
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
        config = WORKLOADS[name].config(folder)
        with closing(Run(config)) as run:
            with closing(Baseline(name, folder, cores)) as baseline, ExitStack() as stack:
                avx2_run = "AVX3" in version and stack.enter_context(closing(Run(config, "AVX2")))
                floor = functools.partial(floor_rate, run.patch_bytes, cores)
                other = arguments.beside and stack.enter_context(
                    closing(OtherCheckout(arguments.beside, name, folder))
                )
                ways = ways_to_run(run, WORKLOADS[name], avx2_run, other)
                compare_speed(ways, baseline, floor, arguments)
            if WORKLOADS[name].warps:
                compare_with_plain(run, WORKLOADS[name], folder, arguments)
            report_resources(run, config, folder, arguments)


main()
