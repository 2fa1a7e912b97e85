"""Patches a second with the preset that suits each folder, beside the workload 2d-warp."""

from functools import partial

from benchmarks.harness import Bench, Config, Ways, daemons, options

OPTIONS = [options.data(), options.seconds(1), options.rounds(5)]


def ways(config: Config, seconds: float) -> Ways:
    rate = partial(daemons.rate, daemons.local(config), seconds)
    return {"2d-warp": rate, "the preset": partial(rate, augment="auto")}


def run(bench: Bench) -> None:
    for workload, folder in bench.workloads(["2d-warp"]):
        ours = partial(ways, workload.config(folder), bench.options.seconds)
        bench.compare(str(folder), ours, reference="2d-warp")
