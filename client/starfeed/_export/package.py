"""A trained model as a bioimage.io package, with the preparation that it was trained with."""

import datetime
import json
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from starfeed._base.config_json import to_json
from starfeed._base.errors import ConfigError
from starfeed._base.files import replace_files
from starfeed._export.qupath import normalisation_step
from starfeed._preparation.preparation import Preparation, prepare
from starfeed._runs.record import Run

# stardist.import_bioimageio cannot read 0.5, and current tools read both.
_FORMAT_VERSION = "0.4.10"
INSTALL = "install Starfeed with its extra `export`"
# In a nearly empty image both percentiles are equal, and training scales it from its least to its
# greatest value instead. The format has no step for that: its `scale_range` then divides by its
# `eps`, or in bioimageio.core 0.11 by 1e-6. So the network itself notices such an image.
_EPS = 1e-12
# An empty tile of an ordinary image has few bright pixels too, but spans less than this.
LEAST_SPAN_IF_EMPTY = 100


class Method(NamedTuple):
    name: str
    finds: str
    paper: str
    doi: str


STARS = Method(
    "StarDist",
    "star-convex objects",
    "Cell Detection with Star-Convex Polygons",
    "10.1007/978-3-030-00934-2_30",
)
FLOWS = Method(
    "Cellpose",
    "objects by their flows",
    "Cellpose: a generalist algorithm for cellular segmentation",
    "10.1038/s41592-020-01018-x",
)


@dataclass(frozen=True)
class Exported:
    """What a package needs to know of a network."""

    title: str
    method: Method
    about: str
    preparation: Preparation
    record: Run | None
    thresholds: Mapping[str, float]
    multiples: Sequence[int]
    """Of an image's sides."""
    grid: Sequence[int]
    outputs: Callable[[NDArray[Any]], Mapping[str, NDArray[Any]]]
    """From a prepared batch."""
    save_weights: Callable[[Path], dict[str, Any]]
    """Into a folder. It returns the package's `weights`."""
    has_channels_first: bool = False
    scale: Sequence[float] = (1,)
    """By which the network wants a prepared image resampled."""
    more_text: str = ""
    tools: Mapping[str, Any] = field(default_factory=dict)
    attachments: Sequence[str] = ()


def _normalisation(settings: Mapping[str, Any], axes: str) -> dict[str, Any]:
    if "divide_by" in settings:
        return {"name": "scale_linear", "kwargs": {"gain": 1 / settings["divide_by"]}}
    return {
        "name": "scale_range",
        "kwargs": {
            "mode": "per_sample",
            "axes": axes + "c" * settings["joint"],
            "min_percentile": settings["pmin"],
            "max_percentile": settings["pmax"],
            "eps": _EPS,
        },
    }


def _steps_by_hand(preparation: Preparation, scale: Sequence[float]) -> list[str]:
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
    return steps + [f"resample it by the factors {list(scale)}"] * (set(scale) != {1})


def _readme(model: Exported) -> str:
    settings, thresholds = model.preparation["normalize"], model.thresholds
    by_hand = "".join(
        f"- First {step}.\n" for step in _steps_by_hand(model.preparation, model.scale)
    )
    text = (
        f"# {model.title}\n\n{model.about}\n\n"
        f"{by_hand}- The package's preprocessing is the training's: `{json.dumps(settings)}`.\n"
        f"- Pad the image's sides to multiples of {list(model.multiples)}, and predict it whole.\n"
        f"- The thresholds are {thresholds['prob']:g} for the probability and "
        f"{thresholds['nms']:g} for the overlap.\n{model.more_text}"
    )
    if model.method == STARS and len(model.grid) == 2:
        text += (
            f"\n## In QuPath's StarDist\n\n```groovy\n.preprocess({normalisation_step(settings)})\n"
            f".threshold({thresholds['prob']:g})\n```\n"
        )
    advice = "Compare the objects with your own labels before you rely on them."
    return f"{text}\n## Validation\n\n{advice}\n"


def _test_image(
    channels: int, image: ArrayLike | None, steps: Sequence[int], scale: float
) -> NDArray[Any]:
    """Raw, with the channels last, and of a size that needs no padding."""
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


