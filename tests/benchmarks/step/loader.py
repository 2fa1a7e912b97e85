"""A `DataLoader` whose workers run StarDist's generator, or a stand-in where that is absent."""

import ctypes
import importlib.util
import itertools
import os
from pathlib import Path

import numpy as np
import tifffile
import torch

from benchmarks.baseline import make_augmenter, make_generator
from benchmarks.workloads import tiffs_in

HAS_STARDIST = importlib.util.find_spec("stardist") is not None
STAND_IN = Path(__file__).with_name("stand_in.so")


class StandIn:
    """It marches each ray pixel by pixel in compiled code, as StarDist does. But it draws windows
    anywhere, and takes the shortest ray for `prob` in place of a distance transform."""

    def __init__(self, workload, folder, rays, library=STAND_IN):
        files = tiffs_in(folder / "images")
        self._images = [tifffile.imread(file).astype(np.float32) for file in files]
        self._images = [image / np.percentile(image, 99.8) for image in self._images]
        self._masks = [tifffile.imread(folder / "masks" / file.name) for file in files]
        self._workload, self._augment = workload, make_augmenter(workload)
        self._rays = np.ascontiguousarray(np.pad(rays, [(0, 0), (3 - rays.shape[1], 0)]))
        self._march = ctypes.CDLL(str(library)).march_rays
        self._random = np.random.default_rng()

    def distances(self, labels):
        grid, labels = self._workload.grid, np.ascontiguousarray(labels, np.int32)
        shape = [size // step for size, step in zip(labels.shape, grid, strict=True)]
        out = np.zeros((*shape, len(self._rays)), np.float32)
        sizes = [np.array([1, *each][-3:], np.int32) for each in (labels.shape, grid)]
        arrays = labels, *sizes, self._rays, out
        self._march(*(ctypes.c_void_p(array.ctypes.data) for array in arrays), len(self._rays))
        return out

    def _sample(self):
        i, patch = self._random.integers(len(self._images)), self._workload.patch_size
        origin = self._random.integers(np.subtract(self._masks[i].shape, patch) + 1)
        window = tuple(map(slice, origin, origin + patch))
        image, labels = self._augment(self._images[i][window], self._masks[i][window])
        dist = self.distances(labels)
        prob = dist.min(-1, keepdims=True)
        prob /= max(prob.max(), 1)
        return image[..., None], prob, np.concatenate([dist, prob], -1)

    def __getitem__(self, _):
        samples = [self._sample() for _ in range(self._workload.batch_size)]
        image, *targets = map(np.stack, zip(*samples, strict=True))
        return [image], targets


class _Batches(torch.utils.data.IterableDataset):
    def __init__(self, workload, folder, rays):
        self._arguments = workload, folder, rays

    def __iter__(self):
        os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "STARDIST_EDT_NUM_THREADS"], "1")
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "3"}
        made = make_generator(*self._arguments[:2]) if HAS_STARDIST else StandIn(*self._arguments)
        for index in itertools.count():
            (image,), targets = made[index]
            yield [torch.from_numpy(np.asarray(array, np.float32)) for array in (image, *targets)]


def loader_batches(workload, folder, rays, device, workers):
    """The channels are moved on the device, where that costs least."""
    loader = torch.utils.data.DataLoader(
        _Batches(workload, folder, rays),
        batch_size=None,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        multiprocessing_context="spawn",
    )
    for tensors in loader:
        image, prob, both = (t.to(device, non_blocking=True).movedim(-1, 1) for t in tensors)
        batch = {"image": image, "prob": prob, "dist": both[:, :-1], "dist_mask": both[:, -1:]}
        yield {name: tensor.contiguous() for name, tensor in batch.items()}
