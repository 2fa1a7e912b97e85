"""The one way to score a model, whatever its kind."""

from pathlib import Path
from typing import Any

from starfeed._api.feed import Feed, Split, check_feed
from starfeed._base.arguments import check_shares
from starfeed._base.errors import ConfigError
from starfeed._evaluation.functions import call
from starfeed._evaluation.scored_images import ScoredImages
from starfeed._evaluation.scores import Scores, score
from starfeed._runs.folder import Folder, load_run
from starfeed._runs.seen import load_seen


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
        model: A StarDist model, or a function from a prepared image to a label image. For classes,
            it returns `labels, classes`, with a dict from label to class or a class image.
        feed: The feed.
        split: "validation", "test" or "train".
        iou_thresh: The least intersection over union of a true positive.
        run: For a function, its folder from `save_run`, which says what it was trained on.
        **options: For a StarDist model, those of `starfeed.stardist.evaluate`.

    Returns:
        The scores.

    Raises:
        Error: As `Feed.images` does; a ConfigError if the model does not fit the data; and a
            DataError if it was trained on all of the split, or returns no label image.
    """
    if hasattr(model, "predict_instances"):
        from starfeed import stardist

        if run is not None:
            raise ConfigError("run is for a function, as a model knows its folder: remove it.")
        return stardist.evaluate(model, feed, split, iou_thresh=iou_thresh, **options)
    if not callable(model):
        raise ConfigError(
            f"model is a {type(model).__name__}: pass a function or a StarDist model."
        )
    if options:
        raise ConfigError(f"{min(options)} is for a StarDist model, not a function: remove it.")
    check_shares("iou_thresh", [iou_thresh])
    seen = (
        load_seen(None, None) if run is None else load_seen(Path(run).expanduser(), load_run(run))
    )
    images = ScoredImages(check_feed(feed), split, seen)
    return score(images, lambda _, whole: call(model, whole), iou_thresh)
