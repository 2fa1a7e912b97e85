"""StarDist's default U-Net and its losses, in PyTorch."""

# mypy: allow-subclassing-any

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

Tensors = dict[str, Tensor]

FILTERS, FEATURES = 32, 128


class Network(nn.Module):
    def __init__(self, grid: Sequence[int], rays: int) -> None:
        super().__init__()
        flat = len(grid) == 2
        conv, pool = (nn.Conv2d, nn.MaxPool2d) if flat else (nn.Conv3d, nn.MaxPool3d)

        def block(*widths: int) -> nn.Module:
            pairs = itertools.pairwise(widths)
            return nn.Sequential(*(m for a, b in pairs for m in (conv(a, b, 3, 1, 1), nn.ReLU())))

        width, stem = 1, []
        while max(grid) > 1:
            stem += [block(width, FILTERS, FILTERS), pool([min(size, 2) for size in grid])]
            width, grid = FILTERS, [max(size // 2, 1) for size in grid]
        self.stem, self.pool = nn.Sequential(*stem), pool(2)
        widths = [FILTERS << level for level in range(3 if flat else 2)]
        self.down = nn.ModuleList(map(block, [width, *widths], widths, widths))
        self.middle = block(widths[-1], 2 * widths[-1], widths[-1])
        self.up = nn.ModuleList(block(2 * w, w, max(w // 2, FILTERS)) for w in widths[::-1])
        self.features = block(FILTERS, FEATURES)
        self.prob, self.dist = conv(FEATURES, 1, 1), conv(FEATURES, rays, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        x, skips = self.stem(image), []
        for block in self.down:
            skips.append(block(x))
            x = self.pool(skips[-1])
        x = self.middle(x)
        for block in self.up:
            x = block(torch.cat([functional.interpolate(x, scale_factor=2), skips.pop()], 1))
        x = self.features(x)
        return self.prob(x), self.dist(x)


def loss_of(outputs: tuple[Tensor, Tensor], batch: Tensors) -> Tensor:
    """Without indexing by a mask, which would wait for the GPU."""
    logit, dist = outputs
    known, mask = batch["prob"] >= 0, batch["dist_mask"]
    each = functional.binary_cross_entropy_with_logits(logit, batch["prob"], reduction="none")
    dist_loss = (mask * (dist - batch["dist"]).abs()).mean() / (mask.mean() + 1e-7)
    background = ((1 - mask) * dist.abs()).mean()
    return (each * known).sum() / known.sum() + 0.2 * (dist_loss + 1e-4 * background)
