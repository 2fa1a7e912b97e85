"""Trains a small StarDist3D model from a feed, and scores it on the validation images."""

from pathlib import Path
from typing import Any

from nuclei import AUGMENT, command_line, data_in
from stardist.models import Config3D, StarDist3D

import starfeed

EPOCHS = 5
PATCH = (16, 48, 48)


def train(data: dict[str, Any], steps: int, output: Path) -> tuple[Any, list[Any], list[Any]]:
    """Returns the model, and the validation images and masks."""
    keys = {
        "data": data | {"validation": 0.15},
        "patch_size": PATCH,
        "augment": ["flip", *AUGMENT[1:]],
    }
    with starfeed.local(keys) as feed:
        anisotropy = tuple(max(feed.median_extents) / size for size in feed.median_extents)
        config = Config3D(
            n_channel_in=feed.n_channels,
            rays=32,
            anisotropy=anisotropy,
            grid=(1, 2, 2),
            unet_n_filter_base=16,
            unet_batch_norm=True,
            net_conv_after_unet=32,
            train_patch_size=PATCH,
            train_learning_rate=0.002,
        )
        model = StarDist3D(config, name="stardist_3d", basedir=output)
        epochs = min(EPOCHS, steps)
        starfeed.stardist.train(model, feed, epochs=epochs, steps_per_epoch=steps // epochs)
        starfeed.stardist.optimize_thresholds(model, feed, nms_threshs=[0.3], iou_threshs=[0.5])
        print(starfeed.evaluate(model, feed))
        return model, *feed.images("validation")


def main() -> None:
    arguments = command_line(__doc__, steps=600).parse_args()
    with data_in(arguments.data_dir, (24, 96, 96)) as data:
        train(data, arguments.steps, Path("models"))


if __name__ == "__main__":
    main()
