"""Segments the images of a score, so that no object meets thresholds that were tuned on it.

Where the model's own were, the tuning is repeated without each file in turn, and that file is
segmented with the result. The score then estimates that of the model's own on other images.
"""

import collections
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._api.feed import WholeImage
from starfeed._evaluation.matching import Found
from starfeed._evaluation.scored_images import ScoredImages
from starfeed._evaluation.scores import Segmenter
from starfeed._evaluation.tuning import Search
from starfeed._runs.pictures import picture_of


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
    count = int(ours.max())
    labels = np.where((theirs > 0) & ~is_in_half(theirs), theirs + count, 0)
    labels = np.where((ours > 0) & is_in_half(ours), ours, labels).astype(np.int32)
    if our_classes is None or their_classes is None:
        return labels, None
    return labels, {**our_classes, **{count + key: value for key, value in their_classes.items()}}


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


def cross_fitted(
    images: ScoredImages,
    search: Search,
    segment: Callable[[WholeImage, Mapping[str, float]], Found],
) -> tuple[Segmenter, str]:
    """`segment` takes thresholds. The sentence says how they were found."""
    groups, count = _groups(images)
    by_part: dict[Any, Any] = collections.defaultdict(int)
    for group, each in zip(groups, images, strict=True):
        masks: dict[Any, NDArray[Any]] = {group: each.mask}
        if count < 2:
            half = _first_half(each.mask)
            masks = {0: np.where(half, each.mask, -1), 1: np.where(half, -1, each.mask)}
        results = search.counts(each.image, list(masks.values()))
        for part, counts in zip(masks, results, strict=True):
            by_part[part] += counts
    total = sum(by_part.values())
    thresholds = {part: search.best(total - counts) for part, counts in by_part.items()}

    def by_file(number: int, whole: WholeImage) -> Found:
        return segment(whole, thresholds[groups[number]])

    def by_half(_number: int, whole: WholeImage) -> Found:
        first, second = (segment(whole, thresholds[part]) for part in (0, 1))
        return _joined(first, second, _first_half(whole.mask))

    if count < 2:
        return by_half, "Each half of an image was scored with thresholds tuned on the other half"
    return by_file, "Each file was scored with thresholds tuned on the other files"
