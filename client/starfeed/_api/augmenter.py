"""A stream with the user's own augmenter: patches come here, and their labels go back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from starfeed._api.batch import Batch, with_arrays
from starfeed._api.checkpoint import Shard
from starfeed._api.stream import Stream
from starfeed._base.errors import ConfigError, DataError
from starfeed._cluster.prefetcher import Prefetcher
from starfeed._wire.encode_labels import as_ids, encode, narrowed
from starfeed.v1 import starfeed_pb2 as pb

Augmenter = Callable[[Any, Any], tuple[Any, Any]]


def _within_float16(values: Any, before: float, source: str) -> Any:
    """What the recipe's own steps push beyond the range stops there, as without an augmenter."""
    limit, reach = float(np.finfo(np.float16).max), float(np.abs(values).max())
    if reach > max(limit, before):
        raise ConfigError(
            f"dtype float16 ends at {limit:g}, but the augmenter takes a patch of {source} to "
            f"{reach:g}: use float32, or have it return smaller values."
        )
    return np.clip(values, -limit, limit) if reach > limit else values


class AugmentedStream(Stream):
    def __init__(
        self,
        feed: object,
        patches: Prefetcher,
        targets: Prefetcher,
        shard: Shard,
        augmenter: Augmenter,
        with_labels: bool,
    ) -> None:
        self._targets = targets
        self._augmenter = augmenter
        self._with_labels = with_labels
        super().__init__(feed, patches, shard)

    def _describe(self, opened: pb.Opened) -> None:
        super()._describe(self._targets.open())
        whole = {array.name: tuple(array.shape) for array in opened.arrays}
        self.shapes["image"] = (*self.shapes["image"][:-1], whole["image"][-1])
        if self._with_labels:
            self.shapes["labels"], self._dtypes["labels"] = whole["labels"], "int64"

    def _drop_calls(self) -> None:
        super()._drop_calls()
        self._targets.reset()

    def close(self) -> None:
        super().close()
        self._targets.close()

    def _take(self) -> Batch:
        patches = super()._take()
        assert patches.labels is not None
        image = np.empty(self.shapes["image"], self.recipe["dtype"])
        labels = np.empty_like(patches.labels)
        # A target may have the image cropped.
        sizes = zip(labels.shape[1:], image.shape[1:], strict=False)
        inner = tuple(slice((whole - size) // 2, (whole + size) // 2) for whole, size in sizes)
        for i, (x, y) in enumerate(zip(patches.image, patches.labels, strict=True)):
            before = float(np.abs(x).max()) if image.dtype == np.float16 else None
            x, labels[i] = self._augment(x, y)
            name = patches.sources[i].name
            image[i] = x[inner] if before is None else _within_float16(x[inner], before, name)
        arrays = self._targets.take([patches.index], [encode(ids) for ids in labels]).arrays
        arrays |= {"image": image} | ({"labels": labels} if self._with_labels else {})
        return with_arrays(Batch, arrays, index=patches.index, sources=patches.sources)

    def _augment(self, image: Any, labels: Any) -> tuple[Any, Any]:
        given = image[..., 0] if image.shape[-1] == 1 else image
        try:
            result = self._augmenter(given, narrowed(labels))
        except StopIteration as error:  # It would pass for the stream's end.
            raise DataError("the augmenter raised StopIteration: have it return (x, y).") from error
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise DataError(f"the augmenter returned a {type(result).__name__}: return (x, y).")
        x, y = np.asarray(result[0]), as_ids("the augmenter's labels", result[1])
        if x.shape not in (given.shape, image.shape) or y.shape != labels.shape:
            raise DataError(
                f"the augmenter turned the shapes {given.shape} and {labels.shape} into {x.shape} "
                f"and {y.shape}: have it keep them. Quarter turns need a square patch."
            )
        return x.reshape(image.shape), np.maximum(y, -1)
