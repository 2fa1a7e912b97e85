"""`Feed.targets`: the daemon's kernels for labels from anywhere."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from starfeed._api.batch import Targets, with_arrays
from starfeed._base.config_json import recipe_json
from starfeed._base.errors import ConfigError, DataError
from starfeed._cluster.prefetcher import Prefetcher
from starfeed._wire.encode_labels import add_classes, find_runs
from starfeed.v1 import starfeed_pb2 as pb

_MAX_OPEN_CALLS = 4
# A larger batch goes in several requests, each within a daemon's default limits.
_REQUEST_PATCHES = 1024
_REQUEST_PIXELS = 1 << 25
_REQUEST_BYTES = 16 << 20
# A request has at most 2^20 fields, and an object's class takes three.
_REQUEST_CLASSES = 340_000


def _requests(patches: Sequence[pb.Labels], most_patches: int) -> Iterator[list[pb.Labels]]:
    request: list[pb.Labels] = []
    size = classes = 0
    for patch in patches:
        patch_size, patch_classes = len(patch.ids) + len(patch.lengths), len(patch.classes.by_id)
        if patch_classes > _REQUEST_CLASSES:
            raise DataError(
                f"a patch of labels has {patch_classes} objects, but with n_classes it may have "
                f"{_REQUEST_CLASSES}: cut it into tiles."
            )
        size, classes = size + patch_size, classes + patch_classes
        is_full = len(request) == most_patches or size > _REQUEST_BYTES
        if request and (is_full or classes > _REQUEST_CLASSES):
            yield request
            request, size, classes = [], patch_size, patch_classes
        request.append(patch)
    yield request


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
        ids = np.asarray(labels)
        single = ids.ndim == self._dimensions
        if ids.size == 0 or not (single or ids.ndim == self._dimensions + 1):
            raise DataError(
                f"labels has the shape {ids.shape}, but the daemon's data is {self._dimensions}D: "
                "pass one patch or a batch of them, without channels."
            )
        ids = ids[None] if single else ids
        batch_size = min(len(ids), _REQUEST_PATCHES, max(_REQUEST_PIXELS // ids[0].size, 1))
        if recipe.get("augment"):
            raise ConfigError("augment has no effect on given labels: remove it.")
        if automatic := isinstance(classes, str) and classes == "auto":
            classes = 1
        each = classes if isinstance(classes, Sequence | np.ndarray) else [classes] * len(ids)
        if len(each) != len(ids):
            raise DataError(f"classes has {len(each)} items for {len(ids)} patches: pass one each.")
        sizes = {"batch_size": batch_size, "patch_size": ids.shape[1:]}
        whole_recipe = {**recipe, **sizes, "augment": None, "sampling": None}
        key = transport + recipe_json(whole_recipe)

        def prefetcher() -> Prefetcher:
            """Under the lock."""
            known = self._prefetchers.pop(key, None)
            self._prefetchers[key] = known or open_prefetcher(whole_recipe)  # The latest is last.
            if len(self._prefetchers) > _MAX_OPEN_CALLS:
                self._prefetchers.pop(next(iter(self._prefetchers))).close()
            return self._prefetchers[key]

        # First, so that a patch that is too large is refused before any work on it.
        try:
            with self._lock:
                n_classes = json.loads(prefetcher().open().recipe_json).get("n_classes") or 0
        except ConfigError as error:
            if "patch_size" not in str(error):
                raise
            raise ConfigError(
                f"labels has patches of {ids.shape[1:]}, which cannot be a patch_size: {error}"
            ) from None
        if automatic and n_classes > 1:
            raise DataError("n_classes is above 1: pass classes, or n_classes=None.")
        messages = [find_runs("labels", patch).message() for patch in ids]
        if n_classes:
            for message, patch_classes in zip(messages, each, strict=True):
                add_classes(message, patch_classes)
        requests = list(_requests(messages, batch_size))
        with self._lock:
            parts = [prefetcher().take([0], request).arrays for request in requests]
        arrays = {name: array for name, array in parts[0].items() if name != "image"}
        if len(parts) > 1:
            arrays = {name: np.concatenate([part[name] for part in parts]) for name in arrays}
        return with_arrays(Targets, {k: v[0] for k, v in arrays.items()} if single else arrays)
