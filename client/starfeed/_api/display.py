"""How a batch and a feed show themselves in Jupyter."""

import base64
import html
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_SAMPLES = 4
_SIDE = 160
_IGNORED = (0.27, 0.35, 0.55)
_HUES = 2 * np.pi * np.arange(3) / 3


def table(rows: Mapping[str, object]) -> str:
    cells = (map(html.escape, (name, str(value))) for name, value in rows.items())
    lines = (f"<tr><th>{name}</th><td>{value}</td></tr>" for name, value in cells)
    return f"<table>{''.join(lines)}</table>"


def data_url(colours: NDArray[Any], kind: str, **options: Any) -> str:
    """From [y][x][red, green, blue], each from 0 to 1. `options` are Pillow's for that format."""
    from PIL import Image

    picture = Image.fromarray((255 * colours.clip(0, 1)).astype("u1"))
    picture.save(file := io.BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def image_colours(plane: NDArray[Any]) -> NDArray[Any]:
    """From [y][x][channel]: one channel is grey, and two are magenta and green."""
    low, high = np.percentile(plane, [0.5, 99.8])
    shown = [0, 0, 0] if plane.shape[-1] == 1 else [0, 1, 2 % plane.shape[-1]]
    return np.asarray(np.clip((plane[..., shown] - low) / max(high - low, 1e-9), 0, 1))


def outline_pixels(labels: NDArray[Any], is_thick: bool) -> NDArray[np.bool_]:
    """Thick ones also have the pixels around an object."""
    around = np.pad(labels, 1, "edge")
    neighbours = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    return np.asarray(np.not_equal(neighbours, labels).any(axis=0) & (is_thick | (labels > 0)))


def _colours(name: str, plane: NDArray[Any]) -> Any:
    """From [y][x][channel]."""
    if plane.dtype.kind != "f":
        is_ignored = plane == 255 if plane.dtype == np.uint8 else plane < 0
        by_number = 0.6 + 0.4 * np.cos(2.4 * (plane.astype(np.int64) % 1009) + _HUES)
        return np.where(is_ignored, _IGNORED, by_number * (plane > 0))
    plane = np.nan_to_num(plane.astype(np.float32))
    if name in ("flows", "hv"):  # The hue is the direction.
        vector = plane[..., -1:] + 1j * plane[..., -2:-1]
        return np.abs(vector) * (1 + np.cos(np.angle(vector) - _HUES)) / 2
    if name == "image":
        return image_colours(plane)
    first = plane[..., :1]
    return np.where(first < 0, _IGNORED, first / max(first.max(), 1))


def pictures(arrays: Mapping[str, NDArray[Any]]) -> str:
    """A row for each array: the first samples, and of a volume its middle plane."""
    axes, rows = arrays["image"].ndim, []
    for name, array in arrays.items():
        cells = []
        for sample in (array if array.ndim == axes else array[..., None])[:_MOST_SAMPLES]:
            plane = sample[len(sample) // 2] if sample.ndim == 4 else sample
            step = -(-max(plane.shape[:2]) // (2 * _SIDE))
            url = data_url(_colours(name, plane[::step, ::step]), "png")
            cells.append(f'<td><img width="{_SIDE}" alt="" src="{url}"></td>')
        title = f"{html.escape(name)}<br>{array.shape}<br>{array.dtype}"
        rows.append(f"<tr><th>{title}</th>{''.join(cells)}</tr>")
    return f"<table>{''.join(rows)}</table>"
