"""Counts the OpenCL launches, transfers and bytes of a patch, which are the same on any device."""

import argparse
import itertools
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import tifffile

import starfeed
from benchmarks.workloads import WORKLOADS, tiffs_in, workloads_for
from support.data import write_pairs
from support.gpus import watch_opencl

COLOUR_STEPS = ["stain", "hue_saturation", "contrast", "psf"]


def in_colour(config, folder):
    """The same masks, with three channels and the steps that take a library or a sum."""
    masks = [tifffile.imread(file) for file in tiffs_in(config["data"]["masks"])[:16]]
    images = [np.full((*mask.shape, 3), 200, np.uint8) for mask in masks]
    data = write_pairs(folder, masks, images) | {"normalize": {"divide_by": 255}}
    return config | {"data": data, "augment": COLOUR_STEPS}


def count(name, config, device, batches, scratch):
    watcher = watch_opencl(scratch / name)
    with mock.patch.dict(os.environ, watcher.environment):
        feed = starfeed.local(config, data_gen_device=device, log_level="error")
    with feed:
        for _ in range(4):  # The first passes bring the sources onto the device.
            before = vars(watcher.report())
            patches = sum(len(batch.sources) for batch in feed.stream(count=batches))
        each = {k: (v - before[k]) / patches for k, v in vars(watcher.report()).items()}
    print(
        f"{name}, per patch: {each['launches']:.2f} launches, {each['transfers']:.2f} transfers, "
        f"{each['uploaded'] / 1e3:.1f} kB up, {each['downloaded'] / 1e3:.0f} kB down",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(prog="./run bench-traffic", description=__doc__)
    parser.add_argument("data_dirs", nargs="+", metavar="DIR")
    parser.add_argument("--device", default="opencl", help="as data_gen_device (default opencl)")
    parser.add_argument("--batches", type=int, default=48, help="in 2D (default 48)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, folder in itertools.chain(*map(workloads_for, arguments.data_dirs)):
            config = WORKLOADS[name].config(folder)
            batches = max(arguments.batches // (1 if name.startswith("2d") else 6), 1)
            count(name, config, arguments.device, batches, Path(scratch))
            if name == "2d":
                config = in_colour(config, Path(scratch))
                count("2d in colour", config, arguments.device, batches, Path(scratch))


main()
