"""Tunes a StarDist model's thresholds, and scores it with thresholds that are fair."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from starfeed._api.feed import Feed, Split, WholeImage, check_feed
from starfeed._base.arguments import check_share, check_shares
from starfeed._base.errors import DataError
from starfeed._evaluation.cross_fitting import cross_fitted
from starfeed._evaluation.matching import Found
from starfeed._evaluation.scored_images import ScoredImages
from starfeed._evaluation.scores import Scores, Segmenter, score
from starfeed._evaluation.tuning import DEFAULT_THRESHOLDS, Search
from starfeed._runs.pictures import picture_of
from starfeed._runs.record import Run
from starfeed._runs.seen import describe, image_set
from starfeed.decode._compiled import is_installed
from starfeed.decode._stars import suppress
from starfeed.stardist._checks import check_fit, check_is_model
from starfeed.stardist._folder import claimed
from starfeed.stardist._predict import input_options, render
from starfeed.stardist._records import record_of, trained_on
from starfeed.stardist._thresholds import Tuning, save_thresholds, set_thresholds, tuning_of
from starfeed.stardist._weights import folder_of, has_saved_weights, undo_constructor, weight_files

Options = Mapping[str, Any]
"""Those of `predict_instances`."""

_INPUT_KEYS = {"normalizer", "n_tiles", "show_tile_progress"}


def _instances(
    model: Any, options: Options, image: NDArray[Any], least: float, nms_threshs: Sequence[float]
) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]]:
    """For each NMS threshold: the labels, their probabilities, and their classes' probabilities."""
    is_ours = options.keys() <= _INPUT_KEYS and is_installed()
    options, shape = input_options(model, image) | dict(options), image.shape[: model.config.n_dim]
    if is_ours:
        from stardist import rays_from_json

        prob, dist, *by_class, points = model.predict_sparse(image, least, **options)
        rays = rays_from_json(model.config.rays_json) if len(shape) == 3 else None
        for nms in nms_threshs:
            labels, kept, _ = suppress(points, prob, dist, shape, rays, nms)
            yield labels, prob[kept], by_class[0][kept] if by_class else None
        return
    for nms in nms_threshs:  # StarDist's own finds the same objects, more slowly.
        keys = options | {"prob_thresh": least, "nms_thresh": nms, "return_labels": False}
        _, details = model.predict_instances(image, **keys)
        yield render(details, shape), details["prob"], details.get("class_prob")


def _candidates(
    model: Any, options: Options, image: NDArray[Any], least: float, nms_threshs: Sequence[float]
) -> Iterator[tuple[NDArray[Any], Any]]:
    return (found[:2] for found in _instances(model, options, image, least, nms_threshs))


def _segment(
    model: Any, options: Options, given: Options, whole: WholeImage, thresholds: Options
) -> Found:
    used = {**thresholds, **given}
    labels, _, by_class = next(_instances(model, options, whole.image, used["prob"], [used["nms"]]))
    return labels, None if by_class is None else dict(enumerate(by_class.argmax(1).tolist(), 1))


def _segmenter(model: Any, images: ScoredImages, options: Options) -> tuple[Segmenter, str]:
    """With a sentence that says where its thresholds come from."""
    options = {key: value for key, value in options.items() if value is not None}
    keys = [key for key in ("prob", "nms") if f"{key}_thresh" in options]
    given = {key: options.pop(f"{key}_thresh") for key in keys}
    current, tuning = model.thresholds._asdict(), tuning_of(model)
    segment = functools.partial(_segment, model, options, given)

    def as_they_are(origin: str) -> tuple[Segmenter, str]:
        used = current | given
        note = f"The thresholds, prob {used['prob']:g} and nms {used['nms']:g}, {origin}."
        return lambda _, whole: segment(whole, used), note

    def tuned_again(reason: str, **lists: Any) -> tuple[Segmenter, str]:
        lists |= {"nms_threshs": [given["nms"]]} if "nms" in given else {}
        search = Search(functools.partial(_candidates, model, options), **lists)
        segmenter, method = cross_fitted(images, search, segment)
        return segmenter, f"{method}, as the model's own {reason} tuned on these objects."

    if len(given) == 2:
        return as_they_are("were given")
    if tuning and images.overlaps(tuning["images"]):
        nms_threshs, iou_threshs = tuning["nms_threshs"], tuning["iou_threshs"]
        return tuned_again("were", nms_threshs=nms_threshs, iou_threshs=iou_threshs)
    if tuning:
        return as_they_are("were not tuned on these objects")
    if current == DEFAULT_THRESHOLDS:
        return as_they_are("were given or are StarDist's defaults" if given else "are not tuned")
    # A test split is there to be kept from any tuning.
    validated_on = image_set(record_of(model) or Run(), "validation")
    if images.split == "test" and not images.overlaps(validated_on):
        return as_they_are("are the model's own, and Starfeed has no record of their tuning")
    return tuned_again("may have been")


