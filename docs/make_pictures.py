"""Draws docs/pictures with `starfeed preview`, from generated nuclei. `./run pictures` runs it."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

PICTURES = Path(__file__).parent / "pictures"
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])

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


def nuclei(shape: tuple[int, ...], count: int) -> tuple[NDArray[np.uint16], NDArray[np.float64]]:
    """A mask of speckled ellipsoids, and their brightness. Planes are two pixels apart."""
    random = np.random.default_rng(1)
    places = np.moveaxis(np.indices(shape), 0, -1) * np.array([2.0, 1, 1])[-len(shape) :]
    mask, light = np.zeros(shape, np.uint16), np.zeros(shape)
    waves = random.normal(0, 0.7, (len(shape), 12))
    for label in range(1, count + 1):
        turn = np.linalg.qr(random.normal(size=(len(shape), len(shape))))[0]
        offsets = (places - random.uniform(0, places.reshape(-1, len(shape))[-1])) @ turn
        radius = np.linalg.norm(offsets / random.uniform(7, 14, len(shape)), axis=-1)
        inside = radius < 1
        if mask[inside].any():
            continue
        mask[inside] = label
        speckles = 1 + 0.07 * np.cos(offsets[inside] @ waves + label * waves[0]).sum(axis=-1)
        light[inside] = random.uniform(0.5, 1) * (1 - radius[inside] ** 6 / 2) * speckles
    return mask, light


def write_data(kind: str, folder: Path) -> Path:
    mask, light = nuclei((56, 112, 112), 160) if kind == "volume" else nuclei((400, 400), 330)
    image = 20 + 200 * light
    if kind == "colour":
        eosin = 0.6 + 0.2 * np.sin(np.indices(mask.shape).prod(axis=0) ** 0.5 / 4)
        image = 255 * np.exp(-np.stack([1.8 * light, eosin], axis=-1) @ STAINS)
    if kind == "phase":  # Dark cells, with a halo.
        image = 120 - 260 * (gaussian_filter(light, 1) - gaussian_filter(light, 3)) - 30 * light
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


def unlisted_steps() -> list[str]:
    schema = json.loads((PICTURES.parents[1] / "config/starfeed.schema.json").read_text())
    listed = {step.split(":")[0] for steps in STEPS.values() for step in steps}
    return [
        n for n in schema["properties"]["augment"]["items"]["anyOf"][0]["enum"] if n not in listed
    ]


def main() -> None:
    STEPS["grey"] += unlisted_steps()
    PICTURES.mkdir(exist_ok=True)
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
