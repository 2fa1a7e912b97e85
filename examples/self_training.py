"""Learns from unlabelled images too, by consistency between two views of each patch.

A slow copy of the network predicts a patch, and the network learns to say the same of a harder view
of it. It takes a config with unlabelled images, and needs cellpose_unet.py and nuclei.py beside it.
"""

import argparse
from typing import Any

import torch
from cellpose_unet import UNet, flow_loss, report
from torch import Tensor
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import starfeed

RECIPE: dict[str, Any] = {"targets": ["cellpose"], "patch_size": [128, 128], "batch_size": 2}
VIEWS = {"strong": ["gamma", "contrast", "blur", "noise", "cutout"]}
CERTAIN = 2  # A logit, for a probability of 0.88.


def consistency_loss(output: Tensor, guess: Tensor) -> Tensor:
    """Only where the guess is sure of the foreground, or of the background."""
    flows = (output[:, :2] - guess[:, :2]).square().mean(dim=1, keepdim=True) / 2
    logit, is_inside = output[:, 2:], (guess[:, 2:] > 0).float()
    inside = functional.binary_cross_entropy_with_logits(logit, is_inside, reduction="none")
    return ((flows + inside) * (guess[:, 2:].abs() > CERTAIN)).mean()


def train(model: UNet, feed: starfeed.Feed, steps: int, weight: float, device: str) -> None:
    teacher = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.99), use_buffers=True).eval()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, max(steps, 20), pct_start=0.1)
    labelled = starfeed.torch.Dataset(feed, steps, device=device)
    others = starfeed.torch.Dataset(feed, steps, device=device, split="unlabelled", views=VIEWS)
    for batch, unlabelled in zip(labelled, others, strict=True):
        model.train(batch["index"] < steps * 2 // 3)  # As in cellpose_unet.py.
        if weight == 0 or batch["index"] < steps // 3:  # Early guesses are too poor to learn from.
            loss = flow_loss(model(batch["image"]), batch)
        else:
            with torch.no_grad():
                guess = teacher(unlabelled["image"])
            known, unknown = model(torch.cat([batch["image"], unlabelled["strong"]])).chunk(2)
            loss = flow_loss(known, batch) + weight * consistency_loss(unknown, guess)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        teacher.update_parameters(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="as `starfeed init` writes it")
    parser.add_argument("--steps", type=int, default=1500, help="of training (%(default)s)")
    parser.add_argument("--weight", type=float, default=0.5, help="of the unlabelled images, or 0")
    parser.add_argument("--seed", type=int, default=0, help="of the weights and the batches")
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with starfeed.local(arguments.config, seed=arguments.seed, synthetic=0, **RECIPE) as feed:
        model = UNet(feed.n_channels, outputs=3).to(device, memory_format=torch.channels_last)
        train(model, feed, arguments.steps, arguments.weight, device)
        report(model, feed)


if __name__ == "__main__":
    main()
