"""Streams batches and prints their rate, or predicts, trains and predicts again. Without a folder,
nuclei are generated."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import tifffile
from nuclei import AUGMENT, command_line, data_in

import starfeed

SECONDS = 3
FLAT: dict[str, Any] = {"patch_size": [256, 256], "grid": [2, 2]}
VOLUMES: dict[str, Any] = {
    "patch_size": [48, 96, 96],
    "grid": [1, 2, 2],
    "anisotropy": "auto",
    "batch_size": 2,
}


def holds_volumes(masks: Path) -> bool:
    for file in sorted(masks.glob("[!.]*.[tT][iI][fF]*")):
        try:
            with tifffile.TiffFile(file) as tiff:
                return sum(size > 1 for size in tiff.series[0].shape) > 2
        except (OSError, tifffile.TiffFileError):
            continue  # The daemon will say what is wrong with it.
    return False


def stream_from(data: dict[str, Any]) -> None:
    config = {
        "data": data,
        "augment": AUGMENT,
        **(VOLUMES if holds_volumes(data["masks"]) else FLAT),
    }
    with starfeed.local(config) as feed, feed.stream() as stream:
        for name, shape in stream.shapes.items():
            print(f"{name:<14} {shape} {stream.recipe['dtype']}")
        patches = 0
        started = time.perf_counter()
        for batch in stream:
            patches += len(batch.image)
            if (seconds := time.perf_counter() - started) > SECONDS:
                break
        print(
            f"{patches} patches in {seconds:.1f} s over {stream.transport}: "
            f"{patches / seconds:.0f} patches/s"
        )


def train_on(data: dict[str, Any], steps: int, output: Path) -> None:
    folder, model = data["images"].parent, output / "demo"
    results = output / time.strftime("results-%Y%m%d-%H%M%S")
    for words in (
        ["predict", data["images"], "-o", results / "base"],
        ["train", folder, "-o", model, "--steps", steps],
        ["predict", data["images"], "--model", model, "-o", results / "trained"],
    ):
        print("\n$ starfeed", *words, flush=True)
        if status := subprocess.call([sys.executable, "-m", "starfeed", *map(str, words)]):
            sys.exit(status)


def main() -> None:
    parser = command_line(__doc__, steps=300)
    parser.add_argument("--train", action="store_true", help="predict, train and predict again")
    parser.add_argument("--output", type=Path, default=Path("models"), help="default: %(default)s")
    arguments = parser.parse_args()
    try:
        with data_in(arguments.data_dir) as data:
            if arguments.train:
                train_on(data, arguments.steps, arguments.output)
            else:
                stream_from(data)
    except starfeed.Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
