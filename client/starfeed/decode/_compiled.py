"""Calls the functions of client/decoders."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._base.allocation import usable_cpus
from starfeed._base.arguments import check_int
from starfeed._base.errors import DataError, Unavailable
from starfeed._process.libraries import load_library

_MOST_ITEMS = 2**31 - 2


@functools.cache
def _function(name: str) -> Any:
    try:
        function = load_library("decoders")[f"starfeed_{name}_1"]
    except (Unavailable, OSError, AttributeError) as error:
        raise Unavailable(
            f"the compiled decoders were not found ({error}): install Starfeed's wheel for Linux "
            "or Windows."
        ) from None
    function.restype = ctypes.c_int64
    return function


def is_installed() -> bool:
    try:
        return _function("decode_stars") is not None
    except Unavailable:
        return False


def call(name: str, *arguments: NDArray[Any] | int | float) -> int:
    """Arrays must be contiguous, and of the function's types."""

    def converted(value: NDArray[Any] | int | float) -> Any:
        if not isinstance(value, np.ndarray):
            return ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int64(value)
        if len(value) > _MOST_ITEMS:
            raise DataError(f"{len(value)} pixels pass the threshold: decode the image in parts.")
        return ctypes.c_void_p(value.ctypes.data)

    if (result := int(_function(name)(*map(converted, arguments)))) < 0:
        raise MemoryError("the decoder has run out of memory or of threads.")
    return result


def as_zyx(values: NDArray[Any] | Sequence[int], dtype: Any, z: int = 0) -> NDArray[Any]:
    """2D positions and shapes get a `z`."""
    values = np.asarray(values)
    whole = np.full((*values.shape[:-1], 3), z, dtype)
    whole[..., -values.shape[-1] :] = values
    return whole


def count_threads(threads: int | None) -> int:
    return usable_cpus() if threads is None else check_int("threads", threads, 1, 4096)
