"""Segments the images of a score, so that no object meets thresholds that were tuned on it.

Where the model's own were, the tuning is repeated without each file in turn, and that file is
segmented with the result. The score then estimates that of the model's own on other images.
"""

import collections
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._rpc.image_call import WholeImage
from starfeed.stardist._pictures import picture_of
from starfeed.stardist._predict import input_options, render
from starfeed.stardist._scored_images import ScoredImages
from starfeed.stardist._seen import ImageSet, Overlap, validated_on
from starfeed.stardist._thresholds import DEFAULT_THRESHOLDS, tuning_of
from starfeed.stardist._tuning import Search

# Labels, and the class of each if the model has classes.
Found = tuple[NDArray[np.int32], Any]
# It takes an image's number among the scored ones, and the image.
Segmenter = Callable[[int, WholeImage], Found]


def _segment(
    model: Any, whole: WholeImage, thresholds: Mapping[str, float], options: Mapping[str, Any]
) -> Found:
    own = {"prob_thresh": thresholds["prob"], "nms_thresh": thresholds["nms"]}
    own |= input_options(model, whole.image) | dict(options) | {"return_labels": False}
    _, details = model.predict_instances(whole.image, **own)
    return render(details, whole.mask.shape), details.get("class_id")


def _first_half(mask: NDArray[Any]) -> NDArray[np.bool_]:
    """A part with half of the objects, each of them whole, cut across the longest axis."""
    axis = int(np.argmax(mask.shape))
    inside = np.nonzero(mask > 0)
    _, codes = np.unique(mask[inside], return_inverse=True)
    centres = np.bincount(codes, inside[axis]) / np.bincount(codes)
    cut = np.median(centres) if len(centres) else mask.shape[axis] / 2
    half = np.broadcast_to(np.indices(mask.shape, sparse=True)[axis] <= cut, mask.shape).copy()
    half[inside] = (centres <= cut)[codes]
    return half


def _joined(first: Found, second: Found, half: NDArray[np.bool_]) -> Found:
    """The objects of `first` that lie mostly in the half, and those of `second` that do not."""

    def is_in_half(labels: NDArray[np.int32]) -> NDArray[np.bool_]:
        areas = np.bincount(labels.ravel())
        return (2 * np.bincount(labels[half], minlength=len(areas)) >= areas)[labels]

    (ours, our_classes), (theirs, their_classes) = first, second
    count = int(ours.max()) if our_classes is None else len(our_classes)
    labels = np.where((theirs > 0) & ~is_in_half(theirs), theirs + count, 0)
    labels = np.where((ours > 0) & is_in_half(ours), ours, labels).astype(np.int32)
    return labels, None if our_classes is None else np.append(our_classes, their_classes)


def _groups(images: ScoredImages) -> tuple[list[str], int]:
    """Each image's file, or that of its first copy; and how many of those have an object."""
    by_digest: dict[str, str] = {}
    groups, with_objects = [], set()
    for each in images:
        digest = picture_of(each)["digest"]
        groups.append(by_digest.setdefault(digest, each.name) if digest else each.name)
        if (each.mask > 0).any():
            with_objects.add(groups[-1])
    return groups, len(with_objects)


def _cross_fitted(
    model: Any, images: ScoredImages, search: Search, options: Mapping[str, Any]
) -> tuple[Segmenter, str]:
    groups, count = _groups(images)
    by_part: dict[Any, Any] = collections.defaultdict(int)
    for group, each in zip(groups, images, strict=True):
        masks: dict[Any, NDArray[Any]] = {group: each.mask}
        if count < 2:
            half = _first_half(each.mask)
            masks = {0: np.where(half, each.mask, -1), 1: np.where(half, -1, each.mask)}
        results = search.counts(model, each.image, list(masks.values()), options)
        for part, counts in zip(masks, results, strict=True):
            by_part[part] += counts
    total = sum(by_part.values())
    thresholds = {part: search.best(total - counts) for part, counts in by_part.items()}

    def by_file(number: int, whole: WholeImage) -> Found:
        return _segment(model, whole, thresholds[groups[number]], options)

    def by_half(_number: int, whole: WholeImage) -> Found:
        first, second = (_segment(model, whole, thresholds[part], options) for part in (0, 1))
        return _joined(first, second, _first_half(whole.mask))

    if count < 2:
        return by_half, "Each half of an image was scored with thresholds tuned on the other half"
    return by_file, "Each file was scored with thresholds tuned on the other files"


def _overlaps(images: ScoredImages, others: ImageSet) -> bool:
    overlap = Overlap([others], images.description)
    return any(overlap.of(each)[each.mask >= 0].any() for each in images)


def segmenter_for(
    model: Any, images: ScoredImages, options: Mapping[str, Any]
) -> tuple[Segmenter, str]:
    """With a sentence that says where its thresholds come from."""
    options = {key: value for key, value in options.items() if value is not None}
    given = {key: options[f"{key}_thresh"] for key in ("prob", "nms") if f"{key}_thresh" in options}
    own, tuning = model.thresholds._asdict(), tuning_of(model)

    def as_they_are(origin: str) -> tuple[Segmenter, str]:
        used = own | given
        note = f"The thresholds, prob {used['prob']:g} and nms {used['nms']:g}, {origin}."
        return lambda _, whole: _segment(model, whole, used, options), note

    def cross_fitted(search: Search, reason: str) -> tuple[Segmenter, str]:
        if "nms" in given:
            search = Search([given["nms"]], search.iou_threshs)
        segment, method = _cross_fitted(model, images, search, options)
        return segment, f"{method}, as {reason}."

    if len(given) == 2:
        return as_they_are("were given")
    if tuning:
        if _overlaps(images, tuning["images"]):
            search = Search(tuning["nms_threshs"], tuning["iou_threshs"])
            return cross_fitted(search, "the model's own were tuned on these objects")
        return as_they_are("were not tuned on these objects")
    if own == DEFAULT_THRESHOLDS:
        return as_they_are("were given or are StarDist's defaults" if given else "are not tuned")
    # A test split is there to be kept from any tuning.
    if images.description["split"] == "test" and not _overlaps(images, validated_on(model)):
        return as_they_are("are the model's own, and Starfeed has no record of their tuning")
    return cross_fitted(Search(), "the model's own may have been tuned on these objects")
