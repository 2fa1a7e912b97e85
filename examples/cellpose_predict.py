"""Segments an image with the network that cellpose_unet.py has saved."""

import argparse
from pathlib import Path

import tifffile
import torch
from cellpose import io, transforms
from cellpose_unet import SAVED, UNet, instances, predict

import starfeed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("labels", type=Path, help="a new TIFF file")
    arguments = parser.parse_args()
    saved = torch.load(SAVED, map_location="cpu")
    model = UNet(saved["preparation"]["n_channels"], outputs=3)
    model.load_state_dict(saved["weights"])
    raw = io.imread(str(arguments.image))
    image = starfeed.prepare(saved["preparation"], raw)  # Or the network would see other values.
    labels = instances(predict(model, image), image.shape[:2])
    labels = transforms.resize_image(labels, *raw.shape[:2], no_channels=True, interpolation=0)
    tifffile.imwrite(arguments.labels, labels, mode="x")
    print(f"wrote {labels.max()} objects to {arguments.labels}")


if __name__ == "__main__":
    main()