def evaluate(
    model: Any, feed: Feed, split: Split = "validation", *, iou_thresh: float = 0.5, **options: Any
) -> Scores:
    """Does what `starfeed.evaluate` does for a `StarDist2D` or `StarDist3D`.

    No object is scored with thresholds that were tuned on it. If the model's were, or may have
    been, each image gets thresholds that are tuned on the other images, or on its own other half.

    Args:
        model, feed, split, iou_thresh: As for `starfeed.evaluate`, which has the same errors.
        **options: Those of `model.predict_instances`, such as `n_tiles`. A `prob_thresh` or
            `nms_thresh` is used as it is given.

    Returns:
        The scores.
    """
    check_share("iou_thresh", iou_thresh)
    check_is_model(model)
    check_fit(model, check_feed(feed))
    undo_constructor(model)
    images = ScoredImages(feed, split, trained_on(model), record_of(model))
    segment, note = _segmenter(model, images, options)
    return score(images, segment, iou_thresh, note)


def optimize_thresholds(
    model: Any,
    feed: Feed,
    split: Split = "validation",
    *,
    nms_threshs: Sequence[float] = (0.3, 0.4, 0.5),
    iou_threshs: Sequence[float] = (0.3, 0.5, 0.7),
) -> dict[str, float]:
    """Sets and saves a model's thresholds, like `model.optimize_thresholds`, on sparse labels too.

    It notes which images they were tuned on, so that `evaluate` does not use them on those. They
    are not saved if the model's folder holds other weights than the model's.

    Args:
        model, feed, split: As for `evaluate`.
        nms_threshs: The ones to try.
        iou_threshs: The thresholds give the best mean accuracy at these.

    Returns:
        The thresholds, as `prob` and `nms`.

    Raises:
        Error: As `Feed.images` does; a DataError if the split has no object; and a ConfigError if
            the model does not fit the data, or another run is writing to its folder.
    """
    check_shares("nms_threshs", nms_threshs)
    check_shares("iou_threshs", iou_threshs)
    check_is_model(model)
    check_fit(model, check_feed(feed))
    search = Search(functools.partial(_candidates, model, {}), nms_threshs, iou_threshs)
    images = describe(feed, split)
    with claimed(model):
        total: Any = 0
        images["pictures"] = pictures = []
        for each in feed.whole_images(split):
            total += search.counts(each.image, [each.mask])[0]
            pictures.append(picture_of(each))
        if not total[-1].any():
            raise DataError(f"the {split} images have no object to tune by: hold out some that do.")
        tuning: Tuning = {
            "thresholds": search.best(total),
            "nms_threshs": list(map(float, nms_threshs)),
            "iou_threshs": list(map(float, iou_threshs)),
            "images": images,
        }
        set_thresholds(model, tuning)
        if weight_files(folder_of(model)) and not has_saved_weights(model):
            print(
                f"Starfeed: the thresholds are set but not saved, as {model.logdir} holds other "
                "weights. To tune those, load the model with None in place of its config."
            )
        else:
            save_thresholds(model, tuning)
    return dict(tuning["thresholds"])
