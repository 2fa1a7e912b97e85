"""One small PyTorch U-Net for images and volumes, with its losses, training and decoders."""

from typing import Any

import numpy as np
import torch
from cellpose import dynamics
from scipy import ndimage
from skimage.segmentation import watershed
from stardist import non_maximum_suppression, polygons_to_label
from torch import Tensor, nn
from torch.nn import functional

import starfeed
from benchmarks.harness import Array

FLAT = {"patch_size": [128, 128], "grid": [2, 2], "n_rays": 32, "batch_size": 4}
VOLUME = {"patch_size": [24, 64, 64], "grid": [1, 2, 2], "n_rays": 4, "batch_size": 2}
DISTANCE_SCALE = 4
FLOW_SCALE = 5


class UNet(nn.Module):
    """Predicts at every second pixel of a plane.

    For an image, its outputs are StarDist's probability and 32 distances, and Cellpose's foreground
    and two flows. For a volume, they are the probability and the foreground.
    """

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        flat = dimensions == 2
        convolution, norm = (nn.Conv2d, nn.BatchNorm2d) if flat else (nn.Conv3d, nn.BatchNorm3d)

        def block(inputs: int, outputs: int, stride: Any = 1) -> nn.Module:
            first = convolution(inputs, outputs, 3, stride, 1, bias=False)
            second = convolution(outputs, outputs, 3, 1, 1, bias=False)
            layers = first, norm(outputs), nn.ReLU(True), second, norm(outputs), nn.ReLU(True)
            return nn.Sequential(*layers)

        if flat:
            down = [(3, 16, 2), (16, 32, 2), (32, 48, 2), (48, 64, 2)]
            up = [(112, 48), (80, 32), (48, 32)]
        else:
            down, up = [(1, 16, (1, 2, 2)), (16, 32, 2), (32, 48, 2)], [(80, 32), (48, 16)]
        self.down = nn.ModuleList(block(*each) for each in down)
        self.up = nn.ModuleList(block(*each) for each in up)
        self.head = convolution(up[-1][1], 36 if flat else 2, 1)
        self.layout = torch.channels_last if flat else torch.channels_last_3d
        self.channels = down[0][0]

    def forward(self, x: Tensor) -> Tensor:
        x = x.expand(-1, self.channels, *x.shape[2:]).contiguous(memory_format=self.layout)
        with torch.autocast("cpu", torch.bfloat16, torch.cpu._is_avx512_bf16_supported()):
            skips = [x := layer(x) for layer in self.down][:-1]
            for layer, skip in zip(self.up, reversed(skips), strict=True):
                x = layer(torch.cat([functional.interpolate(x, skip.shape[2:]), skip], dim=1))
            return self.head(x).float()


def cross_entropy(logits: Tensor, truth: Tensor) -> Tensor:
    each = functional.binary_cross_entropy_with_logits(logits, truth.clamp(min=0), reduction="none")
    return (each * (truth >= 0)).mean()


def loss_of(output: Tensor, batch: dict[str, Tensor]) -> Tensor:
    if output.ndim == 5:
        return cross_entropy(output, torch.cat([batch["prob"], batch["prob"].sign()], dim=1))
    loss = torch.zeros(())
    if "prob" in batch:
        mask = batch["dist_mask"]
        errors = mask * (DISTANCE_SCALE * output[:, 1:33] - batch["dist"]).abs()
        loss += cross_entropy(output[:, :1], batch["prob"])
        loss += 0.2 * errors.mean() / (mask.mean() + 1e-6)
    if "flows" in batch:
        inside = batch["foreground"]
        maps = functional.interpolate(output[:, 33:], inside.shape[2:], mode="bilinear")
        errors = (maps[:, 1:] - FLOW_SCALE * batch["flows"]).square() * (inside >= 0)
        loss += cross_entropy(maps[:, :1], inside) + errors.mean() / 2
    return loss


def train(model: UNet, feed: starfeed.Feed, steps: int, rate: float) -> None:
    model.to(memory_format=model.layout).train()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, max(steps, 20), pct_start=0.1)
    for batch in starfeed.torch.Dataset(feed, steps):
        optimizer.zero_grad()
        loss_of(model(batch["image"]), batch).backward()
        optimizer.step()
        schedule.step()


def without_specks(labels: Array) -> Array:
    """Drops what has under a tenth of the area of the object that a typical pixel belongs to."""
    areas = np.bincount(labels.ravel())
    least = np.median(areas[labels[labels > 0]]) / 10 if labels.any() else 0
    return np.where(areas[labels] >= least, labels, 0)


@torch.no_grad()
def segment(model: UNet, target: str, image: Array) -> Array:
    """The thresholds are fixed, so that no label is needed to tune them."""
    shape = image.shape[: 2 if model.layout == torch.channels_last else 3]
    output = model.eval()(torch.from_numpy(image.reshape(*shape, -1)).movedim(-1, 0)[None])
    if len(shape) == 3:
        prob, inside = functional.interpolate(output.sigmoid(), shape, mode="trilinear")[0].numpy()
        return watershed(-prob, ndimage.label(prob > 0.45)[0], mask=inside > 0.5)
    if target == "cellpose":
        maps = functional.interpolate(output[:, 33:], shape, mode="bilinear")[0].numpy()
        return without_specks(
            dynamics.compute_masks(maps[1:], maps[0], niter=120, flow_threshold=0, min_size=15)
        )
    distances = (DISTANCE_SCALE * output[0, 1:33]).clamp(min=1e-3).movedim(0, -1).numpy()
    points, prob, distances = non_maximum_suppression(
        distances, output[0, 0].sigmoid().numpy(), (2, 2), 0, nms_thresh=0.3, prob_thresh=0.4
    )
    return polygons_to_label(distances, points, shape, prob)
