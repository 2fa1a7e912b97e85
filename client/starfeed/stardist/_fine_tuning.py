"""Training on from existing weights, without losing them."""

import itertools
import os
import shutil
from pathlib import Path
from typing import Any

from starfeed._base.errors import ConfigError
from starfeed.stardist._checks import check_is_model

_DEFAULT_THRESHOLDS = {"prob": 0.5, "nms": 0.4}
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
        ConfigError: The folder has a model already, or an option would change the network.
    """
    check_is_model(base)
    keys = dict(vars(base.config))
    for key in options:
        if key not in keys or not (key.startswith("train_") or key == "n_classes"):
            raise ConfigError(
                f"{key} is not a training setting, and the weights fit only the base's network: "
                "remove it, and pass only train_... keys and n_classes."
            )
    if basedir is not None:
        basedir = Path(basedir).expanduser()
        if any((basedir / name).glob("*.h5")):
            raise ConfigError(
                f"{basedir / name} holds a model already: pass another name. To resume its run, "
                f"load it with {type(base).__name__}(None, name, basedir) instead."
            )
    keeps_classes = options.get("n_classes", base.config.n_classes) == base.config.n_classes
    keys = {key: value for key, value in keys.items() if keeps_classes or key not in _CLASS_KEYS}
    model = type(base)(type(base.config)(**keys | options), name=name, basedir=basedir)
    for of_classes in [False, True] if keeps_classes else [False]:
        for old, new in zip(_layers(base, of_classes), _layers(model, of_classes), strict=True):
            new.set_weights(old.get_weights())
    model.thresholds = base.thresholds._asdict()
    return model


def keep_earlier_weights(model: Any) -> None:
    """Copies the model that training is about to overwrite."""
    if model.basedir is None or not (weights := list((folder := Path(model.logdir)).glob("*.h5"))):
        return
    names = (folder / "previous" / str(number) for number in itertools.count(1))
    copy = next(name for name in names if not name.exists())
    copy.mkdir(parents=True)
    for file in (*weights, *folder.glob("*.json"), *folder.glob("checkpoint.npz")):
        shutil.copy2(file, copy)
    print(f"Starfeed: training replaces this folder's weights, so a copy is kept in {copy}.")


def reset_thresholds(model: Any) -> None:
    """They were tuned to other weights."""
    file = None if model.basedir is None else Path(model.logdir) / "thresholds.json"
    old = model.thresholds._asdict()
    if file and file.exists():
        file.replace(file.with_name("thresholds.old.json"))
    if old != _DEFAULT_THRESHOLDS:
        model.thresholds = _DEFAULT_THRESHOLDS
        print(
            f"\nStarfeed: the thresholds {old} were for the earlier weights, and are reset. Call "
            "starfeed.stardist.optimize_thresholds after training, or with arrays the model's own."
        )
