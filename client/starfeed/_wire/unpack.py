"""Expands packed batches, with the daemon's own expander where that is installed."""

import ctypes
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._base.errors import Unavailable, log
from starfeed._process.libraries import load_library
from starfeed._wire.arrays import ArrayLayout, Layout, expect
from starfeed._wire.buffer_pool import BufferPool
from starfeed._wire.packed import read_packed
from starfeed._wire.unpack_numpy import expand_in_numpy
from starfeed.v1 import starfeed_pb2 as pb

Expand = Callable[
    [Sequence[ArrayLayout], NDArray[np.uint64], NDArray[np.uint8], Sequence[NDArray[Any]]], None
]
"""Takes the layouts, the sizes as [sample][section], the payload, and the arrays to overwrite."""

_LEAST_POOLED_BYTES = 1 << 18
_NUMBERS = ("values", "codes", "spans", "ignored_spans", "lengths", "table_channels")


class _EncodedArray(ctypes.Structure):
    """As in kernels/encoding/encoding.h."""

    _fields_ = (
        *((name, ctypes.c_uint32) for name in _NUMBERS),
        ("first_code", ctypes.c_int32),
        ("zero_clears", ctypes.c_bool),
        *((name, ctypes.c_uint64) for name in ("pixels", "channels", "value_bytes", "ignored")),
        ("table", ctypes.c_void_p),
        ("table_rows", ctypes.c_size_t),
    )


def _encoded(array: ArrayLayout) -> _EncodedArray:
    encoding = array.encoding
    return _EncodedArray(
        *(getattr(encoding, name) for name in (*_NUMBERS, "first_code", "zero_clears")),
        *(array.pixels, encoding.channels, array.dtype.itemsize),
        int.from_bytes(encoding.ignored_value[:8], "little"),
        *(array.table.ctypes.data, len(array.table)),
    )


def _load_compiled() -> Expand:
    function = load_library("expander").starfeed_expand_2
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    function.restype = ctypes.c_char_p
    function.argtypes = [pointer, size, pointer, size, size, pointer, size, pointer]

    def expand(layouts: Sequence[ArrayLayout], sizes: Any, payload: Any, outs: Any) -> None:
        fault = function(
            *((_EncodedArray * len(layouts))(*map(_encoded, layouts)), len(layouts)),
            *(sizes.ctypes.data, *sizes.shape, payload.ctypes.data, len(payload)),
            (pointer * len(outs))(*(out.ctypes.data for out in outs)),
        )
        expect(not fault, fault and fault.decode())

    return expand


@functools.cache
def best_expander() -> Expand:
    """Both give the same bytes."""
    try:
        return _load_compiled()
    except (Unavailable, OSError, AttributeError) as error:
        log.info("expanding in NumPy, as the faster library is absent: %r", error)
        return expand_in_numpy


@functools.cache
def _keep_freed_memory() -> None:
    """glibc returns freed memory to the kernel unless it has seen a larger block freed.

    gRPC allocates anew for each message, and would spend a fifth of its time on page faults.
    """
    np.empty(30 << 20, np.uint8)


class Unpacker:
    """Thread-safe."""

    def __init__(self, layout: Layout, buffers: BufferPool) -> None:
        self._layout, self._buffers = layout, buffers
        self._per_thread = threading.local()

    def check_size(self, header: pb.Packed) -> None:
        # At worst, each byte is a span or a run of its own, and each section is padded.
        most = 9 * self._layout.batch_bytes + 2048 * self._layout.batch_size
        expect(header.bytes <= most, "a batch of an impossible size")

    def join(self, chunks: Sequence[Any]) -> NDArray[np.uint8]:
        """Aligned, and valid until this thread's next call."""
        _keep_freed_memory()
        size = sum(map(len, chunks))
        if len(getattr(self._per_thread, "memory", ())) <= size:
            self._per_thread.memory = np.empty(2 * size + 1, np.uint8)
        payload: NDArray[np.uint8] = self._per_thread.memory[:size]
        if chunks:
            np.concatenate([np.frombuffer(chunk, np.uint8) for chunk in chunks], out=payload)
        return payload

    def unpack(self, header: pb.Packed, payload: NDArray[np.uint8], keep: bool) -> dict[str, Any]:
        """With `keep`, the arrays that have an encoding are PackedArrays."""
        layouts = list(self._layout.arrays.values())
        sizes = np.array([list(sample.section_bytes) for sample in header.samples], np.uint64)
        if keep:
            return dict(zip(self._layout.arrays, read_packed(layouts, sizes, payload), strict=True))
        arrays: dict[str, NDArray[Any]] = {}
        for name, array in self._layout.arrays.items():
            is_pooled = array.is_mostly_zeros or len(array.place) >= _LEAST_POOLED_BYTES
            memory = self._buffers.take(len(array.place)) if is_pooled else None
            arrays[name] = np.ndarray((len(header.samples), *array.shape), array.dtype, memory)
        best_expander()(layouts, sizes, payload, list(arrays.values()))
        return arrays
