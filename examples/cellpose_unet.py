"""A PyTorch loop for a network of your own. This one learns Cellpose's flows, and is scored.

It takes a folder or a 2D config, and needs nuclei.py beside it and `pip install torch`.
"""

from typing import Any

import numpy as np
import torch
from nuclei import command_line, feed_of
from torch import Tensor, nn
from torch.nn import functional

import starfeed

RECIPE = {"targets": ["cellpose"], "patch_size": [192, 192], "batch_size": 2, "augment": "auto"}
FLOW_SCALE = 5  # Cellpose's networks predict flows of this length.


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    first, second = nn.Conv2d(inputs, outputs, 3, stride, 1), nn.Conv2d(outputs, outputs, 3, 1, 1)
    norms = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
    return nn.Sequential(first, norms[0], nn.ReLU(), second, norms[1], nn.ReLU())


class UNet(nn.Module):
    """Predicts at every second pixel."""

    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__()
        widths = [(channels, 16), (16, 32), (32, 48), (48, 64)]
        self.down = nn.ModuleList(block(*pair, stride=2) for pair in widths)
        self.up = nn.ModuleList([block(64 + 48, 48), block(48 + 32, 32), block(32 + 16, 32)])
        self.head = nn.Conv2d(32, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [x := layer(x) for layer in self.down][:-1]
        for layer, skip in zip(self.up, reversed(skips), strict=True):
            x = layer(torch.cat([functional.interpolate(x, skip.shape[2:]), skip], dim=1))
        return self.head(x)


def flow_loss(output: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """`output` has the two flows, and the foreground's logit."""
    foreground = batch["foreground"]
    output = functional.interpolate(output, foreground.shape[2:], mode="bilinear")
    flows = (output[:, :2] - FLOW_SCALE * batch["flows"]).square().mean(dim=1, keepdim=True) / 2
    inside = functional.binary_cross_entropy_with_logits(
        output[:, 2:], foreground.clamp(min=0), reduction="none"
    )
    return ((flows + inside) * (foreground >= 0)).mean()  # Ignored pixels are -1.


def train(model: nn.Module, loss: Any, feed: starfeed.Feed, steps: int, device: str) -> None:
    layout = torch.channels_last
    model.to(device, memory_format=layout)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, max(steps, 20), pct_start=0.1)
    for batch in starfeed.torch.Dataset(feed, steps, device=device, memory_format=layout):
        # In the end it must do without a batch's own statistics, as it will when it predicts.
        model.train(batch["index"] < steps * 2 // 3)
        optimizer.zero_grad()
        (value := loss(model(batch["image"]), batch)).backward()
        optimizer.step()
        schedule.step()
        if batch["index"] % 100 == 0:
            print(f"step {batch['index']} of {steps}: loss {value.item():.3f}", flush=True)


def predict(model: nn.Module, image: Any) -> Tensor:
    pixels = torch.from_numpy(np.atleast_3d(image)).movedim(-1, 0)[None]
    with torch.no_grad():
        return model.eval()(pixels.to(next(model.parameters()).device)).cpu()


def instances(output: Tensor, shape: tuple[int, ...], threshold: float = 0.5) -> Any:
    maps = functional.interpolate(output, shape, mode="bilinear")[0].movedim(0, -1)
    flows, foreground = maps[..., :2] / FLOW_SCALE, maps[..., 2].sigmoid()
    return starfeed.decode.cellpose(flows, foreground, prob_thresh=threshold).labels


def report(model: nn.Module, feed: starfeed.Feed) -> None:
    print(starfeed.evaluate(lambda image: instances(predict(model, image), image.shape[:2]), feed))


def main() -> None:
    arguments = command_line(__doc__, steps=2000).parse_args()
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with feed_of(arguments.data_dir, RECIPE) as feed:
        model = UNet(feed.n_channels, outputs=3)
        train(model, flow_loss, feed, arguments.steps, device)
        report(model, feed)


if __name__ == "__main__":
    main()
