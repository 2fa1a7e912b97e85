"""A `DataLoader` whose workers run StarDist's generator, or a stand-in where that is absent."""

# mypy: allow-subclassing-any

import ctypes
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.harness.daemons import cores
from benchmarks.harness.data import Array, read_pairs
from benchmarks.peers.stardist_generator import make_augmenter, make_generator
from benchmarks.peers.stardist_unet import Tensors
from benchmarks.workloads import Workload

HAS_STARDIST = importlib.util.find_spec("stardist") is not None
STAND_IN = Path(__file__).with_name("stand_in.so")


class StandIn:
    """It marches each ray pixel by pixel in compiled code, as StarDist does. But it cuts windows
    anywhere, and takes the shortest ray for `prob` in place of a distance transform."""

    def __init__(self, workload: Workload, folder: Path, rays: Array) -> None:
        images, self._masks = read_pairs(folder)
        self._images = [(image / np.percentile(image, 99.8)).astype("f4") for image in images]
        self._workload, self._augment = workload, make_augmenter(workload)
        self._rays = np.ascontiguousarray(np.pad(rays, [(0, 0), (3 - rays.shape[1], 0)]))
        self._march = ctypes.CDLL(str(STAND_IN)).march_rays
        self._random = np.random.default_rng()

    def _distances(self, labels: Array) -> Array:
        grid, labels = self._workload.grid, np.ascontiguousarray(labels, np.int32)
        shape = [size // step for size, step in zip(labels.shape, grid, strict=True)]
        out = np.zeros((*shape, len(self._rays)), np.float32)
        sizes = [np.array([1, *each][-3:], np.int32) for each in (labels.shape, grid)]
        arrays = labels, *sizes, self._rays, out
        self._march(*(ctypes.c_void_p(array.ctypes.data) for array in arrays), len(self._rays))
        return out

    def _sample(self) -> tuple[Array, Array, Array]:
        i, patch = self._random.integers(len(self._images)), self._workload.patch_size
        origin = self._random.integers(np.subtract(self._masks[i].shape, patch) + 1)
        window = tuple(map(slice, origin, origin + patch))
        image, labels = self._augment(self._images[i][window], self._masks[i][window])
        dist = self._distances(labels)
        prob = dist.min(-1, keepdims=True)
        prob /= max(prob.max(), 1)
        return image[..., None], prob, np.concatenate([dist, prob], -1)

    def __next__(self) -> tuple[list[Array], list[Array]]:
        samples = [self._sample() for _ in range(self._workload.batch_size)]
        image, *targets = map(np.stack, zip(*samples, strict=True))
        return [image], targets


class _Batches(torch.utils.data.IterableDataset):
    def __init__(self, workload: Workload, folder: Path, rays: Array) -> None:
        self._arguments = workload, folder, rays

    def __iter__(self) -> Iterator[list[Any]]:
        os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "STARDIST_EDT_NUM_THREADS"], "1")
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "3"}
        made = make_generator(*self._arguments[:2]) if HAS_STARDIST else StandIn(*self._arguments)
        while True:
            (image,), targets = next(made)
            yield [torch.from_numpy(np.asarray(array, np.float32)) for array in (image, *targets)]


def loader_batches(
    workload: Workload, folder: Path, rays: Array, device: torch.device
) -> Iterator[Tensors]:
    """The channels are moved on the device, where that costs least."""
    loader = torch.utils.data.DataLoader(
        _Batches(workload, folder, rays),
        batch_size=None,
        num_workers=cores(),
        pin_memory=device.type == "cuda",
        multiprocessing_context="spawn",
    )
    for tensors in loader:
        image, prob, both = (t.to(device, non_blocking=True).movedim(-1, 1) for t in tensors)
        batch = {"image": image, "prob": prob, "dist": both[:, :-1], "dist_mask": both[:, -1:]}
        yield {name: tensor.contiguous() for name, tensor in batch.items()}
