"""What the trainer chooses from the labelled images: their scale, the decoder and the batches."""

import collections
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from starfeed._api.feed import Feed
from starfeed._base.errors import ConfigError, DataError
from starfeed._inference.network import MULTIPLE
from starfeed._inference.pieces import Piece, piece_of, pixels_by_label
from starfeed._inference.shapes import decoder_for, widths
from starfeed._inference.sizing import factors_for_widths
from starfeed._training.loop import target_keys

_BATCHES = {
    2: {"patch_size": [128, 128], "batch_size": 4},
    3: {"patch_size": [40, 40, 40], "batch_size": 2},
}
_GENERATED_SHARE = 0.5
# Two images show few neighbours, and one staining. These steps gained on other specimens.
_PASTING = {"paste_objects": {"count": [0, 4]}}
_OTHER_STAINING = {
    "intensity": {
        "scale": {"log": [0.75, 1.35]},
        "shift": [-0.12, 0.12],
        "per_channel": True,
        "p": 0.7,
    }
}
_SPREAD_OF_SIZES = {2: 2.0, 3: 1.4}
_MOST_IMAGES = 64
_MOST_OBJECTS_PER_IMAGE = 200
_MOST_CLASS_WEIGHT = 10


class Plan(NamedTuple):
    scale: tuple[float, ...]
    diameter: float
    decoder: str
    class_weights: list[float]
    recipe: dict[str, Any]


def _labelled_objects(feed: Feed) -> tuple[list[Piece], collections.Counter[int]]:
    """Some of each of many images, and how many objects of each class those images have."""
    pieces: list[Piece] = []
    classes: collections.Counter[int] = collections.Counter()
    images = feed.whole_images("train", with_classes=True) if feed.image_counts["train"] else ()
    step = feed.image_counts["train"] // _MOST_IMAGES + 1
    for each in itertools.islice((i for i in images if (i.mask > 0).any()), 0, None, step):
        objects = [pixels for _, pixels in pixels_by_label(each.mask)]
        pieces += map(piece_of, objects[:: len(objects) // _MOST_OBJECTS_PER_IMAGE + 1])
        classes.update(each.classes.values())
    if not pieces:
        raise DataError("the training split has no labelled object: add images with their masks.")
    return pieces, classes


def _generated(feed: Feed, stated: Any, diameter: float, factor: float) -> Any:
    with feed.stream(count=0, synthetic=stated if stated is not None else 1) as stream:
        cells = stream.recipe["synthetic"]
    if not cells:
        return 0
    if stated is not None:
        return cells | {"diameter": np.clip(np.multiply(cells["diameter"], factor), 3, 1024)}
    spread = _SPREAD_OF_SIZES[feed.dimensions]
    return cells | {
        "share": _GENERATED_SHARE,
        "diameter": np.maximum(np.multiply([1 / spread, spread], diameter * factor), 6),
    }


def _with_more_variety(steps: list[Any]) -> list[Any]:
    names = {name for step in steps for name in step}
    more: list[Any] = [_OTHER_STAINING] * ("hue_saturation" in names)
    return [_PASTING] * ("paste_objects" not in names) + steps + more


def _check_range(feed: Feed) -> None:
    largest = feed.preparation.get("largest_value")
    divisor = feed.preparation["normalize"].get("divide_by")
    if largest and not 0.2 < largest / divisor < 8:
        raise ConfigError(
            f"data.normalize leaves the images with values up to {largest / divisor:g}, but the "
            "network takes about 0 to 1: remove that key."
        )


def plan_for(feed: Feed, keys: Mapping[str, Any]) -> Plan:
    """`keys` are the user's, and win over the trainer's choices."""
    count, needed = feed.dimensions, target_keys(feed.dimensions)
    if fixed := keys.keys() & (needed.keys() | {"count", "split", "start", "rays"}):
        raise ConfigError(f"the trainer sets {min(fixed)} itself: remove it.")
    _check_range(feed)
    with feed.stream(count=0, **keys) as stream:
        given = stream.recipe
    if not given["augment"] and "augment" not in {*keys, *feed.overrides}:
        with feed.stream(count=0, **{**keys, "augment": "auto"}) as stream:
            given = stream.recipe

    pieces, classes = _labelled_objects(feed)
    found = widths(pieces)
    decoder = decoder_for(pieces, (1 / found * found[-1]).tolist())
    scale = factors_for_widths(found, decoder)
    recipe: dict[str, Any] = {
        k: given[k] if k in feed.overrides else v for k, v in _BATCHES[count].items()
    }
    recipe |= {**keys, **needed}
    if any(side % MULTIPLE[count] for side in recipe["patch_size"]):
        raise ConfigError(f"patch_size must be multiples of {MULTIPLE[count]} for this network.")
    resize = [{"scale": {"factor": dict(zip("zyx"[-count:], scale, strict=True))}}]
    first = resize * (set(scale) != {1})

    def steps_from(own: list[Any]) -> list[Any]:
        # A class may depend on an object's place or colour.
        is_free = count == 2 and not given.get("n_classes") and "augment" not in keys
        return first + (_with_more_variety(own) if is_free else own)

    recipe["augment"] = steps_from(given["augment"])
    if by_source := given.get("source_augment"):
        recipe["source_augment"] = [
            None if each is None else steps_from(each) for each in by_source
        ]
    recipe["synthetic"] = _generated(feed, given.get("synthetic"), found[-1], scale[-1])

    # Each class counts by the root of its rarity.
    counts = np.array([max(classes[i + 1], 1) for i in range(given.get("n_classes") or 0)])
    weights = np.sqrt(counts.max(initial=1) / counts).clip(max=_MOST_CLASS_WEIGHT).tolist()
    return Plan(scale, round(found[-1], 2), decoder, weights, recipe)
