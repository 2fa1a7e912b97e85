"""A trained StarDist model as a bioimage.io package."""

import functools
import os
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, NDArray

from starfeed._base.errors import ConfigError
from starfeed._base.files import writing
from starfeed._export.package import STARS, Exported, write_package
from starfeed._inference.model import Model
from starfeed._preparation.preparation import Preparation
from starfeed.stardist._checks import check_is_model
from starfeed.stardist._records import preparation_of, record_of
from starfeed.stardist._run import batches_seen
from starfeed.stardist._weights import (
    config_text,
    folder_of,
    has_saved_weights,
    undo_constructor,
    write_weights,
)

_STARDIST_WEIGHTS = "stardist_weights.h5"
_OUTPUTS = ("prob", "dist", "prob_class")


def _in_fiji(model: Any, preparation: Preparation) -> str:
    settings = preparation["normalize"]
    if "divide_by" in settings:
        divisor = f"{settings['divide_by']:g}"
        fiji = (
            f'Convert the image to 32-bit, divide it by {divisor}, and turn "Normalize Image" off.'
        )
    else:
        low, high, joint = f"{settings['pmin']:g}", f"{settings['pmax']:g}", settings["joint"]
        fiji = (
            f'Turn "Normalize Image" on, with "Percentile low" {low} and "Percentile high" {high}.'
        )
        if model.config.n_channel_in > 1 and not joint:
            fiji = (
                'Turn "Normalize Image" off, as it takes all channels together. Convert the image '
                f"to 32-bit, and scale each channel so that its percentile {low} is 0 and its "
                f"percentile {high} is 1."
            )
    return (
        f'\n## In Fiji\'s StarDist\n\n{fiji} Set "Probability/Score Threshold" to '
        f'{model.thresholds.prob:g} and "Overlap Threshold" to {model.thresholds.nms:g}.\n'
    )


def _outputs(model: Any, batch: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return dict(zip(_OUTPUTS, model.keras_model.predict(batch, verbose=0), strict=False))


def _save_weights(model: Any, preparation: Preparation, folder: Path) -> dict[str, Any]:
    """Saves the whole network for any reader, and the bare weights for StarDist."""
    import tensorflow as tf

    from starfeed.stardist._export_network import save_network

    with writing(folder):
        network, config = model.keras_model, config_text(model)
        write_weights(network, network.save_weights, config, folder / _STARDIST_WEIGHTS)
        save_network(model, preparation["normalize"], folder / "network.h5")
    return {"keras_hdf5": {"source": folder / "network.h5", "tensorflow_version": tf.__version__}}


def _check_weights(model: Any) -> None:
    """The folder's record would not describe other weights than its own."""
    undo_constructor(model)
    if folder_of(model) and model not in batches_seen and not has_saved_weights(model):
        raise ConfigError(
            f"the model does not have the weights in {model.logdir}: load it with "
            f"{type(model).__name__}(None, name, basedir)."
        )


def export(
    model: Any, path: str | os.PathLike[str], *, test_image: ArrayLike | None = None, **fields: Any
) -> Path:
    """Writes a bioimage.io package, whose preprocessing is the training's own.

    `stardist.import_bioimageio` can import it, and its README has the settings for Fiji and QuPath.
    It warns if the data was resampled or had its channels picked, as the format has no such step.

    Args:
        model: A model that `train` has trained. A `starfeed.Model` does too.
        path: The file to write, such as "model.zip".
        test_image: A raw image with any channels last, which goes into the package for its
            self-test. By default that has noise, so that none of your data is handed on.
        **fields: Those of a bioimage.io model of version 0.4, such as `name` and `authors`.
            `stardist.import_bioimageio` needs a `license`, such as "CC-BY-4.0".

    Returns:
        The file.

    Raises:
        ConfigError: `train` did not train the model, or it lacks its weights; a field is
            wrong, the file cannot be written, or `bioimageio.spec` is missing.
    """
    if isinstance(model, Model):
        return model.export(path, test_image=test_image, **fields)
    check_is_model(model)
    preparation, config, thresholds = (
        preparation_of(model),
        model.config,
        model.thresholds._asdict(),
    )
    _check_weights(model)
    settings = {"config": vars(config), "thresholds": thresholds, "weights": _STARDIST_WEIGHTS}
    exported = Exported(
        title=model.name,
        method=STARS,
        about="A StarDist model, trained with Starfeed. Its outputs are StarDist's probabilities "
        "and distances. Its non-maximum suppression makes objects of them.",
        preparation=preparation,
        record=record_of(model),
        thresholds=thresholds,
        multiples=[int(step) for step in model._axes_div_by("ZYX"[-config.n_dim :])],
        grid=config.grid,
        outputs=functools.partial(_outputs, model),
        save_weights=functools.partial(_save_weights, model, preparation),
        more_text=_in_fiji(model, preparation) * (config.n_dim == 2),
        tools={"stardist": settings},
        attachments=[_STARDIST_WEIGHTS],
    )
    file = write_package(exported, path, test_image, fields)
    if "license" not in fields:  # Only the model's owner can choose one.
        print(
            "Starfeed: the package states no licence, which stardist.import_bioimageio requires: "
            'pass one, such as license="CC-BY-4.0".'
        )
    return file
