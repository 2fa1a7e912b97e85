"""Normalised images, of which only a box at a time need be in memory."""

import contextlib
import functools
import json
import math
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed._base.config_json import assignments
from starfeed._preparation.preparation import check_scale
from starfeed._preparation.resampling import Box, Read
from starfeed._process.program import output_of

_SAMPLED_VALUES = 1 << 20


class Frame(NamedTuple):
    """One image or volume."""

    shape: tuple[int, ...]
    channels: int
    read: Read
    """It gives the channels last."""
    pixel_size: tuple[float, ...] | None = None
    """If it is known along all axes."""


def frame_of(values: NDArray[np.float32], pixel_size: Sequence[float] | None = None) -> Frame:
    size = None if pixel_size is None else tuple(pixel_size)
    return Frame(values.shape[:-1], values.shape[-1], values.__getitem__, size)


class ImageFile(NamedTuple):
    path: str
    """Of its first file, as it is shown and recorded."""
    stem: str
    """Its absolute path without the extension."""
    stamp: str
    files: tuple[str, ...]
    """One, or one for each channel. An address has its password and query, so never show them."""


class Stack(NamedTuple):
    """A file's frames, by time and then by plane."""

    shape: tuple[int, int, int, int]
    """T, Z, Y, X"""
    voxel_size: tuple[float, float, float]
    """In micrometres, and 0 where the file does not say."""
    frames: list[Frame]
    scales: NDArray[np.float32]
    """[frame][channel][offset, range], which lead back to the stored values."""
    pixels: Path | None = None
    """The temporary file that holds those."""


def reading_arguments(options: Mapping[str, Any], more: Sequence[str] = ()) -> list[str]:
    """`options` are a source's preparation. `more` are KEY=VALUE, and win."""
    keys = {key: options[key] for key in ("axes", "channels", "nan", "normalize")}
    keys["channels"] = options.get("channel_files") or keys["channels"]
    known = assignments({"data": {key: value for key, value in keys.items() if value is not None}})
    return [*known, *(f"--set={each}" for each in more)]


def list_images(paths: Sequence[str], arguments: Sequence[str]) -> list[ImageFile]:
    """Each path is a file, a folder or a glob."""
    text = os.fsdecode(output_of("list-images", *arguments, "--", *paths))
    entries = (entry.split("\0") for entry in text.split("\0\0")[:-1])
    images = (ImageFile(path, stem, stamp, tuple(files)) for path, stem, stamp, *files in entries)
    return list({each.files: each for each in images}.values())


@contextlib.contextmanager
def opened(
    files: Sequence[str],
    arguments: Sequence[str],
    options: Mapping[str, Any],
    dimensions: int | None,
    scratch: Path | None = None,
) -> Iterator[Stack]:
    """The pixels lie in a temporary file for as long as the block runs."""
    with tempfile.TemporaryDirectory(prefix="starfeed-", dir=scratch) as folder:
        file = Path(folder, "pixels").absolute()
        wanted = [f"--output={file}", *([f"--dimensions={dimensions}"] if dimensions else [])]
        header = json.loads(output_of("read-pixels", *arguments, *wanted, "--", *files))
        scales, count = np.array(header["normalization"], np.float32), header["dimensions"]
        shape, channels = tuple(header["shape"][-count:]), scales.shape[1]

        def mapped() -> NDArray[Any]:
            """Anew each time, so that what has been read leaves the memory."""
            return np.memmap(file, header["dtype"], "r").reshape(len(scales), *shape, channels)

        def read(number: int, box: Box) -> NDArray[np.float32]:
            values = np.array(mapped()[number][box], np.float32)
            values -= scales[number, :, 0]
            values /= scales[number, :, 1]
            return values

        if "divide_by" in options["normalize"]:
            step = math.prod(header["shape"]) // _SAMPLED_VALUES + 1
            sample = np.array(mapped().reshape(-1, channels)[::step])
            check_scale(sample, sample.dtype, options)
        size = tuple(header["voxel_size"][-count:])
        frames = [
            Frame(shape, channels, functools.partial(read, number), size if all(size) else None)
            for number in range(len(scales))
        ]
        yield Stack(tuple(header["shape"]), tuple(header["voxel_size"]), frames, scales, file)
