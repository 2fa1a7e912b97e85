"""index.html, and its picture of each image with the outlines."""

import os
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import quote

import numpy as np

from starfeed._api.display import image_colours, outline_pixels
from starfeed._results.found import Found

_SIDE = 1024
_ROWS_AT_ONCE = 256
# Okabe and Ito's, which the colour-blind can tell apart.
_COLOURS = [(240, 228, 66), (86, 180, 233), (213, 94, 0), (0, 158, 115), (204, 121, 167)]
_PAGE = Template("""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src 'self' file:; style-src 'unsafe-inline'">
<title>Starfeed: the objects that were found</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; margin: 2em; color: #222 }
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(420px, 1fr)); gap: 1.5em }
figure { margin: 0 }
img { width: 100% }
figcaption, li { overflow-wrap: anywhere }
</style>
<h1>$summary</h1>
<p>The images on which the model is least sure come first. Correct the outlines of one or two of
them in QuPath or Fiji, save them beside their images, and run <code>starfeed train</code>.
The measurements are in <a href="objects.csv">objects.csv</a> and
<a href="images.csv">images.csv</a>.</p>
<p>$classes</p>
$failed
<main>$figures</main>
</html>""")


def _colour(kind: int) -> tuple[int, int, int]:
    return _COLOURS[max(kind - 1, 0) % len(_COLOURS)]


def write_overlay(file: Path, found: Found) -> None:
    """Of a stack, it shows the frame with the most objects, and of a volume the middle plane."""
    from PIL import Image

    *_, frame, result = max(found.frames(), key=lambda each: len(each[-1].objects.pieces))
    *depth, height, width = frame.shape
    plane = [slice(side // 2, side // 2 + 1) for side in depth]
    step = -(-max(height, width) // (2 * _SIDE))
    images, masks = [], []
    for top in range(0, height, rows := -(-_ROWS_AT_ONCE // step) * step):
        box = (*plane, slice(top, min(top + rows, height)), slice(0, width))
        images.append(frame.read(box).reshape(-1, width, frame.channels)[::step, ::step].copy())
        masks.append(result.objects.labels(box).reshape(-1, width)[::step, ::step].copy())
    zoom = max(_SIDE // max(height, width), 1)
    colours = (255 * image_colours(np.concatenate(images))).astype(np.uint8)
    colours, labels = (a.repeat(zoom, 0).repeat(zoom, 1) for a in (colours, np.concatenate(masks)))
    by_label = np.array([_colour(0), *(_colour(each.kind) for each in result.objects.pieces)])
    ys, xs = np.nonzero(outline_pixels(labels, is_thick=False))
    for up, left in np.ndindex(2, 2):  # Thinner lines vanish where the page shrinks the picture.
        colours[np.maximum(ys - up, 0), np.maximum(xs - left, 0)] = by_label[labels[ys, xs]]
    Image.fromarray(colours).save(file, "jpeg", quality=85, subsampling=0)


def _figure(row: Mapping[str, Any]) -> str:
    url, name = quote(os.fsencode(row["overlay"])), escape(row["image"])
    return (
        f'<figure><a href="{url}"><img loading="lazy" src="{url}" alt="{name}"></a><figcaption>'
        f"<b>{name}</b><br>objects: {row['objects']}, confidence: {row['confidence']:.2f}"
        "</figcaption></figure>\n"
    )


def write_page(file: Path, rows: Sequence[Mapping[str, Any]], class_names: Sequence[str]) -> None:
    done = sorted((row for row in rows if "overlay" in row), key=lambda row: row["confidence"])
    failed = "".join(f"<li>{escape(row['error'])}</li>" for row in rows if "error" in row)
    classes = (
        f'<b style="color: rgb{_colour(kind)}">&#9632;</b> {escape(name)}'
        for kind, name in enumerate(class_names, 1)
    )
    page = _PAGE.substitute(
        summary=f"Images: {len(done)}, objects: {sum(row['objects'] for row in done)}",
        classes=" ".join(classes),
        failed=f"<h2>Errors</h2><ul>{failed}</ul>" if failed else "",
        figures="".join(map(_figure, done)),
    )
    file.write_text(page, encoding="utf-8", errors="backslashreplace")
