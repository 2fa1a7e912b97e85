"""The one way to score a model, whatever its kind."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._api.feed import Feed, Split, WholeImage, check_feed
from starfeed._base.arguments import check_share
from starfeed._base.errors import ConfigError, DataError
from starfeed._evaluation.matching import Found, overlaps
from starfeed._evaluation.own_models import score_model
from starfeed._evaluation.scored_images import ScoredImages, ids_in
from starfeed._evaluation.scores import Scores, score
from starfeed._inference.model import Model
from starfeed._runs.folder import Folder, load_run, seen_by_run
from starfeed._runs.seen import load_seen


def _checked(what: str, values: Any, whole: WholeImage) -> NDArray[Any]:
    shape = whole.mask.shape
    try:
        array = np.asarray(values)
    except (RuntimeError, TypeError, ValueError) as error:  # Several arrays, or a GPU's tensor.
        raise DataError(
            f"for {whole.name}, the model's {what} are a {type(values).__name__} that is not one "
            f"NumPy array ({error}): return only the labels, or `labels, classes`."
        ) from None
    if array.shape != shape or array.dtype.kind not in "iu" or array.min() < 0:
        raise DataError(
            f"for {whole.name}, the model's {what} are {array.dtype} of the shape {array.shape}: "
            f"return integers from 0, which is the background, in the shape {shape}, as the labels "
            "alone or as `labels, classes`."
        )
    return array


def _call(function: Callable[[Any], Any], whole: WholeImage) -> Found:
    result = function(whole.image.copy())  # It may change it, and the page of errors shows it.
    labels, classes = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    labels = _checked("labels", labels, whole)
    if classes is None:
        return labels, None
    if not isinstance(classes, Mapping):
        votes = overlaps(labels, _checked("classes", classes, whole))
        # The commonest comes last, and wins. The background's class wins only if it is alone.
        classes = dict(sorted(votes, key=lambda pair: (pair[1] > 0, votes[pair])))
    for label in (ids := ids_in(labels).tolist()):
        if not isinstance(classes.get(label), Integral) or classes[label] < 0:
            raise DataError(
                f"for {whole.name}, the model gave the label {label} no class: return the labels "
                "alone, or with a dict from each label to a number from 0, or with a class image."
            )
    return labels, {label: int(classes[label]) for label in ids}


def evaluate(
    model: Any,
    feed: Feed,
    split: Split = "validation",
    *,
    iou_thresh: float = 0.5,
    run: Folder | None = None,
    **options: Any,
) -> Scores:
    """Scores a model on a split's whole images, as the feed prepares them.

    A predicted object that lies mostly on ignored pixels does not count. What the model or its base
    is known to have been trained on is left out, unless `split` is "train".

    Args:
        model: A `Model`, a StarDist model, or a function from a prepared image to a label image.
            For classes, that returns `labels, classes`, with a dict from label to class or a class
            image.
        feed: The feed.
        split: "validation", "test" or "train".
        iou_thresh: The least intersection over union of a true positive.
        run: For a function, its folder from `save_run`, which says what it was trained on.
        **options: For a StarDist model, those of `starfeed.stardist.evaluate`. For a `Model`, the
            objects' `diameter`.

    Returns:
        The scores.

    Raises:
        Error: As `Feed.images` does; a ConfigError if the model does not fit the data; and a
            DataError if it was trained on all of the split, or returns no label image.
    """
    is_stardist = hasattr(model, "predict_instances")
    if run is not None and (is_stardist or isinstance(model, Model)):
        raise ConfigError("run is for a function, as a model knows its folder: remove it.")
    if is_stardist:
        from starfeed import stardist

        return stardist.evaluate(model, feed, split, iou_thresh=iou_thresh, **options)
    if not (callable(model) or isinstance(model, Model)):
        raise ConfigError(
            f"model is a {type(model).__name__}: pass one from starfeed.load_model, a function or "
            "a StarDist model."
        )
    diameter = options.pop("diameter", None) if isinstance(model, Model) else None
    if options:
        kind = "one of Starfeed's own" if isinstance(model, Model) else "a function"
        raise ConfigError(f"{min(options)} is for a StarDist model, not {kind}: remove it.")
    check_share("iou_thresh", iou_thresh)
    if isinstance(model, Model):
        return score_model(model, check_feed(feed), split, iou_thresh, diameter)
    seen = load_seen(None, None) if run is None else seen_by_run(run)
    images = ScoredImages(check_feed(feed), split, seen, None if run is None else load_run(run))
    return score(images, lambda _, whole: _call(model, whole), iou_thresh)
