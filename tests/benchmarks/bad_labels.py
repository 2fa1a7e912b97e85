"""Plants faults in a data set's pairs, and counts the pairs that `starfeed check` names."""

import argparse
import collections
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from support.bad_labels import OF_ONE, OF_TWO, check_pairs, swapped


def read_pairs(folder):
    def read(file):
        return (tifffile.imread if file.suffix == ".tif" else imagecodecs.imread)(file)

    pairs = []
    for file in sorted((folder / "images").glob("[!.]*")):
        image, mask = read(file), read(folder / "masks" / file.name).astype(np.int32)
        pairs.append(
            {
                "name": file.name,
                "image": image[..., :3] if image.ndim > mask.ndim else image,
                "mask": mask,
            }
        )
    return pairs


def plant(kinds, pairs, random):
    """Takes kinds from the list until a quarter of the pairs have one. Returns them by pair."""
    free, planted = list(random.permutation(len(pairs))), {}
    while kinds and len(planted) < len(pairs) / 4 and len(free) > 1:
        kind = kinds.pop()
        shapes = [pairs[number]["mask"].shape for number in free]
        if kind is swapped:  # Masks of other sizes would be refused anyway.
            common = next((shape for shape in shapes if shapes.count(shape) > 1), shapes[0])
            free.sort(key=lambda number: pairs[number]["mask"].shape != common)
        touched = [free.pop(0) for _ in range(2 if kind in OF_TWO else 1)]
        kind(pairs[touched[0]], random, *(pairs[number] for number in touched[1:]))
        planted |= dict.fromkeys(touched, kind.__name__)
    return planted


def rows_of(pairs):
    with tempfile.TemporaryDirectory() as scratch:
        return check_pairs(Path(scratch), pairs)["data"]["files"]


def measure(folder, rounds, seed):
    """Counts pairs: by kind those planted, named, and named with that kind; and the untouched."""
    originals, random = read_pairs(folder), np.random.default_rng(seed)
    # A pair that is named without any planted fault does not count as found for being named again.
    before = [set(row["faults"]) for row in rows_of(originals)]
    kinds, counts, doubted = (
        [*OF_ONE, *OF_TWO] * rounds,
        collections.Counter(),
        collections.Counter(),
    )
    while kinds:
        pairs = [dict(pair) for pair in originals]
        planted = plant(kinds, pairs, random)
        for number, row in enumerate(rows_of(pairs)):
            kind = planted.get(number, "untouched")
            is_new = set(row["faults"]) - before[number] or len(row["warnings"]) > len(
                row["faults"]
            )
            counts[kind, "all"] += 1
            counts[kind, "named"] += bool(is_new if number in planted else row["warnings"])
            counts[kind, "rightly"] += kind in row["faults"]
            if number not in planted and row["warnings"]:
                doubted[pairs[number]["name"], row["warnings"][0]] += 1
    return counts, doubted


def main():
    parser = argparse.ArgumentParser(prog="./run bench-check", description=__doc__)
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="with images/ and masks/"
    )
    parser.add_argument("--rounds", type=int, default=5, help="faults of each kind (default 5)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for folder in arguments.folders:
        counts, doubted = measure(folder, arguments.rounds, arguments.seed)
        kinds = [kind.__name__ for kind in (*OF_ONE, *OF_TWO)]
        named, planted = (sum(counts[kind, key] for kind in kinds) for key in ("named", "all"))
        wrongly, untouched = counts["untouched", "named"], counts["untouched", "all"]
        print(
            f"{folder}: named {named} of {planted} faulty pairs ({named / planted:.1%}), and "
            f"{wrongly} of {untouched} untouched ones ({wrongly / max(untouched, 1):.1%})"
        )
        each = (
            f"{k} {counts[k, 'named']} ({counts[k, 'rightly']}) of {counts[k, 'all']}"
            for k in kinds
        )
        print("  named (as that kind):", ", ".join(each))
        for (name, warning), count in sorted(doubted.items()):
            print(f"  {count} times {name}: {warning}", flush=True)


if __name__ == "__main__":
    main()
