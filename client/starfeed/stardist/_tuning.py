"""Finds the thresholds at which a model is best on some images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._api.feed import Feed, Split
from starfeed._base.errors import DataError
from starfeed.stardist._checks import check_scoring, check_shares
from starfeed.stardist._folder import claimed
from starfeed.stardist._matching import match
from starfeed.stardist._pictures import picture_of
from starfeed.stardist._predict import input_options, render
from starfeed.stardist._seen import describe
from starfeed.stardist._thresholds import (
    DEFAULT_THRESHOLDS,
    Tuning,
    save_thresholds,
    set_thresholds,
)
from starfeed.stardist._weights import folder_of, has_saved_weights, weight_files

# Lower ones would bring in so many candidates that the suppression takes long.
_PROB_THRESHS = np.arange(15, 96) / 100
# A few images' best threshold is partly chance, so each is judged with its neighbours.
_NEIGHBOURS = 4
_INPUT_KEYS = {"axes", "normalizer", "n_tiles"}

# [hits, predicted objects, true objects][NMS threshold][IoU threshold][probability threshold].
# Those of several images add up.
Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Search:
    nms_threshs: Sequence[float] = (0.3, 0.4, 0.5)
    iou_threshs: Sequence[float] = (0.3, 0.5, 0.7)

    def counts(
        self,
        model: Any,
        image: NDArray[Any],
        masks: Sequence[NDArray[Any]],
        options: Mapping[str, Any],
    ) -> list[Counts]:
        """For each of the image's masks. `options` are those of `predict_instances`."""
        shape = 3, len(self.nms_threshs), len(self.iou_threshs), len(_PROB_THRESHS)
        results = [np.zeros(shape, np.int64) for _ in masks]
        options = input_options(model, image) | {
            k: options[k] for k in options.keys() & _INPUT_KEYS
        }
        prob, dist, *_, points = model.predict_sparse(image, _PROB_THRESHS[0], **options)
        for i, nms in enumerate(self.nms_threshs):
            # An object is only ever suppressed or hidden by a likelier one, so one run serves all.
            _, details = model._instances_from_prediction(
                masks[0].shape, prob, dist, points, nms_thresh=nms, return_labels=False
            )
            is_kept = np.append(0, details["prob"])[:, None] > _PROB_THRESHS
            labels = render(details, masks[0].shape)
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
    check_scoring(model, feed, split)
    search, images = Search(nms_threshs, iou_threshs), describe(feed, split)
    with claimed(model):
        total: Any = 0
        images["pictures"] = pictures = []
        for each in feed._whole_images(split):
            total += search.counts(model, each.image, [each.mask], {})[0]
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
