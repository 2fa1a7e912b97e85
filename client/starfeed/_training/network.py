"""One small U-Net for images and volumes.

It has no normalisation layers. So it predicts as it trains, a tile's result does not depend on the
rest of the image, and its weights can be averaged.
"""

from collections.abc import Mapping
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from starfeed._inference.outputs import GRID, Layout

WIDTHS = {2: (32, 48, 80, 128), 3: (32, 48, 80)}
_BLOCKS_AT_BOTTOM = {2: 2, 3: 1}
# The heads learn values near 1, and these factors turn them into the targets' units.
GAINS = {"dist": 8.0, "flows": 0.2}

T = TypeVar("T")


class Operations(Protocol[T]):
    """What the network is made of, in PyTorch or in ONNX."""

    def convolve(self, name: str, x: T, stride: int = 1) -> T: ...
    def relu(self, x: T) -> T: ...
    def add(self, x: T, y: T) -> T: ...
    def enlarge(self, x: T) -> T: ...


def features(ops: Operations[T], x: T, dimensions: int) -> T:
    """What the heads read, at every second pixel."""

    def block(name: str, x: T) -> T:
        change = ops.convolve(f"{name}b", ops.relu(ops.convolve(f"{name}a", x)))
        return ops.relu(ops.add(x, change))

    levels, skips = len(WIDTHS[dimensions]), []
    for level in range(levels):
        x = ops.relu(ops.convolve(f"down{level}", x, GRID))
        if 0 < level < levels - 1:
            x = block(f"left{level}", x)
        skips.append(x)
    for number in range(_BLOCKS_AT_BOTTOM[dimensions]):
        x = block(f"bottom{number}", x)
    for level in reversed(range(levels - 1)):
        x = ops.add(skips[level], ops.enlarge(ops.convolve(f"up{level}", x)))
        x = block(f"right{level}", x)
    return x


class Network(nn.Module):  # type: ignore[misc]
    """Gives each head's logits, distances or flows, with the channels last."""

    def __init__(self, channels: int, layout: Layout) -> None:
        super().__init__()
        self.layout, self.channels = layout, channels
        dimensions, widths = layout.dimensions, WIDTHS[layout.dimensions]
        self.memory_format = torch.channels_last if dimensions == 2 else torch.channels_last_3d
        self.layers = nn.ModuleDict()

        def add(name: str, inputs: int, outputs: int, side: int, gain: float = 1) -> None:
            layer = (nn.Conv2d if dimensions == 2 else nn.Conv3d)(inputs, outputs, side)
            nn.init.normal_(layer.weight, std=gain * (2 / layer.weight[0].numel()) ** 0.5)
            nn.init.zeros_(layer.bias)
            self.layers[name] = layer

        def add_block(name: str, width: int) -> None:
            add(f"{name}a", width, width, 3)
            add(f"{name}b", width, width, 3, gain=0.1)  # A block starts near the identity.

        for level, width in enumerate(widths):
            add(f"down{level}", (channels, *widths)[level], width, 3)
        for level, width in enumerate(widths[:-1]):
            if level:
                add_block(f"left{level}", width)
            add(f"up{level}", widths[level + 1], width, 1, gain=0.5)
            add_block(f"right{level}", width)
        for number in range(_BLOCKS_AT_BOTTOM[dimensions]):
            add_block(f"bottom{number}", widths[-1])
        for name, count in layout.widths.items():
            add(name, widths[0], count, 1, gain=0.1)
        self.to(memory_format=self.memory_format)

    def convolve(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        layer = self.layers[name]
        convolve = functional.conv2d if x.ndim == 4 else functional.conv3d
        return convolve(x, layer.weight, layer.bias, stride, layer.kernel_size[0] // 2)

    relu = staticmethod(torch.relu_)
    add = staticmethod(torch.add)

    def enlarge(self, x: Tensor) -> Tensor:
        return functional.interpolate(x, scale_factor=2.0)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        x = features(self, image, self.layout.dimensions)
        widths = self.layout.widths
        # One product for all heads is much faster than a narrow one for each.
        weight = torch.cat([self.layers[name].weight.flatten(1) for name in widths])
        bias = torch.cat([self.layers[name].bias for name in widths])
        parts = functional.linear(x.movedim(1, -1), weight, bias).split(list(widths.values()), -1)
        return {name: part.float() for name, part in zip(widths, parts, strict=True)}

    def start_from(self, weights: Mapping[str, Any]) -> None:
        """They may be for other channels or classes."""
        own = self.state_dict()
        for name, values in weights.items():
            values = torch.as_tensor(values).float()
            if name == "layers.down0.weight" and values.shape[1] != self.channels:
                # It then sees the channels' mean, as a grey image.
                values = values.sum(1, keepdim=True).expand_as(own[name]) / self.channels
            if name in own and values.shape == own[name].shape:
                own[name].copy_(values)
