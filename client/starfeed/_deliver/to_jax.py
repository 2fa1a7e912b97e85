"""A batch as JAX arrays. Importing this imports JAX."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from starfeed._api.adapters import dataset_numbers, split_distances
from starfeed._api.batch import Batch
from starfeed._base.errors import ConfigError
from starfeed._deliver.expansion import Operations, find_rows, make_rows, parts_of
from starfeed._wire.encode_labels import narrowed
from starfeed._wire.packed import PackedArray

_OPS = Operations(
    arange=lambda count: jnp.arange(count, dtype=jnp.int32),
    as_index=lambda array: array.astype(jnp.int32),
    # The default method is for CPUs, and those get dense arrays.
    search_right=functools.partial(jnp.searchsorted, side="right", method="scan_unrolled"),
    take=lambda array, index: array[index],
    concatenate=jnp.concatenate,
    where=jnp.where,
    zeros_like=jnp.zeros_like,
)
_BEYOND_ALL_PIXELS = np.iinfo(np.int32).max


def _padded(array: NDArray[Any], axis: int, length: int, value: int = 0) -> NDArray[Any]:
    widths = [(0, length - size if i == axis else 0) for i, size in enumerate(array.shape)]
    return np.pad(array, widths, constant_values=value)


def _bucket(count: int) -> int:
    """Each length is compiled for, so there are only two for each doubling."""
    power = 1 << max(count - 1, 1023).bit_length()
    return power * 3 // 4 if count <= power * 3 // 4 else power


class ToDevice:
    """Made on the trainer's thread, since JAX's settings may be that thread's own."""

    def __init__(self, sharding: Any) -> None:
        default = jax.config.jax_default_device
        default = jax.local_devices(backend=default)[0] if isinstance(default, str) else default
        self._sharding, self._default = sharding, default or jax.local_devices()[0]
        self._has_int64 = jax.config.jax_enable_x64
        devices = getattr(sharding, "addressable_devices", None) or [sharding or self._default]
        self._first = min(devices, key=lambda device: device.id)
        self.platform: str = self._first.platform
        self.is_local: bool = getattr(sharding, "is_fully_addressable", True)
        self._expanders: dict[tuple[str, int], Any] = {}
        self._segment_count = 0

    def _fitting(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype != np.int64 or self._has_int64:
            return array
        if (array := narrowed(array)).dtype == np.int64:
            raise ConfigError("the labels' ids need 64 bits: set jax_enable_x64.")
        return array

    def _make_expander(self, name: str, array: PackedArray) -> Any:
        layout, shape, pixels = array.layout, array.shape, array.samples * array.layout.pixels

        def expand(table: Any, segments: Any, codes: Any, values: Any) -> dict[str, Any]:
            rows = make_rows(_OPS, layout, table, codes, values)
            return split_distances({name: rows[find_rows(_OPS, segments, pixels)].reshape(shape)})

        return functools.partial(jax.jit(expand), self._upload(layout.table.ravel()))

    def _upload(self, arrays: Any) -> Any:
        return jax.device_put(arrays, None if self._sharding is None else self._first)

    def _expanded(self, name: str, array: PackedArray) -> Any:
        if (key := (name, array.samples)) not in self._expanders:
            self._expanders[key] = self._make_expander(name, array)
        segments, codes, values = parts_of(array)
        if segments.shape[1] > self._segment_count:
            self._segment_count = 2 * _bucket(segments.shape[1])
        segments = _padded(segments, 1, self._segment_count, _BEYOND_ALL_PIXELS)
        rows = [_padded(each, 0, _bucket(len(each))) for each in (codes, self._fitting(values))]
        return self._expanders[key](*self._upload([segments, *rows]))

    def __call__(self, batch: Batch) -> dict[str, Any]:
        arrays: dict[str, Any] = {}
        with jax.default_device(self._default), _enable_x64(self._has_int64):
            for name, array in batch.arrays.items():
                if isinstance(array, PackedArray):
                    arrays |= self._expanded(name, array)
                else:
                    arrays |= split_distances({name: self._fitting(array)})
            arrays["dataset"] = self._fitting(dataset_numbers(batch))
            if self.is_local:
                # Where JAX keeps the NumPy array's memory, it keeps the array and so its slot.
                return dict(jax.device_put(arrays, self._sharding))
            return {
                name: jax.make_array_from_process_local_data(self._sharding, array)
                for name, array in arrays.items()
            }


def _enable_x64(is_on: bool) -> Any:
    if hasattr(jax, "enable_x64"):  # From JAX 0.8 on.
        return jax.enable_x64(is_on)
    from jax.experimental import enable_x64

    return enable_x64(is_on)
