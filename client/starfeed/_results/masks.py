"""The label image, as a TIFF with the image's axes and pixel size."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from starfeed._results.found import GUESS_MARK, Found

_LARGEST_WHOLE_PLANE = 1 << 25
_TILE = 1024
_DOCUMENT_NAME = 269  # Its text comes before the long lists of other tags.


def write_masks(file: Path, found: Found) -> None:
    """ImageJ's own form where that can hold it, and otherwise tiled OME-TIFF."""
    shape, (depth, height, width) = found.stack.shape, found.stack.voxel_size
    is_narrow = max(len(each.objects.pieces) for each in found.results) < 1 << 16
    dtype = np.uint16 if is_narrow else np.uint32
    is_small = is_narrow and math.prod(shape[2:]) <= _LARGEST_WHOLE_PLANE
    is_small = is_small and math.prod(shape) < 1 << 31
    tile = shape[2:] if is_small else (_TILE, _TILE)

    def parts() -> Iterator[NDArray[Any]]:
        for result in found.results:
            sides, steps = result.objects.shape, (1, *tile)[-len(result.objects.shape) :]
            cuts = (
                [slice(at, min(at + step, side)) for at in range(0, side, step)]
                for side, step in zip(sides, steps, strict=True)
            )
            for box in itertools.product(*cuts):
                labels = result.objects.labels(box).astype(dtype)
                yield labels.reshape(labels.shape[-2:])

    axes = "".join(a for a, n in zip("TZYX", shape, strict=True) if n > 1 or a in "YX")
    metadata: dict[str, Any] = {"axes": axes}
    options: dict[str, Any] = {"imagej": True}
    if not is_small:
        options = {"ome": True, "bigtiff": True, "tile": tile}
        sizes = zip("ZYX", found.stack.voxel_size, strict=True)
        metadata |= {f"PhysicalSize{axis}": size for axis, size in sizes if size}
    elif height and width:
        options["resolution"] = 1 / width, 1 / height
        metadata |= {"unit": "um"} | ({"spacing": depth} if depth else {})
    tifffile.imwrite(
        file,
        parts(),
        shape=[shape["TZYX".index(axis)] for axis in axes],
        dtype=dtype,
        photometric="minisblack",
        compression="zlib",
        metadata=metadata,
        extratags=[(_DOCUMENT_NAME, "s", 0, GUESS_MARK, True)],
        maxworkers=1,  # Or it gathers many parts first.
        **options,
    )
