"""Trains one small U-Net on star distances and on flows, and scores both on the test images.

Each side's threshold is the best on the held-out training images. Results are added to a file as
they come, and a run that is there already is not made again.
"""

import argparse
import itertools
import json
import statistics
from pathlib import Path

import cellpose_unet
import torch
from nuclei import HELD_OUT, f1_score
from stardist import non_maximum_suppression, polygons_to_label
from torch_unet import stardist_loss

import starfeed

RAYS = 64


def polygons(output, shape, threshold):
    maps = output[0].movedim(0, -1)
    points, prob, dist = non_maximum_suppression(
        maps[..., 1:].clamp(min=1e-3).numpy(),
        maps[..., 0].sigmoid().numpy(),
        grid=(2, 2),
        prob_thresh=threshold[0],
        nms_thresh=threshold[1],
    )
    return polygons_to_label(dist, points, shape, prob)


# The network's outputs, the loss, the decoder and its thresholds.
SIDES = {
    "stardist": (
        1 + RAYS,
        lambda output, batch: stardist_loss(output[:, :1], output[:, 1:], batch),
        polygons,
        list(itertools.product([0.3, 0.4, 0.5, 0.6, 0.7, 0.8], [0.05, 0.15, 0.3])),
    ),
    "cellpose": (3, cellpose_unet.flow_loss, cellpose_unet.instances, [-2, -1, 0, 1, 2]),
}


def train_and_score(folder, target, seed, steps):
    outputs, loss, decode, thresholds = SIDES[target]
    train, test = ({k: folder / s / k for k in ("images", "masks")} for s in ("train", "test"))
    config = cellpose_unet.RECIPE | {"data": train | HELD_OUT | {"test": test}, "targets": [target]}
    keys = {"grid": [2, 2], "n_rays": RAYS, "seed": seed, "threads": 1, "log_level": "error"}
    torch.manual_seed(seed)
    with starfeed.local(config, **keys) as feed:
        model = cellpose_unet.UNet(feed.n_channels, outputs)
        cellpose_unet.train(model, loss, feed, steps, "cpu")

        def scorer(split):
            images, masks = feed.images(split)
            pairs = [(cellpose_unet.predict(model, each), each.shape[:2]) for each in images]
            return lambda threshold: f1_score(masks, [decode(*pair, threshold) for pair in pairs])

        threshold = max(thresholds, key=scorer("validation"))
        return {"threshold": threshold, "f1": scorer("test")(threshold)}


def main():
    parser = argparse.ArgumentParser(prog="./run bench-long-cells", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="2D, with train/ and test/")
    parser.add_argument("--steps", type=int, default=3000, help="(default 3000)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default="bench-long-cells.jsonl")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    arguments.out.touch()
    scores = {target: [] for target in SIDES}
    for seed, target in itertools.product(arguments.seeds, SIDES):
        run = [arguments.folder.resolve().name, target, seed, arguments.steps]
        done = map(json.loads, arguments.out.read_text().splitlines())
        if not (result := next((each for each in done if each["run"] == run), None)):
            result = {"run": run} | train_and_score(arguments.folder, *run[1:])
            with arguments.out.open("a") as file:
                print(json.dumps(result), file=file)
        scores[target].append(result["f1"])
    for target, each in scores.items():
        print(f"{target}: F1 {statistics.mean(each):.3f} ({', '.join(f'{f:.3f}' for f in each)})")


if __name__ == "__main__":
    main()
