# /// script
# dependencies = ["torch"]
# ///
"""The F1 of one small U-Net on star distances and on flows.

Each side's threshold is the best on the held-out training images. The score is on test/.
"""

import contextlib
import io
import itertools
from pathlib import Path
from typing import Any

import cellpose_unet
import torch
from nuclei import HELD_OUT
from stardist.matching import matching_dataset
from torch_unet import stardist_loss

import starfeed
from benchmarks.harness import Array, Bench, daemons, data, options

OPTIONS = [
    options.data("2D, with train/ and test/"),
    options.rounds(3, "each has a seed of its own"),
    options.number("--steps", 3000, "of training"),
]

RAYS = 64


def polygons(output: torch.Tensor, shape: tuple[int, ...], threshold: tuple[float, float]) -> Array:
    maps = output[0].movedim(0, -1)
    keys: dict[str, Any] = {"prob_thresh": threshold[0], "nms_thresh": threshold[1], "shape": shape}
    return starfeed.decode.stardist(maps[..., 0].sigmoid(), maps[..., 1:], 2, **keys).labels


# The network's outputs, the loss, the decoder and its thresholds.
SIDES: dict[str, tuple[int, Any, Any, list[Any]]] = {
    "stardist": (
        1 + RAYS,
        lambda output, batch: stardist_loss(output[:, :1], output[:, 1:], batch),
        polygons,
        list(itertools.product([0.3, 0.4, 0.5, 0.6, 0.7, 0.8], [0.05, 0.15, 0.3])),
    ),
    "cellpose": (
        3,
        cellpose_unet.flow_loss,
        cellpose_unet.instances,
        [0.12, 0.27, 0.5, 0.73, 0.88],
    ),
}


def f1_score(masks: list[Array], found: list[Array]) -> float:
    """Over all objects, on the pixels that are not ignored."""
    known = [mask >= 0 for mask in masks]
    sides = ([a[k] for a, k in zip(side, known, strict=True)] for side in (masks, found))
    return float(matching_dataset(*sides, thresh=0.5, show_progress=False).f1)


def train_and_score(folder: Path, target: str, steps: int, seed: int) -> float:
    outputs, loss, decode, thresholds = SIDES[target]
    splits = {**data.folders(folder / "train"), **HELD_OUT, "test": data.folders(folder / "test")}
    config = cellpose_unet.RECIPE | {"data": splits, "targets": [target]}
    torch.manual_seed(seed)
    with daemons.local(config, grid=[2, 2], n_rays=RAYS, seed=seed, threads=1) as feed:
        model = cellpose_unet.UNet(feed.n_channels, outputs)
        with contextlib.redirect_stdout(io.StringIO()):
            cellpose_unet.train(model, loss, feed, steps, "cpu")

        def scorer(split: Any) -> Any:
            images, masks = feed.images(split)
            pairs = [(cellpose_unet.predict(model, each), each.shape[:2]) for each in images]
            return lambda threshold: f1_score(masks, [decode(*pair, threshold) for pair in pairs])

        return float(scorer("test")(max(thresholds, key=scorer("validation"))))


def run(bench: Bench) -> None:
    for folder in bench.options.data:
        shared = {"folder": folder, "steps": bench.options.steps}
        ways = {target: shared | {"target": target} for target in SIDES}
        bench.compare_models(str(folder), train_and_score, ways)
