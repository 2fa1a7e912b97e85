"""What a benchmark is given: its options, its workloads, and the two kinds of comparison."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

from benchmarks.harness import data
from benchmarks.harness.daemons import cores
from benchmarks.harness.table import THIS_CHECKOUT, Result, print_table
from benchmarks.harness.worker import Way, Ways, Worker, WorkerError
from benchmarks.workloads import WORKLOADS, Workload

ONE_FAST_CORE = {
    "OMP_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "1",
    # Or glibc returns each step's memory, and a third of the time goes to page faults.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "MALLOC_TOP_PAD_": str(64 << 20),
}


class Bench:
    def __init__(self, options: Any, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.has_failed = False
        self._checkouts: dict[str, dict[str, str]] = {THIS_CHECKOUT: {}}
        if other := options.beside:
            paths = filter(None, [str(other / "client"), os.environ.get("PYTHONPATH")])
            self._checkouts[str(other)] = {
                "PYTHONPATH": os.pathsep.join(paths),
                "STARFEED_BINARY": str(other / "build/bin/starfeed"),
            }

    def chosen(self, names: Iterable[str]) -> list[str]:
        """Those that `--only` leaves."""
        names = list(names)
        if unknown := set(self.options.only or ()) - set(names):
            raise SystemExit(f"--only takes {', '.join(names)}, but not {min(unknown)}.")
        return self.options.only or names

    def workloads(self, names: Iterable[str] = WORKLOADS) -> list[tuple[Workload, Path]]:
        """Pairs each folder of the command line with the workloads of as many dimensions."""
        wanted = [WORKLOADS[name] for name in self.chosen(names)]
        jobs = []
        for folder in map(data.training_folder, self.options.data):
            dimensions = data.read(folder / "masks" / data.names_in(folder)[0]).ndim
            jobs += [(each, folder) for each in wanted if each.dimensions == dimensions]
        if not jobs:
            listed = ", ".join(each.name for each in wanted)
            raise SystemExit(f"No folder's masks have the dimensions of {listed}: name another.")
        return jobs

    def compare(
        self,
        title: str,
        ours: Callable[[], Ways],
        *,
        unit: str = "patches/s",
        peers: Ways | None = None,
        reference: str | None = None,
        rounds: int | None = None,
        within: Sequence[str] = (),
    ) -> None:
        """Measures all ways in turns, and prints their medians.

        Args:
            title: Of the table, and of its results in the file.
            ours: Makes Starfeed's ways. It runs in a worker for each checkout.
            unit: Of the ways that give one figure.
            peers: Ways that do not depend on the checkout. They run in this process.
            reference: The way that the others are divided by.
            rounds: In place of `--rounds`.
            within: A command that runs the workers.
        """
        print(f"\n{title}", flush=True)
        turns = [(name, THIS_CHECKOUT, way) for name, way in (peers or {}).items()]
        results = []
        with ExitStack() as workers:
            sides = {
                checkout: workers.enter_context(Worker(variables, within)).load(ours)
                for checkout, variables in self._checkouts.items()
            }
            turns += [(name, at, sides[at][name]) for name in sides[THIS_CHECKOUT] for at in sides]
            for number in range(rounds or self.options.rounds):
                for name, checkout, way in turns:
                    key = {"title": title, "way": name, "checkout": checkout, "round": number}
                    results.append(self._measure(key, way, unit))
                turns.reverse()  # So that no way always follows the same other.
        print_table(results, reference, median)

    def compare_models(
        self, title: str, train: Callable[..., float], ways: Mapping[str, dict[str, Any]]
    ) -> None:
        """Trains a model for each way and round, each on a core, and prints their mean scores.

        A run that is in the results' file already is not made again.

        Args:
            title: Of the table, and of its results in the file.
            train: Takes `seed`, which is the round's number, and a way's keywords. Returns an F1.
            ways: Their keywords. The first is the reference.
        """
        print(f"\n{title}", flush=True)
        self.options.out.touch()
        saved = list(map(json.loads, self.options.out.read_text().splitlines()))

        def score(seed: int, name: str, checkout: str) -> Result:
            key = {"title": title, "way": name, "checkout": checkout, "round": seed}
            key["settings"] = json.loads(json.dumps(ways[name], default=str))
            for result in saved:
                if key.items() <= result.items() and result["figures"]:
                    print(f"  {name}, seed {seed}: taken from {self.options.out}")
                    return dict(result)
            with Worker(self._checkouts[checkout] | ONE_FAST_CORE) as worker:
                work = partial(train, seed=seed, **ways[name])
                return self._measure(key, partial(worker.call, work), "F1")

        seeds = range(self.options.rounds)
        runs = [(seed, name, at) for seed in seeds for name in ways for at in self._checkouts]
        with ThreadPoolExecutor(cores()) as threads:
            results = list(threads.map(lambda run: score(*run), runs))
        print_table(results, next(iter(ways)), mean)

    def _measure(self, key: Result, way: Way, unit: str) -> Result:
        """Saves the result at once. A failure in a worker does not stop the other ways."""
        try:
            figures = way()
            result = key | {"figures": figures if isinstance(figures, dict) else {unit: figures}}
        except WorkerError as error:
            print(f"  {key['way']} has failed: {error}", flush=True)
            self.has_failed = True
            result = key | {"figures": {}, "error": str(error)}
        with self.options.out.open("a") as file:
            file.write(json.dumps(result) + "\n")
        return result
