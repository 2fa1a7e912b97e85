"""Reads a model's weights from its folder, and writes a new model there."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray

from starfeed._base.errors import ConfigError
from starfeed._base.files import replace_files
from starfeed._export.qupath import SCRIPT_FILE
from starfeed._inference.model import BASE, Model, segmenter_of
from starfeed._inference.outputs import Layout
from starfeed._inference.segmenter import ONNX_FILE
from starfeed._runs.folder import keep_copy
from starfeed._runs.record import Run, load_record
from starfeed._training.onnx_graph import onnx_model, weights_in

WEIGHTS_FILE = "weights.safetensors"
CHECKPOINT_FILE = "checkpoint.safetensors"


def weights_of(model: Model, dimensions: int) -> dict[str, NDArray[Any]]:
    segmenter_of(model, dimensions)
    if model.folder is None:  # The package has them only once.
        return weights_in((BASE / f"{dimensions}d" / ONNX_FILE).read_bytes())
    try:
        return dict(safetensors.numpy.load_file(model.folder / WEIGHTS_FILE))
    except (OSError, safetensors.SafetensorError) as error:
        raise ConfigError(
            f"{model.folder / WEIGHTS_FILE} cannot be read ({error}): restore it."
        ) from None


def check_is_free(folder: Path) -> None:
    record = load_record(folder)
    if (record and record.network is None) or (folder / "thresholds.json").exists():
        raise ConfigError(f"{folder} holds another kind of model: name a new folder.")


def describe_network(
    record: Run, weights: Mapping[str, NDArray[Any]], layout: Layout, **settings: Any
) -> bytes:
    """Completes the record, and returns the ONNX model that it describes."""
    model = onnx_model(weights, layout)
    record.network = settings | {
        "decoder": layout.decoders[0] if len(layout.decoders) == 1 else None,
        "n_classes": layout.n_classes,
        "sha256": hashlib.sha256(model).hexdigest(),
    }
    return model


def replace_model(folder: Path, contents: Mapping[Path, bytes]) -> Path | None:
    """Returns where the earlier model is kept, if there was one and it differs."""
    old = [file for file in sorted({*contents, folder / SCRIPT_FILE}) if file.exists()]
    differs = any(file.read_bytes() != contents.get(file) for file in old)
    copy = keep_copy(folder, old, {}) if differs else None
    replace_files(contents)
    for file in set(old) - contents.keys():
        file.unlink()
    return copy
