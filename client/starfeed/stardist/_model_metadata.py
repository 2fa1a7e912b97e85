"""starfeed.json, beside a model's config.json: the run, and how its images were prepared."""

import json
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from starfeed._base.errors import ConfigError
from starfeed._base.files import replace_file
from starfeed._data.preparation import Preparation
from starfeed._data.preparation import prepare as prepare_by
from starfeed._data.resampling import PixelSize
from starfeed.stardist._weights import folder_of

_FILE = "starfeed.json"
_VERSIONS = (1, 2)
_without_folder: "weakref.WeakKeyDictionary[Any, dict[str, Any]]" = weakref.WeakKeyDictionary()


def _file_of(model: Any) -> Path | None:
    folder = folder_of(model)
    return folder / _FILE if folder else None


def record_file(model: Any, record: dict[str, Any]) -> dict[Path, bytes]:
    """The file to save. A model without a folder has none, and keeps the record in memory."""
    if file := _file_of(model):
        return {file: json.dumps({"version": _VERSIONS[-1]} | record, indent=2).encode()}
    _without_folder[model] = record
    return {}


def save_record(model: Any, record: dict[str, Any]) -> None:
    for file, content in record_file(model, record).items():
        replace_file(file, content)


def load_versioned(
    file: Path, versions: Sequence[int], keys: Sequence[str]
) -> dict[str, Any] | None:
    """A JSON file that must have these keys, or None if there is none."""
    if not file.exists():
        return None
    try:
        stored = json.loads(file.read_bytes())
        if stored["version"] in versions:
            return {**stored, **{key: stored[key] for key in keys}}
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise ConfigError(f"{file} is damaged ({error!r}): restore it, or remove it.") from None
    raise ConfigError(f"{file} is of a version that is not known: upgrade Starfeed.")


def load_record(model: Any) -> dict[str, Any] | None:
    """Version 1 has only the preparation and the fingerprint."""
    if file := _file_of(model):
        return load_versioned(file, _VERSIONS, ["preparation", "fingerprint"])
    return _without_folder.get(model)


def preparation_of(model: Any) -> Preparation:
    record = load_record(model)
    if record is None:
        raise ConfigError(
            f"{_file_of(model) or _FILE} is missing, so the model was not trained by "
            "starfeed.stardist.train: normalise the image as its training images were."
        )
    if record["preparation"] is None:
        raise ConfigError(
            "the model was trained on arrays that Starfeed took as they were: normalise the image "
            "as you did those."
        )
    preparation: Preparation = record["preparation"]
    return preparation


def prepare(
    model: Any,
    image: ArrayLike,
    axes: str | None = None,
    *,
    source: int | None = None,
    pixel_size: PixelSize = None,
) -> NDArray[np.float32]:
    """Prepares an image as the feed that trained a model would.

    Args:
        model: The model, or its folder.
        image, axes, source, pixel_size: As for `Feed.prepare`.

    Returns:
        The image, for `model.predict_instances`. It has another size if the data was resampled.

    Raises:
        Error: As `Feed.prepare` does, and a ConfigError if `train` did not train the model.
    """
    return prepare_by(preparation_of(model), image, axes, source, pixel_size)[0]
