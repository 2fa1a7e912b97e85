"""The script with which QuPath's StarDist extension runs a model."""

from collections.abc import Mapping
from typing import Any

from starfeed._preparation.preparation import Preparation, class_names_of, source_options

SCRIPT_FILE = "qupath.groovy"

_SCRIPT = """\
// Finds objects with this folder's model.onnx. It needs QuPath's StarDist extension.
// Select the annotations to search in, and run it from QuPath's script editor.
import qupath.ext.stardist.StarDist2D
import qupath.lib.images.servers.ColorTransforms
import qupath.opencv.ops.ImageOps

// Correct this path if you move the model.
def modelPath = {path}

def pixelSize = getCurrentServer().getPixelCalibration().getAveragedPixelSize().doubleValue()
def stardist = StarDist2D.builder(modelPath)
    .channels({channels})
    .preprocess({normalisation})
    .pixelSize({pixel_size})
    .padding(96)
    .threshold({prob:g}){classes}
    .includeProbability(true)
    .build()

if (getSelectedObjects().isEmpty())
    createFullImageAnnotation(true)
stardist.detectObjects(getCurrentImageData(), getSelectedObjects())
stardist.close()
"""


def _text(text: str) -> str:
    """Groovy runs nothing within single quotes. It reads \\u before all else, so that is used."""
    units = memoryview(text.encode("utf-16", "surrogatepass"))[2:].cast("H")
    special = {ord("\\"): "\\\\", ord("'"): "\\'"} | {i: f"\\{i:03o}" for i in range(32)}
    return "'" + "".join(special.get(u, chr(u) if u < 127 else f"\\u{u:04x}") for u in units) + "'"


def normalisation_step(settings: Mapping[str, Any]) -> str:
    if "divide_by" in settings:
        return f"ImageOps.Core.divide({settings['divide_by']:g})"
    return (
        f"StarDist2D.imageNormalizationBuilder().percentiles({settings['pmin']:g}, "
        f"{settings['pmax']:g}).perChannel({str(not settings['joint']).lower()}).build()"
    )


def script(path: str, preparation: Preparation, settings: Mapping[str, Any]) -> bytes:
    """For images like those of the first source."""
    options = source_options(preparation, 0)
    picked, scale = options["channels"], settings["scale"][-1]
    numbers = picked if isinstance(picked, list) else range(preparation["n_channels"])
    channels = ", ".join(map(str, numbers))
    if picked == "grey":
        channels = "ColorTransforms.createMeanChannelTransform()"
    elif picked == "rgb":
        channels = "(getCurrentServer().nChannels() == 1 ? [0, 0, 0] : [0, 1, 2]) as int[]"
    if options.get("pixel_size"):
        pixel_size = f"{options['pixel_size'][-1] / scale:g}"
    else:
        pixel_size = f"pixelSize / {scale * options.get('scale', [1])[-1]:g}"
    names = class_names_of(preparation, settings["n_classes"])
    listed = ", ".join(f"{i}: {_text(name)}" for i, name in enumerate(names, 1))
    return _SCRIPT.format(
        path=_text(path),
        channels=channels,
        normalisation=normalisation_step(options["normalize"]),
        pixel_size=pixel_size,
        prob=settings["thresholds"]["prob"],
        classes=f"\n    .classificationNames([{listed}])" * (settings["n_classes"] > 0),
    ).encode()
