"""How good a model is on a split."""

import collections
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from starfeed._api.feed import WholeImage
from starfeed._base.errors import ConfigError, DataError
from starfeed._base.files import replace_files
from starfeed._evaluation.error_page import Example, WorstImages, error_page
from starfeed._evaluation.matching import Found, Matches, match, metrics
from starfeed._evaluation.scored_images import ScoredImages, counted

# It takes an image's number among the scored ones, and the image.
Segmenter = Callable[[int, WholeImage], Found]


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
    """The same for each image, with its `name`, `frame` and `dataset`."""
    by_class: list[dict[str, Any]] = field(repr=False)
    """The same for each `class`, where a hit needs the right class too. For a model without
    classes, only `recall`, `tp`, `fn` and `n_true`. Empty if the data has none. With
    `data.class_names`, each has its `name`."""
    by_dataset: list[dict[str, Any]] = field(repr=False)
    """The same for each source of the data. Its `dataset` is the source's name, or its `images`."""
    split: str = "validation"
    iou_thresh: float = 0.5
    n_left_out: int = 0
    """The objects that are not scored, because the model was trained on them."""
    notes: tuple[str, ...] = ()
    """Sentences on what was left out, and on where the thresholds came from."""

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Writes a page that shows the worst images, with their false positives and negatives.

        It is a ConfigError if `path`, such as "errors.html", cannot be written.
        """
        worst = getattr(self.by_image, "worst", ())
        page = error_page(str(self), worst, self.by_image, self.by_class, self.by_dataset)
        if (file := Path(os.path.expanduser(path))).suffix.lower() not in (".html", ".htm"):
            raise ConfigError(f"path is {file}: end the page's name in .html.")
        replace_files({file: page})

    def __str__(self) -> str:
        kind = "training" if self.split == "train" else self.split
        score = (
            f"F1 {self.f1:.3f} at IoU {self.iou_thresh:g}, on {counted(self.n_true, 'object')} in "
            f"{counted(len(self.by_image), f'{kind} image')}: "
            f"{counted(self.tp, 'true positive')}, {counted(self.fp, 'false positive')} and "
            f"{counted(self.fn, 'false negative')}."
        )
        by_source = [
            f"F1 {row['f1']:.3f} on {counted(row['n_true'], 'object')} of {row['dataset']}."
            for row in (self.by_dataset if len(self.by_dataset) > 1 else ())
        ]
        return "\n".join([score, *by_source, *self.notes])


def tables_of(scores: Scores, text: Callable[[object], str]) -> Iterator[str]:
    """By image, class and source, in plain text. `text` makes a name fit to print."""
    has_frames = any(row["frame"] for row in scores.by_image)
    sources = scores.by_dataset if len(scores.by_dataset) > 1 else []
    for title, rows in {
        "image": scores.by_image,
        "class": scores.by_class,
        "source": sources,
    }.items():
        lines = [f"   F1  labelled  false positives  false negatives  {title}"]
        for row in rows:
            name = text(row.get("name", row.get("class", row.get("dataset"))))
            name += f", frame {row['frame']}" if has_frames and "frame" in row else ""
            f1 = f"{row['f1']:.3f}" if "f1" in row else ""
            lines.append(f"{f1:5}{row['n_true']:10}{row.get('fp', ''):17}{row['fn']:17}  {name}")
        if rows:
            yield "\n".join(lines)


class _Counts:
    """Objects and the IoUs of hits, by class or by source."""

    def __init__(self) -> None:
        self.true: collections.Counter[Any] = collections.Counter()
        self.predicted: collections.Counter[Any] = collections.Counter()
        self.ious: dict[Any, list[float]] = collections.defaultdict(list)

    def add_classes(
        self, matches: Matches, true: Mapping[int, int], predicted: Mapping[int, int] | None
    ) -> None:
        """An object of unknown class counts for no class, and nor does what is found on it."""
        self.true.update(true[each] for each in matches.true)
        for label in matches.predicted:
            true_id, iou = matches.hits.get(label, (0, 0))
            truth = true[true_id] if true_id else 0
            guess = truth if predicted is None else predicted[label]
            if truth >= 0:
                self.predicted[guess] += 1
            if true_id and guess == truth:
                self.ious[guess].append(iou)

    def rows(self, key: str) -> list[dict[str, Any]]:
        return [
            {key: each, **metrics(self.true[each], self.predicted[each], self.ious[each])}
            for each in sorted({*self.true, *self.predicted})
        ]


def _class_rows(counts: _Counts, names: Sequence[str], is_predicted: bool) -> list[dict[str, Any]]:
    rows = [row for row in counts.rows("class") if row["class"] > 0]
    if not is_predicted:
        known = "class", "recall", "tp", "fn", "n_true"
        rows = [{key: row[key] for key in known} for row in rows]
    for row in rows:
        if row["class"] <= len(names):
            row["name"] = names[row["class"] - 1]
    return rows if any(row["n_true"] for row in rows) else []


def score(images: ScoredImages, segment: Segmenter, iou_thresh: float, *notes: str) -> Scores:
    by_image, by_class, by_dataset, worst = _Rows(), _Counts(), _Counts(), WorstImages()
    gives_classes = set()
    for number, each in enumerate(images):
        labels, classes = segment(number, each)
        (matches,) = match(each.mask, labels, [iou_thresh])
        ious = [iou for _, iou in matches.hits.values()]
        scores = metrics(len(matches.true), len(matches.predicted), ious)
        by_image.append({"name": each.name, "frame": each.frame, **scores, "dataset": each.dataset})
        by_dataset.true[each.dataset] += len(matches.true)
        by_dataset.predicted[each.dataset] += len(matches.predicted)
        by_dataset.ious[each.dataset] += ious
        worst.add(by_image[-1], each, labels, matches)
        if each.classes or not matches.true:
            by_class.add_classes(matches, each.classes, classes)
        if matches.predicted or classes is not None:
            gives_classes.add(classes is not None)
    if len(gives_classes) > 1:
        raise DataError("the model gave classes for some images only: give them for all, or none.")
    by_image.worst = worst.examples
    all_hits = itertools.chain.from_iterable(by_dataset.ious.values())
    return Scores(
        **metrics(by_dataset.true.total(), by_dataset.predicted.total(), all_hits),
        by_image=by_image,
        by_class=_class_rows(by_class, images.feed.class_names, any(gives_classes)),
        by_dataset=by_dataset.rows("dataset"),
        split=images.split_name,
        iou_thresh=float(iou_thresh),
        n_left_out=images.objects_left_out,
        notes=(*images.notes, *notes),
    )
