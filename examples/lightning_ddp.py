"""cellpose_unet.py under Lightning, in several processes. Run again, it resumes from models/.

It needs `pip install lightning`.
"""

from pathlib import Path
from typing import Any

import lightning
import torch
from cellpose_unet import RECIPE, UNet, flow_loss, report
from nuclei import command_line, feed_of
from torch import Tensor

import starfeed

CHECKPOINT = Path("models/lightning.ckpt")


class Flows(lightning.LightningModule):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.network = UNet(channels, outputs=3)
        self.seen: list[int] = []

    def training_step(self, batch: dict[str, Any], _step: int) -> Tensor:
        self.seen.append(batch["index"])
        return flow_loss(self.network(batch["image"]), batch)

    def on_train_epoch_end(self) -> None:
        print(f"rank {self.global_rank} had batches {self.seen[0]} to {self.seen[-1]}\n", end="")
        self.seen.clear()

    def configure_optimizers(self) -> Any:
        return torch.optim.AdamW(self.parameters(), 0.002)


class Patches(lightning.LightningDataModule):
    """The data set finds its rank by itself. Its state goes into Lightning's checkpoints."""

    def __init__(self, feed: starfeed.Feed, steps_per_epoch: int) -> None:
        super().__init__()
        self.dataset = starfeed.torch.Dataset(feed, steps_per_epoch)

    def train_dataloader(self) -> Any:
        return self.dataset  # The daemon works ahead, so it needs no DataLoader.

    def state_dict(self) -> dict[str, Any]:
        return dict(self.dataset.state_dict())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.dataset.load_state_dict(state)


def main() -> None:
    parser = command_line(__doc__, steps=200)
    parser.add_argument("--epochs", type=int, default=5, help="of so many steps (%(default)s)")
    parser.add_argument("--processes", type=int, default=torch.cuda.device_count() or 2)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    saving = lightning.pytorch.callbacks.ModelCheckpoint(
        CHECKPOINT.parent, CHECKPOINT.stem, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        strategy="ddp",
        devices=arguments.processes,
        max_epochs=arguments.epochs,
        callbacks=[saving],
        logger=False,
        enable_progress_bar=False,
    )
    with feed_of(arguments.data_dir, RECIPE) as feed:
        model = Flows(feed.n_channels)
        earlier = CHECKPOINT if CHECKPOINT.exists() else None
        trainer.fit(model, datamodule=Patches(feed, arguments.steps), ckpt_path=earlier)
        if trainer.is_global_zero:
            report(model.network, feed)


if __name__ == "__main__":
    main()
