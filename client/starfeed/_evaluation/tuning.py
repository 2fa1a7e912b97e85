"""Finds the thresholds at which a model is best on some images."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._evaluation.matching import match

DEFAULT_THRESHOLDS = {"prob": 0.5, "nms": 0.4}
# Lower ones would bring in so many candidates that the suppression takes long.
_PROB_THRESHS = np.arange(15, 96) / 100
# A few images' best threshold is partly chance, so each is judged with its neighbours.
_NEIGHBOURS = 4

# [hits, predicted objects, true objects][NMS threshold][IoU threshold][probability threshold].
# Those of several images add up.
Counts = NDArray[np.int64]
# From an image, a least probability and some NMS thresholds to, for each of those, a label image
# and the probabilities of its labels 1, 2 and so on.
Candidates = Callable[[NDArray[Any], float, Sequence[float]], Iterable[tuple[NDArray[Any], Any]]]


@dataclass(frozen=True)
class Search:
    candidates: Candidates
    nms_threshs: Sequence[float] = (0.3, 0.4, 0.5)
    iou_threshs: Sequence[float] = (0.3, 0.5, 0.7)

    def counts(self, image: NDArray[Any], masks: Sequence[NDArray[Any]]) -> list[Counts]:
        """For each of the image's masks."""
        shape = 3, len(self.nms_threshs), len(self.iou_threshs), len(_PROB_THRESHS)
        results = [np.zeros(shape, np.int64) for _ in masks]
        # An object is only ever suppressed or hidden by a likelier one, so one run serves all.
        found = self.candidates(image, _PROB_THRESHS[0], self.nms_threshs)
        for i, (labels, probabilities) in enumerate(found):
            is_kept = np.append(0, probabilities)[:, None] > _PROB_THRESHS
            for mask, (hits, predicted, true) in zip(masks, results, strict=True):
                for j, matches in enumerate(match(mask, labels, self.iou_threshs)):
                    hits[i, j] = is_kept[list(matches.hits)].sum(axis=0)
                    predicted[i, j] = is_kept[matches.predicted].sum(axis=0)
                    true[i, j] = len(matches.true)
        return results

    def best(self, counts: Counts) -> dict[str, float]:
        """StarDist's defaults, if there is no object."""
        hits, predicted, true = counts
        if not true.any():
            return DEFAULT_THRESHOLDS
        accuracy = (hits / (true + predicted - hits)).mean(axis=1)
        padded = np.pad(accuracy, [(0, 0), (_NEIGHBOURS, _NEIGHBOURS)], mode="edge")
        smooth = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1, 1).mean(-1)
        # The threshold's own score settles a tie, such as beside a cliff.
        nms, prob = np.unravel_index(np.argmax(smooth + accuracy / 4), smooth.shape)
        return {"prob": float(_PROB_THRESHS[prob]), "nms": float(self.nms_threshs[int(nms)])}
