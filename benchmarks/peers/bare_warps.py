"""Batches with a rotation and a gain and nothing else, from OpenCV and from DALI's CPU operators.

Their images are normalised beforehand. DALI has no mirrored border, so it repeats the edge.
"""

import random
from collections.abc import Callable

import cv2
import numpy as np
from nvidia import dali

from benchmarks.harness import Array
from benchmarks.workloads import SCALE, SHIFT, WORKLOADS

Pairs = list[tuple[Array, Array]]
PATCH, BATCH_SIZE = WORKLOADS["2d"].patch_size, WORKLOADS["2d"].batch_size


def prepared(images: list[Array], masks: list[Array]) -> Pairs:
    return [
        ((x / x.max()).astype("f4"), y.astype("i2")) for x, y in zip(images, masks, strict=True)
    ]


def sample(pairs: Pairs) -> tuple[Array, Array, Array]:
    """An image, its mask, and the matrix from the patch to them."""
    image, mask = random.choice(pairs)
    matrix = cv2.getRotationMatrix2D([(size - 1) / 2 for size in PATCH], random.uniform(0, 360), 1)
    matrix[::-1, 2] += [random.uniform(0, a - b) for a, b in zip(mask.shape, PATCH, strict=True)]
    return image, mask, matrix.astype("f4")


def with_opencv(pairs: Pairs) -> Callable[[], object]:
    cv2.setNumThreads(1)

    def warp(array: Array, matrix: Array, how: int) -> Array:
        flags = how | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(array, matrix, PATCH, flags=flags, borderMode=cv2.BORDER_REFLECT_101)

    def patch(image: Array, mask: Array, matrix: Array) -> tuple[Array, Array]:
        image = warp(image, matrix, cv2.INTER_LINEAR)
        image *= np.float32(random.uniform(*SCALE))
        image += np.float32(random.uniform(*SHIFT))
        return image, warp(mask, matrix, cv2.INTER_NEAREST)

    return lambda: [patch(*sample(pairs)) for _ in range(BATCH_SIZE)]


def with_dali(pairs: Pairs) -> Callable[[], object]:
    def source() -> tuple[Array, ...]:
        image, mask, matrix = sample(pairs)
        return image[..., None], mask[..., None], matrix

    pipeline = dali.Pipeline(BATCH_SIZE, 1, None, exec_async=False, exec_pipelined=False)
    with pipeline:
        image, mask, matrix = dali.fn.external_source(source, 3, batch=False, no_copy=True)
        image = dali.fn.warp_affine(image, matrix, size=PATCH, interp_type=dali.types.INTERP_LINEAR)
        mask = dali.fn.warp_affine(mask, matrix, size=PATCH, interp_type=dali.types.INTERP_NN)
        gain, shift = (dali.fn.random.uniform(range=each) for each in (SCALE, SHIFT))
        pipeline.set_outputs(image * gain + shift, mask)
    return pipeline.run  # type: ignore[no-any-return]
