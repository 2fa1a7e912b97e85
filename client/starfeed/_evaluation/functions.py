"""Calls a user's function on an image, and checks the objects that it returns."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._api.feed import WholeImage
from starfeed._base.errors import DataError
from starfeed._evaluation.matching import Found, overlaps
from starfeed._evaluation.scored_images import ids_in


def _checked(what: str, values: Any, whole: WholeImage) -> NDArray[Any]:
    array, shape = np.asarray(values), whole.mask.shape
    if array.shape != shape or array.dtype.kind not in "iu" or array.min() < 0:
        raise DataError(
            f"for {whole.name}, the model's {what} are {array.dtype} of the shape {array.shape}: "
            f"return integers from 0, which is the background, in the shape {shape}."
        )
    return array


def call(function: Callable[[Any], Any], whole: WholeImage) -> Found:
    result = function(whole.image)
    labels, classes = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    labels = _checked("labels", labels, whole)
    if classes is None:
        return labels, None
    if not isinstance(classes, Mapping):
        votes = overlaps(labels, _checked("classes", classes, whole))
        # The commonest comes last, and wins. The background's class wins only if it is alone.
        classes = dict(sorted(votes, key=lambda pair: (pair[1] > 0, votes[pair])))
    for label in (ids := ids_in(labels).tolist()):
        if not isinstance(classes.get(label), Integral):
            raise DataError(
                f"for {whole.name}, the model gave the label {label} no class: return the labels "
                "alone, or with a dict from each label to a whole number, or with a class image."
            )
    return labels, {label: int(classes[label]) for label in ids}
