"""What is refused, or warned of, before the first step."""

import importlib.util
import re
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from starfeed._api.feed import Feed
from starfeed._base.errors import ConfigError

_told_of_use_gpu = False
# The recipe's keys that a model decides, and its config's names for them.
_MODEL_KEYS = {
    "batch_size": "train_batch_size",
    "patch_size": "train_patch_size",
    "foreground_prob": "train_foreground_only",
    "validation_patches": "train_n_val_patches",
    "shape_completion": "train_shape_completion",
    "completion_crop": "train_completion_crop",
    **{key: key for key in ("grid", "n_rays", "rays", "anisotropy", "n_classes")},
}


def check_is_model(model: Any) -> None:
    if not all(hasattr(model, name) for name in ("config", "keras_model", "prepare_for_training")):
        raise ConfigError(f"model is a {type(model).__name__}: pass a StarDist2D or StarDist3D.")


def check_model(model: Any) -> None:
    """For training."""
    from stardist import __version__ as version

    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (0, 9):
        raise ConfigError(
            f"StarDist {version} would train on ignored pixels as if -1 were their probability: "
            "pip install 'stardist>=0.9.1'."
        )
    config = model.config
    patch, axes = config.train_patch_size, config.axes.replace("C", "")
    if len(patch) != len(axes):
        raise ConfigError(
            f"the model is {len(axes)}D, but its train_patch_size is {tuple(patch)}: give that "
            f"{len(axes)} numbers, for {axes}."
        )
    completes = getattr(config, "train_shape_completion", False)
    margin = 2 * config.train_completion_crop if completes else 0
    for size, unit, axis in zip(patch, model._axes_div_by(axes), axes, strict=True):
        if missing := (margin - size) % unit:
            raise ConfigError(
                f"the network needs a multiple of {unit} pixels along {axis}, but gets "
                f"{size - margin}: change train_patch_size's {size} to {size + missing}."
            )
    logs = config.train_tensorboard and model.basedir is not None
    if logs and importlib.util.find_spec("tensorboard") is None:
        raise ConfigError(
            "train_tensorboard is true, but TensorBoard is missing: pip install tensorboard, or "
            "set it to false."
        )


def check_fit(model: Any, feed: Feed) -> None:
    config = model.config
    if config.n_dim != feed.dimensions:
        raise ConfigError(
            f"the model is {config.n_dim}D, but the daemon's data is {feed.dimensions}D: give the "
            f"daemon's patch_size {config.n_dim} numbers, or use the other kind of model."
        )
    if config.n_channel_in != feed.n_channels:
        raise ConfigError(
            f"the model has n_channel_in={config.n_channel_in}, but the images have "
            f"{feed.n_channels} channel(s): make it with n_channel_in=feed.n_channels, or pick "
            "channels with data.channels."
        )


def advise(model: Any, feed: Feed) -> None:
    global _told_of_use_gpu
    if model.config.use_gpu and not _told_of_use_gpu:
        _told_of_use_gpu = True
        print(f"Starfeed: use_gpu has no effect, as data_gen_device decides: {feed.device}.")
    # As StarDist's examples measure it.
    view = [int(max(reach)) for reach in model._compute_receptive_field()]
    if feed.median_extents and np.greater(feed.median_extents, view).any():
        # With some room for the objects that are larger than the median.
        factor = 0.8 * np.divide(view, feed.median_extents).min()
        diameter = max(int(factor * np.mean(feed.median_extents[-2:])), 2)
        warnings.warn(
            f"the median object, of {list(feed.median_extents)} pixels, exceeds the network's "
            f"field of view, {view}: shrink the images with data.diameter: {diameter} in the "
            "config, or use a coarser grid or a deeper network.",
            stacklevel=4,
        )


def report_overrides(
    recipe: Mapping[str, Any], used: Mapping[str, Any], keywords: Collection[str], has_config: bool
) -> None:
    """A keyword was meant for this run, and causes a warning. A config may serve many models."""
    changes = []
    for key, models_key in _MODEL_KEYS.items():
        if not recipe or recipe.get(key) == used.get(key):
            continue
        if key in keywords:
            warnings.warn(
                f"{key}={recipe.get(key)!r:.60} is not used, as the model's {models_key} is "
                f"{used.get(key)!r:.60}: set {models_key} in the model's config instead.",
                stacklevel=4,
            )
        elif has_config and key != "rays":  # A model always lists its rays.
            changes.append(f"{key} {recipe.get(key)} by {used.get(key)}")
    if changes:
        print(f"Starfeed: the model's config replaces the recipe's {', '.join(changes)}.")
