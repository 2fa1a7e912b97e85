"""A model's thresholds.json, and tuning.json beside it, which says what they were tuned on."""

import json
import weakref
from typing import Any, TypedDict

from starfeed._base.files import rename_over, replace_files
from starfeed._evaluation.tuning import DEFAULT_THRESHOLDS
from starfeed._runs.record import load_versioned
from starfeed._runs.seen import ImageSet
from starfeed.stardist._weights import folder_of

_FILE = "thresholds.json"
_OLD_FILE = "thresholds.old.json"
_TUNING_FILE = "tuning.json"
_VERSION = 1


class Tuning(TypedDict):
    thresholds: dict[str, float]
    nms_threshs: list[float]
    iou_threshs: list[float]
    images: ImageSet


_in_memory: "weakref.WeakKeyDictionary[Any, Tuning]" = weakref.WeakKeyDictionary()


def tuning_of(model: Any) -> Tuning | None:
    """None if its thresholds came about in another way."""
    tuning: Any = _in_memory.get(model)
    if tuning is None and (folder := folder_of(model)):
        tuning = load_versioned(folder / _TUNING_FILE, [_VERSION], list(Tuning.__annotations__))
    return tuning if tuning and tuning["thresholds"] == model.thresholds._asdict() else None


def set_thresholds(model: Any, tuning: Tuning) -> None:
    model.thresholds, _in_memory[model] = tuning["thresholds"], tuning


def save_thresholds(model: Any, tuning: Tuning) -> None:
    if (folder := folder_of(model)) is None:
        return
    new = {_FILE: tuning["thresholds"], _TUNING_FILE: {"version": _VERSION, **tuning}}
    contents = {folder / name: json.dumps(value).encode() for name, value in new.items()}
    if (file := folder / _FILE).exists() and (old := file.read_bytes()) != contents[file]:
        contents[folder / _OLD_FILE] = old
    replace_files(contents)


def copy_thresholds(model: Any, base: Any) -> None:
    model.thresholds = base.thresholds._asdict()
    if tuning := tuning_of(base):
        _in_memory[model] = tuning


def reset_thresholds(model: Any) -> None:
    """They were tuned to other weights."""
    _in_memory.pop(model, None)
    if folder := folder_of(model):
        if (folder / _FILE).exists():
            rename_over(folder / _FILE, folder / _OLD_FILE)
        (folder / _TUNING_FILE).unlink(missing_ok=True)
    if (old := model.thresholds._asdict()) != DEFAULT_THRESHOLDS:
        model.thresholds = DEFAULT_THRESHOLDS
        print(
            f"\nStarfeed: the thresholds {old} were for the earlier weights, and are reset. Call "
            "starfeed.stardist.optimize_thresholds after training, or with arrays the model's own."
        )
