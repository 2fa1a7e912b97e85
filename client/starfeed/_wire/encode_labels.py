"""Labels on their way to the daemon. `Labels` in starfeed.proto defines the format."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from starfeed._base.errors import DataError
from starfeed.v1 import starfeed_pb2 as pb

Classes = Mapping[int, int | None] | int | None

_UNKNOWN = -1
_INT32 = np.iinfo(np.int32)


def as_ids(what: str, labels: ArrayLike) -> NDArray[np.int64]:
    values = np.asarray(labels)
    if np.can_cast(values.dtype, np.int64):
        return values.astype(np.int64, copy=False)
    if values.dtype.kind in "uf":
        with np.errstate(invalid="ignore"):
            ids = values.astype(np.int64)
        if np.array_equal(ids, values):
            return ids
    raise DataError(
        f"{what} are not whole ids below 2^63, but other {values.dtype} values: resample labels by "
        "the nearest neighbour only."
    )


def narrowed(ids: NDArray[Any]) -> NDArray[np.signedinteger[Any]]:
    """StarDist and OpenCV do not take int64."""
    return ids.astype(np.int32) if ids.itemsize == 4 or ids.max() <= _INT32.max else ids


class Runs(NamedTuple):
    """A flat patch of labels."""

    ids: NDArray[np.int64]
    lengths: NDArray[np.intp]

    def message(self) -> pb.Labels:
        ids, lengths = self.ids.astype("<i8"), self.lengths.astype("<u4")
        return pb.Labels(ids=ids.tobytes(), lengths=lengths.tobytes())


def find_runs(what: str, labels: NDArray[Any]) -> Runs:
    """All negative ids become -1."""
    flat = labels.ravel()
    is_edge = np.empty(flat.size + 1, bool)
    is_edge[0] = is_edge[-1] = True
    np.not_equal(flat[1:], flat[:-1], out=is_edge[1:-1])
    (edges,) = is_edge.nonzero()
    return Runs(np.maximum(as_ids(what, flat[edges[:-1]]), -1), edges[1:] - edges[:-1])


def is_class(value: object) -> bool:
    return isinstance(value, int | np.integer) and 0 <= int(value) <= _INT32.max


def add_classes(labels: pb.Labels, classes: Classes) -> None:
    labels.classes.SetInParent()
    for id_ in np.unique(np.frombuffer(labels.ids, "<i8")).tolist():
        if id_ <= 0 or (isinstance(classes, Mapping) and id_ not in classes):
            continue
        class_id = classes[id_] if isinstance(classes, Mapping) else classes
        if class_id is not None and not is_class(class_id):
            raise DataError(
                f"classes gives id {id_} {class_id!r}: use a number from 0 on, or None."
            )
        labels.classes.by_id[id_] = _UNKNOWN if class_id is None else int(class_id)
