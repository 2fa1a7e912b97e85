"""Times rotation, scaling and elastic deformation of one image and its labels, on one thread."""

import argparse
import json
import os
import subprocess
import time
from statistics import median

import numpy as np
import tifffile

from benchmarks import workloads
from benchmarks.workloads import AMOUNT, POINTS, WORKLOADS, ZOOM
from starfeed._process.local_daemon import find_binary


def albumentations(_shape):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as a
    import cv2

    cv2.setNumThreads(1)
    mirror = {"border_mode": cv2.BORDER_REFLECT_101, "p": 1}
    affine = a.Affine(scale=ZOOM, keep_ratio=True, rotate=(0, 360), **mirror)
    # None of them is a spline through control points, so the fastest counts.
    deformations = [
        a.ElasticTransform(alpha=AMOUNT, approximate=True, **mirror),
        a.GridDistortion(num_steps=POINTS - 1, **mirror),
        a.GridElasticDeform((POINTS - 1, POINTS - 1), AMOUNT),
    ]
    return {
        f"Albumentations {a.__version__}, {type(each).__name__}": (
            lambda x, y, warp=a.Compose([affine, each]): warp(image=x, mask=y)  # noqa: B008
        )
        for each in deformations
    }


def batchgenerators(shape):
    from importlib.metadata import version

    import torch
    from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform

    torch.set_num_threads(1)
    warp = SpatialTransform(
        shape,
        patch_center_dist_from_border=0,
        random_crop=False,
        p_elastic_deform=1,
        elastic_deform_scale=1 / POINTS,
        elastic_deform_magnitude=AMOUNT,
        p_rotation=1,
        p_scaling=1,
        scaling=ZOOM,
        p_synchronize_scaling_across_axes=1,
        mode_seg="nearest",
        border_mode_seg="reflection",
        padding_mode_image="reflection",
    )
    return {
        f"batchgeneratorsv2 {version('batchgeneratorsv2')}": lambda x, y: warp(
            image=torch.from_numpy(x[None]), segmentation=torch.from_numpy(y[None].astype("i2"))
        )
    }


def cut_patches(folder, shape):
    """The rivals get their patches cut and converted beforehand."""
    corner = tuple(map(slice, shape))
    return [
        (
            tifffile.imread(file)[corner].astype(np.float32),
            tifffile.imread(folder / "masks" / file.name)[corner].astype(np.uint16),
        )
        for file in workloads.tiffs_in(folder / "images")
    ]


def seconds_per_patch(warp, patches, seconds):
    warp(*patches[0])
    count, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds or count == 0:
        warp(*patches[count % len(patches)])
        count += 1
    return elapsed / count


def starfeeds_seconds(config, seconds):
    """Its `window` stage also reads the source image and normalises."""
    settings = [f"--set={key}={json.dumps(value, default=str)}" for key, value in config.items()]
    command = [find_binary(), "bench", "--device=cpu", f"--seconds={seconds}", "--json"]
    report = json.loads(subprocess.check_output([*command, "--log-level=error", *settings]))
    return report["devices"][0]["seconds_per_patch"]["window"]


def main():
    parser = argparse.ArgumentParser(prog="./run bench-warp", description=__doc__)
    parser.add_argument("data_dirs", nargs="+", metavar="DATA_DIR", help="has images/ and masks/")
    parser.add_argument("--seconds", type=float, default=1, help="per measurement (default 1)")
    parser.add_argument("--repeats", type=int, default=5, help="the median counts (default 5)")
    arguments = parser.parse_args()
    for name, folder in [job for d in arguments.data_dirs for job in workloads.workloads_for(d)]:
        workload = WORKLOADS[name]
        if not workload.warps:
            continue
        shape = workload.patch_size
        rivals = (albumentations if len(shape) == 2 else batchgenerators)(shape)
        patches = cut_patches(folder, shape)
        ours, theirs = [], {rival: [] for rival in rivals}
        for _ in range(arguments.repeats):
            ours.append(starfeeds_seconds(workload.config(folder), arguments.seconds))
            for rival, warp in rivals.items():
                theirs[rival].append(seconds_per_patch(warp, patches, arguments.seconds))
        print(f"\n{name} on {folder}\n  {'Starfeed':<44}{median(ours) * 1e3:8.2f} ms")
        for rival, times in theirs.items():
            ratios = np.divide(times, ours)
            print(
                f"  {rival:<44}{median(times) * 1e3:8.2f} ms  {median(ratios):5.1f}x as long "
                f"({min(ratios):.1f} to {max(ratios):.1f})"
            )


main()
