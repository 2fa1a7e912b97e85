"""Draws docs/pictures with `starfeed preview`, from generated nuclei. `./run pictures` runs it."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from skimage.segmentation import find_boundaries

import starfeed

PICTURES = Path(__file__).parent / "pictures"
LOOKS = ["fluorescence", "histology", "phase_contrast", "bright_field", "membranes"]

# Any other step is shown on grey data with its defaults. These are stronger, to show at this size.
STEPS = {
    "grey": [
        *("scale: {factor: [0.5, 2]}", "shear: {degrees: [-30, 30]}"),
        *("gamma: {gamma: [0.4, 2.5]}", "contrast: {factor: [0.3, 2]}", "noise: {sigma: [0, 0.2]}"),
        *("poisson: {photons: [5, 50]}", "blur: {sigma: [1, 3]}", "sharpen: {amount: [1, 4]}"),
        *("defocus: {radius: [2, 6]}", "illumination: {strength: 0.9}"),
        *("low_resolution: {factor: [3, 8]}", "clip: {high: [0.2, 0.6]}"),
        "paste_objects: {count: 6}",
        "salt_and_pepper: {share: [0.02, 0.1]}",
        "one_of: [invert, cutout, {blur: {sigma: 3}}]",
    ],
    "volume": [
        "psf: {model: widefield, lateral: 3, axial: 10}",
        "depth_attenuation: {factor: 0.1}",
        "drop_planes: {count: 3}",
    ],
    "colour": [
        *("stain: {scale: [0.4, 1.6], degrees: [0, 10]}", "hue_saturation: {hue: [-60, 60]}"),
        *("drop_channels", "shuffle_channels"),
    ],
}
RECIPES: dict[str, dict[str, Any]] = {
    "grey": {"patch_size": [96, 96]},
    "colour": {"patch_size": [96, 96]},
    "phase": {"patch_size": [96, 96]},
    "volume": {"patch_size": [48, 96, 96], "anisotropy": [2, 1, 1], "grid": [1, 2, 2]},
}


def write_data(kind: str, folder: Path) -> Path:
    look = {"colour": "histology", "phase": "phase_contrast"}.get(kind, "fluorescence")
    cells = {"looks": [look], "diameter": 22, "elongation": 1.4, "cover": 0.3, "noise": 0.01}
    cells |= {"contrast": 4 if kind == "colour" else 50, "channels": 3 if kind == "colour" else 1}
    size = [56, 112, 112] if kind == "volume" else [400, 400]
    with starfeed.local(RECIPES[kind], patch_size=size, synthetic=cells, targets=[]) as feed:
        batch = feed.batch(0, batch_size=1, seed=3)
    image, mask = 20 + 210 * batch.image.squeeze(), batch.arrays["labels"][0].astype(np.uint16)
    folder.mkdir()
    tifffile.imwrite(folder / "nuclei.tif", image.clip(0, 255).astype(np.uint8))
    (folder / "masks").mkdir()
    tifffile.imwrite(folder / "masks/nuclei.tif", mask)
    data = {"images": "nuclei.tif", "masks": "masks", "normalize": {"divide_by": 255}}
    (folder / "config.yaml").write_text(json.dumps({"data": data, **RECIPES[kind]}))
    return folder / "config.yaml"


def preview(config: Path, name: str, *options: str) -> None:
    program = Path(sys.executable).with_name("starfeed")
    subprocess.run([program, "preview", config, "-o", PICTURES / name, *options], check=True)


def draw_looks() -> None:
    """Six patches of each, with the outlines in their lower third."""
    config = {"patch_size": [128, 128], "batch_size": 6, "targets": [], "seed": 1}
    with starfeed.local(config, synthetic={"channels": 3}) as feed:
        for look in LOOKS:
            batch = feed.batch(LOOKS.index(look), synthetic={"looks": [look]})
            outlines = np.array(
                [find_boundaries(each, mode="inner") for each in batch.arrays["labels"]]
            )
            outlines[:, :85] = False
            pixels = np.where(outlines[..., None], [0, 1, 0], batch.image.clip(0, 1))
            row = np.hstack(
                list(np.pad(pixels, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=1))
            )
            Image.fromarray(np.uint8(255 * row)).save(
                PICTURES / f"generated_{look}.jpg", quality=92, subsampling=0
            )


def unlisted_steps() -> list[str]:
    schema = json.loads((PICTURES.parents[1] / "config/starfeed.schema.json").read_text())
    listed = {step.split(":")[0] for steps in STEPS.values() for step in steps}
    return [
        n for n in schema["properties"]["augment"]["items"]["anyOf"][0]["enum"] if n not in listed
    ]


def main() -> None:
    STEPS["grey"] += unlisted_steps()
    PICTURES.mkdir(exist_ok=True)
    draw_looks()
    with tempfile.TemporaryDirectory() as scratch:
        configs = {kind: write_data(kind, Path(scratch) / kind) for kind in RECIPES}
        for kind, steps in STEPS.items():
            layout = [
                "--panels=source,image",
                "--size=96",
                f"--count={1 if kind == 'volume' else 3}",
            ]
            for step in steps:
                preview(configs[kind], f"{step.split(':')[0]}.png", "--step", step, *layout)
        presets = {"fluorescence": "grey", "histology": "colour", "phase_contrast": "phase"}
        for preset, kind in presets.items():
            layout = ["--panels=source,image", "--size=96", "--count=7"]
            preview(configs[kind], f"{preset}.png", "--set", f"augment={preset}", *layout)
        augment = "augment=[flip_rot90, rotate, scale, elastic, illumination, gamma, blur]"
        settings = ["--set", "patch_size=[128, 128]", "--set", "grid=[2, 2]", "--set", augment]
        preview(configs["grey"], "preview.png", "--size=128", *settings)


if __name__ == "__main__":
    main()
