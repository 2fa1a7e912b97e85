# /// script
# dependencies = ["filelock", "torch"]
# ///
"""The F1 of one small PyTorch U-Net with few labelled images or none, with generated cells.

  preset           `--steps` on the labelled images, under `augment: auto`
  preset-longer    the same, for as many steps as `mixed` takes with its pretraining
  no-labels        `--pretraining` steps on generated cells alone. One network serves all folders.
  mixed            that network, and then `--steps` on the labelled images and cells fitted to them

Each round's seed also picks the images. Without `--test`, the score is on up to 16 of the training
folder's other images. Volumes have no test folder, so each is scored in turn, after training on the
others. The pretrained weights are kept beside `--out`.
"""

import random
import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from filelock import FileLock

import starfeed
from benchmarks.harness import Bench, daemons, data, options
from benchmarks.peers import small_unet

OPTIONS: list[options.Option] = [
    options.data("has train/ and test/, or volumes in images/ and masks/"),
    options.only("way"),
    options.rounds(3, "each has a seed of its own"),
    options.number("--steps", 1000, "on the labelled images"),
    options.number("--pretraining", 8000, "steps on generated images; a third on volumes"),
    options.number("--share", 0.2, "of generated samples in `mixed`", least=0),
    options.number("--images", 2, "that are labelled"),
    ("--flows", {"action": "append", "default": [], "help": "a DIR's name; it takes flows"}),
    ("--test", {"action": "store_true", "help": "score on test/"}),
]

WAYS = ["preset", "preset-longer", "no-labels", "mixed"]
MOST_SCORED = 16
RATE, FINE_TUNING_RATE = 0.005, 0.002
PRETRAINING: dict[int, dict[str, Any]] = {
    2: small_unet.FLAT
    | {"synthetic": {"share": 1, "channels": 3}, "targets": ["stardist", "cellpose"]},
    3: small_unet.VOLUME | {"synthetic": 1, "anisotropy": [2, 1, 1]},
}


def pretrained(dimensions: int, steps: int, seed: int, kept_in: Path) -> small_unet.UNet:
    torch.manual_seed(seed)
    model, file = small_unet.UNet(dimensions), kept_in / f"{dimensions}d-{steps}-{seed}.pt"
    kept_in.mkdir(exist_ok=True)
    with FileLock(file.with_suffix(".lock")):  # The run on the other core may want the same one.
        if not file.exists():
            with daemons.local(PRETRAINING[dimensions], seed=seed, threads=1) as feed:
                small_unet.train(model, feed, steps, RATE)
            torch.save(model.state_dict(), file)
    model.load_state_dict(torch.load(file))
    return model


def trials(folder: Path, images: int, on_test: bool, seed: int) -> list[tuple[list[str], Any]]:
    """The names to train on, and those to score; or None for the test folder."""
    names = data.names_in(data.training_folder(folder))
    if not (folder / "train").is_dir():
        return [([other for other in names if other != name], [name]) for name in names]
    random.Random(seed).shuffle(names)
    return [(names[:images], None if on_test else names[images:][:MOST_SCORED])]


def train_and_score(
    way: str, folder: Path, target: str, images: int, steps: int, on_test: bool, **base: Any
) -> float:
    warnings.simplefilter("ignore")
    source, seed, scores = data.training_folder(folder), base["seed"], []
    recipe = small_unet.FLAT if base["dimensions"] == 2 else small_unet.VOLUME
    recipe = recipe | {"targets": [target], "augment": "auto", "seed": seed, "threads": 1}
    if way == "mixed":
        recipe["synthetic"] = base["share"]
    if way == "preset-longer":
        steps += base["pretraining"]
    for labelled, scored in trials(folder, images, on_test, seed):
        torch.manual_seed(seed)
        if way.startswith("preset"):
            model, rate = small_unet.UNet(base["dimensions"]), RATE
        else:
            model = pretrained(base["dimensions"], base["pretraining"], seed, base["kept_in"])
            rate = FINE_TUNING_RATE
        with tempfile.TemporaryDirectory() as scratch:
            files: dict[str, Any] = data.link_pairs(source, labelled, Path(scratch, "labelled"))
            files["test"] = (
                data.link_pairs(source, scored, Path(scratch, "scored"))
                if scored
                else data.folders(folder / "test")
            )
            with daemons.local(recipe, data=files) as feed:
                if way != "no-labels":
                    small_unet.train(model, feed, steps, rate)
                segment = partial(small_unet.segment, model, target)
                scores.append(starfeed.evaluate(segment, feed, "test").f1)
    return mean(scores)


def run(bench: Bench) -> None:
    given = bench.options
    for folder in given.data:
        source = data.training_folder(folder)
        dimensions = data.read(source / "masks" / data.names_in(source)[0]).ndim
        shared = {
            "folder": folder,
            "target": "cellpose" if folder.name in given.flows else "stardist",
            "images": given.images,
            "steps": given.steps,
            "on_test": given.test,
            "dimensions": dimensions,
            "pretraining": given.pretraining // (1 if dimensions == 2 else 3),
            "kept_in": given.out.with_suffix(".weights"),
        }
        ways = {way: shared | {"way": way} for way in bench.chosen(WAYS)}
        ways.get("mixed", {})["share"] = given.share
        bench.compare_models(str(folder), train_and_score, ways)
