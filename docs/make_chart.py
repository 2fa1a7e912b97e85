"""Draws the README's chart from the speed table in performance.md. `./run pictures` runs it."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent
WORKLOADS = {
    "2d": "2D, grid 2",
    "2d-full": "2D, grid 1",
    "3d": "3D",
    "2d-warp": "2D, warped",
    "3d-warp": "3D, warped",
}


WAYS = {
    "Built-in steps, shared memory": "#2a6fb0",
    "Built-in steps, gRPC": "#7fb2de",
    "The notebook's `augmenter=`": "#e0a040",
}


def ratios(page: str, way: str) -> list[str]:
    """The bold figures of its row, in the order of the workloads."""
    (row,) = re.findall(rf"^\| {re.escape(way)} \|.*\*\*.*", page, re.M)
    return re.findall(r"\*\*([\d.]+)\*\*", row)


def main() -> None:
    page = (DOCS / "performance.md").read_text()
    (processor,) = re.findall(r"figures are from two cores of an? (.*?),", page)
    figure = Figure(figsize=(7, 3.9), layout="constrained")
    axes = figure.subplots()
    for i, (way, colour) in enumerate(WAYS.items()):
        values = ratios(page, way)
        places = [row + (i - 1) * 0.28 for row in range(len(values))]
        label = way.replace("`", "")
        bars = axes.barh(places, list(map(float, values)), 0.27, color=colour, label=label)
        axes.bar_label(bars, [f"{value}\N{MULTIPLICATION SIGN}" for value in values], padding=3)
    axes.set_yticks(range(len(WORKLOADS)), WORKLOADS.values())
    axes.invert_yaxis()
    axes.legend(frameon=False, loc="upper right", fontsize=9)
    title = f"Times StarDist's generator, on two cores of an {processor}"
    axes.set_title(title, loc="left", fontsize=11)
    axes.set_xticks([])
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(DOCS / "pictures/speed.png", dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    main()
