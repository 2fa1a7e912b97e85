"""seen.json, in a model's folder: the images that the model and its bases were trained on."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from starfeed._api.feed import Feed, Split, WholeImage
from starfeed._base.arguments import check_choice
from starfeed._base.errors import ConfigError
from starfeed._runs.pictures import Picture, PictureIndex, box, picture_of
from starfeed._runs.record import Run, load_versioned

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


def image_set(record: Run, split: Split) -> ImageSet:
    """Without its pictures."""
    files = record.files
    return {
        "data_fingerprint": record.data_fingerprint,
        "split": split,
        "files": files[split] if files else None,
        "divided_files": sorted(set(files["train"]) & set(files["validation"])) if files else [],
        "preparation": record.preparation or {},
        "pictures": None,
    }


def describe(feed: Feed, split: Split) -> ImageSet:
    check_choice("split", split, ["train", "validation", "test"])
    setup = feed.setup()
    known = Run(feed.preparation, data_fingerprint=setup.data_fingerprint, files=setup.files)
    return image_set(known, split)


def _joined(sets: Iterable[ImageSet]) -> list[ImageSet]:
    """Of those of the same data, one with pictures is kept."""
    by_data: dict[str, ImageSet] = {}
    for each in sets:
        if each["pictures"] or each["data_fingerprint"] not in by_data:
            by_data[each["data_fingerprint"]] = each
    return list(by_data.values())


def load_seen(folder: Path | None, record: Run | None) -> list[ImageSet]:
    """A folder without the file has the paths in its record, or else an unknown past."""
    stored = load_versioned(folder / _FILE, [_VERSION], ["sets"]) if folder else None
    sets: list[ImageSet] = stored["sets"] if stored else []
    if not isinstance(sets, list) or not all(
        isinstance(each, dict) and each.keys() >= ImageSet.__required_keys__ for each in sets
    ):
        raise ConfigError(f"{_FILE} in {folder} is damaged: restore it, or remove it.")
    return _joined([*sets, image_set(record or Run(), "train")]) if record or not sets else sets


def seen_file(folder: Path, sets: list[ImageSet]) -> dict[Path, bytes]:
    return {folder / _FILE: json.dumps({"version": _VERSION, "sets": sets}).encode()}


def with_training(sets: list[ImageSet], feed: Feed) -> list[ImageSet]:
    """And the feed's training images."""
    new = describe(feed, "train")
    labelled = sum(feed.image_counts.values()) - feed.image_counts.get("unlabelled", 0)
    most_bytes = min(_MOST_BYTES, labelled * _MOST_BYTES_PER_IMAGE)
    same = (each for each in sets if each["data_fingerprint"] == new["data_fingerprint"])
    if feed.setup().data_bytes <= most_bytes and not any(each["pictures"] for each in same):
        images = feed.whole_images("train") if feed.image_counts["train"] else ()
        new["pictures"] = [picture_of(each) for each in images]
    return _joined([*sets, new])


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
        self._known = [(each, set(each["files"] or ())) for each in sets]

    def of(self, whole: WholeImage) -> NDArray[np.bool_]:
        result = self._index.overlap(whole)
        for each, files in self._known:
            if whole.file in files:
                for part in self._parts_by_path(each, whole):
                    result[part] = True
        return result

    def _parts_by_path(self, known: ImageSet, whole: WholeImage) -> list[Any]:
        scored = self._scored
        then, now = known["preparation"], scored["preparation"]
        ratio = _scale_ratio(then, now)
        is_held_out = (
            known["data_fingerprint"] == scored["data_fingerprint"]
            and {known["split"], scored["split"]} == {"train", "validation"}
            and whole.file in known["divided_files"]
        )
        if is_held_out or known["pictures"] is None or ratio is None:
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
