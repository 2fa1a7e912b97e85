"""Matches predicted objects with true ones, where a mask may have ignored pixels."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# A label image, and the class of each of its labels if the model has classes.
Found = tuple[NDArray[Any], Mapping[int, int] | None]


class Matches(NamedTuple):
    true: list[int]
    """The mask's ids."""
    predicted: list[int]
    """The labels that count."""
    hits: dict[int, tuple[int, float]]
    """By predicted label: the true id, and their IoU."""


def overlaps(first: NDArray[Any], second: NDArray[Any]) -> dict[tuple[int, int], int]:
    """How many pixels have each pair of values. It counts by runs, so ids may be of any size."""
    first, second = first.ravel(), second.ravel()
    starts = np.flatnonzero(np.r_[True, (first[1:] != first[:-1]) | (second[1:] != second[:-1])])
    rows, row = np.unique(first[starts], return_inverse=True)
    columns, column = np.unique(second[starts], return_inverse=True)
    pairs, pair = np.unique(row * len(columns) + column, return_inverse=True)
    sizes = np.bincount(pair, np.diff(starts, append=first.size)).astype(np.int64)
    firsts, seconds = rows[pairs // len(columns)].tolist(), columns[pairs % len(columns)].tolist()
    return dict(zip(zip(firsts, seconds, strict=True), sizes.tolist(), strict=True))


def _most_pairs(candidates: Sequence[tuple[int, int]]) -> dict[int, int]:
    """The true id of as many labels as possible, from (id, label) with the best first.

    Above an IoU of 0.5 no object has two candidates. Below, the best pairs are taken, and then
    rearranged along augmenting paths (Kuhn's algorithm) wherever that gains a pair.
    """
    id_of: dict[int, int] = {}
    label_of: dict[int, int] = {}
    options = collections.defaultdict(list)
    for true_id, label in candidates:
        options[label].append(true_id)
        if label not in id_of and true_id not in label_of:
            id_of[label], label_of[true_id] = true_id, label
    for start in sorted(options.keys() - id_of.keys()):
        reached_from: dict[int, int] = {}
        labels, free = [start], 0
        for label in labels:  # It grows.
            new = [each for each in options[label] if each not in reached_from]
            reached_from |= dict.fromkeys(new, label)
            if free := next((each for each in new if each not in label_of), 0):
                break
            labels += [label_of[each] for each in new]
        while free:
            label = label_of[free] = reached_from[free]
            id_of[label], free = free, id_of.get(label, 0)
    return id_of


def match(mask: NDArray[Any], labels: NDArray[Any], iou_threshs: Sequence[float]) -> list[Matches]:
    """A predicted object that lies mostly on ignored pixels is left out, and others lose theirs."""
    shared = overlaps(mask, labels)
    true, known, ignored = (collections.Counter[int]() for _ in range(3))
    for (true_id, label), size in shared.items():
        true[true_id] += size
        (ignored if true_id < 0 else known)[label] += size
    predicted = {label for label in known if label and known[label] >= ignored[label]}
    ious = {
        (true_id, label): size / (true[true_id] + known[label] - size)
        for (true_id, label), size in shared.items()
        if true_id > 0 and label in predicted
    }
    best_first = sorted(ious, key=ious.__getitem__, reverse=True)
    all_matches = []
    for least in iou_threshs:
        pairs = _most_pairs([pair for pair in best_first if ious[pair] >= least])
        hits = {label: (true_id, ious[true_id, label]) for label, true_id in pairs.items()}
        all_matches.append(Matches([each for each in true if each > 0], sorted(predicted), hits))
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
