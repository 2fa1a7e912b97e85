"""A trained model as a bioimage.io package, with the preparation that it was trained with."""

import datetime
import json
import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from starfeed._base.config_json import to_json
from starfeed._base.errors import ConfigError
from starfeed._base.files import replace_files, writing
from starfeed._inference.preparation import Preparation, prepare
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

# stardist.import_bioimageio cannot read 0.5, and current tools read both.
_FORMAT_VERSION = "0.4.10"
_STARDIST_WEIGHTS = "stardist_weights.h5"
_INSTALL = "install Starfeed with its extra `export`"
_OUTPUTS = ("prob", "dist", "prob_class")
_STARDIST = {
    "text": "Cell Detection with Star-Convex Polygons",
    "doi": "10.1007/978-3-030-00934-2_30",
}


def _normalisation(settings: Mapping[str, Any], axes: str) -> dict[str, Any]:
    from starfeed.stardist._export_network import EPS

    if "divide_by" in settings:
        return {"name": "scale_linear", "kwargs": {"gain": 1 / settings["divide_by"]}}
    return {
        "name": "scale_range",
        "kwargs": {
            "mode": "per_sample",
            "axes": axes + "c" * settings["joint"],
            "min_percentile": settings["pmin"],
            "max_percentile": settings["pmax"],
            "eps": EPS,
        },
    }


def _steps_by_hand(preparation: Preparation) -> list[str]:
    """Those that the format has no step for."""
    words = {"grey": "convert the image to grey", "rgb": "convert the image to RGB"}
    words["None"] = "keep all channels"
    picks = dict.fromkeys(str(source["channels"]) for source in preparation["sources"])
    ways = " or ".join(words.get(each, f"keep only the channels {each} (from 0)") for each in picks)
    steps = [ways + ", by the image's source" * (len(picks) > 1)] * (list(picks) != ["None"])
    if "pixel_size" in preparation:
        steps.append(f"resample it to a pixel size of {preparation['pixel_size']} micrometres")
    elif "scale" in preparation:
        steps.append(f"resample it by the factors {preparation['scale']}")
    return steps


def _steps_of(model: Any) -> list[int]:
    return [int(step) for step in model._axes_div_by("ZYX"[-model.config.n_dim :])]


def _readme(model: Any, preparation: Preparation) -> str:
    settings = preparation["normalize"]
    if "divide_by" in settings:
        divisor = f"{settings['divide_by']:g}"
        fiji = (
            f'Convert the image to 32-bit, divide it by {divisor}, and turn "Normalize Image" off.'
        )
        qupath = f".preprocess(ImageOps.Core.divide({divisor}))"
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
        qupath = (
            f".preprocess(StarDist2D.imageNormalizationBuilder().percentiles({low}, {high})"
            f".perChannel({str(not joint).lower()}).build())"
        )
    prob, nms = model.thresholds.prob, model.thresholds.nms
    by_hand = "".join(f"- First {step}.\n" for step in _steps_by_hand(preparation))
    text = (
        f"# {model.name}\n\nA StarDist model, trained with Starfeed. Its outputs are StarDist's "
        "probabilities and distances. Its non-maximum suppression makes objects of them.\n\n"
        f"{by_hand}- The package's preprocessing is the training's: `{json.dumps(settings)}`.\n"
        f"- Pad the image's sides to multiples of {_steps_of(model)}, and predict it whole.\n"
        f"- The thresholds are {prob:g} for the probability and {nms:g} for the overlap.\n"
    )
    if model.config.n_dim == 2:
        text += (
            f'\n## In Fiji\'s StarDist\n\n{fiji} Set "Probability/Score Threshold" to {prob:g} and '
            f'"Overlap Threshold" to {nms:g}.\n\n## In QuPath\'s StarDist\n\n'
            f"```groovy\n{qupath}\n.threshold({prob:g})\n```\n"
        )
    advice = "Compare the objects with your own labels before you rely on them."
    return f"{text}\n## Validation\n\n{advice}\n"


