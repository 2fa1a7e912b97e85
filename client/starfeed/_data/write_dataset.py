"""Writes arrays as a data set that the daemon reads: NumPy files, and a table of classes."""

import csv
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from starfeed._base.errors import DataError
from starfeed._data.dataset_folder import draft_for, with_paths, write_marker
from starfeed._wire.encode_labels import is_class

_VALUES_AT_ONCE = 1 << 24
_MISSING = object()


def as_array(what: str, item: Any) -> Any:
    """A lazy array, as of h5py, Zarr or Dask, stays lazy."""
    lazy = hasattr(item, "shape") and isinstance(getattr(item, "dtype", None), np.dtype)
    array = item if lazy else np.asarray(item)
    if array.dtype.kind not in "buif" or array.dtype.itemsize > 8:
        raise DataError(f"{what} holds {array.dtype}: pass integers or floats of up to 64 bits.")
    if len(array.shape) < 2 or 0 in array.shape:
        raise DataError(
            f"{what} has the shape {tuple(array.shape)}: pass a list of images, even of one."
        )
    return array


def slabs(array: Any, prefix: tuple[int, ...] = ()) -> Iterator[Any]:
    """In C order, and none larger than it need be."""
    length, *rest = array.shape[len(prefix) :]
    rows = _VALUES_AT_ONCE // math.prod(rest)
    for first in range(0, length, max(rows, 1)):
        if rows > 0:
            yield np.asarray(array[(*prefix, slice(first, first + rows))])
        else:
            yield from slabs(array, (*prefix, first))


def _save(file: Path, array: Any) -> None:
    shape = tuple(map(int, array.shape))
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape}
    file.parent.mkdir(exist_ok=True)
    with open(file, "wb") as out:
        np.lib.format.write_array_header_1_0(out, header)
        for slab in slabs(array):
            out.write(np.ascontiguousarray(slab, array.dtype).data.cast("B"))


def _settle_axes(number: int, image: Any, mask: Any, axes: str | None) -> str:
    if axes is None:
        if len(mask.shape) > 2 and mask.shape[-1] <= 4:
            raise DataError(
                f"mask {number} has the shape {tuple(mask.shape)}, which looks like channels: pass "
                "one id per pixel, as mask[..., 0] may be, or name the axes."
            )
        axes = "TZYX"[-len(mask.shape) :] + "C" * (len(image.shape) > len(mask.shape))
    spatial = tuple(size for size, axis in zip(image.shape, axes, strict=False) if axis != "C")
    if len(axes) != len(image.shape) or spatial != tuple(mask.shape):
        raise DataError(
            f"image {number} has the shape {tuple(image.shape)} and its mask {tuple(mask.shape)}, "
            f"which do not fit the axes {axes}: pass the images' axes, and masks with the same "
            "but for C."
        )
    return axes


def _class_rows(number: int, classes: Any, mask: Any) -> list[tuple[int, Any]]:
    ids = sorted({int(i) for slab in slabs(mask) for i in np.unique(slab) if i > 0})
    if not isinstance(classes, Mapping):
        classes = dict.fromkeys(ids, classes)
    for id_ in ids:
        if id_ not in classes:
            raise DataError(f"classes[{number}] lacks id {id_}: add it, with None if unknown.")
        if classes[id_] is not None and not is_class(classes[id_]):
            raise DataError(
                f"classes[{number}] gives id {id_} {classes[id_]!r}: use a number from 0, or None."
            )
    return [(id_, classes[id_]) for id_ in ids]


def check_lists(images: Any, masks: Any, classes: Any = None) -> None:
    for name, items in [("images", images), ("masks", masks), ("classes", classes)]:
        if isinstance(items, Mapping | str):
            raise DataError(f"{name} is a {type(items).__name__}: pass a list, an item per image.")


def _write(
    folder: Path, images: Iterable[Any], masks: Iterable[Any], classes: Any, axes: str | None
) -> dict[str, str]:
    lists = [images, masks] if classes is None else [images, masks, classes]
    section = {"images": "images", "masks": "masks"}
    for number, items in enumerate(itertools.zip_longest(*lists, fillvalue=_MISSING)):
        if any(item is _MISSING for item in items):
            raise DataError(f"one of the lists ends after {number} items: pass as many of each.")
        image, mask = as_array(f"image {number}", items[0]), as_array(f"mask {number}", items[1])
        axes = _settle_axes(number, image, mask, axes)
        section |= {"axes": axes, "mask_axes": axes.replace("C", "")}
        name = f"{number:06}.npy"
        _save(folder / "images" / name, image)
        _save(folder / "masks" / name, mask)
        if classes is None:
            continue
        is_image = len(getattr(items[2], "shape", ())) > 0
        kind = "classes" if is_image else "classes.csv"
        if section.setdefault("classes", kind) != kind:
            raise DataError(f"classes[{number}] is unlike the others: pass all as images, or none.")
        if is_image:
            _save(folder / "classes" / name, as_array(f"classes[{number}]", items[2]))
            continue
        with open(folder / kind, "a", newline="") as table:
            rows = [(name, *row) for row in _class_rows(number, items[2], mask)]
            csv.writer(table).writerows([("image", "label", "class")] * (number == 0) + rows)
    if "axes" not in section:
        raise DataError("there are no images: pass at least one.")
    write_marker(folder, section)
    return section


def write_dataset(
    path: str | os.PathLike[str],
    images: Iterable[Any],
    masks: Iterable[Any],
    classes: Iterable[Any] | None = None,
    axes: str | None = None,
    *,
    overwrite: bool = False,
) -> dict[str, str]:
    """Writes arrays as a folder that the daemon reads, whole or not at all.

    Args:
        path: The folder.
        images, masks: They may be lazy, and so may their arrays: one is read at a time, in slabs.
        classes: For each image, a dict from id to class, one class for all, None, or a class image.
        axes: The images'. By default the masks' YX or ZYX, and then any channels.
        overwrite: Replace the files that this function wrote there. It never deletes any other.

    Returns:
        The config's `data` section for the folder.

    Raises:
        DataError: The arrays do not fit each other, or the folder is in use or cannot be written.
    """
    folder = Path(os.path.expanduser(path)).resolve()
    check_lists(images, masks, classes)
    if axes is not None:
        axes = axes.upper().replace("S", "C")
        if len(set(axes)) != len(axes) or not {"Y", "X"} <= set(axes) <= set("TZCYX"):
            raise DataError(f"axes is {axes!r}: use letters from T, Z, C, Y and X, e.g. ZYXC.")
    try:
        with draft_for(folder, overwrite) as draft:
            section = _write(draft, images, masks, classes, axes)
    except OSError as error:
        raise DataError(
            f"{folder} cannot be written ({error}): check its permissions and its disk's free "
            "space, or name another folder."
        ) from error
    return with_paths(folder, section)
