"""Trains one small network with `model.train` and with Starfeed, and scores it on test images."""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path
from statistics import mean

import keras
import tifffile
import yaml
from stardist.matching import matching_dataset
from stardist.models import Config2D, StarDist2D

import starfeed
from benchmarks.baseline import load_as_stardist_users_do, make_augmenter
from benchmarks.workloads import WORKLOADS, tiffs_in
from support.data import ROOT, folders

EPOCHS = 5
NETWORK = {
    "grid": (2, 2),
    "unet_n_depth": 2,
    "unet_batch_norm": True,
    "unet_n_filter_base": 16,
    "net_conv_after_unet": 48,
    "train_patch_size": (128, 128),
    "train_reduce_lr": None,
    "train_tensorboard": False,
}
FULL_RECIPE = ROOT / "config/fluorescence_2d.yaml"


def split(source, target):
    """Every seventh file validates, in all runs."""
    for number, image in enumerate(tiffs_in(source / "images")):
        for kind, folder in folders(target / ("train" if number % 7 else "validation")).items():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / image.name).symlink_to(source / kind / image.name)


def train_with_stardist(model, root, test, **schedule):
    validation = load_as_stardist_users_do(root / "validation")
    augmenter = make_augmenter(WORKLOADS["2d"], schedule["seed"])
    model.train(
        *load_as_stardist_users_do(root / "train"), validation, augmenter=augmenter, **schedule
    )
    return validation, load_as_stardist_users_do(test)[0]


def train_with_starfeed(model, root, test, augment=None, **schedule):
    config = WORKLOADS["2d"].config(root / "train")
    data = {"validation": folders(root / "validation")}
    with starfeed.local(config, data=data, log_level="error") as feed:
        starfeed.stardist.train(model, feed, augment=augment, **schedule)
        validation = starfeed.stardist.validation_data(feed)
    images = map(tifffile.imread, tiffs_in(test / "images"))
    return validation, [starfeed.stardist.prepare(model, image) for image in images]


def train_with_full_recipe(*arguments, **schedule):
    augment = yaml.safe_load(FULL_RECIPE.read_text())["augment"]
    return train_with_starfeed(*arguments, augment=augment, **schedule)


TRAINERS = {
    "stardist": train_with_stardist,
    "starfeed": train_with_starfeed,
    "full-recipe": train_with_full_recipe,
}


def score(train, root, test, seed, steps):
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    model = StarDist2D(Config2D(**NETWORK), name=f"{train.__name__}-{seed}", basedir=root)
    # So few steps need a high rate, and one that settles.
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps, warmup_target=0.003, warmup_steps=steps // 25
    )
    model.prepare_for_training(keras.optimizers.Adam(rate))
    schedule = {"seed": seed, "epochs": EPOCHS, "steps_per_epoch": steps // EPOCHS}
    validation, images = train(model, root, test, **schedule)
    model.optimize_thresholds(
        *validation, nms_threshs=[0.3], iou_threshs=[0.5], optimize_kwargs={"verbose": 0}
    )
    found = [model.predict_instances(image)[0] for image in images]
    masks = [tifffile.imread(test / "masks" / file.name) for file in tiffs_in(test / "images")]
    return [
        matching_dataset(masks, found, thresh=0.5, by_image=by_image, show_progress=False).f1
        for by_image in (False, True)
    ]


def described(over_objects, over_images):
    return f"F1 {over_objects:.3f} over all objects, {over_images:.3f} as the images' mean"


def main():
    parser = argparse.ArgumentParser(prog="./run bench-train", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="with train/ and test/, in 2D")
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=TRAINERS, action="append")
    arguments = parser.parse_args()
    source = arguments.folder.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        split(source / "train", root := Path(scratch))
        for name in arguments.only or TRAINERS:
            scores = []
            for seed in range(arguments.seeds):
                with contextlib.redirect_stdout(io.StringIO()):
                    scores.append(
                        score(TRAINERS[name], root, source / "test", seed, arguments.steps)
                    )
                print(f"  seed {seed}: {described(*scores[-1])}", flush=True)
            print(f"{name}: mean {described(*map(mean, zip(*scores, strict=True)))}", flush=True)


main()
