"""Prints results. A ratio is always of two figures from the same round."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

Result = dict[str, Any]
"""One line of the results' file."""
Average = Callable[[list[float]], float]

THIS_CHECKOUT = "this"


def _summary(values: list[float], average: Average) -> str:
    if not values:
        return ""
    middle, least, most = (
        f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        for value in (average(values), min(values), max(values))
    )
    return middle if least == most else f"{middle} ({least} to {most})"


def _ratios(above: dict[int, float], below: dict[int, float]) -> list[float]:
    return [value / below[number] for number, value in above.items() if below.get(number)]


def print_table(results: list[Result], reference: str | None, average: Average) -> None:
    """A row for each figure of each way. Empty columns are left out."""
    here: dict[tuple[str | None, str], dict[int, float]] = defaultdict(dict)
    beside: dict[tuple[str | None, str], dict[int, float]] = defaultdict(dict)
    for result in results:
        side = here if result["checkout"] == THIS_CHECKOUT else beside
        for unit, value in result["figures"].items():
            side[result["way"], unit][result["round"]] = value
    rows = [["", "", average.__name__, f"over {reference}", "other checkout", "this over other"]]
    for (way, unit), values in here.items():
        columns = [
            list(values.values()),
            _ratios(values, here.get((reference, unit), {})) if way != reference else [],
            list(beside[way, unit].values()),
            _ratios(values, beside[way, unit]),
        ]
        rows.append([str(way), unit, *(_summary(column, average) for column in columns)])
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in filled]
    for row in zip(*padded, strict=True):
        print("  " + "   ".join(row).rstrip(), flush=True)
