"""Trains a base model on generated cells, and puts it into the package. It resumes by itself."""

import argparse
from pathlib import Path
from typing import Any

import torch

import starfeed
from starfeed._base.files import replace_files
from starfeed._inference.model import BASE, load_model
from starfeed._inference.outputs import Layout
from starfeed._inference.segmenter import LEAST_PROB, ONNX_FILE
from starfeed._runs.record import Run, record_file
from starfeed._training.devices import training_device
from starfeed._training.folder import describe_network, weights_of
from starfeed._training.loop import Schedule, fit, target_keys
from starfeed._training.network import Network

ROOT = Path(__file__).parents[1]
STEPS = {"2d": 42_000, "3d": 15_000}
RATE = 0.008
FURTHER_RATE = 0.005


def install(network: Network, record: Run, rays: Any, schedule: Schedule) -> None:
    weights = {name: each.half().cpu().numpy() for name, each in network.state_dict().items()}
    record.steps_per_epoch, record.learning_rate = schedule.steps, schedule.rate
    settings = {
        "thresholds": {"prob": LEAST_PROB[network.layout.dimensions], "nms": 0.3},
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
    parser.add_argument("--further", type=int, help="go on from the package's, for so many steps")
    given = parser.parse_args()
    kind = given.kind
    steps, rate = (given.further, FURTHER_RATE) if given.further else (STEPS[kind], RATE)
    torch.manual_seed(0)
    with starfeed.local(ROOT / f"config/base/{kind}.yaml") as feed:
        network = Network(feed.n_channels, Layout(feed.dimensions))
        if given.further:
            network.start_from(weights_of(load_model("base"), feed.dimensions))
        recipe = target_keys(feed.dimensions)
        with feed.stream(count=0, **recipe) as stream:
            identity = f"{stream.fingerprint} {steps} {rate}"
            record = Run(feed.preparation, stream.fingerprint, recipe=stream.recipe)
            rays = stream.rays.tolist() if feed.dimensions == 3 else None
        schedule = Schedule(steps, rate, ROOT / f"build/base_{kind}.safetensors", identity)
        fit(network, feed, recipe, schedule, training_device("auto"))
    install(network, record, rays, schedule)


if __name__ == "__main__":
    main()
