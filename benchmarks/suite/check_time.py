"""The time of `starfeed check` on many crops, and of the copy that `train_arrays` makes of them."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Array, Bench, Ways, daemons, data, options
from starfeed._data.array_copies import ArrayCopies

OPTIONS = [
    options.data("grey and 2D, with images/ and masks/, itself or in train/"),
    options.rounds(3),
    options.number("--files", 10_000, "the crops of 128x128"),
]

SIDE = 128


def crops(folder: Path, count: int) -> tuple[list[Array], list[Array]]:
    """Images and masks. Hardly two are the same."""
    random = np.random.default_rng(0)
    pairs = zip(*data.read_pairs(folder), strict=True)
    large = [(image, mask) for image, mask in pairs if min(mask.shape) >= SIDE]
    images, masks = [], []
    for number in random.choice(len(large), count):
        image, mask = large[number]
        corner = random.integers(np.array(mask.shape) - SIDE + 1)
        window = tuple(map(slice, corner, corner + SIDE))
        images.append(image[window])
        masks.append(mask[window].astype("i4"))
    return images, masks


def ways(folder: Path, count: int, scratch: Path) -> Ways:
    images, masks = crops(folder, count)
    root = Path(tempfile.mkdtemp(dir=scratch))
    files = data.write_pairs(root, images, (mask.astype("u2") for mask in masks))
    arrays = [[image.astype("f4") for image in images], masks]

    def copy_twice() -> dict[str, float]:
        figures = {"GB": sum(array.nbytes for each in arrays for array in each) / 1e9}
        with tempfile.TemporaryDirectory(dir=scratch) as cache:
            for unit in ("s to copy", "s to compare later"):
                with ArrayCopies(cache) as copies:
                    figures[unit] = daemons.seconds_of(copies.copy, "training", arrays, "YX")
        return figures

    config = {"data": files, "patch_size": [64, 64]}
    check = partial(daemons.seconds_of, daemons.run_program, "check", config)
    return {"check": check, "train_arrays": copy_twice}


def run(bench: Bench) -> None:
    for _, folder in bench.workloads(["2d"]):
        ours = partial(ways, folder, bench.options.files, bench.scratch)
        bench.compare(f"{bench.options.files} crops of {folder}", ours, unit="s")
