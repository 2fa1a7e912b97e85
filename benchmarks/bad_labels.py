"""Plants faults in good pairs. Each function changes `pair`, whose keys are "image" and "mask"."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from scipy import ndimage

from benchmarks.harness.daemons import run_program
from benchmarks.harness.data import Array, folders

Pair = dict[str, Array]
Random = np.random.Generator


def _width(mask: Array) -> float:
    areas = np.bincount(mask[mask > 0])
    return float(np.median(areas[areas > 0]) ** (1 / mask.ndim))


def flipped(pair: Pair, random: Random) -> None:
    pair["mask"] = np.flip(pair["mask"], random.integers(pair["mask"].ndim))


def transposed(pair: Pair, random: Random) -> None:
    pair["mask"] = pair["mask"].swapaxes(-1, -2)


def shifted(pair: Pair, random: Random) -> None:
    """By a third of an object to one and a half."""
    length, angle = random.uniform(1 / 3, 1.5) * _width(pair["mask"]), random.uniform(0, 2 * np.pi)
    shift = np.round([0, length * np.sin(angle), length * np.cos(angle)])
    pair["mask"] = ndimage.shift(pair["mask"], shift[-pair["mask"].ndim :], order=0)


def unlabelled(pair: Pair, random: Random) -> None:
    """The objects on one side, a third to two thirds of them, were never outlined."""
    mask = pair["mask"]
    ids = np.unique(mask[mask > 0])
    centres = np.array(ndimage.center_of_mass(mask > 0, mask, ids))
    order = np.argsort(centres[:, random.integers(-2, 0)] * random.choice([-1, 1]))
    erased = ids[order[: int(np.ceil(len(ids) * random.uniform(1 / 3, 2 / 3)))]]
    pair["mask"] = np.where(np.isin(mask, erased), 0, mask)


def empty(pair: Pair, random: Random) -> None:
    pair["mask"] = np.zeros_like(pair["mask"])


def stray(pair: Pair, random: Random) -> None:
    """Three to ten clicks of a brush, each with a new id or with the last object's."""
    mask = pair["mask"] = pair["mask"].copy()
    places = random.choice(np.flatnonzero(mask == 0), random.integers(3, 11))
    mask.flat[places] = mask.max() + random.integers(2) * (1 + np.arange(len(places)))


def pieces(pair: Pair, random: Random) -> None:
    """Three to six objects share an id."""
    ids = np.unique(pair["mask"][pair["mask"] > 0])
    merged = random.permutation(ids)[: random.integers(3, 7)]
    pair["mask"] = np.where(np.isin(pair["mask"], merged), merged[0], pair["mask"])


def size(pair: Pair, random: Random) -> None:
    """A spilt fill, four to six objects wide."""
    mask = pair["mask"] = pair["mask"].copy()
    sides = np.minimum(int(random.uniform(4, 6) * _width(mask)), np.array(mask.shape) * 3 // 4)
    corner = random.integers(np.array(mask.shape) - sides)
    box = mask[tuple(map(slice, corner, corner + sides))]
    box[box == 0] = mask.max() + 1


def inverted(pair: Pair, random: Random) -> None:
    pair["image"] = pair["image"].max() - pair["image"]


def blank(pair: Pair, random: Random) -> None:
    """All black, or only the camera's noise."""
    noise = random.poisson(3 * random.integers(2), pair["image"].shape)
    pair["image"] = noise.astype(pair["image"].dtype)


def ignored(pair: Pair, random: Random) -> None:
    pair["mask"] = np.where(pair["mask"] == 0, -1, pair["mask"])


def swapped(pair: Pair, random: Random, other: Pair) -> None:
    pair["mask"], other["mask"] = other["mask"], pair["mask"]


def duplicate(pair: Pair, random: Random, other: Pair) -> None:
    """Saved again, a little darker."""
    pair |= other | {"image": (other["image"] * 0.9).round().astype(other["image"].dtype)}


def leak(pair: Pair, random: Random, other: Pair) -> None:
    pair |= other | {"is_held_out": True}


OF_ONE = (
    flipped,
    transposed,
    shifted,
    unlabelled,
    empty,
    stray,
    pieces,
    size,
    inverted,
    blank,
    ignored,
)
OF_TWO = swapped, duplicate, leak


def check_pairs(root: Path, pairs: list[Pair], *options: object) -> Any:
    """Writes them as 0.tif, 1.tif, ..., and returns the report, whose rows are in that order."""
    data: dict[str, Any] = {}
    dimensions = pairs[0]["mask"].ndim
    for number, pair in enumerate(pairs):
        split = "validation" if pair.get("is_held_out") else "train"
        paths = folders(root / split)
        for kind, folder in zip(("image", "mask"), paths.values(), strict=True):
            folder.mkdir(parents=True, exist_ok=True)
            colours = "rgb" if pair[kind].ndim > dimensions else "minisblack"
            tifffile.imwrite(folder / f"{number}.tif", pair[kind], photometric=colours)
        data |= paths if split == "train" else {"validation": paths}
    config = {"data": data, "patch_size": [32] * dimensions, "n_rays": 16}
    (root / "config.yaml").write_text(json.dumps(config, default=str))
    report = json.loads(
        run_program("check", {}, root / "config.yaml", "--json", *options, may_fail=True)
    )
    report["data"]["files"].sort(key=lambda row: int(row["name"].removesuffix(".tif")))
    return report
