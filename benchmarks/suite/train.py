"""The F1 of one small network from `model.train` and from Starfeed, with the same augmentations.

Every seventh training file validates. The score is on test/, over all objects.
"""

import contextlib
import io
import tempfile
from pathlib import Path
from typing import Any

import starfeed
from benchmarks.harness import Bench, daemons, data, options
from benchmarks.peers.stardist_generator import load_as_stardist_users_do, make_augmenter
from benchmarks.peers.stardist_training import NETWORK, small_model
from benchmarks.workloads import WORKLOADS

EPOCHS = 5

OPTIONS = [
    options.data("grey and 2D, with train/ and test/"),
    options.rounds(3, "each has a seed of its own"),
    options.number("--steps", 1500, "of training", least=EPOCHS),
]


def train_and_score(folder: Path, trainer: str, steps: int, seed: int) -> float:
    from stardist.matching import matching_dataset
    from stardist.models import Config2D

    names = data.names_in(folder / "train")
    images, masks = data.read_pairs(folder / "test")
    schedule: dict[str, Any] = {"seed": seed, "epochs": EPOCHS, "steps_per_epoch": steps // EPOCHS}
    config = Config2D(**NETWORK, grid=(2, 2), net_conv_after_unet=48, train_patch_size=(128, 128))
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        training, held_out = Path(scratch, "train"), Path(scratch, "validation")
        data.link_pairs(folder / "train", [n for n in names if n not in names[::7]], training)
        data.link_pairs(folder / "train", names[::7], held_out)
        model = small_model(config, seed, steps, scratch)
        if trainer == "model.train":
            validation = load_as_stardist_users_do(held_out)
            augmenter = make_augmenter(WORKLOADS["2d"], seed)
            arrays = load_as_stardist_users_do(training)
            model.train(*arrays, validation, augmenter=augmenter, **schedule)
            images = load_as_stardist_users_do(folder / "test")[0]
        else:
            split = {"validation": data.folders(held_out)}
            with daemons.local(WORKLOADS["2d"].config(training), data=split) as feed:
                starfeed.stardist.train(model, feed, **schedule)
                validation = starfeed.stardist.validation_data(feed)
            images = [starfeed.stardist.prepare(model, image) for image in images]
        model.optimize_thresholds(
            *validation, nms_threshs=[0.3], iou_threshs=[0.5], optimize_kwargs={"verbose": 0}
        )
        found = [model.predict_instances(image)[0] for image in images]
    return float(matching_dataset(masks, found, thresh=0.5, show_progress=False).f1)


def run(bench: Bench) -> None:
    for folder in bench.options.data:
        data.names_in(folder / "train")
        shared = {"folder": folder, "steps": bench.options.steps}
        ways = {name: shared | {"trainer": name} for name in ("model.train", "Starfeed")}
        bench.compare_models(str(folder), train_and_score, ways)
