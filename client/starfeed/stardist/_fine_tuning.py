"""Training on from existing weights, without losing them."""

import contextlib
import os
from pathlib import Path
from typing import Any

from starfeed._base.errors import ConfigError
from starfeed._runs.folder_lock import locked
from starfeed.stardist._checks import check_is_model
from starfeed.stardist._folder import model_files
from starfeed.stardist._records import inherit
from starfeed.stardist._thresholds import copy_thresholds

# StarDist works them out anew from `n_classes`.
_CLASS_KEYS = ("train_class_weights", "train_loss_weights")


def _layers(model: Any, of_classes: bool) -> list[Any]:
    layers = model.keras_model.layers
    return [each for each in layers if each.weights and each.name.endswith("_class") == of_classes]


def fine_tune_copy(
    base: Any, name: str, basedir: str | os.PathLike[str] | None = ".", **options: Any
) -> Any:
    """Makes a new model that starts from another's weights, and leaves that one as it is.

    Args:
        base: A `StarDist2D` or `StarDist3D`, such as one of `from_pretrained`.
        name, basedir: The new model's folder is `basedir/name`. None keeps it in memory.
        **options: Changes to its config: any `train_...` key, and `n_classes`. With another
            `n_classes`, the layers for the classes start afresh.

    Returns:
        The model, for `train`, which saves its weights.

    Raises:
        ConfigError: The folder has a model already or a run is writing to it, or an option would
            change the network.
    """
    check_is_model(base)
    keys = dict(vars(base.config))
    for key in options:
        if key not in keys or not (key.startswith("train_") or key == "n_classes"):
            raise ConfigError(
                f"{key} is not a training setting, and the weights fit only the base's network: "
                "remove it, and pass only train_... keys and n_classes."
            )
    keeps_classes = options.get("n_classes", base.config.n_classes) == base.config.n_classes
    keys = {key: value for key, value in keys.items() if keeps_classes or key not in _CLASS_KEYS}
    config = type(base.config)(**keys | options)
    basedir = None if basedir is None else Path(basedir).expanduser()
    with contextlib.ExitStack() as lock:
        if basedir and (folder := basedir / name).exists():
            if model_files(folder):
                raise ConfigError(
                    f"{folder} holds a model already: pass another name. To resume its run, "
                    f"load it with {type(base).__name__}(None, name, basedir) instead."
                )
            lock.enter_context(locked(folder))  # A run in its first epoch has no weights yet.
        model = type(base)(config, name=name, basedir=basedir)
    for of_classes in [False, True] if keeps_classes else [False]:
        for old, new in zip(_layers(base, of_classes), _layers(model, of_classes), strict=True):
            new.set_weights(old.get_weights())
    copy_thresholds(model, base)
    inherit(model, base)
    return model
