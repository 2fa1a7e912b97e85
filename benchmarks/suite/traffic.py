"""The OpenCL launches and downloaded bytes of a patch, which are the same on any device."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import Bench, Config, Ways, daemons, options

OPTIONS = [
    options.data(),
    options.only(),
    options.rounds(1),
    options.number("--batches", 48, "of a pass in 2D; 3D has a sixth"),
    options.DEVICE,
]

WARM_UP_PASSES = 3  # They bring the sources onto the device.


def ways(config: Config, batches: int, counter: Path) -> Ways:
    log = Path(tempfile.mkdtemp(dir=counter.parent), "log")
    os.environ |= {"LD_PRELOAD": str(counter), "OPENCL_LOG": str(log)}
    feed = daemons.local(config)

    def count() -> dict[str, float]:
        log.write_text("")
        patches = sum(len(batch.image) for batch in feed.stream(count=batches))
        lines = log.read_text().split()
        downloaded = sum(int(line) for line in lines if line != "launch")
        return {"launches": lines.count("launch") / patches, "kB back": downloaded / 1e3 / patches}

    for _ in range(WARM_UP_PASSES):
        count()
    return {"a patch": count}


def run(bench: Bench) -> None:
    source, counter = Path(__file__).with_suffix(".cc"), bench.scratch / "counter.so"
    subprocess.check_call(["c++", "-shared", "-fPIC", "-o", counter, source])
    for workload, folder in bench.workloads(["2d", "3d"]):
        config = workload.config(folder) | {"data_gen_device": bench.options.device}
        batches = max(bench.options.batches // (1 if workload.dimensions == 2 else 6), 1)
        bench.compare(f"{workload.name} on {folder}", partial(ways, config, batches, counter))
