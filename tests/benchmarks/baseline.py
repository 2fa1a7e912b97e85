"""StarDist's own generator at its best, in worker processes that are told when to run."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import tifffile

from benchmarks import workloads


class Baseline:
    """The fastest of: a process per core or one with OpenMP, each with and without `edt`."""

    def __init__(self, name, folder, cores):
        self._teams = {
            f"{cores} processes": [_start_worker(name, folder, 1) for _ in range(cores)],
            "OpenMP": [_start_worker(name, folder, cores)],
        }
        for team in self._teams.values():
            for worker in team:
                _read_number(worker)

    def rates(self, seconds):
        """Patches a second for each way to run it."""
        rates = {}
        for mode, team in self._teams.items():
            for transform in ("edt", "scipy"):
                for worker in team:
                    print(transform, seconds, file=worker.stdin, flush=True)
                rates[f"{mode}, {transform}"] = sum(map(_read_number, team))
        return rates

    def close(self):
        for team in self._teams.values():
            for worker in team:
                worker.communicate()


def _start_worker(name, folder, threads):
    limits = dict.fromkeys(["OMP_NUM_THREADS", "STARDIST_EDT_NUM_THREADS"], str(threads))
    quiet = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
    return subprocess.Popen(
        [sys.executable, "-m", "benchmarks.baseline", name, str(folder)],
        env=os.environ | limits | quiet,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def _read_number(worker):
    if not (line := worker.stdout.readline()):
        raise SystemExit("StarDist's generator failed: see its messages above.")
    return float(line)


def _warper(workload):
    """Images are interpolated linearly and labels by the nearest pixel, as Starfeed's are."""
    import augmend

    amount = workloads.AMOUNT
    if workload.anisotropy:
        amount = tuple(amount * min(workload.anisotropy) / size for size in workload.anisotropy)
    warp = augmend.Augmend()
    for step, options in [
        (augmend.Rotate, {"axis": (-2, -1), "mode": "mirror"}),
        (augmend.IsotropicScale, {"amount": workloads.ZOOM, "mode": "reflect"}),
        (augmend.Elastic, {"grid": workloads.POINTS, "amount": amount}),
    ]:
        warp.add([step(order=order, **options) for order in (1, 0)])
    return warp


def make_augmenter(workload, seed=None):
    random = np.random.default_rng(seed)
    warp = _warper(workload) if workload.warps else None
    with_noise = len(workload.patch_size) == 2

    def augment(x, y):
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


def load_as_stardist_users_do(folder):
    from csbdeep.utils import normalize
    from stardist import fill_label_holes

    files = workloads.tiffs_in(folder / "images")
    images = [normalize(tifffile.imread(file), 1, 99.8) for file in files]
    masks = [fill_label_holes(tifffile.imread(folder / "masks" / file.name)) for file in files]
    return images, masks


def make_generator(workload, folder):
    from stardist import Rays_GoldenSpiral
    from stardist.models import StarDistData2D, StarDistData3D

    images, masks = load_as_stardist_users_do(folder)
    flat = len(workload.patch_size) == 2
    common = {
        "batch_size": workload.batch_size,
        "patch_size": workload.patch_size,
        "grid": workload.grid,
        "foreground_prob": workloads.FOREGROUND_PROB,
        "augmenter": make_augmenter(workload),
        "length": 10**6,
    }
    if flat:
        generator = StarDistData2D(images, masks, n_rays=workload.n_rays, **common)
    else:
        rays = Rays_GoldenSpiral(workload.n_rays, anisotropy=workload.anisotropy)
        generator = StarDistData3D(
            images, masks, rays=rays, anisotropy=workload.anisotropy, **common
        )
    for image in range(len(images)):  # Warms both position caches.
        generator.get_valid_inds(image, foreground_prob=0)
        generator.get_valid_inds(image, foreground_prob=1)
    return generator


def _work(name, folder):
    import stardist.utils

    assert stardist.utils._edt_available
    workload = workloads.WORKLOADS[name]
    generator = make_generator(workload, Path(folder))
    generator[0]
    index = 0
    print(0, flush=True)
    for line in sys.stdin:
        transform, seconds = line.split()
        stardist.utils._edt_available = transform == "edt"
        first, started = index, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < float(seconds) or index == first:
            generator[index := index + 1]
        print((index - first) * workload.batch_size / elapsed, flush=True)


if __name__ == "__main__":
    _work(*sys.argv[1:])
