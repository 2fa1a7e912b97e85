"""How good a model is on a split, and the thresholds at which it is best."""

import collections
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from starfeed._api.feed import Feed, Split
from starfeed._base.errors import ConfigError, DataError
from starfeed._base.files import replace_file
from starfeed._rpc.image_call import WholeImage
from starfeed.stardist._checks import check_feed, check_fit, check_is_model
from starfeed.stardist._error_page import Example, WorstImages, error_page
from starfeed.stardist._matching import Matches, match, metrics
from starfeed.stardist._predict import input_options, render

# Lower ones would bring in so many candidates that the suppression takes long.
_PROB_THRESHS = np.arange(15, 96) / 100
# A few images' best threshold is partly chance, so each is judged with its neighbours.
_NEIGHBOURS = 4


class _Rows(list[dict[str, Any]]):
    """The pictures travel with the rows, so that a `Scores` has only numbers for fields."""

    worst: Sequence[Example] = ()


@dataclass(frozen=True)
class Scores:
    """StarDist's matching metrics, over all objects of a split."""

    f1: float
    precision: float
    recall: float
    accuracy: float
    mean_matched_score: float
    mean_true_score: float
    panoptic_quality: float
    tp: int
    fp: int
    fn: int
    n_true: int
    n_pred: int
    by_image: list[dict[str, Any]] = field(repr=False)
    """The same for each image, with its `name` and `frame`."""
    by_class: list[dict[str, Any]] = field(repr=False)
    """The same for each `class`, where a hit needs the right class too. For a model without
    classes, only `recall`, `tp`, `fn` and `n_true`. Empty if the data has none. With
    `data.class_names`, each has its `name`."""

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Writes a page that shows the worst images, with their missed and invented objects.

        Args:
            path: The file, such as "errors.html".

        Raises:
            ConfigError: It cannot be written.
        """
        worst = getattr(self.by_image, "worst", ())
        page = error_page(str(self), worst, self.by_image, self.by_class)
        if (file := Path(os.path.expanduser(path))).suffix.lower() not in (".html", ".htm"):
            raise ConfigError(f"path is {file}: end the page's name in .html.")
        replace_file(file, page)

    def __str__(self) -> str:
        return (
            f"F1 {self.f1:.3f}: of {self.n_true} objects, {self.tp} are found and {self.fn} "
            f"missed, and {self.fp} are invented"
        )


class _ClassCounts:
    def __init__(self) -> None:
        self._true: collections.Counter[int] = collections.Counter()
        self._predicted: collections.Counter[int] = collections.Counter()
        self._ious: dict[int, list[float]] = collections.defaultdict(list)

    def add(self, matches: Matches, classes: dict[int, int], class_ids: Any) -> None:
        """An object of unknown class counts for no class, and nor does what is found on it."""
        self._true.update(classes[each] for each in matches.true)
        for label in matches.predicted:
            true_id, iou = matches.hits.get(label, (0, 0))
            truth = classes[true_id] if true_id else 0
            own = truth if class_ids is None else int(class_ids[label - 1])
            if truth >= 0:
                self._predicted[own] += 1
            if true_id and own == truth:
                self._ious[own].append(iou)

    def rows(self, predicts_classes: bool) -> list[dict[str, Any]]:
        rows = [
            {"class": own, **metrics(self._true[own], self._predicted[own], self._ious[own])}
            for own in sorted(self._true | self._predicted)
            if own > 0
        ]
        kept = ("class", "recall", "tp", "fn", "n_true")
        return rows if predicts_classes else [{key: row[key] for key in kept} for row in rows]


def _check_shares(name: str, values: Sequence[float]) -> None:
    if not len(values) or not all(isinstance(v, Real) and 0 < float(v) < 1 for v in values):
        raise ConfigError(f"{name} is {values!r:.80}: pass numbers between 0 and 1.")


def _images(model: Any, feed: Feed, split: Split) -> Iterator[WholeImage]:
    check_is_model(model)
    check_feed(feed)
    check_fit(model, feed)
    return feed._whole_images(split, with_classes=True)


def evaluate(
    model: Any, feed: Feed, split: Split = "validation", *, iou_thresh: float = 0.5, **options: Any
) -> Scores:
    """Scores a model on a split's whole images, as the feed prepares them.

    A predicted object that lies mostly on ignored pixels is neither a hit nor a false alarm.

    Args:
        model: A `StarDist2D` or `StarDist3D`, with its thresholds.
        feed: The feed.
        split: "validation", "test" or "train".
        iou_thresh: The least intersection over union of a hit.
        **options: Those of `model.predict_instances`, such as `prob_thresh` and `n_tiles`.

    Returns:
        The scores.

    Raises:
        Error: As `Feed.images` does, and a ConfigError if the model does not fit the data.
    """
    _check_shares("iou_thresh", [iou_thresh])
    by_image, ious, by_class, worst = _Rows(), [], _ClassCounts(), WorstImages()
    for each in _images(model, feed, split):
        own = input_options(model, each.image) | options | {"return_labels": False}
        _, details = model.predict_instances(each.image, **own)
        labels = render(details, each.mask.shape)
        (matches,) = match(each.mask, labels, [iou_thresh])
        ious += (hits := [iou for _, iou in matches.hits.values()])
        scores = metrics(len(matches.true), len(matches.predicted), hits)
        by_image.append({"name": each.name, "frame": each.frame, **scores})
        worst.add(by_image[-1], each, labels, matches)
        if each.classes or not matches.true:
            by_class.add(matches, each.classes, details.get("class_id"))
    n_true, n_pred = (sum(row[key] for row in by_image) for key in ("n_true", "n_pred"))
    by_image.worst = worst.examples
    rows = by_class.rows(model.config.n_classes is not None)
    for row in rows:
        if row["class"] <= len(feed.class_names):
            row["name"] = feed.class_names[row["class"] - 1]
    has_classes = any(row["n_true"] for row in rows)
    return Scores(
        **metrics(n_true, n_pred, ious),
        by_image=by_image,
        by_class=rows if has_classes else [],
    )


def optimize_thresholds(
    model: Any,
    feed: Feed,
    split: Split = "validation",
    *,
    nms_threshs: Sequence[float] = (0.3, 0.4, 0.5),
    iou_threshs: Sequence[float] = (0.3, 0.5, 0.7),
) -> dict[str, float]:
    """Sets and saves a model's thresholds, like `model.optimize_thresholds`, on sparse labels too.

    Args:
        model, feed, split: As for `evaluate`.
        nms_threshs: The ones to try.
        iou_threshs: The thresholds give the best mean accuracy at these.

    Returns:
        The thresholds, as `prob` and `nms`.

    Raises:
        Error: As `evaluate` does, and a DataError if the split has no object.
    """
    _check_shares("nms_threshs", nms_threshs)
    _check_shares("iou_threshs", iou_threshs)
    # By NMS threshold, IoU threshold and probability threshold.
    hits, predicted = np.zeros((2, len(nms_threshs), len(iou_threshs), len(_PROB_THRESHS)))
    n_true = 0
    for each in _images(model, feed, split):
        options = input_options(model, each.image)
        prob, dist, *_, points = model.predict_sparse(each.image, _PROB_THRESHS[0], **options)
        for i, nms in enumerate(nms_threshs):
            # An object is only ever suppressed or hidden by a likelier one, so one run serves all.
            _, details = model._instances_from_prediction(
                each.mask.shape, prob, dist, points, nms_thresh=nms, return_labels=False
            )
            is_kept = np.append(0, details["prob"])[:, None] > _PROB_THRESHS
            labels = render(details, each.mask.shape)
            for j, matches in enumerate(match(each.mask, labels, iou_threshs)):
                hits[i, j] += is_kept[list(matches.hits)].sum(axis=0)
                predicted[i, j] += is_kept[matches.predicted].sum(axis=0)
        n_true += len(matches.true)
    if not n_true:
        raise DataError(f"the {split} images have no object to tune by: hold out some that do.")
    accuracy = (hits / (n_true + predicted - hits)).mean(axis=1)
    padded = np.pad(accuracy, [(0, 0), (_NEIGHBOURS, _NEIGHBOURS)], mode="edge")
    smooth = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1, 1).mean(-1)
    # The threshold's own score settles a tie, such as beside a cliff.
    best_nms, best_prob = np.unravel_index(np.argmax(smooth + accuracy / 4), smooth.shape)
    thresholds = {"prob": float(_PROB_THRESHS[best_prob]), "nms": float(nms_threshs[int(best_nms)])}
    model.thresholds = thresholds
    if model.basedir is not None:
        (Path(model.logdir) / "thresholds.json").write_text(json.dumps(thresholds))
    return thresholds
