"""Arranges a microscope file's planes as images that an OME-TIFF can hold."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_AXES = "TZCYXS"

Place = tuple[int, ...]


class Series(NamedTuple):
    name: str
    values: NDArray[Any]
    axes: str
    pixel_size: Mapping[str, float]  # In micrometres, by axis.
    note: str = ""


class Unreadable(NamedTuple):
    """It does not keep the file's other series from being converted."""

    name: str
    reason: str


def numbered(name: str, number: int, count: int) -> str:
    return f"{name}{'-' if '_series' in name else '_series'}{number}" if count > 1 else name


def split(
    name: str, values: NDArray[Any], axes: Sequence[str], pixel_size: Mapping[str, float]
) -> Iterator[Series]:
    """One for each place along the axes that an image does not have, such as stage positions."""
    known = tuple(_AXES.replace("C", "") if "S" in axes else _AXES)  # Colours are the channels.
    others = [axis for axis in axes if axis not in known]
    kept = [axis for axis in known if axis in axes]
    values = values.transpose([list(axes).index(axis) for axis in others + kept])
    places = list(np.ndindex(values.shape[: len(others)]))
    for number, place in enumerate(places):
        yield Series(numbered(name, number, len(places)), values[place], "".join(kept), pixel_size)


def _steps(places: Sequence[Place]) -> list[list[int]]:
    return [sorted(set(along)) for along in zip(*places, strict=True)]


def first_missing(places: Sequence[Place]) -> Place | None:
    present = set(places)
    return next((each for each in itertools.product(*_steps(places)) if each not in present), None)


def without_unfinished_time(places: Sequence[Place], axes: Sequence[str]) -> Sequence[Place]:
    """An acquisition that was stopped ends within its last time point."""
    if "T" not in axes or first_missing(places) is None:
        return places
    time = axes.index("T")
    last = max(place[time] for place in places)
    earlier = [place for place in places if place[time] < last]
    return earlier if earlier and first_missing(earlier) is None else places


def from_planes(
    name: str,
    places: Sequence[Place],
    axes: Sequence[str],
    read: Callable[[Place], NDArray[Any]],
    plane_axes: Sequence[str],
    pixel_size: Mapping[str, float],
) -> Iterator[Series]:
    """Stacks the planes that the file has, at `places` along `axes`, and makes up no other."""
    kept = without_unfinished_time(places, axes)
    note = "without the last time point, which is unfinished" if len(kept) < len(places) else ""
    if missing := first_missing(kept):
        raise ValueError(f"it lacks the plane {dict(zip(axes, missing, strict=True))}")
    steps = dict(zip(axes, _steps(kept), strict=True))
    if len(gaps := set(np.diff(steps.get("Z", [])).tolist())) > 1:
        raise ValueError(f"it lacks planes between those at Z = {steps['Z']}")
    pixel_size = {**pixel_size, "Z": pixel_size.get("Z", 0) * max(gaps, default=1)}
    lengths = {axis: len(along) for axis, along in steps.items() if len(along) > 1}
    planes = np.stack([read(place) for place in sorted(kept)])
    values = planes.reshape(*lengths.values(), *planes.shape[1:])
    for series in split(name, values, [*lengths, *plane_axes], pixel_size):
        yield series._replace(note=note)
