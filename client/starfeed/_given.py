"""`Feed.targets`: the daemon's kernels for labels from anywhere."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from starfeed._batch import Targets
from starfeed._errors import ConfigError, DataError
from starfeed._labels import add_classes, as_ids, encode
from starfeed._line import Line
from starfeed._settings import recipe_json

_MOST_OPEN_CALLS = 4


class GivenTargets:
    """Thread-safe. Keeps a call open for each of the latest recipes."""

    def __init__(self, dimensions: int) -> None:
        self._dimensions = dimensions
        self._lock = threading.Lock()
        self._lines: dict[str, Line] = {}

    def make(
        self,
        labels: ArrayLike,
        classes: Any,
        transport: str,
        recipe: Mapping[str, Any],
        open_line: Callable[[Mapping[str, Any]], Line],
    ) -> Targets:
        ids = as_ids("labels", labels)
        single = ids.ndim == self._dimensions
        if ids.size == 0 or not (single or ids.ndim == self._dimensions + 1):
            raise DataError(
                f"labels has the shape {ids.shape}, but the daemon's data is {self._dimensions}D: "
                "pass one patch or a batch of them, without channels."
            )
        ids = ids[None] if single else ids
        fixed = {
            "batch_size": len(ids),
            "patch_size": ids.shape[1:],
            "augment": None,
            "sampling": None,
        }
        if recipe.get("augment"):
            raise ConfigError("augment has no effect on given labels: remove it.")
        if automatic := isinstance(classes, str) and classes == "auto":
            classes = 1
        each = classes if isinstance(classes, Sequence | np.ndarray) else [classes] * len(ids)
        if len(each) != len(ids):
            raise DataError(f"classes has {len(each)} items for {len(ids)} patches: pass one each.")
        messages = [encode(patch) for patch in ids]
        for message, own in zip(messages, each, strict=True):
            add_classes(message, own)

        key = transport + recipe_json({**recipe, **fixed})
        with self._lock:
            known = key in self._lines
            line = self._lines.pop(key) if known else open_line({**recipe, **fixed})
            self._lines[key] = line  # The latest comes last.
            if len(self._lines) > _MOST_OPEN_CALLS:
                self._lines.pop(next(iter(self._lines))).close()
            batch = line.take([0], messages)
        if batch.prob_class is not None and batch.prob_class.shape[-1] > 2 and automatic:
            raise DataError("n_classes is above 1: pass classes, or n_classes=None.")
        part = 0 if single else slice(None)
        prob_class = None if batch.prob_class is None else batch.prob_class[part]
        return Targets(batch.prob[part], batch.dist_and_mask[part], prob_class)
