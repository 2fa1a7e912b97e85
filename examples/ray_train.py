"""The PyTorch U-Net under Ray Train, fed by daemons on the same Ray cluster."""

from typing import Any

import ray.train
import torch
from nuclei import AUGMENT, command_line, data_in
from ray.train.torch import TorchTrainer
from torch_unet import train

import starfeed


def work(settings: dict[str, Any]) -> None:
    # Ray Train has started torch.distributed, so each worker gets its own share of the batches.
    with settings["connect"]() as feed:
        train(feed, settings["steps"], ray.train.torch.get_device())


def main() -> None:
    parser = command_line(__doc__, steps=300)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--daemons", type=int, default=2)
    arguments = parser.parse_args()
    keys = {"patch_size": [128, 128], "grid": [2, 2], "augment": AUGMENT}
    # On several machines, the data must be at the same path on all of them.
    with (
        data_in(arguments.data_dir) as data,
        starfeed.ray.cluster({"data": data, **keys}, daemons=arguments.daemons) as feed,
    ):
        TorchTrainer(
            work,
            train_loop_config={"connect": feed.connector(), "steps": arguments.steps},
            scaling_config=ray.train.ScalingConfig(
                num_workers=arguments.workers, use_gpu=torch.cuda.is_available()
            ),
        ).fit()


if __name__ == "__main__":
    main()
