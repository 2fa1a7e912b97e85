"""Muon (Jordan et al. 2024) for the inner convolutions, and Adam for the rest.

PyTorch's own Muon takes no convolutions, and always computes in bfloat16, which most CPUs emulate.
"""

import torch
from torch import Tensor

from starfeed._training.network import Network

_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.02
_ADAM_SHARE = 0.3  # Of the learning rate.
_CLASS_SHARE = 10  # That head starts from nothing.
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315


def _orthogonal(matrix: Tensor) -> Tensor:
    """Brings the singular values of a wide matrix near to 1."""
    a, b, c = _NEWTON_SCHULZ
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        square = x @ x.T
        x = torch.addmm(x, torch.addmm(square, square, square, beta=b, alpha=c), x, beta=a)
    return x


class Optimizer:
    def __init__(self, network: Network, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._parameters = dict(network.named_parameters())
        outer = {f"layers.{name}.weight" for name in ("down0", *network.layout.widths)}
        self._inner = {n for n, each in self._parameters.items() if each.ndim > 1} - outer
        self.state: dict[str, Tensor] = {
            f"{kind}.{name}": torch.zeros_like(each)
            for name, each in self._parameters.items()
            for kind in (("mean",) if name in self._inner else ("mean", "square"))
        }

    def step(self, number: int, rate: float) -> None:
        """`number` counts from 1."""
        with torch.no_grad():
            for name, each in self._parameters.items():
                mean = self.state[f"mean.{name}"].lerp_(each.grad, 1 - _MOMENTUM)
                if name in self._inner:
                    ahead = each.grad.lerp_(mean, _MOMENTUM).movedim(1, -1)
                    update = _orthogonal(ahead.flatten(1).to(self._dtype)).view(ahead.shape)
                    each.mul_(1 - rate * _WEIGHT_DECAY).sub_(update.movedim(-1, 1), alpha=rate)
                else:
                    square = self.state[f"square.{name}"].lerp_(each.grad.square(), 0.01)
                    spread = (square / (1 - 0.99**number)).sqrt_().add_(1e-8)
                    share = _CLASS_SHARE if "prob_class" in name else _ADAM_SHARE
                    each.addcdiv_(mean, spread, value=-rate * share / (1 - _MOMENTUM**number))
                each.grad = None
