"""Trains a base model on generated cells, and puts it into the package. It resumes by itself."""

import argparse
from pathlib import Path
from typing import Any

import torch

import starfeed
from starfeed._base.files import replace_files
from starfeed._inference.model import BASE
from starfeed._inference.outputs import Layout
from starfeed._inference.segmenter import ONNX_FILE
from starfeed._runs.record import Run, record_file
from starfeed._training.devices import training_device
from starfeed._training.folder import describe_network
from starfeed._training.loop import Schedule, fit, target_keys
from starfeed._training.network import Network

ROOT = Path(__file__).parents[1]
STEPS = {"2d": 28_000, "3d": 15_000}
RATE = 0.008


def install(network: Network, record: Run, rays: Any, steps: int) -> None:
    weights = {name: each.half().cpu().numpy() for name, each in network.state_dict().items()}
    record.steps_per_epoch, record.learning_rate = steps, RATE
    settings = {
        "thresholds": {"prob": 0.55, "nms": 0.3},
        "scale": None,
        "diameter": 0,
        "rays": rays,
    }
    model = describe_network(record, weights, network.layout, **settings)
    (folder := BASE / f"{network.layout.dimensions}d").mkdir(parents=True, exist_ok=True)
    replace_files({folder / ONNX_FILE: model} | record_file(folder, record))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run base-model", description=__doc__)
    parser.add_argument("kind", choices=STEPS)
    kind = parser.parse_args().kind
    torch.manual_seed(0)
    with starfeed.local(ROOT / f"config/base/{kind}.yaml") as feed:
        network = Network(feed.n_channels, Layout(feed.dimensions))
        recipe = target_keys(feed.dimensions)
        with feed.stream(count=0, **recipe) as stream:
            identity = f"{stream.fingerprint} {STEPS[kind]} {RATE}"
            record = Run(feed.preparation, stream.fingerprint, recipe=stream.recipe)
            rays = stream.rays.tolist() if feed.dimensions == 3 else None
        schedule = Schedule(STEPS[kind], RATE, ROOT / f"build/base_{kind}.safetensors", identity)
        fit(network, feed, recipe, schedule, training_device("auto"))
    install(network, record, rays, STEPS[kind])


if __name__ == "__main__":
    main()
