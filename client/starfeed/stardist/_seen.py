"""seen.json, in a model's folder: the images that the model and its bases were trained on."""

import collections
import json
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from starfeed._api.feed import Feed, Split
from starfeed._rpc.image_call import WholeImage
from starfeed.stardist._model_metadata import load_record, load_versioned
from starfeed.stardist._pictures import Picture, PictureIndex, box, picture_of
from starfeed.stardist._weights import folder_of

_FILE = "seen.json"
_VERSION = 1
# Larger data would take too long to read before the first step, or too much memory.
_MOST_BYTES = 2 << 30
_MOST_BYTES_PER_IMAGE = 256 << 20


class ImageSet(TypedDict):
    """The images of one split of one feed."""

    data_fingerprint: str
    split: str
    files: list[str] | None
    """None if nothing is known of them."""
    divided_files: list[str]
    """Those with a part in both the training and the validation split."""
    preparation: Mapping[str, Any]
    pictures: list[Picture] | None
    """None if only the files are known."""


# What the weights in memory have seen, which is more than their folder says during a run.
_in_memory: "weakref.WeakKeyDictionary[Any, list[ImageSet]]" = weakref.WeakKeyDictionary()


def _image_set(record: Mapping[str, Any], split: Split) -> ImageSet:
    files = record.get("files")
    return {
        "data_fingerprint": record.get("data_fingerprint", ""),
        "split": split,
        "files": files[split] if files else None,
        "divided_files": sorted(set(files["train"]) & set(files["validation"])) if files else [],
        "preparation": record.get("preparation") or {},
        "pictures": None,
    }


def describe(feed: Feed, split: Split) -> ImageSet:
    """Without its pictures."""
    status = feed._status_with_setup()
    known = {"data_fingerprint": status.data.fingerprint, "preparation": feed.preparation}
    return _image_set(json.loads(status.setup_json or "{}") | known, split)


def _joined(sets: Iterable[ImageSet]) -> list[ImageSet]:
    """Of those of the same data, one with pictures is kept."""
    by_data: dict[str, ImageSet] = {}
    for each in sets:
        if each["pictures"] or each["data_fingerprint"] not in by_data:
            by_data[each["data_fingerprint"]] = each
    return list(by_data.values())


def _in_folder(model: Any) -> list[ImageSet]:
    """A folder without the file has the paths in its starfeed.json, or else an unknown past."""
    folder = folder_of(model)
    stored = load_versioned(folder / _FILE, [_VERSION], ["sets"]) if folder else None
    sets: list[ImageSet] = stored["sets"] if stored else []
    record = load_record(model)
    return _joined([*sets, _image_set(record or {}, "train")]) if record or not sets else sets


def trained_on(model: Any) -> list[ImageSet]:
    return _in_memory[model] if model in _in_memory else _in_folder(model)


def validated_on(model: Any) -> ImageSet:
    return _image_set(load_record(model) or {}, "validation")


def inherit(model: Any, base: Any) -> None:
    _in_memory[model] = trained_on(base)


def add_training(model: Any, feed: Feed, has_folders_weights: bool) -> dict[Path, bytes]:
    """Notes that the model is about to see the feed's training images. Returns the file to save."""
    sets = [*_in_memory.get(model, ()), *(_in_folder(model) if has_folders_weights else ())]
    new = describe(feed, "train")
    data = feed._status_with_setup().data
    count = data.train_images + data.validation_images + data.test_images
    is_small = data.memory_bytes + data.cache_bytes <= min(
        _MOST_BYTES, count * _MOST_BYTES_PER_IMAGE
    )
    same = (each for each in sets if each["data_fingerprint"] == new["data_fingerprint"])
    if is_small and not any(each["pictures"] for each in same):
        new["pictures"] = [picture_of(each) for each in feed._whole_images("train")]
    _in_memory[model] = sets = _joined([*sets, new])
    folder = folder_of(model)
    content = json.dumps({"version": _VERSION, "sets": sets}).encode()
    return {folder / _FILE: content} if folder else {}


def _scale_ratio(then: Mapping[str, Any], now: Mapping[str, Any]) -> Any:
    """None if it is not known."""
    before, after = then.get("scale", 1), now.get("scale", 1)
    if then.get("dimensions") != now["dimensions"]:
        return None
    if before is None or after is None:
        return 1 if then.get("pixel_size") == now.get("pixel_size") else None
    return np.divide(after, before)


class Overlap:
    """Finds the pixels of a split's images that are in some sets, by content and by path."""

    def __init__(self, sets: Sequence[ImageSet], scored: ImageSet) -> None:
        self._scored = scored
        pictures = [picture for each in sets for picture in each["pictures"] or ()]
        self._index = PictureIndex(pictures, scored["preparation"]["dimensions"])
        # An image's name is the end of its file's path.
        self._shared = [
            (each, _by_ending(set(each["files"] or ()) & set(scored["files"] or ())))
            for each in sets
        ]

    def of(self, whole: WholeImage) -> NDArray[np.bool_]:
        result = self._index.overlap(whole)
        for each, shared in self._shared:
            if files := shared.get(Path(whole.name).parts):
                for part in self._parts_by_path(each, files, whole):
                    result[part] = True
        return result

    def _parts_by_path(self, known: ImageSet, files: list[str], whole: WholeImage) -> list[Any]:
        scored = self._scored
        then, now = known["preparation"], scored["preparation"]
        ratio = _scale_ratio(then, now)
        if known["pictures"] is None or ratio is None:
            is_held_out = (
                known["data_fingerprint"] == scored["data_fingerprint"]
                and {known["split"], scored["split"]} == {"train", "validation"}
                and set(files) <= set(known["divided_files"])
            )
            return [] if is_held_out else [...]
        is_prepared_alike = np.all(ratio == 1) and then.get("sources") == now["sources"]
        parts = []
        for each in known["pictures"]:
            is_in_place = (*each["origin"], *each["shape"]) == (*whole.origin, *whole.mask.shape)
            # Then the content has decided, as another image may have taken the file's place.
            is_decided = is_prepared_alike and is_in_place and each["digest"]
            if (each["name"], each["frame"]) == (whole.name, whole.frame) and not is_decided:
                corners = np.cumsum([each["origin"], each["shape"]], axis=0)
                parts.append(box(*np.round(corners * ratio) - whole.origin))
        return parts


def _by_ending(files: Iterable[str]) -> dict[tuple[str, ...], list[str]]:
    result = collections.defaultdict(list)
    for file in files:
        parts = Path(file).parts
        for start in range(len(parts)):
            result[parts[start:]].append(file)
    return result
