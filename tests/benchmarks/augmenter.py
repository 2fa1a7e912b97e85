"""Measures a user's own augmenter: in workers, and under a real Keras `fit`."""

import argparse
import contextlib
import inspect
import io
import itertools
import os
import time
from statistics import median

import starfeed
from benchmarks.baseline import load_as_stardist_users_do, make_augmenter
from benchmarks.workloads import WORKLOADS, workloads_for

BURN_SECONDS = 0.02
TINY = {"unet_n_depth": 1, "unet_n_filter_base": 2, "unet_n_conv_per_depth": 1}


def burn(x, y):
    """Counts its own time on a core, so that sharing one does not shorten its work."""
    end = time.thread_time() + BURN_SECONDS
    while time.thread_time() < end:
        pass
    return x, y


def share_of_cores(feed, seconds):
    takes_workers = "workers" in inspect.signature(feed.stream).parameters  # Not in version 0.1.
    with feed.stream(augmenter=burn, **({"workers": "auto"} if takes_workers else {})) as stream:
        for _ in itertools.islice(stream, 6):
            pass
        stream.stats(reset=True)
        while stream.stats().seconds < seconds:
            next(stream)
        return stream.stats().patches_per_second * BURN_SECONDS / len(os.sched_getaffinity(0))


def step_rate(train, workload, steps):
    """Of the second epoch, since the first compiles."""
    import keras
    from stardist import Rays_GoldenSpiral, models

    keys = TINY | {"grid": workload.grid, "net_conv_after_unet": 0, "train_n_val_patches": 1}
    keys |= {"train_patch_size": workload.patch_size, "train_batch_size": workload.batch_size}
    if len(workload.grid) == 2:
        kind, config = models.StarDist2D, models.Config2D(n_rays=workload.n_rays, **keys)
    else:
        rays = Rays_GoldenSpiral(workload.n_rays, workload.anisotropy)
        config = models.Config3D(rays=rays, anisotropy=workload.anisotropy, **keys)
        kind = models.StarDist3D
    ends = []
    with contextlib.redirect_stdout(io.StringIO()):
        model = kind(config, basedir=None)
        model.prepare_for_training()
        note = lambda *_, **__: ends.append(time.perf_counter())  # noqa: E731
        model.callbacks.append(keras.callbacks.LambdaCallback(on_train_batch_end=note))
        train(model, augmenter=make_augmenter(workload), epochs=2, steps_per_epoch=steps)
    return (steps - 1) / (ends[-1] - ends[steps])


def gain_under_keras(workload, images, masks, steps):
    data = {"X": images, "Y": masks, "validation_data": (images[:1], masks[:1])}
    theirs = step_rate(lambda model, **options: model.train(**data, **options), workload, steps)

    def train(model, **options):
        starfeed.stardist.train_arrays(model, **data, **options, log_level="error")

    return step_rate(train, workload, steps) / theirs


def report(what, values):
    print(f"{what}: {median(values):.2f} ({min(values):.2f} to {max(values):.2f})", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="./run bench-augmenter", description=__doc__)
    parser.add_argument("data_dirs", nargs="+", metavar="DIR")
    parser.add_argument("--seconds", type=float, default=3, help="per measurement (default 3)")
    parser.add_argument("--steps", type=int, default=30, help="of an epoch in 2D (default 30)")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    rounds = range(arguments.repeats)
    for name, folder in itertools.chain(*map(workloads_for, arguments.data_dirs)):
        if name not in ("2d", "3d"):
            continue
        workload = WORKLOADS[name]
        with starfeed.local(workload.config(folder), log_level="warning") as feed:
            shares = [share_of_cores(feed, arguments.seconds) for _ in rounds]
        report(f"{name}, the share of the cores that an augmenter of 20 ms gets", shares)
        data = load_as_stardist_users_do(folder)
        steps = max(arguments.steps // (1 if name == "2d" else 6), 2)
        gains = [gain_under_keras(workload, *data, steps) for _ in rounds]
        report(f"{name}, train_arrays' steps a second over model.train's", gains)


if __name__ == "__main__":
    main()
