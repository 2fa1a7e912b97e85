"""How good a model is on a split."""

import collections
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from starfeed._api.feed import Feed, Split
from starfeed._base.errors import ConfigError
from starfeed._base.files import replace_file
from starfeed.stardist._checks import check_scoring, check_shares
from starfeed.stardist._cross_fitting import segmenter_for
from starfeed.stardist._error_page import Example, WorstImages, error_page
from starfeed.stardist._matching import Matches, match, metrics
from starfeed.stardist._scored_images import ScoredImages, counted
from starfeed.stardist._weights import undo_constructor


class _Rows(list[dict[str, Any]]):
    """The pictures travel with the rows, so that a `Scores` has only numbers for fields."""

    worst: Sequence[Example] = ()


@dataclass(frozen=True)
class Scores:
    """StarDist's matching metrics, over all scored objects. Printed, it says which those are."""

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
    split: str = "validation"
    iou_thresh: float = 0.5
    n_left_out: int = 0
    """The objects that are not scored, because the model was trained on them."""
    notes: tuple[str, ...] = ()
    """Sentences on what was left out, and on where the thresholds came from."""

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
        kind = "training" if self.split == "train" else self.split
        score = (
            f"F1 {self.f1:.3f} at IoU {self.iou_thresh:g}, on {counted(self.n_true, 'object')} in "
            f"{counted(len(self.by_image), f'{kind} image')}: {self.tp} found, {self.fn} missed "
            f"and {self.fp} false."
        )
        return "\n".join([score, *self.notes])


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


def evaluate(
    model: Any, feed: Feed, split: Split = "validation", *, iou_thresh: float = 0.5, **options: Any
) -> Scores:
    """Scores a model on a split's whole images, as the feed prepares them.

    A predicted object that lies mostly on ignored pixels is neither a hit nor a false alarm.

    What the model or its base was trained on is left out, unless `split` is "train". No object is
    scored with thresholds that were tuned on it. If the model's were, or may have been, each image
    gets thresholds that are tuned on the other images. A single file is cut in two halves for that.

    Args:
        model: A `StarDist2D` or `StarDist3D`, with its thresholds.
        feed: The feed.
        split: "validation", "test" or "train".
        iou_thresh: The least intersection over union of a hit.
        **options: Those of `model.predict_instances`, such as `n_tiles`. A `prob_thresh` or
            `nms_thresh` is used as it is given.

    Returns:
        The scores.

    Raises:
        Error: As `Feed.images` does; a ConfigError if the model does not fit the data; and a
            DataError if it was trained on all of the split.
    """
    check_shares("iou_thresh", [iou_thresh])
    check_scoring(model, feed, split)
    undo_constructor(model)
    images = ScoredImages(model, feed, split)
    segment, threshold_note = segmenter_for(model, images, options)
    by_image, ious, by_class, worst = _Rows(), [], _ClassCounts(), WorstImages()
    for number, each in enumerate(images):
        labels, class_ids = segment(number, each)
        (matches,) = match(each.mask, labels, [iou_thresh])
        ious += (hits := [iou for _, iou in matches.hits.values()])
        scores = metrics(len(matches.true), len(matches.predicted), hits)
        by_image.append({"name": each.name, "frame": each.frame, **scores})
        worst.add(by_image[-1], each, labels, matches)
        if each.classes or not matches.true:
            by_class.add(matches, each.classes, class_ids)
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
        split=split,
        iou_thresh=float(iou_thresh),
        n_left_out=images.objects_left_out,
        notes=(*images.notes, threshold_note),
    )
