"""The planted faults that `starfeed check` names, and the untouched pairs that it doubts.

A quarter of the pairs have a fault at a time, until each kind has been planted `--rounds` times.
"""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.bad_labels import OF_ONE, OF_TWO, Pair, Random, check_pairs, swapped
from benchmarks.harness import Bench, data, options

OPTIONS = [
    options.data("has images/ and masks/"),
    options.rounds(5, "faults of each kind"),
    options.number("--seed", 0, "of the faults", least=0),
]


def plant(kinds: list[Any], pairs: list[Pair], random: Random) -> set[int]:
    """Takes kinds from the list until a quarter of the pairs have one. Returns those pairs."""
    free = list(random.permutation(len(pairs)))
    planted: set[int] = set()
    while kinds and len(planted) < len(pairs) / 4 and len(free) > 1:
        kind = kinds.pop()
        shapes = [pairs[number]["mask"].shape for number in free]
        if kind is swapped:  # Masks of other sizes would be refused anyway.
            common = next((shape for shape in shapes if shapes.count(shape) > 1), shapes[0])
            free.sort(key=lambda number: pairs[number]["mask"].shape != common)
        touched = [free.pop(0) for _ in range(2 if kind in OF_TWO else 1)]
        kind(pairs[touched[0]], random, *(pairs[number] for number in touched[1:]))
        planted.update(touched)
    return planted


def rows_of(pairs: list[Pair], scratch: Path) -> Any:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        return check_pairs(Path(folder), pairs)["data"]["files"]


def count(folder: Path, rounds: int, seed: int, scratch: Path) -> dict[str, float]:
    originals = [
        {"image": image[..., :3] if image.ndim > mask.ndim else image, "mask": mask.astype("i4")}
        for image, mask in zip(*data.read_pairs(folder), strict=True)
    ]
    if len(originals) < 2:
        raise ValueError(f"{folder} has one pair, but some faults need two")
    # A pair that is named without any planted fault does not count as found for being named again.
    before = [set(row["faults"]) for row in rows_of(originals, scratch)]
    kinds, random = [*OF_ONE, *OF_TWO] * rounds, np.random.default_rng(seed)
    are_named, doubts = [], {}
    while kinds:
        pairs = [dict(pair) for pair in originals]
        planted = plant(kinds, pairs, random)
        for number, row in enumerate(rows_of(pairs, scratch)):
            faults, warnings = row["faults"], row["warnings"]
            if number in planted:
                are_named.append(bool(set(faults) - before[number]) or len(warnings) > len(faults))
            elif warnings:
                doubts[number] = warnings[0]
    for number, warning in sorted(doubts.items()):
        print(f"  {data.names_in(folder)[number]}: {warning}", flush=True)
    return {
        "faulty pairs": len(are_named),
        "faulty pairs named": sum(are_named),
        "untouched pairs": len(originals),
        "untouched pairs named": len(doubts),
    }


def run(bench: Bench) -> None:
    for folder in bench.options.data:
        data.names_in(folder)
        way = partial(count, folder, bench.options.rounds, bench.options.seed, bench.scratch)
        bench.compare(str(folder), partial(dict, check=way), rounds=1)
