"""StarDist's and Cellpose's own training, from random weights, for a given CPU time.

Each first times a few steps, and then plans as many as fit, so that its learning rate has settled.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Array
from benchmarks.peers.stardist_generator import make_augmenter
from benchmarks.peers.stardist_training import NETWORK, small_model
from benchmarks.workloads import WORKLOADS

Segment = Callable[[Array], Array]
Train = Callable[[int], Any]
# Later versions have only a transformer, which takes a minute for a step on a CPU.
CELLPOSE = "cellpose==3.1.1.2"


def _trained_for(seconds: float, trial: Train, train: Train, few: int) -> Any:
    def cost(work: Train, steps: int) -> tuple[float, Any]:
        started, model = time.process_time(), work(steps)
        return time.process_time() - started, model

    trial(1)  # For what is done only once.
    start, _ = cost(trial, 1)
    per_step = max(cost(trial, 1 + few)[0] - start, 0.01) / few
    taken, model = cost(train, steps := max(round(seconds / per_step), 1))
    print(f"  {steps} steps in {taken:.0f} s of CPU time", file=sys.stderr)
    return model


def stardist(images: list[Array], masks: list[Array], seconds: float, seed: int) -> Any:
    """The notebook's augmenter and generator, with a network that is small enough to learn."""
    if masks[0].ndim == 3 and "avx512f" not in Path("/proc/cpuinfo").read_text():
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # It would make a step five times as slow.
    import stardist
    from stardist import models

    count, masks = masks[0].ndim, [*map(stardist.fill_label_holes, masks)]
    keys = NETWORK | {"net_conv_after_unet": 32, "n_channel_in": images[0].size // masks[0].size}
    if count == 2:
        config = models.Config2D(grid=(2, 2), train_patch_size=(128, 128), **keys)
    else:
        extents = stardist.calculate_extents(masks)
        anisotropy = tuple(extents.max() / extents)
        keys |= {"rays": stardist.Rays_GoldenSpiral(64, anisotropy), "anisotropy": anisotropy}
        keys |= {"train_patch_size": (24, 64, 64), "train_batch_size": 2}
        config = models.Config3D(grid=(1, 2, 2), **keys)
    augmenter = make_augmenter(WORKLOADS[f"{count}d"], seed)

    def train(model: Any, steps: int) -> Any:
        given = {"augmenter": augmenter, "seed": seed, "epochs": 1, "steps_per_epoch": steps}
        model.train(images, masks, validation_data=(images[:1] * 2, masks[:1] * 2), **given)
        return model

    trial = partial(train, small_model(config, seed, 100))
    few = max(round(seconds / (3 if count == 2 else 40)), 3)
    return _trained_for(seconds, trial, lambda n: train(small_model(config, seed, n), n), few)


def install_cellpose(folder: Path) -> None:
    uv: list[Any] = [Path(sys.executable).with_name("uv"), "pip", "install", "-q", "--system-certs"]
    subprocess.check_call(
        [*uv, "--python", sys.executable, "--no-deps", "--target", folder, CELLPOSE]
    )


def cellpose(
    images: list[Array], masks: list[Array], seconds: float, seed: int, package: Path
) -> Segment:
    """With its defaults. It learns a volume's planes, and joins their objects."""
    sys.path.insert(0, str(package))
    import torch
    from cellpose import models, train

    is_volume = masks[0].ndim == 3
    if is_volume:
        images, masks = ([p for each in volumes for p in each[::8]] for volumes in (images, masks))

    def trained(epochs: int) -> Any:
        torch.manual_seed(seed)
        model = models.CellposeModel(pretrained_model=False, model_type=None)
        keys = {"channels": [0, 0], "min_train_masks": 1, "nimg_per_epoch": 2, "n_epochs": epochs}
        train.train_seg(model.net, [*images], [*masks], save_path=package, **keys)
        return model

    model = _trained_for(seconds, trained, trained, max(round(seconds / 50), 2))
    keys: dict[str, Any] = {"channels": [0, 0], "diameter": model.net.diam_labels.item()}
    keys |= {"stitch_threshold": 0.25, "z_axis": 0} if is_volume else {}
    return lambda image: np.asarray(model.eval(image, **keys)[0])
