# /// script
# dependencies = ["albumentations", "batchgeneratorsv2"]
# ///
"""The time of the warp alone, beside Albumentations in 2D and batchgeneratorsv2 in 3D.

Each side rotates, scales and deforms one image and its labels, on one thread. The peers get their
patches cut and converted beforehand. Starfeed's stage also reads the source image and normalises.
"""

import itertools
import os
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

from benchmarks.harness import Array, Bench, Config, Ways, daemons, data, options
from benchmarks.workloads import AMOUNT, POINTS, ZOOM

OPTIONS = [options.data(), options.only(), options.seconds(1), options.rounds(5)]

Warp = Callable[..., object]


def albumentations() -> dict[str, Warp]:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as a
    import cv2

    cv2.setNumThreads(1)
    mirror = {"border_mode": cv2.BORDER_REFLECT_101, "p": 1}
    affine = a.Affine(scale=ZOOM, keep_ratio=True, rotate=(0, 360), **mirror)
    # None of them is a spline through control points, so all are measured.
    deformations = [
        a.ElasticTransform(alpha=AMOUNT, approximate=True, **mirror),
        a.GridDistortion(num_steps=POINTS - 1, **mirror),
        a.GridElasticDeform((POINTS - 1, POINTS - 1), AMOUNT),
    ]
    return {
        f"Albumentations {a.__version__}, {type(each).__name__}": a.Compose([affine, each])
        for each in deformations
    }


def batchgenerators(shape: tuple[int, ...]) -> dict[str, Warp]:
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
        f"batchgeneratorsv2 {version('batchgeneratorsv2')}": lambda image, mask: warp(
            image=torch.from_numpy(image[None]),
            segmentation=torch.from_numpy(mask[None].astype("i2")),
        )
    }


def milliseconds(warp: Warp, patches: list[dict[str, Array]], seconds: float) -> float:
    warp(**patches[0])
    cycle = itertools.cycle(patches)
    return 1e3 / daemons.calls_per_second(lambda: warp(**next(cycle)), seconds)


def ways(config: Config, seconds: float) -> Ways:
    report = partial(daemons.time_stages, config, "cpu", seconds)
    return {"Starfeed": lambda: 1e3 * report()["seconds_per_patch"]["window"]}


def run(bench: Bench) -> None:
    seconds = bench.options.seconds
    for workload, folder in bench.workloads(["2d-warp", "3d-warp"]):
        corner = tuple(map(slice, workload.patch_size))
        patches = [
            {"image": image[corner].astype("f4"), "mask": mask[corner].astype("u2")}
            for image, mask in zip(*data.read_pairs(folder), strict=True)
        ]
        warps = albumentations() if len(corner) == 2 else batchgenerators(workload.patch_size)
        bench.compare(
            f"{workload.name} on {folder}",
            partial(ways, workload.config(folder), seconds),
            unit="ms a patch",
            peers={
                name: partial(milliseconds, each, patches, seconds) for name, each in warps.items()
            },
            reference="Starfeed",
        )
