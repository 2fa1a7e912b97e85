"""The time and the memory that `starfeed predict` takes for larger and larger images.

Each is a compressed TIFF that repeats 512x512 pixels of generated nuclei. The memory is the peak of
the Python process. The program that unpacks the file before that maps it from the disk.
"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.harness import Bench, Ways, daemons, options

OPTIONS: list[options.Option] = [
    options.rounds(1),
    ("--side", {"type": int, "action": "append", "help": "in pixels; by default 2048 to 8192"}),
]

NUCLEI = {"looks": ["fluorescence"], "diameter": 20, "cover": 0.1, "contrast": 30, "noise": 0.03}


def measure(image: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=image.parent) as results:
        command = [sys.executable, "-m", "starfeed", "predict", str(image), "-o", results]
        started, quiet = time.perf_counter(), [(os.POSIX_SPAWN_DUP2, 2, 1)]
        process = os.posix_spawn(command[0], command, os.environ, file_actions=quiet)
        peak = 0
        while os.waitpid(process, os.WNOHANG)[0] == 0:
            status = Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()
            peak = int(status[0]) if status else peak
            time.sleep(0.05)
        objects = Path(results, "objects.csv").read_text().count("\n") - 1
        return {"s": time.perf_counter() - started, "MB": peak / 1024, "objects": objects}


def ways(images: list[Path]) -> Ways:
    return {image.stem: partial(measure, image) for image in images}


def run(bench: Bench) -> None:
    with daemons.local({"patch_size": [512, 512], "synthetic": NUCLEI, "targets": []}) as feed:
        patch = (1000 * feed.batch(0).image[0, ..., 0] + 200).clip(0).astype(np.uint16)
    images = []
    for side in bench.options.side or (2048, 4096, 8192):
        images.append(bench.scratch / f"{side}x{side}.tif")
        pixels = np.tile(patch, [-(-side // 512)] * 2)[:side, :side]
        tifffile.imwrite(images[-1], pixels, compression="zlib", compressionargs={"level": 1})
    bench.compare("The base model", partial(ways, images), reference=images[0].stem)
