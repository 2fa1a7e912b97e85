"""One small PyTorch U-Net for images and volumes, with its losses, training and decoders."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from skimage.segmentation import watershed
from torch import Tensor, nn
from torch.nn import functional

import starfeed
from benchmarks.harness import Array

FLAT = {"patch_size": [128, 128], "grid": [2, 2], "n_rays": 32, "batch_size": 4}
VOLUME = {"patch_size": [24, 64, 64], "grid": [1, 2, 2], "n_rays": 4, "batch_size": 2}
DISTANCE_SCALE = 4
FLOW_SCALE = 5
HAS_BFLOAT16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()  # Or it would be far slower.


class UNet(nn.Module):  # type: ignore[misc]
    """Predicts at every second pixel of a plane, with a head for each of the targets' arrays."""

    def __init__(self, dimensions: int, rays: int = 0) -> None:
        """A volume's network has distances and flows only with `rays`."""
        super().__init__()
        flat = dimensions == 2
        convolution, norm = (nn.Conv2d, nn.BatchNorm2d) if flat else (nn.Conv3d, nn.BatchNorm3d)

        def block(inputs: int, outputs: int, stride: Any = 1) -> nn.Module:
            first = convolution(inputs, outputs, 3, stride, 1, bias=False)
            second = convolution(outputs, outputs, 3, 1, 1, bias=False)
            layers = first, norm(outputs), nn.ReLU(True), second, norm(outputs), nn.ReLU(True)
            return nn.Sequential(*layers)

        down: list[tuple[int, int, Any]]
        if flat:
            down = [(3, 16, 2), (16, 32, 2), (32, 48, 2), (48, 64, 2), (64, 64, 2)]
            up = [(128, 64), (112, 48), (80, 32), (48, 32)]
        else:
            down, up = [(1, 16, (1, 2, 2)), (16, 32, 2), (32, 48, 2)], [(80, 32), (48, 16)]
        self.down = nn.ModuleList(block(*each) for each in down)
        self.up = nn.ModuleList(block(*each) for each in up)
        outputs = {"prob": 1, "foreground": 1} | (
            {"dist": rays or 32, "flows": dimensions} if flat or rays else {}
        )
        self.heads = nn.ModuleDict({k: convolution(up[-1][1], n, 1) for k, n in outputs.items()})
        self.layout = torch.channels_last if flat else torch.channels_last_3d
        self.channels = down[0][0]

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        x = x.expand(-1, self.channels, *x.shape[2:]).contiguous(memory_format=self.layout)
        with torch.autocast("cpu", torch.bfloat16, HAS_BFLOAT16):
            skips = [x := layer(x) for layer in self.down][:-1]
            for layer, skip in zip(self.up, reversed(skips), strict=True):
                x = layer(torch.cat([functional.interpolate(x, skip.shape[2:]), skip], dim=1))
            return {name: head(x).float() for name, head in self.heads.items()}


def cross_entropy(logits: Tensor, truth: Tensor) -> Tensor:
    each = functional.binary_cross_entropy_with_logits(logits, truth.clamp(min=0), reduction="none")
    return (each * (truth >= 0)).mean()


def loss_of(output: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
    loss = cross_entropy(output["prob"], batch["prob"]) if "prob" in batch else torch.zeros(())
    if "dist" not in output:
        return loss + cross_entropy(output["foreground"], batch["prob"].sign())
    if "dist" in batch:
        mask = batch["dist_mask"]
        errors = (DISTANCE_SCALE * output["dist"] - batch["dist"]).abs().mean(1, keepdim=True)
        loss = loss + 0.2 * (mask * errors).mean() / (mask.mean() + 1e-6)
    if "flows" in batch:
        pool = functional.avg_pool2d if batch["flows"].ndim == 4 else functional.avg_pool3d
        grid = (1, 2, 2)[5 - batch["flows"].ndim :]
        inside, flows = (pool(batch[name], grid) for name in ("foreground", "flows"))
        errors = (output["flows"] - FLOW_SCALE * flows).square() * (inside >= 0)
        loss = loss + cross_entropy(output["foreground"], inside) + errors.mean() / 2
    return loss


def train(model: UNet, feed: starfeed.Feed, steps: int, rate: float) -> None:
    model.to(memory_format=model.layout).train()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, max(steps, 20), pct_start=0.1)
    for step, batch in enumerate(starfeed.torch.Dataset(feed, steps, memory_format=model.layout)):
        # The network must do without a batch's own statistics, which reveal its kind of image.
        if step == steps * 2 // 3:
            model.eval()
        optimizer.zero_grad()
        loss_of(model(batch["image"]), batch).backward()
        optimizer.step()
        schedule.step()


def without_specks(labels: Array) -> Array:
    """Drops what has under a tenth of the area of the object that a typical pixel belongs to."""
    areas = np.bincount(labels.ravel())
    least = np.median(areas[labels[labels > 0]]) / 10 if labels.any() else 0
    return np.where(areas[labels] >= least, labels, 0)


def predict(model: UNet, image: Array) -> dict[str, Array]:
    """As the targets' arrays are in a batch."""
    shape = image.shape[: 2 if model.layout == torch.channels_last else 3]
    with torch.no_grad():
        output = model.eval()(torch.from_numpy(image.reshape(*shape, -1)).movedim(-1, 0)[None])
    mode = "bilinear" if len(shape) == 2 else "trilinear"
    arrays = {
        "prob": output["prob"].sigmoid(),
        "foreground": functional.interpolate(output["foreground"], shape, mode=mode).sigmoid(),
    }
    if "dist" in output:
        arrays["dist"] = (DISTANCE_SCALE * output["dist"]).clamp(min=1e-3)
        arrays["flows"] = functional.interpolate(output["flows"], shape, mode=mode) / FLOW_SCALE
    else:
        arrays["logit"] = functional.interpolate(output["prob"], shape, mode=mode)
    return {name: each[0].movedim(0, -1).contiguous().numpy() for name, each in arrays.items()}


def segment(model: UNet, target: str, image: Array) -> Array:
    """The thresholds are fixed, so that no label is needed to tune them."""
    maps = predict(model, image)
    if "logit" in maps:
        logit = ndimage.gaussian_filter(maps["logit"][..., 0], (1, 2, 2))
        return watershed(
            -logit, ndimage.label(logit > -0.2)[0], mask=maps["foreground"][..., 0] > 0.5
        )
    if target == "cellpose":
        return without_specks(starfeed.decode.cellpose(maps["flows"], maps["foreground"]).labels)
    shape = image.shape[:2]
    return starfeed.decode.stardist(maps["prob"], maps["dist"], 2, shape=shape, border=0).labels