def _tensors(model: Exported, image: ArrayLike | None, folder: Path) -> dict[str, Any]:
    """Describes the input and the outputs, and saves an example of each."""
    preparation, steps = model.preparation, model.multiples
    axes, channels = "zyx"[-len(steps) :], preparation["n_channels"]
    raw = _test_image(channels, image, steps, preparation.get("largest_value", 255))
    plain = {key: preparation[key] for key in ("normalize", "dimensions", "n_channels")}
    plain["sources"] = [{"axes": None, "channels": None, "nan": None}]
    prepared = prepare(plain, raw, axes.upper() + "C").reshape(raw.shape)
    at = 1 if model.has_channels_first else raw.ndim
    outputs = model.outputs(np.ascontiguousarray(np.moveaxis(prepared[None], -1, at)))

    def by_axis(batch: Any, spatial: Sequence[Any], channel: Any) -> list[Any]:
        return [batch, *spatial[: at - 1], channel, *spatial[at - 1 :]]

    def tensor(name: str, array: NDArray[Any], shape: dict[str, Any]) -> dict[str, Any]:
        np.save(folder / f"{name}.npy", array)
        letters = "".join(by_axis("b", axes, "c"))
        return {"name": name, "axes": letters, "data_type": "float32", "shape": shape}

    sizes = {"min": by_axis(1, steps, channels), "step": by_axis(0, steps, 0)}
    preprocessing = [_normalisation(preparation["normalize"], axes)]
    # Without a halo, by which a reader would pad the image and so change what is near its edges.
    relative = {"reference_tensor": "raw", "scale": by_axis(1, [1 / n for n in model.grid], 0)}
    # An axis is as long as the input's times its scale, plus twice its offset.
    described = [
        tensor(name, array, relative | {"offset": by_axis(0, [0] * len(axes), array.shape[at] / 2)})
        for name, array in outputs.items()
    ]
    given = tensor("raw", np.moveaxis(raw[None], -1, at), sizes)
    return {
        "inputs": [given | {"preprocessing": preprocessing}],
        "outputs": described,
        "test_inputs": [folder / "raw.npy"],
        "test_outputs": [folder / f"{each['name']}.npy" for each in described],
    }


def _attachments(given: Any, own: Sequence[Path]) -> dict[str, Any]:
    """They may be given as in version 0.5 of the format, which has a list."""
    if not isinstance(given, Mapping):
        given = {"files": [each["source"] if isinstance(each, Mapping) else each for each in given]}
    return {**given, "files": [*given.get("files", ()), *own]}


def write_package(
    model: Exported,
    path: str | os.PathLike[str],
    test_image: ArrayLike | None,
    fields: dict[str, Any],
) -> Path:
    preparation, record, method = model.preparation, model.record, model.method
    settings = [each.get("normalize", preparation["normalize"]) for each in preparation["sources"]]
    if any(each != settings[0] for each in settings):
        raise ConfigError(
            "the model's sources were normalised in different ways, but a package has one: train "
            "with one data.normalize for all."
        )
    file = Path(os.path.expanduser(path))
    if file.suffix != ".zip":
        raise ConfigError(f"the package is a ZIP file, but path is {file}: end it in .zip.")
    try:
        from bioimageio import spec
    except ImportError:
        raise ConfigError(f"export needs bioimageio.spec: {INSTALL}.") from None
    if steps := _steps_by_hand(preparation, model.scale):
        warnings.warn(
            f"the package cannot do all of the preparation: its user must first "
            f"{', and '.join(steps)}. Its README says so.",
            stacklevel=3,
        )
    with tempfile.TemporaryDirectory(prefix="starfeed-export-") as scratch:
        folder = Path(scratch)
        (folder / "README.md").write_text(_readme(model), encoding="utf-8")
        # The run's files and config name the user's folders, so they stay behind.
        run = {key: getattr(record, key) or None for key in ("preparation", "recipe", "versions")}
        content = {
            "type": "model",
            "format_version": _FORMAT_VERSION,
            "name": f"{method.name} {len(model.grid)}D model",
            "description": f"Finds {method.finds}. Trained with Starfeed.",
            "documentation": folder / "README.md",
            # The format wants these three.
            "authors": [{"name": "Not stated"}],
            "license": "Not stated",
            "timestamp": datetime.datetime.now(datetime.timezone.utc).isoformat(),
            "cite": [{"text": method.paper, "doi": method.doi}],
            "tags": [method.name.lower(), "instance-segmentation"],
            **_tensors(model, test_image, folder),
            "weights": model.save_weights(folder),
        }
        tools = {**model.tools, "starfeed": run, **fields.get("config", {})}
        content |= fields | {"config": json.loads(to_json("config", tools))}
        own = [folder / name for name in model.attachments]
        content["attachments"] = _attachments(fields.get("attachments", ()), own)
        # Its checks of files would also ask the internet about every link.
        with spec.ValidationContext(root=Path.cwd(), perform_io_checks=False):
            description = spec.build_description(content)
            if isinstance(description, spec.InvalidDescr):
                error = description.validation_summary.errors[0]
                place = ".".join(map(str, error.loc))
                remedy = "pass another value" if place else INSTALL
                raise ConfigError(
                    f"bioimage.io refuses {place or 'the package'} ({error.msg:.300}): {remedy}."
                )
            try:
                package = spec.save_bioimageio_package_to_stream(description)
            except FileNotFoundError as absent:
                raise ConfigError(f"a field's file is missing ({absent}): correct it.") from None
        package.seek(0)
        replace_files({file: package.read()})
    return file
