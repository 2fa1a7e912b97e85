# /// script
# dependencies = ["torch"]
# ///
"""The steps a second of a PyTorch U-Net by each way in, beside a batch that is on its device.

The network has StarDist's default size and losses, and trains on a GPU if there is one. Like most
loops, it reads the loss after each step. The device kit runs this benchmark.
"""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import torch
from nuclei import generate_nuclei

import starfeed
from benchmarks.harness import Bench, Config, Ways, daemons, options
from benchmarks.peers.stardist_generator import make_augmenter
from benchmarks.peers.stardist_unet import Network, Tensors, loss_of
from benchmarks.workloads import Workload

OPTIONS = [
    options.data("has images/ and masks/; by default, nuclei are generated", nargs="*"),
    options.only(),
    options.seconds(4),
    options.rounds(1),
    options.number("--cores", 2, "to run on"),
]

GENERATED = {"2d": (512, 512), "3d": (64, 128, 128)}
ENDLESS = 10**9
RESIDENT = "a resident batch"


def generating_devices() -> Iterator[dict[str, Any]]:
    """The CPU. Then a GPU that does not train, or else the one that does, or else any device."""
    yield {"data_gen_device": "cpu"}
    if usable := [each for each in starfeed.devices() if each.spec.startswith("opencl")]:
        best = min(usable, key=lambda each: (each.type != "gpu", each.training))
        yield {"data_gen_device": best.spec, "share_training_device": best.training}
    else:
        print("  There is no OpenCL device.", flush=True)


def moved(batches: Iterable[Tensors], device: torch.device) -> Iterator[Tensors]:
    for batch in batches:
        yield {k: t.to(device).contiguous() for k, t in batch.items() if k != "index"}


def check_delivery(feed: starfeed.Feed, device: torch.device) -> None:
    """The device's own operations must give the daemon's values."""
    sides = (starfeed.torch.Dataset(feed, 4, device=place) for place in (device, None))
    for delivered, views in zip(*sides, strict=True):
        for name in delivered.keys() - {"index"}:
            if not torch.equal(delivered[name].cpu(), views[name]):
                raise ValueError(f"{name} differs on {device}")


def from_starfeed(config: Config, device: torch.device, keys: dict[str, Any]) -> Iterator[Tensors]:
    """Each way has its own daemon, so that a device's failure ends no other."""
    with daemons.local(config) as feed:
        if keys == {"device": device}:
            check_delivery(feed, device)
        dataset = starfeed.torch.Dataset(feed, ENDLESS, **keys)
        yield from dataset if "device" in keys else moved(dataset, device)


def ways(workload: Workload, folder: Path, seconds: float) -> Ways:
    torch.set_num_threads(daemons.cores())
    torch.backends.cudnn.benchmark = True
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    trainer = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    network = Network(workload.grid, workload.n_rays).to(device)
    optimizer = torch.optim.Adam(network.parameters(), 3e-4)

    def step(batch: Tensors) -> None:
        loss = loss_of(network(batch["image"]), batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()

    def rate(start: Callable[[], Any]) -> dict[str, float]:
        with closing(start()) as batches:
            step(next(batches))
            train = partial(daemons.calls_per_second, lambda: step(next(batches)))
            train(seconds / 3)  # Long enough to use up what was made ahead.
            return {f"steps/s on {trainer}": train(seconds)}

    config = workload.config(folder)
    with daemons.local(config) as feed:
        (resident,) = moved(starfeed.torch.Dataset(feed, 1), device)
    starts: dict[str, Any] = {RESIDENT: lambda: (resident for _ in itertools.count())}
    augmented = {"device": device, "augment": [], "augmenter": make_augmenter(workload)}
    for choice in generating_devices():
        for name, keys in {
            "device=": {"device": device},
            "device=, over gRPC": {"device": device, "transport": "grpc"},
            "device=, an augmenter": augmented,
            "device=, an augmenter's workers": augmented | {"workers": "auto"},
            "views and .to()": {},
        }.items():
            start = partial(from_starfeed, config | choice, device, keys)
            starts[f"{choice['data_gen_device']}, {name}"] = start
    return {name: partial(rate, start) for name, start in starts.items()}


def run(bench: Bench) -> None:
    # The workers inherit this.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: bench.options.cores])
    if not bench.options.data:
        bench.options.data = [bench.scratch / name for name in bench.chosen(GENERATED)]
        for folder in bench.options.data:
            generate_nuclei(folder, GENERATED[folder.name], images=4)
    for workload, folder in bench.workloads(GENERATED):
        ours = partial(ways, workload, folder, bench.options.seconds)
        title = f"{workload.name} on {folder}, from {daemons.cores()} cores"
        bench.compare(title, ours, reference=RESIDENT)
