"""A user's augmenter in workers, and under Keras beside `model.train`.

The first table has the share of all cores that an augmenter of 20 ms gets. The second has the steps
a second of a tiny network on the same cores, in its second epoch, since the first compiles.
"""

import contextlib
import io
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import starfeed
from benchmarks.harness import Array, Bench, Config, Ways, daemons, options
from benchmarks.peers.stardist_generator import load_as_stardist_users_do, make_augmenter
from benchmarks.workloads import Workload

OPTIONS = [
    options.data(),
    options.seconds(1),
    options.rounds(5),
    options.number("--steps", 30, "of an epoch", least=2),
]

BURN_SECONDS = 0.02
TINY = {"unet_n_depth": 1, "unet_n_filter_base": 2, "unet_n_conv_per_depth": 1}


def burn(x: Array, y: Array) -> tuple[Array, Array]:
    """Counts its own time on a core, so that sharing one does not shorten its work."""
    end = time.thread_time() + BURN_SECONDS
    while time.thread_time() < end:
        pass
    return x, y


def in_workers(config: Config, seconds: float) -> Ways:
    rate = partial(daemons.rate, daemons.local(config), seconds, augmenter=burn, workers="auto")
    return {'workers="auto"': lambda: 100 * rate() * BURN_SECONDS / daemons.cores()}


def under_keras(workload: Workload, folder: Path, steps: int) -> Ways:
    import keras
    from stardist.models import Config2D, StarDist2D

    images, masks = load_as_stardist_users_do(folder)
    keys = TINY | {"grid": workload.grid, "net_conv_after_unet": 0, "train_n_val_patches": 1}
    keys |= {"train_patch_size": workload.patch_size, "train_batch_size": workload.batch_size}

    def step_rate(train: Callable[..., object]) -> float:
        ends = []
        with contextlib.redirect_stdout(io.StringIO()):
            model = StarDist2D(Config2D(n_rays=workload.n_rays, **keys), basedir=None)
            model.prepare_for_training()
            timer = keras.callbacks.LambdaCallback(
                on_train_batch_end=lambda *_, **__: ends.append(time.perf_counter())
            )
            model.callbacks.append(timer)
            schedule = {
                "augmenter": make_augmenter(workload),
                "epochs": 2,
                "steps_per_epoch": steps,
            }
            train(model, images, masks, (images[:1], masks[:1]), **schedule)
        return (steps - 1) / (ends[-1] - ends[steps])

    train_arrays = partial(starfeed.stardist.train_arrays, log_level="error")
    return {
        "model.train": partial(step_rate, StarDist2D.train),
        "train_arrays": partial(step_rate, train_arrays),
    }


def run(bench: Bench) -> None:
    for workload, folder in bench.workloads(["2d"]):
        ours = partial(in_workers, workload.config(folder), bench.options.seconds)
        bench.compare(f"An augmenter of 20 ms on {folder}", ours, unit="% of the cores")
        ours = partial(under_keras, workload, folder, bench.options.steps)
        bench.compare(f"Keras on {folder}", ours, unit="steps/s", reference="model.train")
