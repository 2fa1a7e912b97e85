"""Measures how long a loop waits for data, beside a sleep that stands for an accelerator's step."""

import argparse
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import starfeed
from benchmarks.baseline import make_generator
from benchmarks.workloads import WORKLOADS, workloads_for

STEP_SECONDS = {"2d-full": 0.02, "3d": 0.15}
WARM_UP_STEPS = 3


def wait_share(batches, step_seconds, seconds):
    """Each batch is kept until the next has come, as in a `for` loop."""
    for _ in range(WARM_UP_STEPS):
        _batch = next(batches)
        time.sleep(step_seconds)
    waited, started = 0, time.perf_counter()
    while (asked := time.perf_counter()) - started < seconds:
        _batch = next(batches)
        waited += time.perf_counter() - asked
        time.sleep(step_seconds)
    return waited / (asked - started)


def made_ahead(generator):
    """On a thread of its own, as Keras runs it."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(generator.__getitem__, 0)
        for index in itertools.count(1):
            ready, coming = coming, thread.submit(generator.__getitem__, index)
            yield ready.result()


def main():
    parser = argparse.ArgumentParser(prog="./run bench-wait", description=__doc__)
    parser.add_argument("data_dirs", nargs="+", metavar="DIR")
    parser.add_argument("--seconds", type=float, default=10, help="per measurement (default 10)")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    for name, folder in itertools.chain(*map(workloads_for, arguments.data_dirs)):
        if name not in STEP_SECONDS:
            continue
        timing = STEP_SECONDS[name], arguments.seconds
        generator = make_generator(WORKLOADS[name], folder)
        shares = {"Starfeed": [], "StarDist": []}
        with starfeed.local(WORKLOADS[name].config(folder), log_level="warning") as feed:
            for round_ in range(arguments.repeats):
                with feed.stream(round_ * 10**6) as stream:
                    shares["Starfeed"].append(wait_share(stream, *timing))
                shares["StarDist"].append(wait_share(made_ahead(generator), *timing))
        for source, own in shares.items():
            spread = f"{min(own):.2%} to {max(own):.2%}"
            print(f"{name}, {source}: waits {median(own):.2%} of the time ({spread})", flush=True)


main()
