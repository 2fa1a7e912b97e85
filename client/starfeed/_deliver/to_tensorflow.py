"""A batch as TensorFlow tensors. Importing this imports TensorFlow."""

from typing import Any

import tensorflow as tf

from starfeed._api.adapters import keras_targets
from starfeed._api.batch import Batch
from starfeed._base.errors import ConfigError
from starfeed._deliver.expansion import Operations, find_rows, make_rows, parts_of
from starfeed._wire.packed import PackedArray

# In 64 bits, because TensorFlow keeps most tensors of int32 on the host.
_OPS = Operations(
    arange=lambda count: tf.range(count, dtype=tf.int64),
    as_index=lambda tensor: tf.cast(tensor, tf.int64),
    search_right=lambda starts, pixels: tf.searchsorted(starts, pixels, "right", tf.int64),
    take=tf.gather,
    concatenate=tf.concat,
    where=tf.where,
    zeros_like=tf.zeros_like,
)


def find_device(name: str | None) -> Any:
    """By default the first GPU, or else the CPU."""
    devices = tf.config.list_logical_devices()
    if name is None:
        return next((each for each in devices if each.device_type == "GPU"), devices[0])
    for device in devices:
        if device.name.upper().endswith(":" + str(name).upper().split("DEVICE:")[-1].lstrip("/")):
            return device
    known = ", ".join(each.name for each in devices)
    raise ConfigError(f"device is {name!r}, which TensorFlow does not have: use one of {known}.")


class ToDevice:
    """Gives `image, targets`."""

    def __init__(self, device: Any) -> None:
        self._device = device.name
        self._expanders: dict[tuple[Any, ...], Any] = {}

    def _make_expander(self, array: PackedArray, parts: list[Any]) -> Any:
        layout, shape, pixels = array.layout, array.shape, array.samples * array.layout.pixels
        table = tf.identity(layout.table.ravel())

        def expand(segments: Any, codes: Any, values: Any) -> Any:
            rows = make_rows(_OPS, layout, table, codes, values)
            return tf.reshape(tf.gather(rows, find_rows(_OPS, segments, pixels)), shape)

        # Traced once, for any number of rows.
        shapes = [(4, None), *((None, part.shape[1]) for part in parts[1:])]
        signature = list(map(tf.TensorSpec, shapes, (part.dtype for part in parts)))
        return tf.function(expand, input_signature=signature, autograph=False)

    def _tensor(self, name: str, array: Any) -> Any:
        if not isinstance(array, PackedArray):
            return tf.identity(array)
        parts = [tf.identity(part) for part in (array.segments, *parts_of(array)[1:])]
        if (key := (name, array.samples, array.codes.dtype)) not in self._expanders:
            self._expanders[key] = self._make_expander(array, parts)
        return self._expanders[key](*parts)

    def __call__(self, batch: Batch) -> tuple[Any, tuple[Any, ...]]:
        arrays = batch.arrays
        with tf.device(self._device):
            targets = tuple(self._tensor(name, arrays[name]) for name in keras_targets(arrays))
            return tf.identity(batch.image), targets
