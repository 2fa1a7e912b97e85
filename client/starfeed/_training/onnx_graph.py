"""The network as an ONNX model, from the few operators that OpenCV in QuPath reads too."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from starfeed._inference.outputs import Layout
from starfeed._training.network import GAINS, features

_OPSET, _IR_VERSION = 13, 7


class _Graph:
    def __init__(self, weights: Mapping[str, NDArray[Any]], dimensions: int) -> None:
        self._weights, self._dimensions = weights, dimensions
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def constant(self, values: Any, name: str = "") -> str:
        array = values if isinstance(values, np.ndarray) else np.array(values, np.float32)
        name = name or f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name if array.dtype == np.float32 else self.node("Cast", name, to=TensorProto.FLOAT)

    def convolve(self, name: str, x: str, stride: int = 1) -> str:
        names = [f"layers.{name}.{part}" for part in ("weight", "bias")]
        sides = self._weights[names[0]].shape[2:]
        return self.node(
            *("Conv", x, *(self.constant(self._weights[each], each) for each in names)),
            kernel_shape=sides,
            strides=[stride] * len(sides),
            pads=[side // 2 for side in sides] * 2,
        )

    def relu(self, x: str) -> str:
        return self.node("Relu", x)

    def add(self, x: str, y: str) -> str:
        return self.node("Add", x, y)

    def enlarge(self, x: str) -> str:
        scales = self.constant([1, 1, *[2] * self._dimensions])
        nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.node("Resize", x, "", scales, mode="nearest", **nearest)

    def head(self, name: str, x: str) -> str:
        x = self.convolve(name, x)
        if name in GAINS:
            x = self.node("Mul", x, self.constant([GAINS[name]]))
            return self.relu(x) if name == "dist" else x
        return self.node("Softmax", x, axis=1) if name == "prob_class" else self.node("Sigmoid", x)


def onnx_model(weights: Mapping[str, NDArray[Any]], layout: Layout) -> bytes:
    """Weights in float16 are stored so, and computed with in float32."""
    graph, axes = _Graph(weights, layout.dimensions), "zyx"[-layout.dimensions :]
    x = features(graph, "image", layout.dimensions)
    graph.node("Concat", *(graph.head(name, x) for name in layout.widths), axis=1, output="output")
    shapes = {
        "image": [1, weights["layers.down0.weight"].shape[1], *axes],
        "output": [1, sum(layout.widths.values()), *(f"half_{axis}" for axis in axes)],
    }
    ends = [[helper.make_tensor_value_info(k, TensorProto.FLOAT, v)] for k, v in shapes.items()]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "starfeed", *ends, graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        producer_name="starfeed",
    )
    return bytes(model.SerializeToString())


def weights_in(model: bytes) -> dict[str, NDArray[Any]]:
    stored = onnx.load_from_string(model).graph.initializer
    return {each.name: numpy_helper.to_array(each).copy() for each in stored if "." in each.name}
