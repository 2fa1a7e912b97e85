"""Finds the thresholds at which a model is best on some images."""

from collections.abc import Callable, Iterable, Mapping, Sequence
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
# About the standard error of a difference between two accuracies, times the root of the objects.
_CHANCE = 0.3
_FEWEST_GAINED = 2

# [hits, predicted objects, true objects][NMS threshold and least size][IoU threshold]
# [probability threshold]. Those of several images add up.
Counts = NDArray[np.int64]
# From an image, a least probability and some NMS thresholds to, for each of those, a label image
# and the probabilities of its labels 1, 2 and so on.
Candidates = Callable[[NDArray[Any], float, Sequence[float]], Iterable[tuple[NDArray[Any], Any]]]


def _accuracies(counts: Counts) -> NDArray[np.float64]:
    hits, predicted, true = counts
    return np.asarray((hits / np.maximum(true + predicted - hits, 1)).mean(axis=1))


def is_clear(gain: float, counts: Counts) -> bool:
    """Whether a gain in accuracy is more than chance, for so many objects."""
    objects = counts[-1].max()
    return bool(gain * objects > max(_CHANCE * np.sqrt(objects), _FEWEST_GAINED))


@dataclass(frozen=True)
class Search:
    candidates: Candidates
    nms_threshs: Sequence[float] = (0.3, 0.4, 0.5)
    iou_threshs: Sequence[float] = (0.3, 0.5, 0.7)
    min_sizes: Sequence[int] = ()
    """In pixels. Without any, the thresholds have no "min_size"."""
    usual: Mapping[str, float] | None = None
    """These are kept unless others are clearly better. Each must be among those that are tried."""

    @property
    def _rows(self) -> list[dict[str, float]]:
        sizes = [{"min_size": size} for size in self.min_sizes] or [{}]
        return [{"nms": float(nms), **size} for nms in self.nms_threshs for size in sizes]

    def counts(self, image: NDArray[Any], masks: Sequence[NDArray[Any]]) -> list[Counts]:
        """For each of the image's masks."""
        shape = 3, len(self._rows), len(self.iou_threshs), len(_PROB_THRESHS)
        results, sizes = [np.zeros(shape, np.int64) for _ in masks], self.min_sizes or [0]
        # An object is only ever suppressed or hidden by a likelier one, so one run serves all.
        found = self.candidates(image, _PROB_THRESHS[0], self.nms_threshs)
        for i, (labels, probabilities) in enumerate(found):
            areas = np.bincount(labels.ravel(), minlength=len(probabilities) + 1)
            is_likely = np.append(0, probabilities)[:, None] > _PROB_THRESHS
            is_kept = (areas[:, None] >= sizes)[..., None] & is_likely[:, None]
            rows = slice(i * len(sizes), (i + 1) * len(sizes))
            for mask, (hits, predicted, true) in zip(masks, results, strict=True):
                for j, matches in enumerate(match(mask, labels, self.iou_threshs)):
                    hits[rows, j] = is_kept[list(matches.hits)].sum(axis=0)
                    predicted[rows, j] = is_kept[matches.predicted].sum(axis=0)
                    true[rows, j] = len(matches.true)
        return results

    def accuracy(self, counts: Counts, thresholds: Mapping[str, float]) -> float:
        row = self._rows.index({key: value for key, value in thresholds.items() if key != "prob"})
        return float(_accuracies(counts)[row, np.abs(_PROB_THRESHS - thresholds["prob"]).argmin()])

    def best(self, counts: Counts) -> dict[str, float]:
        """The usual ones or StarDist's defaults, if there is no object."""
        if not counts[-1].any():
            return dict(self.usual or DEFAULT_THRESHOLDS)
        accuracy = _accuracies(counts)
        padded = np.pad(accuracy, [(0, 0), (_NEIGHBOURS, _NEIGHBOURS)], mode="edge")
        smooth = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1, 1).mean(-1)
        # The threshold's own score settles a tie, such as beside a cliff.
        row, prob = np.unravel_index(np.argmax(smooth + accuracy / 4), smooth.shape)
        if self.usual and not is_clear(
            smooth[row, prob] - self.accuracy(counts, self.usual), counts
        ):
            return dict(self.usual)
        return {"prob": float(_PROB_THRESHS[prob]), **self._rows[int(row)]}
