"""How long a loop waits for each batch, beside a sleep that stands for a GPU's step.

The sleep takes 100 ms in 2D, and 150 ms in 3D. StarDist's generator works ahead on a thread, as it
does under Keras.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.harness import Bench, Ways, daemons, options
from benchmarks.peers.stardist_generator import make_augmenter, make_generator
from benchmarks.workloads import Workload

OPTIONS = [options.data(), options.only(), options.seconds(2), options.rounds(5)]

STEP_SECONDS = {"2d": 0.1, "2d-full": 0.1, "3d": 0.15}
WARM_UP_STEPS = 6


def mean_wait(start: Callable[[], Any], workload: Workload, seconds: float) -> float:
    """In milliseconds. Each batch is kept until the next has come, as in a `for` loop."""
    waits: list[float] = []
    step = STEP_SECONDS[workload.name]
    with closing(start()) as batches:
        while sum(wait + step for wait in waits[WARM_UP_STEPS:]) <= seconds:
            asked = time.perf_counter()
            _batch = next(batches)
            waits.append(time.perf_counter() - asked)
            time.sleep(step)
    return 1e3 * mean(waits[WARM_UP_STEPS:])


def made_ahead(batches: Iterator[Any]) -> Iterator[Any]:
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches)
        while True:
            ready, coming = coming, thread.submit(next, batches)
            yield ready.result()


def ways(workload: Workload, folder: Path, seconds: float) -> Ways:
    stream = daemons.local(workload.config(folder)).stream
    augmented = partial(stream, augment=[], augmenter=make_augmenter(workload))
    return {
        "built-in steps": partial(mean_wait, stream, workload, seconds),
        "the notebook's augmenter": partial(mean_wait, augmented, workload, seconds),
    }


def run(bench: Bench) -> None:
    seconds = bench.options.seconds
    for workload, folder in bench.workloads(STEP_SECONDS):
        stardist = partial(made_ahead, make_generator(workload, folder))
        bench.compare(
            f"{workload.name} on {folder}",
            partial(ways, workload, folder, seconds),
            unit="ms a batch",
            peers={"StarDist": partial(mean_wait, stardist, workload, seconds)},
        )
