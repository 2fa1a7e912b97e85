"""`model.train` for arrays in memory, through a daemon that lasts for the call."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from starfeed._api.augmenter import Workers
from starfeed._api.connect import local
from starfeed._augment.apply import Augmenter
from starfeed._base.errors import ConfigError, DataError
from starfeed._data.write_dataset import write_dataset
from starfeed.stardist._checks import check_model
from starfeed.stardist._train import fit


def _write(
    folder: Path, model: Any, images: Any, masks: Any, classes: Any = "auto"
) -> dict[str, str]:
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
        return write_dataset(folder, images, masks, classes, axes)
    except DataError as error:
        raise DataError(f"in the {folder.name} data, {error}") from None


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
    **config: Any,
) -> Any:
    """Takes `model.train`'s arguments, and its arrays as they are: normalised, with holes filled.

    Args:
        model, augmenter, seed, epochs, steps_per_epoch, workers, augment, initial_epoch,
            callbacks: As for `train`.
        X, Y, validation_data, classes: As for `model.train`. They are copied to a temporary folder.
        **config: Keys of the daemon's config, such as `data_gen_device`. One that the model's
            config overrides, such as `batch_size`, draws a warning.

    Returns:
        Keras's `History`.

    Raises:
        Error: As `starfeed.write_dataset`, `starfeed.local` and `train` do.
    """
    check_model(model)
    if not isinstance(validation_data, tuple | list) or len(validation_data) not in (2, 3):
        raise ConfigError("validation_data must be (X, Y) or (X, Y, classes).")
    own = augmenter
    if callable(own) and model.config.n_channel_in == 1 and _has_channels(model, X):

        def augmenter(x: Any, y: Any) -> tuple[Any, Any]:
            return own(x[..., None], y)

    with tempfile.TemporaryDirectory(prefix="starfeed-arrays-") as scratch:
        folder = Path(scratch)
        data = {
            **_write(folder / "training", model, X, Y, classes),
            "validation": _write(folder / "validation", model, *validation_data),
            "normalize": "none",
            "fill_holes": False,
        }
        keys = {
            "data": data,
            "patch_size": model.config.train_patch_size,
            "n_classes": model.config.n_classes,
            "cache_dir": folder,
        }
        with local(keys, **config) as feed:
            return fit(
                model,
                feed,
                None,
                epochs=epochs,
                steps_per_epoch=steps_per_epoch,
                initial_epoch=initial_epoch,
                seed=seed,
                augment=augment,
                augmenter=augmenter,
                workers=workers,
                callbacks=callbacks,
                has_config=False,
            )
