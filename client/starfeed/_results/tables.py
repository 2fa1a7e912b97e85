"""The rows of objects.csv and images.csv."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from starfeed._results.found import Found

Row = dict[str, Any]

OBJECT_COLUMNS = ["image", "time", "z", "y", "x", "label", "class", "pixels"]
OBJECT_COLUMNS += ["area_um2", "volume_um3", "score"]
IMAGE_COLUMNS = "image", "objects", "confidence", "diameter", "frames", "file", "error"


def object_rows(name: str, found: Found) -> Iterator[Row]:
    for (time, plane, frame, result), scales in zip(
        found.frames(), found.stack.scales, strict=True
    ):
        for label, piece in enumerate(result.objects.pieces, 1):
            z, y, x = [plane, *piece.pixels.mean(0).round(2).tolist()][-3:]
            row = {"image": name, "time": time, "z": z, "y": y, "x": x, "label": label}
            row |= {"pixels": piece.size, "score": round(piece.score, 3)}
            if piece.kind:
                row["class"] = found.class_names[piece.kind - 1]
            if frame.pixel_size:
                size = float(f"{piece.size * math.prod(frame.pixel_size):.6g}")
                row["volume_um3" if found.is_volume else "area_um2"] = size
            means = frame.read(piece.box)[piece.mask].mean(0, np.float64) * scales[:, 1]
            yield row | {f"mean_{i}": float(f"{v:.6g}") for i, v in enumerate(means + scales[:, 0])}


def image_row(found: Found) -> Row:
    diameters = [each.diameter for each in found.results if each.diameter]
    return {
        "objects": sum(len(each.objects.pieces) for each in found.results),
        "confidence": round(float(np.mean([each.confidence for each in found.results])), 3),
        "diameter": round(float(np.median(diameters)), 1) if diameters else "",
        "frames": len(found.results),
        "channels": found.stack.frames[0].channels,
    }


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def write_table(file: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    # Excel needs the byte order mark to read it as UTF-8.
    with open(file, "w", encoding="utf-8-sig", errors="backslashreplace", newline="") as out:
        csv.writer(out).writerow(columns)
        # With the quotes, it does not split a name at a semicolon either.
        writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_as_text(row.get(key, "")) for key in columns] for row in rows)
