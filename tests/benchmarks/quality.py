"""Trains a small U-Net on a few labelled images with each recipe, and scores it on others.

Each result is added to a file as it comes, and a run that is there already is not made again.
"""

import argparse
import collections
import contextlib
import functools
import io
import itertools
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import numpy as np
import yaml

import starfeed
from starfeed._process.local_daemon import find_binary

NETWORK = {
    "unet_n_depth": 2,
    "unet_batch_norm": True,
    "unet_n_filter_base": 16,
    "net_conv_after_unet": 32,
    "train_reduce_lr": None,
    "train_tensorboard": False,
}
PATCH_IN_GRID_STEPS = 64
ONE_FAST_CORE = {
    "OMP_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "1",
    # Or glibc returns each step's memory, and a third of the time goes to page faults.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "MALLOC_TOP_PAD_": str(64 << 20),
}
RECIPES = {
    "notebook": {
        "data": {"normalize": {"pmin": 1, "pmax": 99.8}},
        "augment": ["flip_rot90", "intensity", "noise"],
    },
    "init": {},
}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./run bench-quality", description=__doc__)
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="2D, with train/ and test/")
    add("--images", type=int, default=3, help="labelled ones, or 0 for all (default 3)")
    add("--steps", type=int, default=2000, help="(default 2000)")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], help="they also draw the images")
    add(
        "--recipes", type=Path, metavar="YAML", help="more: names, each with keys to replace init's"
    )
    add("--only", nargs="+", metavar="RECIPE")
    add("--test", action="store_true", help="score on test/, and not on train/'s unused images")
    add("--scored", type=int, default=16, help="the most unused images to score on (default 16)")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="(default: one per core)")
    add("--out", type=Path, default="bench-quality.jsonl")
    arguments = parser.parse_args()
    if not arguments.images and not arguments.test:
        parser.error("--images 0 leaves no image unused: add --test")
    return arguments


def link_pairs(source, names, target):
    for kind, name in itertools.product(("images", "masks"), names):
        (target / kind).mkdir(parents=True, exist_ok=True)
        (target / kind / name).symlink_to(source / kind / name)
    return {kind: target / kind for kind in ("images", "masks")}


def write_config(run, folder, scratch):
    """Returns what `init` writes for the labelled images, and the data to score on."""
    names = sorted(file.name for file in (folder / "train/images").glob("[!.]*"))
    random.Random(run["seed"]).shuffle(names)
    link_pairs(folder / "train", names[: run["images"] or None], scratch / "labelled")
    config = scratch / "config.yaml"
    init = [find_binary(), "init", scratch / "labelled", "-o", config]
    subprocess.run(init, check=True, capture_output=True)
    if run["scored"] == "test":
        return config, {kind: folder / "test" / kind for kind in ("images", "masks")}
    unused = names[run["images"] :][: run["scored"]]
    return config, link_pairs(folder / "train", unused, scratch / "unused")


@functools.cache
def one_thread_keras():
    import keras
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    return keras


def predict_in_pairs(network):
    """On AVX2, TensorFlow's oneDNN gives a batch of one to code that is 300 times slower."""
    predict = network.predict
    network.predict = lambda x, **keys: [y[:1] for y in predict(np.repeat(x, 2, axis=0), **keys)]


def train_and_score(run, folder):
    keras, started = one_thread_keras(), time.process_time()
    from stardist.models import StarDist2D

    keras.backend.clear_session()
    keras.utils.set_random_seed(run["seed"])
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        config, scored = write_config(run, folder, Path(scratch))
        keys = run["keys"] | {"data": run["keys"].get("data", {}) | {"test": scored}}
        with starfeed.local(config, **keys, seed=run["seed"], threads=1, log_level="error") as feed:
            with feed.stream(count=0) as stream:
                recipe = stream.recipe
            patch = [PATCH_IN_GRID_STEPS * step for step in recipe["grid"]]
            settings = starfeed.stardist.config(feed, **NETWORK, train_patch_size=patch)
            model = StarDist2D(settings, basedir=None)
            predict_in_pairs(model.keras_model)
            # So few steps need a high rate, and one that settles.
            rate = keras.optimizers.schedules.CosineDecay(
                0.0, run["steps"], warmup_target=0.003, warmup_steps=run["steps"] // 25
            )
            model.prepare_for_training(keras.optimizers.Adam(rate))
            starfeed.stardist.train(model, feed, epochs=1, steps_per_epoch=run["steps"])
            trained = time.process_time()
            thresholds = starfeed.stardist.optimize_thresholds(model, feed, nms_threshs=[0.3])
            f1 = starfeed.stardist.evaluate(model, feed, "test").f1
    seconds = [round(trained - started), round(time.process_time() - trained)]
    return {"run": run, "f1": f1, "augment": recipe["augment"], **thresholds, "seconds": seconds}


def report(results):
    scores = collections.defaultdict(dict)
    for result in results:
        run = result["run"]
        scores[run["data"], run["recipe"]][run["seed"]] = result["f1"]
    for (data, recipe), by_seed in sorted(scores.items(), key=lambda item: item[0][0]):
        mean, each = statistics.mean(by_seed.values()), [f"{f1:.3f}" for f1 in by_seed.values()]
        line = f"{data:<16}{recipe:<24}F1 {mean:.3f} ({', '.join(each)})"
        theirs = scores.get((data, "notebook"), {})
        if recipe != "notebook" and by_seed.keys() <= theirs.keys():
            error = 1 - statistics.mean(theirs[seed] for seed in by_seed)
            line += f", error {(1 - mean) / error - 1:+.0%} beside the notebook's"
        print(line)


def main():
    arguments = parse_arguments()
    recipes = RECIPES | (yaml.safe_load(arguments.recipes.read_text()) if arguments.recipes else {})
    shared = {"images": arguments.images, "steps": arguments.steps}
    shared["scored"] = "test" if arguments.test else arguments.scored
    runs = [
        (
            {"data": folder.name, "recipe": name, "keys": recipes[name], "seed": seed} | shared,
            folder,
        )
        for seed in arguments.seeds
        for folder in map(Path.resolve, arguments.folders)
        for name in arguments.only or recipes
    ]
    arguments.out.touch()
    results = list(map(json.loads, arguments.out.read_text().splitlines()))
    done = [result["run"] for result in results]
    os.environ |= ONE_FAST_CORE
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as workers:
        tasks = [workers.submit(train_and_score, *each) for each in runs if each[0] not in done]
        for task in as_completed(tasks):
            results.append(result := task.result())
            with arguments.out.open("a") as file:
                print(json.dumps(result), file=file)
            run = result["run"]
            print(f"{run['data']}, {run['recipe']}, {run['seed']}: {result['f1']:.3f}", flush=True)
    print()
    report(result for run, _ in runs for result in results if result["run"] == run)


if __name__ == "__main__":
    main()
