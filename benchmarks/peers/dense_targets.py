"""Other projects' code for the full-resolution targets. Each takes one patch of labels."""

import numpy as np
from scipy import ndimage

from benchmarks.harness.data import Array


def renumbered(labels: Array) -> Array:
    """From 1, with what is ignored as background."""
    ids = np.union1d(labels[labels > 0], [0])
    return np.searchsorted(ids, labels).astype(np.int32)


def cellpose_flows(labels: Array) -> Array:
    from cellpose import dynamics

    masks = renumbered(labels)
    if not masks.any():
        return np.zeros((*masks.shape, masks.ndim))
    if masks.ndim == 2:
        return np.moveaxis(dynamics.masks_to_flows_gpu(masks)[0], 0, -1)
    return np.moveaxis(dynamics.masks_to_flows_gpu_3d(masks), 0, -1)


def monai_hv(labels: Array) -> Array:
    import torch

    # MONAI 1.6 imports networks that use it, and PyTorch has dropped it.
    vars(torch.jit).setdefault("interface", lambda kind: kind)
    from monai.transforms import ComputeHoVerMaps

    return np.moveaxis(np.asarray(ComputeHoVerMaps()(renumbered(labels)[None])), 0, -1)


def scipy_unet(
    labels: Array, spacing: Array = None, w0: float = 10, sigma: float = 5
) -> tuple[Array, Array]:
    """`semantic` and `weights`."""
    masks = renumbered(labels)
    faces = {"footprint": ndimage.generate_binary_structure(masks.ndim, 1), "mode": "nearest"}
    is_edge = ndimage.minimum_filter(masks, **faces) != ndimage.maximum_filter(masks, **faces)
    semantic = np.where(labels < 0, 255, (masks > 0) * (1 + is_edge)).astype(np.uint8)
    first, second = np.full((2, *masks.shape), np.inf)
    for number in range(1, masks.max() + 1):
        distance = ndimage.distance_transform_edt(masks != number, spacing)
        first, second = np.minimum(first, distance), np.minimum(second, np.maximum(first, distance))
    weights = 1 + (masks == 0) * w0 * np.exp(-((first + second) ** 2) / (2 * sigma**2))
    return semantic, (weights * (labels >= 0))[..., None]
