"""Segments an image with the network that cellpose_unet.py has saved."""

import argparse
from pathlib import Path

import numpy as np
import tifffile
import torch
from cellpose_unet import SAVED, UNet, instances, predict
from PIL import Image

import starfeed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path, help="a TIFF file")
    parser.add_argument("labels", type=Path, help="a new TIFF file")
    arguments = parser.parse_args()
    saved = torch.load(SAVED, map_location="cpu")
    model = UNet(saved["preparation"]["n_channels"], outputs=3)
    model.load_state_dict(saved["weights"])
    raw = tifffile.imread(arguments.image)
    image = starfeed.prepare(saved["preparation"], raw)  # Or the network would see other values.
    labels = instances(predict(model, image), image.shape[:2])
    # The config may have resized it.
    labels = np.asarray(Image.fromarray(labels).resize(raw.shape[1::-1], Image.Resampling.NEAREST))
    tifffile.imwrite(arguments.labels, labels, mode="x")
    print(f"wrote {labels.max()} objects to {arguments.labels}")


if __name__ == "__main__":
    main()