def _test_image(
    model: Any, image: ArrayLike | None, steps: Sequence[int], scale: float
) -> NDArray[Any]:
    """Raw, with the channels last, and of a size that needs no padding."""
    channels = model.config.n_channel_in
    if image is None:
        shape = [-(-32 // step) * step for step in steps]
        return np.random.default_rng(0).uniform(0, scale, (*shape, channels)).astype(np.float32)
    pixels = np.asarray(image, np.float32)
    pixels = pixels[..., None] if pixels.ndim == len(steps) else pixels
    if pixels.shape[len(steps) :] != (channels,) or any(np.less(pixels.shape[:-1], steps)):
        raise ConfigError(
            f"test_image has the shape {np.shape(image)}: pass one of at least {tuple(steps)} "
            f"pixels, with {channels} channel(s), which come last."
        )
    sides = zip(pixels.shape, steps, strict=False)
    return pixels[tuple(slice(side // step * step) for side, step in sides)]


def _tensors(
    model: Any, preparation: Preparation, image: ArrayLike | None, folder: Path
) -> dict[str, Any]:
    """Describes the input and the outputs, and saves an example of each."""
    config = model.config
    axes = "zyx"[-config.n_dim :]
    steps = _steps_of(model)
    raw = _test_image(model, image, steps, preparation.get("largest_value", 255))
    plain = {key: preparation[key] for key in ("normalize", "dimensions", "n_channels")}
    plain["sources"] = [{"axes": None, "channels": None, "nan": None}]
    prepared = prepare(plain, raw, axes.upper() + "C").reshape(raw.shape)
    outputs = model.keras_model.predict(prepared[None], verbose=0)

    def tensor(name: str, array: NDArray[Any], shape: dict[str, Any]) -> dict[str, Any]:
        np.save(folder / f"{name}.npy", array)
        return {"name": name, "axes": f"b{axes}c", "data_type": "float32", "shape": shape}

    sizes = {"min": [1, *steps, config.n_channel_in], "step": [0, *steps, 0]}
    preprocessing = [_normalisation(preparation["normalize"], axes)]
    # Without a halo, by which a reader would pad the image and so change what is near its edges.
    relative = {"reference_tensor": "raw", "scale": [1, *(1 / step for step in config.grid), 0]}
    # An axis is as long as the input's times its scale, plus twice its offset.
    described = [
        tensor(name, array, relative | {"offset": [0] * raw.ndim + [array.shape[-1] / 2]})
        for name, array in zip(_OUTPUTS, outputs, strict=False)
    ]
    return {
        "inputs": [tensor("raw", raw[None], sizes) | {"preprocessing": preprocessing}],
        "outputs": described,
        "test_inputs": [folder / "raw.npy"],
        "test_outputs": [folder / f"{each['name']}.npy" for each in described],
    }


def _save_weights(model: Any, preparation: Preparation, folder: Path) -> dict[str, Any]:
    """Saves the whole network for any reader, and the bare weights for StarDist."""
    import tensorflow as tf

    from starfeed.stardist._export_network import save_network

    with writing(folder):
        network, config = model.keras_model, config_text(model)
        write_weights(network, network.save_weights, config, folder / _STARDIST_WEIGHTS)
        save_network(model, preparation["normalize"], folder / "network.h5")
    return {"keras_hdf5": {"source": folder / "network.h5", "tensorflow_version": tf.__version__}}


def _attachments(given: Any, folder: Path) -> dict[str, Any]:
    """They may be given as in version 0.5 of the format, which has a list."""
    if not isinstance(given, Mapping):
        given = {"files": [each["source"] if isinstance(each, Mapping) else each for each in given]}
    return {**given, "files": [*given.get("files", ()), folder / _STARDIST_WEIGHTS]}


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
        model: A model that `train` has trained.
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
    check_is_model(model)
    preparation = preparation_of(model)
    settings = [each.get("normalize", preparation["normalize"]) for each in preparation["sources"]]
    if any(each != settings[0] for each in settings):
        raise ConfigError(
            "the model's sources were normalised in different ways, but a package has one: train "
            "with one data.normalize for all."
        )
    _check_weights(model)
    file = Path(os.path.expanduser(path))
    if file.suffix != ".zip":
        raise ConfigError(f"the package is a ZIP file, but path is {file}: end it in .zip.")
    try:
        from bioimageio import spec
    except ImportError:
        raise ConfigError(f"export needs bioimageio.spec: {_INSTALL}.") from None
    if steps := _steps_by_hand(preparation):
        warnings.warn(
            f"the package cannot do all of the preparation: its user must first "
            f"{', and '.join(steps)}. Its README says so.",
            stacklevel=2,
        )
    record = record_of(model)
    with tempfile.TemporaryDirectory(prefix="starfeed-export-") as scratch:
        folder = Path(scratch)
        (folder / "README.md").write_text(_readme(model, preparation), encoding="utf-8")
        stardist = {
            "config": vars(model.config),
            "thresholds": model.thresholds._asdict(),
            "weights": _STARDIST_WEIGHTS,
        }
        # The run's files and config name the user's folders, so they stay behind.
        run = {key: getattr(record, key) or None for key in ("preparation", "recipe", "versions")}
        content = {
            "type": "model",
            "format_version": _FORMAT_VERSION,
            "name": f"StarDist {model.config.n_dim}D model",
            "description": "Finds star-convex objects. Trained with Starfeed.",
            "documentation": folder / "README.md",
            # The format wants these three.
            "authors": [{"name": "Not stated"}],
            "license": "Not stated",
            "timestamp": datetime.datetime.now(datetime.timezone.utc).isoformat(),
            "cite": [_STARDIST],
            "tags": ["stardist", "instance-segmentation"],
            **_tensors(model, preparation, test_image, folder),
            "weights": _save_weights(model, preparation, folder),
        }
        tools = {"stardist": stardist, "starfeed": run, **fields.get("config", {})}
        content |= fields | {"config": json.loads(to_json("config", tools))}
        content["attachments"] = _attachments(fields.get("attachments", ()), folder)
        # Its checks of files would also ask the internet about every link.
        with spec.ValidationContext(root=Path.cwd(), perform_io_checks=False):
            description = spec.build_description(content)
            if isinstance(description, spec.InvalidDescr):
                error = description.validation_summary.errors[0]
                place = ".".join(map(str, error.loc))
                remedy = "pass another value" if place else _INSTALL
                raise ConfigError(
                    f"bioimage.io refuses {place or 'the package'} ({error.msg:.300}): {remedy}."
                )
            try:
                package = spec.save_bioimageio_package_to_stream(description)
            except FileNotFoundError as absent:
                raise ConfigError(f"a field's file is missing ({absent}): correct it.") from None
        package.seek(0)
        replace_files({file: package.read()})
    if "license" not in fields:  # Only the model's owner can choose one.
        print(
            "Starfeed: the package states no licence, which stardist.import_bioimageio requires: "
            'pass one, such as license="CC-BY-4.0".'
        )
    return file
