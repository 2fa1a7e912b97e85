"""`Feed.targets`: the daemon's kernels for labels from anywhere."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from starfeed._api.batch import Targets, with_arrays
from starfeed._base.config_json import recipe_json
from starfeed._base.errors import ConfigError, DataError
from starfeed._cluster.prefetcher import Prefetcher
from starfeed._wire.encode_labels import add_classes, as_ids, find_runs

_MAX_OPEN_CALLS = 4


class TargetsFromLabels:
    """Thread-safe. Keeps a call open for each of the latest recipes."""

    def __init__(self, dimensions: int) -> None:
        self._dimensions = dimensions
        self._lock = threading.Lock()
        self._prefetchers: dict[str, Prefetcher] = {}

    def make(
        self,
        labels: ArrayLike,
        classes: Any,
        transport: str,
        recipe: Mapping[str, Any],
        open_prefetcher: Callable[[Mapping[str, Any]], Prefetcher],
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
        messages = [find_runs("labels", patch).message() for patch in ids]
        for message, own in zip(messages, each, strict=True):
            add_classes(message, own)

        key = transport + recipe_json({**recipe, **fixed})
        with self._lock:
            known = key in self._prefetchers
            prefetcher = (
                self._prefetchers.pop(key) if known else open_prefetcher({**recipe, **fixed})
            )
            self._prefetchers[key] = prefetcher  # The latest comes last.
            if len(self._prefetchers) > _MAX_OPEN_CALLS:
                self._prefetchers.pop(next(iter(self._prefetchers))).close()
            batch = prefetcher.take([0], messages)
        if automatic and (json.loads(prefetcher.open().recipe_json).get("n_classes") or 0) > 1:
            raise DataError("n_classes is above 1: pass classes, or n_classes=None.")
        part = 0 if single else slice(None)
        return with_arrays(Targets, {k: v[part] for k, v in batch.arrays.items() if k != "image"})
