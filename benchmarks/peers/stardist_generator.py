"""StarDist's own generator at its best, with the augmenter of its notebook."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import workloads
from benchmarks.harness.daemons import calls_per_second, cores
from benchmarks.harness.data import Array, read_pairs
from benchmarks.harness.worker import Way, Ways, Worker
from benchmarks.workloads import Workload

Augmenter = Callable[[Array, Array], tuple[Array, Array]]


def _warper(workload: Workload) -> Any:
    """Images are interpolated linearly and labels by the nearest pixel, as Starfeed's are."""
    import augmend

    amount: Any = workloads.AMOUNT
    if workload.anisotropy:
        amount = tuple(amount * min(workload.anisotropy) / size for size in workload.anisotropy)
    steps: list[tuple[Any, dict[str, Any]]] = [
        (augmend.Rotate, {"axis": (-2, -1), "mode": "mirror"}),
        (augmend.IsotropicScale, {"amount": workloads.ZOOM, "mode": "reflect"}),
        (augmend.Elastic, {"grid": workloads.POINTS, "amount": amount}),
    ]
    warp = augmend.Augmend()
    for step, options in steps:
        warp.add([step(order=order, **options) for order in (1, 0)])
    return warp


def make_augmenter(workload: Workload, seed: int | None = None) -> Augmenter:
    random = np.random.default_rng(seed)
    warp = _warper(workload) if workload.warps else None
    with_noise = workloads.NOISE in workload.augment

    def augment(x: Array, y: Array) -> tuple[Array, Array]:
        rows, columns = y.ndim - 2, y.ndim - 1
        if random.random() < 0.5:
            x, y = x.swapaxes(rows, columns), y.swapaxes(rows, columns)
        flipped = tuple(axis for axis in (rows, columns) if random.random() < 0.5)
        x, y = np.flip(x, flipped), np.flip(y, flipped)
        if warp:
            x, y = warp([x, y])
        x = x * random.uniform(*workloads.SCALE) + random.uniform(*workloads.SHIFT)
        if with_noise:
            x += random.uniform(*workloads.SIGMA) * random.standard_normal(x.shape, np.float32)
        return x, np.ascontiguousarray(y)

    return augment


def load_as_stardist_users_do(folder: Path) -> tuple[list[Array], list[Array]]:
    from csbdeep.utils import normalize
    from stardist import fill_label_holes

    images, masks = read_pairs(folder)
    return [normalize(image, 1, 99.8) for image in images], list(map(fill_label_holes, masks))


def make_generator(workload: Workload, folder: Path) -> Iterator[Any]:
    """Its batches, without end."""
    from stardist import Rays_GoldenSpiral
    from stardist.models import StarDistData2D, StarDistData3D

    images, masks = load_as_stardist_users_do(folder)
    keys = {
        "batch_size": workload.batch_size,
        "patch_size": workload.patch_size,
        "grid": workload.grid,
        "foreground_prob": workload.foreground_prob,
        "augmenter": make_augmenter(workload),
        "length": 10**6,
    }
    if workload.dimensions == 2:
        generator = StarDistData2D(images, masks, n_rays=workload.n_rays, **keys)
    else:
        rays = Rays_GoldenSpiral(workload.n_rays, anisotropy=workload.anisotropy)
        generator = StarDistData3D(images, masks, rays=rays, anisotropy=workload.anisotropy, **keys)
    for image in range(len(images)):  # Warms both position caches.
        generator.get_valid_inds(image, foreground_prob=0)
        generator.get_valid_inds(image, foreground_prob=1)
    return map(generator.__getitem__, itertools.count())


def _ways(workload: Workload, folder: Path, seconds: float) -> Ways:
    import stardist.utils

    batches = make_generator(workload, folder)
    next(batches)

    def rate(with_edt: bool) -> float:
        with mock.patch.object(stardist.utils, "_edt_available", with_edt):
            return workload.batch_size * calls_per_second(partial(next, batches), seconds)

    return {"edt": partial(rate, True), "scipy": partial(rate, False)}


@contextlib.contextmanager
def fastest_generator(workload: Workload, folder: Path, seconds: float) -> Iterator[Way]:
    """The best rate of a process per core and of one with OpenMP, with and without `edt`."""

    def start(threads: int) -> Ways:
        limits = dict.fromkeys(["OMP_NUM_THREADS", "STARDIST_EDT_NUM_THREADS"], str(threads))
        quiet = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
        worker = workers.enter_context(Worker(limits | quiet))
        return worker.load(partial(_ways, workload, folder, seconds))

    def rate(team: list[Any], transform: str) -> float:
        return float(sum(at_once.map(lambda ways: ways[transform](), team)))

    with contextlib.ExitStack() as workers, ThreadPoolExecutor(cores()) as at_once:
        with_openmp, *processes = at_once.map(start, [cores()] + [1] * cores())
        teams = processes, [with_openmp]
        yield lambda: max(rate(team, transform) for team in teams for transform in with_openmp)
