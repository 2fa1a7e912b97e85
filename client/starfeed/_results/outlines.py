"""The objects' outlines, for QuPath and for Fiji. Both fill them to exactly the masks' pixels."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import roifile
from numpy.typing import NDArray

from starfeed._results.found import GUESS_MARK, Found
from starfeed.decode import Objects

LONGEST_SIDE_FOR_FIJI = 32767
_MOVE, _LINE, _CLOSE = 0, 1, 4

Ring = NDArray[np.int64]


class _Outline(NamedTuple):
    label: int
    time: int
    plane: int
    class_name: str
    rings: list[Ring]
    """X and Y, from the image's upper left corner."""


def _outlines(found: Found) -> Iterator[_Outline]:
    one = np.ones(1)
    for time, plane, _, result in found.frames():
        for label, piece in enumerate(result.objects.pieces, 1):
            name = found.class_names[piece.kind - 1] if piece.kind else ""
            first = piece.corner[0] if found.is_volume else plane
            for z, mask in enumerate(piece.mask.reshape(-1, *piece.shape[-2:]), first):
                alone: Any = mask, one, one, one
                rings = [ring + piece.corner[-2:] + 0.5 for ring in Objects(*alone).outlines[0]]
                if rings:
                    yield _Outline(label, time, z, name, [r[:, ::-1].astype(int) for r in rings])


def _area(ring: Ring) -> float:
    """Below 0 for a hole."""
    x, y = ring.T
    return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def _polygons(rings: list[Ring]) -> list[list[Ring]]:
    """Each is an outer ring and its holes. A hole belongs to the smallest that lies around it."""
    if len(rings) == 1:
        return [rings]
    polygons = [[ring] for ring in sorted(rings, key=_area) if _area(ring) > 0]
    for hole in (ring for ring in rings if _area(ring) < 0):
        x, y = min(hole.tolist()) + np.array(0.5)  # The centre of one of its pixels.
        for polygon in polygons:
            xs, ys = polygon[0].T
            if np.sum((xs < x) & ((ys < y) != (np.roll(ys, -1) < y))) % 2:
                polygon.append(hole)
                break
    return polygons


def _feature(outline: _Outline, is_volume: bool) -> dict[str, Any]:
    polygons = [
        [[*ring.tolist(), ring[0].tolist()] for ring in each] for each in _polygons(outline.rings)
    ]
    geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": polygons}
    if len(polygons) == 1:
        geometry = {"type": "Polygon", "coordinates": polygons[0]}
    if outline.plane or outline.time:
        geometry["plane"] = {"c": -1, "z": outline.plane, "t": outline.time}
    # QuPath lets its user edit annotations, and not detections.
    properties: dict[str, Any] = {"objectType": "annotation"}
    if outline.class_name:
        properties["classification"] = {"name": outline.class_name}
    if is_volume:  # The name joins an object's planes.
        properties["name"] = f"object {outline.label}"
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def write_geojson(file: Path, found: Found) -> None:
    with open(file, "w", encoding="ascii") as out:
        out.write(f'{{"type": "FeatureCollection", "note": "{GUESS_MARK}", "features": [')
        for number, outline in enumerate(_outlines(found)):
            feature = json.dumps(_feature(outline, found.is_volume), separators=(",", ":"))
            out.write(f"{',' * (number > 0)}\n{feature}")
        out.write("\n]}\n")


def _roi(outline: _Outline) -> Any:
    roi = roifile.ImagejRoi.frompoints(np.concatenate(outline.rings).astype(np.int32))
    roi.roitype, roi.right, roi.bottom = roifile.ROI_TYPE.POLYGON, roi.right - 1, roi.bottom - 1
    if len(outline.rings) > 1:
        path: list[int] = []
        for ring in outline.rings:
            kinds = [_MOVE, *[_LINE] * (len(ring) - 1)]
            path += [*np.column_stack([kinds, ring]).flat, _CLOSE]
        roi.roitype, roi.integer_coordinates, roi.n_coordinates = roifile.ROI_TYPE.RECT, None, 0
        roi.multi_coordinates, roi.shape_roi_size = np.array(path, np.float32), len(path)
    return roi


def write_rois(file: Path, found: Found) -> None:
    times, planes, *_ = found.stack.shape
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{GUESS_MARK}.txt", "Correct these in Fiji, and save them from there.\n")
        for number, outline in enumerate(_outlines(found)):
            roi = _roi(outline)
            # A name of this form, which is the ROI Manager's own, is not taken for a class.
            place = f"{roi.top:04}-{roi.left:04}"
            if times > 1 or planes > 1:
                roi.c_position, roi.z_position, roi.t_position = (
                    0,
                    outline.plane + 1,
                    outline.time + 1,
                )
                place = f"{outline.time * planes + outline.plane + 1:04}-{place}"
            roi.name = f"object {outline.label}" if found.is_volume else outline.class_name or place
            archive.writestr(f"{place}-{number // 1000}-{number % 1000}.roi", roi.tobytes())
