"""A small U-Net with StarDist's losses, in PyTorch. `torchrun` runs it in several processes."""

import os

import torch
from nuclei import AUGMENT, command_line, data_in
from torch import Tensor, nn
from torch.nn import functional

import starfeed

EPOCHS = 3


def block(inputs: int, outputs: int) -> nn.Module:
    first, second = (nn.Conv2d(count, outputs, 3, padding=1) for count in (inputs, outputs))
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())


class UNet(nn.Module):
    """Predicts at every second pixel: the probability's logit, and the distances."""

    def __init__(self, channels: int, rays: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(block(channels, 8), nn.MaxPool2d(2), block(8, 16))
        self.deep = nn.Sequential(nn.MaxPool2d(2), block(16, 32), nn.Upsample(scale_factor=2))
        self.head = nn.Sequential(block(48, 32), nn.Conv2d(32, 1 + rays, 1))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.stem(image)
        output = self.head(torch.cat([fine, self.deep(fine)], dim=1))
        return output[:, :1], output[:, 1:]


def stardist_loss(logit: Tensor, dist: Tensor, batch: dict[str, Tensor]) -> Tensor:
    known, mask = batch["prob"] >= 0, batch["dist_mask"]
    prob_loss = functional.binary_cross_entropy_with_logits(logit[known], batch["prob"][known])
    dist_loss = (mask * (dist - batch["dist"]).abs()).mean() / (mask.mean() + 1e-7)
    background = ((1 - mask) * dist.abs()).mean()
    return prob_loss + 0.2 * (dist_loss + 1e-4 * background)


def train(feed: starfeed.Feed, steps: int, device: torch.device) -> None:
    dataset = starfeed.torch.Dataset(feed, max(steps // EPOCHS, 1), device=device)
    model = UNet(feed.n_channels, dataset.recipe["n_rays"]).to(device)
    if torch.distributed.is_initialized():
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), 0.002)
    for epoch in range(EPOCHS):
        losses = []
        for batch in dataset:
            logit, dist = model(batch["image"])
            loss = stardist_loss(logit, dist, batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        print(f"epoch {epoch + 1}: loss {torch.stack(losses).mean():.3f}")


def main() -> None:
    arguments = command_line(__doc__, steps=300).parse_args()
    torch.manual_seed(0)
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if "RANK" in os.environ:
        torch.distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    keys = {"patch_size": [128, 128], "grid": [2, 2], "augment": AUGMENT}
    with data_in(arguments.data_dir) as data, starfeed.local({"data": data, **keys}) as feed:
        train(feed, arguments.steps, device)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
