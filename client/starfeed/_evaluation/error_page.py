"""The images on which a model does worst, and the page that shows them."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from string import Template
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed._api.display import data_url, image_colours, outline_pixels
from starfeed._api.feed import WholeImage
from starfeed._evaluation.matching import Matches

_KEPT = 12
_SIDE = 640
_LISTED = 12
_KINDS = {"tp": "true positives", "fp": "false positives", "fn": "false negatives"}
# Okabe and Ito's colours, which the colour-blind can tell apart. A later one lies on top.
_COLOURS = {"tp": (0, 158, 115), "fp": (86, 180, 233), "fn": (255, 110, 0)}
_COLUMNS = {key: key for key in ("name", "frame", "class", "dataset")} | {"f1": "F1"} | _KINDS
_PAGE = Template("""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Starfeed: the model's errors</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; margin: 2em; color: #222 }
img { max-width: 49%; margin-right: 0.5% }
h2 { overflow-wrap: anywhere; margin-bottom: 0 }
td, th { padding: 0 1em 0 0; text-align: left }
</style>
<h1>The model's errors</h1>
$summary
<p>The worst images come first. A false positive that looks real is a missing label, and a false
negative on empty ground is a wrong label. Places are in pixels, after any resampling.</p>
<p><b style="color: rgb$fn">&#9632; false negatives</b> <b style="color: rgb$fp">&#9632; false
positives</b> <b style="color: rgb$tp">&#9632; true positives</b></p>
$examples
$tables
</html>""")


class Example(NamedTuple):
    row: Mapping[str, Any]
    notes: list[str]
    pictures: list[str]
    """As URLs: the image, and the same with outlines."""


def _badness(row: Mapping[str, Any]) -> tuple[float, int]:
    return 1 - row["f1"], row["fp"] + row["fn"]


def _draw(
    image: NDArray[Any], mask: NDArray[Any], objects: Mapping[str, NDArray[Any]]
) -> list[str]:
    from PIL import Image

    shape = [max(round(side * _SIDE / max(mask.shape)), 1) for side in mask.shape]
    sides = zip(shape, mask.shape, strict=True)
    nearest = np.ix_(*(((np.arange(new) + 0.5) * old / new).astype(int) for new, old in sides))
    levels = (255 * image_colours(image.reshape(*mask.shape, -1))).astype(np.uint8)
    plain = np.array(Image.fromarray(levels).resize((shape[1], shape[0])))
    drawn = plain.copy()
    ignored = mask[nearest] < 0
    drawn[ignored] = drawn[ignored] // 2 + np.array([35, 45, 70], np.uint8)
    for kind, labels in objects.items():
        drawn[outline_pixels(labels[nearest], kind != "tp")] = _COLOURS[kind]
    return [data_url(each / 255, "jpeg", quality=85, subsampling=0) for each in (plain, drawn)]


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
        + ", ".join(f"{axis} {at[i]:.0f}" for axis, at in zip("xyz", centres, strict=False))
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
        is_better = len(self.examples) == _KEPT and _badness(row) <= _badness(self.examples[-1].row)
        if row["fp"] + row["fn"] == 0 or is_better:
            return
        hit_ids = {true_id for true_id, _ in matches.hits.values()}
        chosen = {
            "tp": (labels, list(matches.hits)),
            "fp": (labels, list(set(matches.predicted) - matches.hits.keys())),
            "fn": (mask, list(set(matches.true) - hit_ids)),
        }
        objects = {kind: every * np.isin(every, ids) for kind, (every, ids) in chosen.items()}
        notes = [
            f"{_KINDS[kind].capitalize()}: {_places(objects[kind], whole.origin, kind == 'fn')}."
            for kind in ("fn", "fp")
            if chosen[kind][1]
        ]
        if any(whole.origin):
            corner = zip("xyz", reversed(whole.origin), strict=False)
            notes.append(f"This part starts at {', '.join(f'{axis} {at}' for axis, at in corner)}.")
        if mask.ndim == 3:
            z = int(((objects["fn"] > 0) | (objects["fp"] > 0)).sum((1, 2)).argmax())
            image, mask = image[z], mask[z]
            objects = {kind: volume[z] for kind, volume in objects.items()}
            notes.append(f"The pictures show z {whole.origin[0] + z}, which has the most errors.")
        self.examples.append(Example(row, notes, _draw(image, mask, objects)))
        self.examples.sort(key=lambda example: _badness(example.row), reverse=True)
        del self.examples[_KEPT:]


def _tags(tag: str, texts: Iterable[object]) -> str:
    return "".join(f"<{tag}>{escape(str(text))}</{tag}>" for text in texts)


def _example(example: Example, has_frames: bool) -> str:
    row, notes, pictures = example
    counts = ", ".join(f"{words}: {row[kind]}" for kind, words in _KINDS.items())
    return (
        _tags("h2", [row["name"] + f", frame {row['frame']}" * has_frames])
        + _tags("p", [f"F1: {row['f1']:.3f}, {counts}"])
        + "".join(f'<img src="{url}" alt="{escape(row["name"])}">' for url in pictures)
        + _tags("p", notes)
    )


def _table(title: str, rows: Sequence[Mapping[str, Any]]) -> str:
    keys = [key for key in _COLUMNS if key in rows[0]]
    cells = ([f"{row[k]:.3f}" if k == "f1" else row.get(k, "") for k in keys] for row in rows)
    lines = [_tags("th", map(_COLUMNS.get, keys)), *(_tags("td", each) for each in cells)]
    return f"<h2>{title}</h2><table><tr>{'<tr>'.join(lines)}</table>"


def error_page(
    summary: str,
    examples: Sequence[Example],
    by_image: Sequence[Mapping[str, Any]],
    by_class: Sequence[Mapping[str, Any]],
    by_dataset: Sequence[Mapping[str, Any]],
) -> bytes:
    has_frames = any(row["frame"] for row in by_image)
    worst_first = sorted(by_image, key=_badness, reverse=True)
    tables = {"By class": by_class, "By source": by_dataset, "By image": worst_first}
    return _PAGE.substitute(
        _COLOURS,
        summary=_tags("p", summary.splitlines()),
        examples="".join(_example(each, has_frames) for each in examples),
        tables="".join(_table(title, rows) for title, rows in tables.items() if rows),
    ).encode(errors="backslashreplace")
