"""The F1 of a small U-Net from a few labelled images, with each recipe.

Each round's seed also picks the images. The recipe `init` is what `starfeed init` writes for them,
and the others replace some of its keys. Without `--test`, the score is on up to 16 of the training
folder's unused images.
"""

import contextlib
import io
import random
import tempfile
import warnings
from pathlib import Path
from typing import Any

import yaml

import starfeed
from benchmarks.harness import Bench, daemons, data, options
from benchmarks.peers.stardist_training import NETWORK, small_model

OPTIONS: list[options.Option] = [
    options.data("2D, with train/ and test/"),
    options.only("recipe"),
    options.rounds(3, "each has a seed of its own"),
    options.number("--steps", 2000, "of training"),
    options.number("--images", 3, "that are labelled"),
    ("--recipes", {"type": Path, "metavar": "YAML", "help": "more: names, each with its keys"}),
    ("--test", {"action": "store_true", "help": "score on test/"}),
]

PATCH_IN_GRID_STEPS = 64
MOST_SCORED = 16
RECIPES = {
    "notebook": {
        "data": {"normalize": {"pmin": 1, "pmax": 99.8}},
        "augment": ["flip_rot90", "intensity", "noise"],
        "synthetic": None,
    },
    "not generated": {"synthetic": None},
    "init": {},
}


def train_and_score(
    folder: Path, keys: dict[str, Any], images: int, steps: int, on_test: bool, seed: int
) -> float:
    warnings.simplefilter("ignore")
    names = data.names_in(folder / "train")
    random.Random(seed).shuffle(names)
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        labelled, config = Path(scratch, "labelled"), Path(scratch, "config.yaml")
        data.link_pairs(folder / "train", names[:images], labelled)
        daemons.run_program("init", {}, labelled, "-o", config)
        if on_test:
            scored = data.folders(folder / "test")
        else:
            unused = names[images:][:MOST_SCORED]
            scored = data.link_pairs(folder / "train", unused, Path(scratch, "unused"))
        keys = keys | {"data": keys.get("data", {}) | {"test": scored}}
        with daemons.local(config, **keys, seed=seed, threads=1) as feed:
            with feed.stream(count=0) as stream:
                patch = [PATCH_IN_GRID_STEPS * step for step in stream.recipe["grid"]]
            network = NETWORK | {"net_conv_after_unet": 32, "train_patch_size": patch}
            model = small_model(starfeed.stardist.config(feed, **network), seed, steps)
            starfeed.stardist.train(model, feed, epochs=1, steps_per_epoch=steps)
            starfeed.stardist.optimize_thresholds(model, feed, nms_threshs=[0.3])
            return float(starfeed.stardist.evaluate(model, feed, "test").f1)


def run(bench: Bench) -> None:
    given = bench.options
    recipes = RECIPES | (yaml.safe_load(given.recipes.read_text()) if given.recipes else {})
    for folder in given.data:
        count = len(data.names_in(folder / "train"))
        if given.images > (most := count if given.test else count - 1):
            raise SystemExit(f"--images can be at most {most} for {folder}.")
        shared = {"images": given.images, "steps": given.steps, "on_test": given.test}
        ways = {
            name: shared | {"folder": folder, "keys": recipes[name]}
            for name in bench.chosen(recipes)
        }
        bench.compare_models(f"{given.images} images of {folder}", train_and_score, ways)
