"""The network that a bioimage.io package holds. Importing this imports TensorFlow.

It starts with layers that scale a nearly empty image as training does. They are all stock layers,
since a reader loads no code.
"""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorflow import keras

from starfeed._export.package import LEAST_SPAN_IF_EMPTY

# They keep the square of any span within float32, and far above that of _SMALL.
_SHRINK, _SMALL = 1e-3, 1e-4


def _fixed(values: Any, kernel: list[list[float]], bias: list[float]) -> Any:
    result = (layer := keras.layers.Dense(len(bias), trainable=False))(values)
    layer.set_weights([np.array(kernel), np.array(bias)])
    return result


def _linear(values: Any, gain: float, offset: float = 0) -> Any:
    return keras.layers.Rescaling(gain, offset)(values)


def _is_positive(values: Any, least: float) -> Any:
    """0 up to 0, and 1 from `least` on."""
    return keras.layers.ReLU(max_value=1)(_linear(values, 1 / least))


def _reciprocal(values: Any) -> Any:
    """No layer divides, but the unit vector along (a, b) ends in b / a if b is much the smaller."""
    unit = keras.layers.UnitNormalization()(_fixed(values, [[_SHRINK, 0]], [0, _SMALL]))
    return _fixed(unit, [[0], [_SHRINK / _SMALL]], [0])


def _rescaled_if_empty(image: Any, normalize: Mapping[str, Any]) -> Any:
    layers, dimensions = keras.layers, len(image.shape) - 2

    def pooled(kind: str, values: Any) -> Any:
        """As [channel][1], with one channel if they are normalised together."""
        by_channel = getattr(layers, f"Global{kind}Pooling{dimensions}D")()(values)
        column = layers.Reshape((image.shape[-1], 1))(by_channel)
        over_channels = getattr(layers, f"Global{kind}Pooling1D")(keepdims=True)
        return over_channels(column) if normalize["joint"] else column

    def for_all_pixels(column: Any) -> Any:
        return layers.Reshape((*[1] * dimensions, column.shape[1]))(column)

    minus_least = pooled("Max", _linear(image, -1))
    span = layers.Add()([pooled("Max", image), minus_least])
    # In an ordinary image, all pixels from the upper percentile on are 1 or more.
    bright_share = pooled("Average", _is_positive(image, 1))
    has_few_bright = _is_positive(_linear(bright_share, -1, 1 - normalize["pmax"] / 100), 1e-15)
    is_wide = _is_positive(_linear(span, 1, -LEAST_SPAN_IF_EMPTY), 1e-6)
    is_empty = layers.Multiply()([has_few_bright, is_wide])
    empty_gain = layers.Multiply()([is_empty, _reciprocal(span)])
    gain = layers.Maximum()([empty_gain, _linear(is_empty, -1, 1)])
    offset = layers.Multiply()([minus_least, empty_gain])
    return layers.Add()([layers.Multiply()([image, for_all_pixels(gain)]), for_all_pixels(offset)])


def save_network(model: Any, normalize: Mapping[str, Any], file: Path) -> None:
    """Without StarDist's losses, which a reader could not load."""
    network = keras.Model(model.keras_model.input, model.keras_model.outputs)
    if "divide_by" not in normalize:
        image = keras.Input(network.input_shape[1:])
        network = keras.Model(image, network(_rescaled_if_empty(image, normalize)))

    def is_no_advice(record: logging.LogRecord) -> bool:
        """Keras advises its newer format, which this version of bioimage.io's lacks."""
        return "considered legacy" not in record.getMessage()

    logging.getLogger("absl").addFilter(is_no_advice)
    try:
        network.save(file)
    finally:
        logging.getLogger("absl").removeFilter(is_no_advice)
