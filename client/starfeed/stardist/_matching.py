"""Matches predicted objects with true ones, where a mask may have ignored pixels."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Matches(NamedTuple):
    true: list[int]
    """The mask's ids."""
    predicted: list[int]
    """The labels that count."""
    hits: dict[int, tuple[int, float]]
    """By predicted label: the true id, and their IoU."""


def match(mask: NDArray[Any], labels: NDArray[Any], iou_threshs: Sequence[float]) -> list[Matches]:
    """A predicted object that lies mostly on ignored pixels is left out, and others lose theirs."""
    from stardist.matching import matching

    ignored = mask < 0
    areas = np.bincount(labels.ravel())
    counts = 2 * np.bincount(labels[ignored], minlength=len(areas)) <= areas
    labels = np.where(counts[labels] & ~ignored, labels, 0)
    # StarDist makes a table as long as the largest id.
    ids = np.union1d(mask[mask > 0], np.zeros(1, mask.dtype))
    codes = np.searchsorted(ids, mask)
    predicted = [label for label in np.flatnonzero(counts & (areas > 0)).tolist() if label]
    all_matches = []
    for found in matching(codes, labels, tuple(iou_threshs), report_matches=True):
        pairs = ((*found.matched_pairs[i], found.matched_scores[i]) for i in found.matched_tps)
        hits = {label: (int(ids[code]), float(iou)) for code, label, iou in pairs}
        all_matches.append(Matches(ids[1:].tolist(), predicted, hits))
    return all_matches


def metrics(n_true: int, n_pred: int, ious: Iterable[float]) -> dict[str, Any]:
    """Under the names of `stardist.matching`. `ious` has one for each hit."""
    ious = list(ious)
    tp = len(ious)

    def ratio(part: float, whole: float) -> float:
        return part / whole if whole else 0.0

    return {
        "f1": ratio(2 * tp, n_true + n_pred),
        "precision": ratio(tp, n_pred),
        "recall": ratio(tp, n_true),
        "accuracy": ratio(tp, n_true + n_pred - tp),
        "mean_matched_score": ratio(sum(ious), tp),
        "mean_true_score": ratio(sum(ious), n_true),
        "panoptic_quality": ratio(2 * sum(ious), n_true + n_pred),
        "tp": tp,
        "fp": n_pred - tp,
        "fn": n_true - tp,
        "n_true": n_true,
        "n_pred": n_pred,
    }
