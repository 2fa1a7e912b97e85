"""`auto` and `init` pick a preset by the data."""

import numpy as np
import pytest
import yaml

import starfeed
from support.data import blobs, folders, public, write_pairs
from support.processes import starfeed_command


def generated(kind, inside):
    texture = np.random.default_rng(0).normal(0, 6, inside.shape)
    grey = {"bright": 20 + 150 * inside, "dark": 200 - 120 * inside, "faint": 120 + 0 * inside}
    if kind in grey:
        return grey[kind] + texture * (1 + inside)
    colours = {
        "stained": [(235, 180, 215), (90, 50, 140)],
        "blue": [(30, 40, 20), (25, 30, 200)],
        "dark, as RGB": [(200, 200, 200), (90, 90, 90)],
    }
    return np.array(colours[kind])[inside.astype(int)] + texture[..., None] / 2


def assert_chosen(folder, tmp_path, preset):
    config = tmp_path / "config.yaml"
    result = starfeed_command("init", folder, "-o", config)
    assert f"chose the {preset} preset, as " in result.stdout, result.stderr
    written = yaml.safe_load(config.read_text())
    assert "normalize" not in written["data"]
    with starfeed.local(config) as feed:
        recipes = [
            feed.stream(count=0, augment=own).recipe for own in (written["augment"], preset, "auto")
        ]
        assert recipes[0] == recipes[1] == recipes[2]
        assert np.isfinite(feed.batch(0).image).all()


@pytest.mark.parametrize(
    ("kind", "shape", "preset"),
    [
        ("bright", (90, 90), "fluorescence"),
        ("bright", (20, 40, 40), "fluorescence"),
        ("blue", (90, 90), "fluorescence"),
        ("stained", (90, 90), "histology"),
        ("dark", (90, 90), "phase_contrast"),
        ("dark, as RGB", (90, 90), "phase_contrast"),
        ("faint", (20, 40, 40), "phase_contrast"),
    ],
)
def test_generated_images(tmp_path, kind, shape, preset):
    masks = [blobs(shape, seed, 8) for seed in range(2)]
    images = [generated(kind, mask > 0).clip(0, 255).astype("u1") for mask in masks]
    write_pairs(tmp_path / "data", masks, images)
    assert_chosen(tmp_path / "data", tmp_path, preset)


@pytest.mark.parametrize(
    ("name", "preset"),
    [
        ("dsb2018_fluo/train", "fluorescence"),
        ("gonuclear_3d", "fluorescence"),
        ("monuseg_he/train", "histology"),
        ("dsb2018_histology", "histology"),
        ("usiigaci_phase/train", "phase_contrast"),
    ],
)
def test_public_images(tmp_path, name, preset):
    assert_chosen(public(name), tmp_path, preset)


def test_auto_says_why(start, tmp_path, capfd):
    mask = blobs((60, 60), 0)
    write_pairs(tmp_path, [mask], [generated("dark", mask > 0)])
    start(folders(tmp_path), [16, 16], augment="auto")
    assert "auto is phase_contrast, as the objects are neither" in capfd.readouterr().err
