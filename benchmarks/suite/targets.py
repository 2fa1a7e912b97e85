# /// script
# dependencies = ["cellpose", "monai", "torch"]
# ///
"""The time of a whole patch with the target cellpose, hover or unet, beside its reference.

Each side has one thread, and the same patches. The reference makes the target alone. Starfeed's
time includes the stream's opening, the warp and the delivery.
"""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from benchmarks.harness import Bench, Config, Ways, daemons, options
from benchmarks.peers.dense_targets import cellpose_flows, monai_hv, scipy_unet

OPTIONS = [
    options.data(),
    options.only(),
    options.rounds(3),
    options.number("--batches", 32, "that both sides make in 2D; 3D has a sixteenth"),
]


def milliseconds_each(make: Callable[[], Iterable[Any]], patches: int) -> float:
    return 1e3 * daemons.seconds_of(lambda: deque(make(), maxlen=1)) / patches


def ways(config: Config, target: str, count: int) -> Ways:
    stream = partial(daemons.local(config, threads=1).stream, count=count, targets=[target])
    return {"Starfeed": partial(milliseconds_each, stream, count * config["batch_size"])}


def run(bench: Bench) -> None:
    import torch

    torch.set_num_threads(1)
    for workload, folder in bench.workloads(["2d-warp", "3d-warp"]):
        references: dict[str, Any] = {"cellpose": cellpose_flows, "hover": monai_hv}
        references["unet"] = partial(scipy_unet, spacing=workload.anisotropy)
        config, count = workload.config(folder), bench.options.batches
        if workload.dimensions == 3:
            del references["hover"]
            count = max(count // 16, 1)
        with daemons.local(config) as feed:
            batches = feed.stream(count=count, targets=[])
            patches = [patch for batch in batches for patch in batch.arrays["labels"]]
        for target, reference in references.items():
            reference(patches[0])  # For its imports.
            make = partial(map, reference, patches)
            bench.compare(
                f"{target} in {workload.name} on {folder}",
                partial(ways, config, target, count),
                unit="ms a patch",
                peers={"the reference": partial(milliseconds_each, make, len(patches))},
                reference="Starfeed",
            )
