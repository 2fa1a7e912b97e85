"""Keeps the best of a training's candidates, where the held-out images can tell."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed._api.feed import Feed, WholeImage
from starfeed._evaluation.own_models import search_for
from starfeed._evaluation.tuning import is_clear
from starfeed._inference.network import Network, onnx_runner
from starfeed._inference.outputs import DECODERS, Layout
from starfeed._inference.segmenter import Segmenter
from starfeed._runs.pictures import picture_of
from starfeed._runs.seen import ImageSet, describe
from starfeed._training.onnx_graph import onnx_model
from starfeed._training.plan import Plan

Weights = Mapping[str, NDArray[Any]]

# In the network's pixels, so that the choice takes seconds however much is held out.
_MOST_PIXELS = 2 << 20


class Choice(NamedTuple):
    name: str
    weights: Weights
    layout: Layout
    thresholds: dict[str, float]


def _held_out(feed: Feed, plan: Plan) -> tuple[list[WholeImage], ImageSet | None]:
    if not (count := feed.image_counts["validation"]):
        return [], None
    images, described, left = [], describe(feed, "validation"), _MOST_PIXELS / math.prod(plan.scale)
    described["pictures"] = pictures = []
    side = round((left / min(count, 4)) ** (1 / feed.dimensions))
    for each in feed.whole_images("validation"):
        pictures.append(picture_of(each))
        if left > 0 and len(inside := np.flatnonzero(each.mask > 0)):
            middle = np.array(np.unravel_index(inside[len(inside) // 2], each.mask.shape))
            low = np.clip(middle - side // 2, 0, np.maximum(np.subtract(each.mask.shape, side), 0))
            box = tuple(map(slice, low, low + side))
            images.append(each._replace(image=each.image[box].copy(), mask=each.mask[box].copy()))
            left -= images[-1].mask.size
    return images, described if images else None


def _candidates(
    trained: Weights, start: Weights, layout: Layout, decoder: str
) -> Iterator[tuple[str, Weights, str]]:
    """The first is kept unless another is clearly better."""
    yield "the trained network", trained, decoder
    yield "the trained network", trained, next(each for each in DECODERS if each != decoder)
    if layout.n_classes:  # The others do not know them.
        return
    halfway = {name: (values + start[name]) / 2 for name, values in trained.items()}
    yield "the mean of the trained network and the one that it started from", halfway, decoder
    yield "the network that the training started from", start, decoder


def choose(
    feed: Feed, plan: Plan, trained: Weights, start: Weights, layout: Layout, rays: Any
) -> tuple[Choice, ImageSet | None]:
    """With the images that the choice was made on, if there were any."""
    images, described = _held_out(feed, plan)
    best, best_accuracy = None, 0.0
    for name, weights, decoder in _candidates(trained, start, layout, plan.decoder):
        own = replace(layout, decoders=(decoder,))
        network = Network(onnx_runner(onnx_model(weights, own)), own, feed.n_channels, rays)
        search = search_for(Segmenter(network, feed.preparation, {}, plan.scale, plan.diameter))
        if not images:
            return Choice(name, weights, own, dict(search.usual or {})), None
        counts = np.sum([search.counts(each.image, [each.mask])[0] for each in images], axis=0)
        thresholds = search.best(counts)
        accuracy = search.accuracy(counts, thresholds)
        if best is None or is_clear(accuracy - best_accuracy, counts):
            best, best_accuracy = Choice(name, weights, own, thresholds), accuracy
    assert best is not None
    return best, described
