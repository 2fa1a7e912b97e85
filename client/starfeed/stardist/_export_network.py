"""The network that a bioimage.io package holds. Importing this imports TensorFlow.

In a nearly empty image both percentiles are equal, and training scales it from its least to its
greatest value instead. The format has no step for that: its `scale_range` then divides by its
`eps`. So the network starts with layers that notice such huge values, and scale them as training
does. They are all stock layers, since a reader loads no code.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorflow import keras

EPS = 1e-20
_HUGE = 1e8  # No normalised value is so large, and no difference over EPS is so small.
_SHRINK = 1e-11  # It leaves a range over EPS far above 1, and its square within float32.


def _fixed(values: Any, kernel: list[list[float]], bias: list[float]) -> Any:
    result = (layer := keras.layers.Dense(len(bias), trainable=False))(values)
    layer.set_weights([np.array(kernel), np.array(bias)])
    return result


def _rescaled_if_huge(image: Any, is_joint: bool) -> Any:
    layers, dimensions = keras.layers, len(image.shape) - 2
    negative = layers.Rescaling(-1)(image)

    def greatest(values: Any) -> Any:
        """As [channel][1], with one channel if they are normalised together."""
        pooled = getattr(layers, f"GlobalMaxPooling{dimensions}D")()(values)
        column = layers.Reshape((image.shape[-1], 1))(pooled)
        return layers.GlobalMaxPooling1D(keepdims=True)(column) if is_joint else column

    def for_all_pixels(column: Any) -> Any:
        return layers.Reshape((*[1] * dimensions, column.shape[1]))(column)

    def ordinary_positive(values: Any) -> Any:
        return layers.Subtract()([layers.ReLU()(values), layers.ReLU(threshold=_HUGE)(values)])

    minus_least = greatest(negative)
    span = layers.Add()([greatest(image), minus_least])
    # No layer divides, but the unit vector along (s, 1) ends in 1 / s if s is large. For an
    # ordinary image, the factor is next to nothing.
    unit = layers.UnitNormalization()(_fixed(span, [[_SHRINK, 0]], [0, 1]))
    factor = _fixed(unit, [[0], [_SHRINK]], [0])
    shifted = layers.Add()([image, for_all_pixels(minus_least)])
    rescaled = layers.Multiply()([shifted, for_all_pixels(factor)])
    ordinary = layers.Subtract()([ordinary_positive(image), ordinary_positive(negative)])
    return layers.Add()([ordinary, rescaled])


def exported_network(model: Any, normalize: Mapping[str, Any]) -> Any:
    """Without StarDist's losses, which a reader could not load."""
    network = keras.Model(model.keras_model.input, model.keras_model.outputs)
    if "divide_by" in normalize:
        return network
    image = keras.Input(network.input_shape[1:])
    return keras.Model(image, network(_rescaled_if_huge(image, normalize["joint"])))
