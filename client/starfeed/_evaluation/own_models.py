"""Tunes and scores Starfeed's own models on a feed's prepared images."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._api.feed import Feed, Split, WholeImage
from starfeed._evaluation.cross_fitting import cross_fitted
from starfeed._evaluation.matching import Found
from starfeed._evaluation.scored_images import ScoredImages
from starfeed._evaluation.scores import Scores, score
from starfeed._evaluation.tuning import Search
from starfeed._inference.frames import frame_of
from starfeed._inference.model import Model, segmenter_of
from starfeed._inference.pieces import Segmentation
from starfeed._inference.segmenter import LEAST_PROB, LEAST_SIZE, Segmenter, check_diameter
from starfeed._inference.shapes import ball_size
from starfeed._preparation.preparation import normalised
from starfeed._runs.folder import load_run, seen_by_run
from starfeed._runs.record import load_versioned
from starfeed._runs.seen import ImageSet

TUNING_FILE = "tuning.json"
_VERSION = 1
_SHARES_OF_SIZE = 0, 0.06, 0.12, 0.2, 0.3


def tuning_file(folder: Path, images: ImageSet | None) -> dict[Path, bytes]:
    return {folder / TUNING_FILE: json.dumps({"version": _VERSION, "images": images}).encode()}


def search_for(segmenter: Segmenter, find: Any = None) -> Search:
    """`find` takes a prepared image and thresholds, in place of the segmenter's own way."""
    (decoder,) = segmenter.network.layout.decoders
    find = find or functools.partial(_find, segmenter, None, 1, None)
    assert segmenter.scale, "the base model is never tuned"
    size = ball_size(segmenter.diameter, segmenter.scale)

    def candidates(
        image: NDArray[Any], least: float, nms_threshs: Sequence[float]
    ) -> Iterator[tuple[NDArray[Any], Any]]:
        for nms in nms_threshs:
            found = find(image, {"prob": least, "nms": nms, "min_size": 0})
            yield found.labels(), [each.score for each in found.pieces]

    return Search(
        candidates,
        nms_threshs=(0.3, 0.5) if decoder == "stardist" else (0.3,),
        min_sizes=[round(share * size) for share in _SHARES_OF_SIZE],
        usual={
            "prob": LEAST_PROB[len(segmenter.scale)],
            "nms": 0.3,
            "min_size": round(LEAST_SIZE[decoder] * size),
        },
    )


def _find(
    segmenter: Segmenter,
    spacing: Sequence[float] | None,
    prepared_by: Any,
    diameter: float | None,
    image: NDArray[Any],
    thresholds: Mapping[str, float] | None,
) -> Segmentation:
    count = segmenter.network.layout.dimensions
    values = image.reshape(*image.shape[:count], -1)
    if segmenter.scale is None:  # The base model has its own normalisation.
        own = {**segmenter.preparation, "n_channels": values.shape[-1]}
        values = normalised(own, values, "ZYXC"[-count - 1 :], None)
    return segmenter.find(
        frame_of(values, spacing), prepared_by, diameter, None, thresholds
    ).objects


def score_model(
    model: Model,
    feed: Feed,
    split: Split,
    iou_thresh: float,
    diameter: float | None,
    is_whole: bool = False,
) -> Scores:
    check_diameter(diameter)
    segmenter, spacing, prepared_by = segmenter_of(model, feed.dimensions), None, 1
    segmenter.check_channels(feed.n_channels, "the data")
    if (folder := model.folder) is None:
        images, tuning = ScoredImages(feed, split, [], None, is_whole=True), None
        with feed.stream(count=0) as stream:
            spacing = stream.recipe.get("anisotropy")
        spacing = None if spacing == [1, 1, 1] else spacing  # That may just be the default.
    else:
        images = ScoredImages(feed, split, seen_by_run(folder), load_run(folder), is_whole)
        tuning = load_versioned(folder / TUNING_FILE, [_VERSION], ["images"])
        then, now = segmenter.preparation.get("scale", 1), feed.preparation.get("scale", 1)
        if then and now and "pixel_size" not in segmenter.preparation:
            prepared_by = np.divide(then, now)
    find = functools.partial(_find, segmenter, spacing, prepared_by, diameter)

    def segment(whole: WholeImage, thresholds: Mapping[str, float] | None = None) -> Found:
        found = find(whole.image, thresholds)
        classes = {label: each.kind for label, each in enumerate(found.pieces, 1)}
        return found.labels(), classes if found.has_classes else None

    if not (tuning and tuning["images"] and images.overlaps(tuning["images"])):
        return score(images, lambda _, whole: segment(whole), iou_thresh)
    fair, method = cross_fitted(images, search_for(segmenter, find), segment)
    note = "These images also helped to choose the model, so publish the score of a test split."
    return score(images, fair, iou_thresh, f"{method}.", note)
