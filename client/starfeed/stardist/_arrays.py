"""`model.train` for arrays in memory, through a daemon that lasts for the call."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from starfeed._api.augmenter import Workers
from starfeed._api.connect import local
from starfeed._augment.apply import Augmenter
from starfeed._base.errors import ConfigError, DataError
from starfeed._data.array_copies import ArrayCopies
from starfeed.stardist._checks import check_is_model, check_model
from starfeed.stardist._folder import claimed
from starfeed.stardist._run import plan_run
from starfeed.stardist._train import fit


def _copy(
    copies: ArrayCopies, name: str, model: Any, images: Any, masks: Any, classes: Any = "auto"
) -> tuple[Path, dict[str, str]]:
    config = model.config
    if config.n_classes is None:
        classes = None
    elif isinstance(classes, str) and (classes != "auto" or config.n_classes > 1):
        raise ConfigError(
            f"the model has n_classes={config.n_classes}: pass a dict from id to class for each "
            "image, as classes and as validation_data's third item."
        )
    elif isinstance(classes, str):
        classes = [1] * len(images)
    axes = "ZYX"[-config.n_dim :] + "C" * _has_channels(model, images)
    try:
        return copies.copy(name, [images, masks] + [classes] * (classes is not None), axes)
    except DataError as error:
        raise DataError(f"in the {name} data, {error}") from None


def _has_channels(model: Any, images: Any) -> bool:
    return len(images) > 0 and bool(np.ndim(images[0]) > model.config.n_dim)


def train_arrays(
    model: Any,
    X: Any,
    Y: Any,
    validation_data: Sequence[Any],
    classes: Any = "auto",
    augmenter: Augmenter | None = None,
    seed: int | None = None,
    epochs: int | None = None,
    steps_per_epoch: int | None = None,
    workers: Workers = 1,
    *,
    augment: Sequence[Any] | None = None,
    initial_epoch: int = 0,
    callbacks: Sequence[Any] = (),
    resume: bool = False,
    **config: Any,
) -> Any:
    """Takes `model.train`'s arguments, and its arrays as they are: normalised, with holes filled.

    Args:
        model, augmenter, seed, epochs, steps_per_epoch, workers, augment, initial_epoch,
            callbacks, resume: As for `train`.
        X, Y, validation_data, classes: As for `model.train`. They are read once before the first
            step, and copied to `cache_dir` unless that has the same data already.
        **config: Keys of the daemon's config, such as `data_gen_device`. One that the model's
            config overrides, such as `batch_size`, causes a warning.

    Returns:
        Keras's `History`.

    Raises:
        Error: As `starfeed.write_dataset`, `starfeed.local` and `train` do.
    """
    check_is_model(model)
    with claimed(model):
        check_model(model)
        if not isinstance(validation_data, tuple | list) or len(validation_data) not in (2, 3):
            raise ConfigError("validation_data must be (X, Y) or (X, Y, classes).")
        plan = plan_run(
            model, epochs, steps_per_epoch, initial_epoch, seed, augment, augmenter, resume
        )
        given = augmenter
        if callable(given) and model.config.n_channel_in == 1 and _has_channels(model, X):

            def augmenter(x: Any, y: Any) -> tuple[Any, Any]:
                return given(x[..., None], y)

        with ArrayCopies(config.get("cache_dir")) as copies:
            folder, training = _copy(copies, "training", model, X, Y, classes)
            data = {
                **training,
                "validation": _copy(copies, "validation", model, *validation_data)[1],
                "normalize": "none",
                "fill_holes": False,
                "keep_copies": True,  # As in model.train, the caller chooses what validates.
            }
            keys = {
                "data": data,
                "patch_size": model.config.train_patch_size,
                "n_classes": model.config.n_classes,
                "cache_dir": folder,  # So that the daemon's own copy goes when this one does.
            }
            with local(keys, **config) as feed:
                return fit(model, feed, plan, augmenter, workers, callbacks, has_config=False)
