"""Reads the formats that only Python has libraries for."""

import collections
import itertools
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from starfeed._base.errors import DataError
from starfeed._data.series import (
    Place,
    Series,
    Unreadable,
    first_missing,
    from_planes,
    numbered,
    split,
    without_unfinished_time,
)

Outcomes = Iterator[Series | Unreadable]


def _attempt(name: str, series: Iterator[Series]) -> Outcomes:
    try:
        yield from series
    except ImportError:
        raise
    except Exception as error:  # Each library has its own.
        yield Unreadable(name, str(error) or type(error).__name__)


def _scene_name(source: Path, number: int, count: int) -> str:
    return source.stem + (f"_series{number}" if count > 1 else "")


def _nd2_pixel_size(file: Any) -> dict[str, float]:
    # It gives 1 for an axis that nobody has calibrated.
    sizes = file.voxel_size()
    if file.is_legacy:
        known = [size != 1 for size in sizes]
    else:
        known = file.metadata.channels[0].volume.axesCalibrated
    return dict(itertools.compress(zip("XYZ", sizes, strict=True), known))


def _nd2_has_frame(file: Any, size: int, number: int) -> bool:
    """The package gives zeros for a frame that was never taken, and has no public way to ask."""
    if file.is_legacy:
        return True
    offset = file._rdr._frame_offsets.get(number)
    return offset is not None and offset < size


def _read_nd2(source: Path) -> Outcomes:
    import nd2

    with nd2.ND2File(source) as file:
        loops = {axis: size for axis, size in file.sizes.items() if axis not in "CYXS"}
        frame = {axis: size for axis, size in file.sizes.items() if axis in "CYXS"}
        numbers = {place: number for number, place in enumerate(np.ndindex(*loops.values()))}
        is_blue_first = "S" in frame and not file.is_legacy

        def read(place: Place) -> Any:
            values = file.read_frame(numbers[place]).reshape(*frame.values())
            return values[..., ::-1] if is_blue_first else values

        axes, size = list(loops), source.stat().st_size
        positions: list[list[Place]] = [[] for _ in range(loops.get("P", 1))]
        for place, number in numbers.items():
            if _nd2_has_frame(file, size, number):
                positions[place[axes.index("P")] if "P" in axes else 0].append(place)
        if not any(positions):
            raise ValueError("it has no frame")
        for number, places in enumerate(positions):
            name = numbered(source.stem, number, len(positions))
            if places:
                series = from_planes(name, places, axes, read, list(frame), _nd2_pixel_size(file))
                yield from _attempt(name, series)


def _czi_pixel_size(file: Any) -> dict[str, float]:
    scaling = file.metadata["ImageDocument"]["Metadata"].get("Scaling") or {}
    distances = (scaling.get("Items") or {}).get("Distance") or []
    return {
        each["@Id"]: 1e6 * float(each.get("Value") or 0)
        for each in ([distances] if isinstance(distances, dict) else distances)
        if each["@Id"] in ("X", "Y", "Z")
    }


def _czi_planes(file: Any, axes: list[str]) -> dict[int | None, dict[Place, str]]:
    """Each scene's, with their pixel types. The file's bounds are those of all scenes together."""
    scenes: dict[int | None, dict[Place, str]] = collections.defaultdict(dict)

    def add(_number: int, block: Any) -> bool:
        at = block.coordinate.to_dict()
        scenes[at.get("S")][tuple(at.get(axis, 0) for axis in axes)] = block.pixelType.name
        return True

    file.enumerate_subblocks(add)
    return scenes


def _czi_scene(
    name: str, file: Any, scene: int | None, axes: list[str], types: Mapping[Place, str]
) -> Iterator[Series]:
    # A pyramid's coarse levels reach beyond the image.
    rectangles = file.scenes_bounding_rectangle_no_pyramid
    rectangle = rectangles.get(scene, file.total_bounding_rectangle_no_pyramid)
    is_colour = "Bgr" in next(iter(types.values()))

    def read(place: Place) -> Any:
        plane = dict(zip(axes, place, strict=True))
        values = file.read(rectangle, plane, scene, pixel_type=types[place])
        return values[..., ::-1] if is_colour else values[..., 0]

    plane_axes = "YXS" if is_colour else "YX"
    yield from from_planes(name, list(types), axes, read, plane_axes, _czi_pixel_size(file))


def _czi_parts(types: dict[Place, str], axes: list[str]) -> list[dict[Place, str]]:
    """The whole scene, or each channel by itself if they differ in their planes or in colour."""
    fit = first_missing(without_unfinished_time(list(types), axes)) is None
    if fit and len({"Bgr" in each for each in types.values()}) == 1:
        return [types]
    channels: dict[int, dict[Place, str]] = collections.defaultdict(dict)
    for place, pixel_type in types.items():
        channels[place[axes.index("C")]][place] = pixel_type
    return [channels[number] for number in sorted(channels)]


def _read_czi(source: Path) -> Outcomes:
    from pylibCZIrw import czi

    with czi.open_czi(str(source)) as file:
        axes = [axis for axis in file.total_bounding_box if axis not in "XY"]
        if not (scenes := _czi_planes(file, axes)):
            raise ValueError("it has no plane")
        for number, scene in enumerate(sorted(scenes, key=lambda each: each or 0)):
            parts = _czi_parts(scenes[scene], axes)
            for part, types in enumerate(parts):
                name = numbered(_scene_name(source, number, len(scenes)), part, len(parts))
                yield from _attempt(name, _czi_scene(name, file, scene, axes, types))


def _lif_image(name: str, image: Any) -> Iterator[Series]:
    """The package puts red first by itself, and refuses an image that is cut short."""
    places = {a: image.coords[a] for a in "XYZ" if len(image.coords.get(a, ())) > 1}
    sizes = {axis: 1e6 * abs(float(at[1] - at[0])) for axis, at in places.items()}
    yield from split(name, image.asarray(), image.dims, sizes)


def _read_lif(source: Path) -> Outcomes:
    import liffile

    with liffile.LifFile(source) as file:
        if not len(file.images):
            raise ValueError("it has no image")
        for number, image in enumerate(file.images):
            name = _scene_name(source, number, len(file.images))
            yield from _attempt(name, _lif_image(name, image))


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
        if np.lib.format.read_magic(file) == (1, 0):
            np.lib.format.read_array_header_1_0(file)
        else:
            np.lib.format.read_array_header_2_0(file)
        masks = np.squeeze(_ArraysOnly(file).load().item()["masks"])
    if masks.dtype.kind not in "ui" or masks.ndim not in (2, 3):
        raise DataError(f"{source} has no label image: save the masks again in Cellpose.")
    values = masks.astype(np.int32) if masks.dtype.itemsize > 4 else masks  # OME has no more.
    yield Series(source.name[: -len("_seg.npy")] + "_masks", values, "ZYX"[-masks.ndim :], {})


def read_series(source: Path) -> Outcomes:
    readers = {".nd2": _read_nd2, ".czi": _read_czi, ".lif": _read_lif, "_seg.npy": _read_cellpose}
    for ending, read in readers.items():
        if source.name.lower().endswith(ending):
            return read(source)
    raise DataError(f"{source} is not, and holds no, ND2, CZI, LIF or _seg.npy: name such files.")
