"""The ready recipes and the example programs run."""

import os
import re
import shutil
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile

import starfeed
from support.data import ROOT, blobs, write_pairs


@pytest.mark.parametrize("recipe", sorted((ROOT / "config").glob("*.yaml")), ids=lambda p: p.name)
def test_recipes(tmp_path, recipe):
    shape = (20, 60, 60) if "3d" in recipe.name else (300, 200)
    masks = [blobs(shape, seed) for seed in range(3)]
    stained = "histology" in recipe.name
    colours = [np.uint8([[240, 200, 220], [90, 40, 130]])[np.sign(mask)] for mask in masks]
    write_pairs(tmp_path / "train", masks, colours if stained else None)
    (tmp_path / "train/classes").mkdir()
    for i, mask in enumerate(masks):
        tifffile.imwrite(tmp_path / f"train/classes/{i}.tif", mask % 4)
    # tests/client/devices runs the recipe that needs a second GPU as it is.
    with starfeed.local(shutil.copy(recipe, tmp_path), data_gen_device="cpu") as feed:
        for batch in feed.stream(count=8):
            assert batch.dist.max() > 1
            assert np.isfinite(batch.image).all()
            assert (batch.prob_class is not None) == stained
        assert len(feed.stream(split="validation")) == 1


def test_the_demo_needs_no_data():
    output = subprocess.check_output([sys.executable, ROOT / "examples/demo.py"], text=True)
    assert "dist_and_mask  (4, 128, 128, 33) float32" in output
    assert re.search(r"over shm: [1-9]\d* patches/s", output)


def example(name, *arguments, folder):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    # TensorFlow turns oneDNN on for newer processors only, and is slow in 3D without.
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"}
    return subprocess.check_output(command, text=True, cwd=folder, env=environment)


@pytest.mark.slow
def test_the_demo_trains_and_draws(tmp_path):
    assert "predictions.png" in example("demo.py", "--train", "--steps=5", folder=tmp_path)
    assert imagecodecs.imread(tmp_path / "models/predictions.png").std() > 10


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("name", "steps", "least"), [("2d", 200, 0.5), ("3d", 500, 0.3)])
def test_the_stardist_examples_learn(tmp_path, name, steps, least):
    output = example(f"stardist_{name}.py", f"--steps={steps}", folder=tmp_path)
    assert float(re.search(r"F1 ([\d.]+)", output)[1]) > least


@pytest.mark.slow
@pytest.mark.parametrize("name", ["torch_unet.py", "jax_unet.py"])
def test_the_u_nets_learn(tmp_path, name):
    output = example(name, "--steps=60", folder=tmp_path)
    first, _, last = map(float, re.findall(r"loss (\S+)", output))
    assert last < 0.8 * first
