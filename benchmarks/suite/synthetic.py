"""The CPU time of a generated patch, beside that of a patch of H&E under its preset.

Both have three channels of 256x256, 32 rays and grid 2, and come from one thread of the daemon.
The generated patches have all looks.
"""

from functools import partial

import psutil

from benchmarks.harness import Bench, Config, Ways, daemons, options

OPTIONS = [options.data("H&E in RGB"), options.seconds(2), options.rounds(5)]


def cost_of(config: Config, seconds: float) -> dict[str, float]:
    with daemons.local(config, threads=1) as feed, daemons.open_stream(feed) as stream:
        daemon = psutil.Process(feed.pid)
        daemons.warm_up(stream)
        before = sum(daemon.cpu_times()[:2])
        rate = daemons.stream_rate(stream, seconds)
        spent = sum(daemon.cpu_times()[:2]) - before
    return {"patches/s": rate, "ms of the daemon's CPU": 1000 * spent / (rate * seconds)}


def ways(configs: dict[str, Config], seconds: float) -> Ways:
    return {name: partial(cost_of, config, seconds) for name, config in configs.items()}


def run(bench: Bench) -> None:
    for workload, folder in bench.workloads(["2d"]):
        shared = workload.config(folder)
        configs: dict[str, Config] = {
            "histology": shared | {"augment": "histology"},
            "synthetic": shared | {"augment": [], "data": None, "synthetic": {"channels": 3}},
        }
        bench.compare(
            str(folder), partial(ways, configs, bench.options.seconds), reference="histology"
        )
