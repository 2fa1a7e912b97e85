"""The images on which a model does worst, and the page that shows them."""

import base64
import io
import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed._rpc.image_call import WholeImage
from starfeed.stardist._matching import Matches

_KEPT = 12
_SIDE = 640
_LISTED = 12
# Okabe and Ito's colours, which the colour-blind can tell apart. A later one lies on top.
_COLOURS = {"found": (0, 158, 115), "invented": (86, 180, 233), "missed": (255, 110, 0)}
_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; margin: 2em; color: #222 }
img { max-width: 49%; margin-right: 0.5% }
h2 { overflow-wrap: anywhere; margin-bottom: 0 }
td, th { padding: 0 1em 0 0; text-align: left }
"""


class Example(NamedTuple):
    row: Mapping[str, Any]
    notes: list[str]
    pictures: list[bytes]
    """JPEGs: the image, and the same with outlines."""


def _badness(row: Mapping[str, Any]) -> tuple[float, int]:
    return 1 - row["f1"], row["fp"] + row["fn"]


def _jpeg(pixels: NDArray[np.uint8]) -> bytes:
    from PIL import Image

    Image.fromarray(pixels).save(out := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return out.getvalue()


def _draw(
    image: NDArray[Any], mask: NDArray[Any], objects: Mapping[str, NDArray[Any]]
) -> list[bytes]:
    from PIL import Image
    from skimage.segmentation import find_boundaries

    shape = [max(round(side * _SIDE / max(mask.shape)), 1) for side in mask.shape]
    nearest = np.ix_(
        *(
            ((np.arange(new) + 0.5) * old / new).astype(int)
            for new, old in zip(shape, mask.shape, strict=True)
        )
    )
    channels = image.reshape(*mask.shape, -1)
    tints = {1: [0, 0, 0], 2: [0, 1, 0]}.get(channels.shape[-1], [0, 1, 2])
    low, high = np.percentile(channels[nearest], [0.5, 99.8])
    levels = np.clip((channels[..., tints] - low) / (high - low or 1), 0, 1) * 255
    plain = np.array(Image.fromarray(levels.astype(np.uint8)).resize((shape[1], shape[0])))
    drawn = plain.copy()
    ignored = mask[nearest] < 0
    drawn[ignored] = drawn[ignored] // 2 + np.array([35, 45, 70], np.uint8)
    for kind, labels in objects.items():
        drawn[find_boundaries(labels[nearest], mode="inner" if kind == "found" else "thick")] = (
            _COLOURS[kind]
        )
    return [_jpeg(plain), _jpeg(drawn)]


def _places(labels: NDArray[Any], origin: Sequence[int], with_ids: bool) -> str:
    """Of the largest objects."""
    inside = np.nonzero(labels)
    ids, codes, areas = np.unique(labels[inside], return_inverse=True, return_counts=True)
    centres = [
        np.bincount(codes, along) / areas + at for along, at in zip(inside, origin, strict=True)
    ][::-1]
    parts = [
        f"id {ids[i]} " * with_ids
        + "at "
        + ", ".join(f"{axis} {own[i]:.0f}" for axis, own in zip("xyz", centres, strict=False))
        for i in np.argsort(-areas, kind="stable")[:_LISTED]
    ]
    return "; ".join(parts + [f"and {len(ids) - _LISTED} smaller ones"] * (len(ids) > _LISTED))


class WorstImages:
    """Keeps only pictures, and only of the worst so far."""

    def __init__(self) -> None:
        self.examples: list[Example] = []

    def add(
        self, row: Mapping[str, Any], whole: WholeImage, labels: NDArray[Any], matches: Matches
    ) -> None:
        image, mask = whole.image, whole.mask
        is_full = len(self.examples) == _KEPT
        if not row["fp"] + row["fn"] or (
            is_full and _badness(row) <= _badness(self.examples[-1].row)
        ):
            return
        hit_ids = {true_id for true_id, _ in matches.hits.values()}
        chosen = {
            "found": (labels, list(matches.hits)),
            "invented": (labels, list(set(matches.predicted) - matches.hits.keys())),
            "missed": (mask, list(set(matches.true) - hit_ids)),
        }
        objects = {kind: np.where(np.isin(own, ids), own, 0) for kind, (own, ids) in chosen.items()}
        notes = [
            f"{kind.capitalize()}: {_places(objects[kind], whole.origin, kind == 'missed')}."
            for kind in ("missed", "invented")
            if chosen[kind][1]
        ]
        if any(whole.origin):
            corner = zip("xyz", reversed(whole.origin), strict=False)
            notes.append(f"This part starts at {', '.join(f'{axis} {at}' for axis, at in corner)}.")
        if mask.ndim == 3:
            z = int(np.count_nonzero(objects["missed"] | objects["invented"], (1, 2)).argmax())
            image, mask, objects = (
                image[z],
                mask[z],
                {kind: own[z] for kind, own in objects.items()},
            )
            notes.append(f"The pictures show z {whole.origin[0] + z}, which has the most errors.")
        self.examples.append(Example(row, notes, _draw(image, mask, objects)))
        self.examples.sort(key=lambda example: _badness(example.row), reverse=True)
        del self.examples[_KEPT:]


def _add(parent: ET.Element, tag: str, text: str | None = None, **attributes: str) -> ET.Element:
    element = ET.SubElement(parent, tag, attributes)
    element.text = text
    return element


def _add_table(body: ET.Element, title: str, rows: Sequence[Mapping[str, Any]]) -> None:
    names = {
        "name": "name" if "class" in rows[0] else "image",
        "frame": "frame",
        "class": "class",
        "f1": "F1",
    }
    names |= {"tp": "found", "fn": "missed", "fp": "invented"}
    keys = [key for key in names if key in rows[0]]
    _add(body, "h2", title)
    heading = _add(table := _add(body, "table"), "tr")
    for key in keys:
        _add(heading, "th", names[key])
    for row in rows:
        line = _add(table, "tr")
        for key in keys:
            _add(line, "td", f"{row[key]:.3f}" if key == "f1" else str(row[key]))


def error_page(
    summary: str,
    examples: Sequence[Example],
    by_image: Sequence[Mapping[str, Any]],
    by_class: Sequence[Mapping[str, Any]],
) -> bytes:
    html = ET.Element("html", lang="en")
    head, body = _add(html, "head"), _add(html, "body")
    _add(head, "meta", charset="utf-8")
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    _add(head, "meta", content=policy).set("http-equiv", "Content-Security-Policy")
    _add(head, "title", "Starfeed: the model's errors")
    _add(head, "style", _STYLE)
    _add(body, "h1", "The model's errors")
    for line in summary.splitlines():
        _add(body, "p", line)
    _add(
        body,
        "p",
        "The worst images come first. An invented object that looks real is a missing label, and a "
        "missed one on empty ground is a wrong label. Places are in pixels, after any resampling.",
    )
    key = _add(body, "p")
    for kind, colour in reversed(_COLOURS.items()):
        _add(key, "b", f"\u25a0 {kind} ", style=f"color: rgb{colour}")
    has_frames = any(row["frame"] for row in by_image)
    for row, notes, pictures in examples:
        _add(body, "h2", row["name"] + f", frame {row['frame']}" * has_frames)
        _add(body, "p", "F1 {f1:.3f}: {tp} found, {fn} missed, {fp} invented".format_map(row))
        for picture in pictures:
            source = "data:image/jpeg;base64," + base64.b64encode(picture).decode()
            _add(body, "img", src=source, alt=row["name"])
        for note in notes:
            _add(body, "p", note)
    if by_class:
        _add_table(body, "By class", by_class)
    _add_table(body, "By image", sorted(by_image, key=_badness, reverse=True))
    return b"<!DOCTYPE html>" + ET.tostring(html, "unicode", "html").encode(
        errors="backslashreplace"
    )
