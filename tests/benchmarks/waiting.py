"""Measures how long a loop waits for data, beside a sleep that stands for an accelerator's step."""

import argparse
import inspect
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median

import starfeed
from benchmarks.baseline import make_augmenter, make_generator
from benchmarks.workloads import WORKLOADS, workloads_for

STEP_SECONDS = {"2d": 0.1, "2d-full": 0.1, "3d": 0.15}
WARM_UP_STEPS = 6


def wait_seconds(batches, step_seconds, seconds):
    """The mean for a batch. Each is kept until the next has come, as in a `for` loop."""
    waits = []
    with closing(batches):
        while sum(waits[WARM_UP_STEPS:]) + (len(waits) - WARM_UP_STEPS) * step_seconds <= seconds:
            asked = time.perf_counter()
            _batch = next(batches)
            waits.append(time.perf_counter() - asked)
            time.sleep(step_seconds)
    return sum(waits[WARM_UP_STEPS:]) / (len(waits) - WARM_UP_STEPS)


def made_ahead(generator):
    """On a thread of its own, as Keras runs it."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(generator.__getitem__, 0)
        for index in itertools.count(1):
            ready, coming = coming, thread.submit(generator.__getitem__, index)
            yield ready.result()


def contiguous_tensors(feed):
    if "device" in inspect.signature(starfeed.torch.Dataset.__init__).parameters:
        return iter(starfeed.torch.Dataset(feed, 10**9, device="cpu"))
    batches = starfeed.torch.Dataset(feed, 10**9)  # Of version 0.1.
    return ([t.contiguous() for name, t in batch.items() if name != "index"] for batch in batches)


def main():
    parser = argparse.ArgumentParser(prog="./run bench-wait", description=__doc__)
    parser.add_argument("data_dirs", nargs="+", metavar="DIR")
    parser.add_argument("--seconds", type=float, default=2, help="per measurement (default 2)")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    for name, folder in itertools.chain(*map(workloads_for, arguments.data_dirs)):
        if name in STEP_SECONDS:
            compare(name, folder, arguments)


def compare(name, folder, arguments):
    workload = WORKLOADS[name]
    generator = make_generator(workload, folder)
    with starfeed.local(workload.config(folder), log_level="warning") as feed:
        ways = {
            "built-in steps": feed.stream,
            "an augmenter": lambda: feed.stream(augment=[], augmenter=make_augmenter(workload)),
            "contiguous tensors": lambda: contiguous_tensors(feed),
            "StarDist": lambda: made_ahead(generator),
        }
        rounds = [
            [wait_seconds(make(), STEP_SECONDS[name], arguments.seconds) for make in ways.values()]
            for _ in range(arguments.repeats)
        ]
    for way, waits in zip(ways, zip(*rounds, strict=True), strict=True):
        spread = f"{min(waits) * 1e3:.2f} to {max(waits) * 1e3:.2f}"
        print(f"{name}, {way}: waits {median(waits) * 1e3:.2f} ms a batch ({spread})", flush=True)


main()
