"""Trains a small StarDist2D model from a feed, and scores it on the validation images."""

from pathlib import Path
from typing import Any

from nuclei import AUGMENT, command_line, data_in
from stardist.models import Config2D, StarDist2D

import starfeed

EPOCHS = 5
PATCH = (128, 128)


def train(data: dict[str, Any], steps: int, output: Path) -> tuple[Any, list[Any], list[Any]]:
    """Returns the model, and the validation images and masks."""
    keys = {"data": data | {"validation": 0.15}, "patch_size": PATCH, "augment": AUGMENT}
    with starfeed.local(keys) as feed:
        config = Config2D(
            n_channel_in=feed.n_channels,
            grid=(2, 2),
            unet_n_depth=2,
            unet_n_filter_base=16,
            net_conv_after_unet=32,
            train_patch_size=PATCH,
            train_learning_rate=0.002,
        )
        model = StarDist2D(config, name="stardist_2d", basedir=output)
        epochs = min(EPOCHS, steps)
        starfeed.stardist.train(model, feed, epochs=epochs, steps_per_epoch=steps // epochs)
        print(starfeed.evaluate(model, feed))
        return model, *feed.images("validation")


def main() -> None:
    arguments = command_line(__doc__, steps=500).parse_args()
    with data_in(arguments.data_dir) as data:
        train(data, arguments.steps, Path("models"))


if __name__ == "__main__":
    main()
