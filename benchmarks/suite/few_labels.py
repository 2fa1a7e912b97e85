# /// script
# dependencies = ["cellpose", "onnx", "safetensors", "torch"]
# ///
"""The F1 with few labelled images or none, beside other tools with as much CPU time.

  base       the base model, without labels
  train      `starfeed train` on a folder of the labelled images, with its defaults
  stardist   the recipe of StarDist's notebook, from scratch, with a small network
  cellpose   Cellpose 3's own training, from scratch

Each round's seed also picks the images. Without `--test`, the score is on up to 16 of the training
folder's other images. Volumes have no test folder, so each is scored in turn, after training on the
others.
"""

import contextlib
import io
import random
import resource
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from statistics import mean
from typing import Any

import starfeed
from benchmarks.harness import Bench, daemons, data, options
from benchmarks.peers import from_scratch

OPTIONS: list[options.Option] = [
    options.data("has train/ and test/, or volumes in images/ and masks/"),
    options.only("way"),
    options.rounds(3, "each has a seed of its own"),
    options.number("--steps", 0, "of `train`; 0 is its default", least=0),
    options.number("--cpu-seconds", 110, "for the other tools' steps"),
    options.number("--images", 2, "that are labelled"),
    ("--test", {"action": "store_true", "help": "score on test/"}),
]

WAYS = ["base", "train", "stardist", "cellpose"]
MOST_SCORED = 16


def trials(folder: Path, images: int, on_test: bool, seed: int) -> list[tuple[list[str], Any]]:
    """The names to train on, and those to score; or None for the test folder."""
    names = data.names_in(data.training_folder(folder))
    if not (folder / "train").is_dir():
        return [([other for other in names if other != name], [name]) for name in names]
    random.Random(seed).shuffle(names)
    return [(names[:images], None if on_test else names[images:][:MOST_SCORED])]


def trained(labelled: Path, steps: int, seed: int) -> starfeed.Model:
    model = labelled.with_name("model")
    command: list[Any] = [
        sys.executable,
        "-m",
        "starfeed",
        "train",
        labelled,
        "-o",
        model,
        f"--set=seed={seed}",
    ]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command += [f"--steps={steps}"] * (steps > 0)
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"  {seconds:.0f} s of CPU time. {log.splitlines()[-1]}", file=sys.stderr)
    return starfeed.load_model(model)


def train_and_score(
    way: str, folder: Path, images: int, on_test: bool, effort: int, seed: int
) -> float:
    warnings.simplefilter("ignore")
    source, scores = data.training_folder(folder), []
    dimensions = data.read(source / "masks" / data.names_in(source)[0]).ndim
    for labelled, scored in trials(folder, images, on_test, seed):
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
            files: dict[str, Any] = data.link_pairs(source, labelled, Path(scratch, "labelled"))
            files["test"] = (
                data.link_pairs(source, scored, Path(scratch, "scored"))
                if scored
                else data.folders(folder / "test")
            )
            with daemons.local({"data": files, "patch_size": [32] * dimensions}) as feed:
                model: Any = starfeed.load_model("base")
                if way == "train":
                    model = trained(Path(scratch, "labelled"), effort, seed)
                elif way == "stardist":
                    model = from_scratch.stardist(*feed.images("train"), effort, seed)
                    starfeed.stardist.optimize_thresholds(model, feed, "train", nms_threshs=[0.3])
                elif way == "cellpose":
                    package = Path(scratch, "cellpose")
                    from_scratch.install_cellpose(package)
                    model = from_scratch.cellpose(*feed.images("train"), effort, seed, package)
                found = starfeed.evaluate(model, feed, "test")
                print(f"  {found.n_pred} objects for {found.n_true}", file=sys.stderr)
                scores.append(found.f1)
    return mean(scores)


def run(bench: Bench) -> None:
    given = bench.options
    efforts = {"base": 0, "train": given.steps}
    for folder in given.data:
        shared = {"folder": folder, "images": given.images, "on_test": given.test}
        ways = {
            way: shared | {"way": way, "effort": efforts.get(way, given.cpu_seconds)}
            for way in bench.chosen(WAYS)
        }
        bench.compare_models(str(folder), train_and_score, ways)
