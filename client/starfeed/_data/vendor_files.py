"""Reads the formats that only Python has libraries for."""

import itertools
import pickle
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed._base.errors import DataError

_AXES = "TZCYXS"


class Series(NamedTuple):
    name: str
    values: NDArray[Any]
    axes: str
    pixel_size: Mapping[str, float]  # In micrometres, by axis.


def _split(
    name: str, values: NDArray[Any], axes: Sequence[str], pixel_size: Mapping[str, float]
) -> Iterator[Series]:
    """One for each place along the axes that an image does not have, such as stage positions."""
    others = [axis for axis in axes if axis not in tuple(_AXES)]
    kept = [axis for axis in _AXES if axis in axes]
    values = values.transpose([list(axes).index(axis) for axis in others + kept])
    places = list(np.ndindex(values.shape[: len(others)]))
    for number, place in enumerate(places):
        suffix = f"{'-' if '_series' in name else '_series'}{number}" if len(places) > 1 else ""
        yield Series(name + suffix, values[place], "".join(kept), pixel_size)


def _numbered(source: Path, number: int, count: int) -> str:
    return source.stem + (f"_series{number}" if count > 1 else "")


def _read_nd2(source: Path) -> Iterator[Series]:
    import nd2

    with nd2.ND2File(source) as file:
        # It gives 1 for an axis that nobody has calibrated.
        known = (True,) * 3 if file.is_legacy else file.metadata.channels[0].volume.axesCalibrated
        sizes = dict(itertools.compress(zip("XYZ", file.voxel_size(), strict=True), known))
        yield from _split(source.stem, file.asarray(), list(file.sizes), sizes)


def _read_czi(source: Path) -> Iterator[Series]:
    from pylibCZIrw import czi

    with czi.open_czi(str(source)) as file:
        scaling = file.metadata["ImageDocument"]["Metadata"].get("Scaling") or {}
        distances = (scaling.get("Items") or {}).get("Distance") or []
        sizes = {
            each["@Id"]: 1e6 * float(each.get("Value") or 0)
            for each in ([distances] if isinstance(distances, dict) else distances)
            if each["@Id"] in ("X", "Y", "Z")
        }
        ranges = {
            axis: range(*ends)
            for axis, ends in file.total_bounding_box.items()
            if axis not in "XY" and ends[1] - ends[0] > 1
        }
        scenes = list(file.scenes_bounding_rectangle) or [None]
        for number, scene in enumerate(scenes):
            planes = np.stack(
                [
                    file.read(plane=dict(zip(ranges, place, strict=True)), scene=scene)
                    for place in itertools.product(*ranges.values())
                ]
            )
            values = planes.reshape(*map(len, ranges.values()), *planes.shape[1:])
            axes = [*ranges, "Y", "X"]
            if values.shape[-1] == 1:
                values = values[..., 0]
            else:
                # Each channel is then a colour image of its own, and is stored blue first.
                values, axes = values[..., ::-1], ["view" if a == "C" else a for a in axes] + ["S"]
            yield from _split(_numbered(source, number, len(scenes)), values, axes, sizes)


def _read_lif(source: Path) -> Iterator[Series]:
    import liffile

    with liffile.LifFile(source) as file:
        for number, image in enumerate(file.images):
            places = {a: image.coords[a] for a in "XYZ" if len(image.coords.get(a, ())) > 1}
            sizes = {axis: 1e6 * abs(float(at[1] - at[0])) for axis, at in places.items()}
            name = _numbered(source, number, len(file.images))
            yield from _split(name, image.asarray(), image.dims, sizes)


class _ArraysOnly(pickle.Unpickler):
    """A pickle runs whatever it names, so it gets only what builds NumPy's values."""

    def find_class(self, module: str, name: str) -> Any:
        rebuild_array: Any = np.empty(0).__reduce__()[0]
        allowed = {
            "numpy.ndarray": np.ndarray,
            "numpy.dtype": np.dtype,
            "numpy.core.multiarray._reconstruct": rebuild_array,
            "numpy.core.multiarray.scalar": np.float32(0).__reduce__()[0],
        }
        full_name = f"{module.replace('._core', '.core')}.{name}"
        if full_name not in allowed:
            raise pickle.UnpicklingError(f"it holds a {full_name}, which is never loaded")
        return allowed[full_name]


def _read_cellpose(source: Path) -> Iterator[Series]:
    with source.open("rb") as file:
        is_old = np.lib.format.read_magic(file) == (1, 0)
        (np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0)(
            file
        )
        masks = np.squeeze(_ArraysOnly(file).load().item()["masks"])
    if masks.dtype.kind not in "ui" or masks.ndim not in (2, 3):
        raise DataError(f"{source} has no label image: save the masks again in Cellpose.")
    values = masks.astype(np.int32) if masks.dtype.itemsize > 4 else masks  # OME has no more.
    yield Series(source.name[: -len("_seg.npy")] + "_masks", values, "ZYX"[-masks.ndim :], {})


def read_series(source: Path) -> Iterator[Series]:
    readers = {".nd2": _read_nd2, ".czi": _read_czi, ".lif": _read_lif, "_seg.npy": _read_cellpose}
    for ending, read in readers.items():
        if source.name.lower().endswith(ending):
            return read(source)
    raise DataError(f"{source} is not, and holds no, ND2, CZI, LIF or _seg.npy: name such files.")
