"""What the project shows its users runs."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile

import starfeed
from support.data import ROOT, blobs, feed_of, write_pairs


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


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
    # tests/devices runs the recipe that needs a second GPU as it is.
    with starfeed.local(shutil.copy(recipe, tmp_path), data_gen_device="cpu") as feed:
        for batch in feed.stream(count=8):
            assert batch.dist.max() > 1
            assert np.isfinite(batch.image).all()
            assert (batch.prob_class is not None) == stained
        assert len(feed.stream(split="validation")) == 1


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_in_the_manual(tmp_path, monkeypatch, page):
    write_pairs(tmp_path / "train", [blobs((300, 300), seed) for seed in range(3)])
    (tmp_path / "config.yaml").write_text(code_blocks("README.md", "yaml")[0])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text("\n".join(code_blocks(page, "python")))
    assert runpy.run_path("example.py")["batch"].dist.max() > 1


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_training_in_the_manual(tmp_path):
    write_pairs(tmp_path / "train", [blobs((64, 64), seed) for seed in range(3)])
    (tmp_path / "config.yaml").write_text(code_blocks("README.md", "yaml")[0])
    given = """
import keras, numpy as np, starfeed
from stardist.models import Config2D, StarDist2D
short = {"train_epochs": 1, "train_steps_per_epoch": 2, "train_patch_size": (32, 32)}
model = StarDist2D(Config2D(unet_n_depth=1, unet_n_filter_base=2, **short), "m")
X = Y = X_val = Y_val = [image := np.eye(32, dtype=int)]
augmenter = lambda x, y: (x.T, y.T)
pixels = keras.Input((None, None, 1))
network = keras.Model(pixels, [keras.layers.Conv2D(n, 1, 2)(pixels) for n in (1, 33)])
network.compile("sgd", ["mae", "mae"])
"""
    feed = 'feed = starfeed.local("config.yaml", data={"validation": 0.15})'
    blocks = [f"{feed}\n{block}" for block in code_blocks("docs/training.md", "python")]
    script = "\n".join([given, *blocks, "print(labels.shape, dist.shape)"])
    output = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path)
    assert output.endswith("(32, 32) (4, 128, 128, 32)\n")


def test_the_manuals_steps(config):
    (steps,) = code_blocks("docs/augmentations.md", "yaml")
    copy = config.with_name("steps.yaml")
    copy.write_text(config.read_text().split("augment:")[0] + steps)
    with starfeed.local(copy) as feed:
        assert feed.stream().recipe["augment"][-1] == {"noise": {"sigma": [0, 0.02], "p": 0.5}}


def test_the_manual_has_every_step_with_its_parameters_and_picture(start, tmp_path):
    feed = feed_of(start, tmp_path, np.ones((4, 4, 4, 3)), blobs((4, 4, 4), 0), [4, 4, 4])
    with pytest.raises(starfeed.ConfigError, match="use one of: ") as refusal:
        feed.stream(augment=["?"])
    names = str(refusal.value).split("one of: ")[1].rstrip(".").split(", ")
    sections = (ROOT / "docs/augmentations.md").read_text().split("\n### ")[1:]
    sections = {section.split("`")[1]: section for section in sections}
    assert sorted(sections) == sorted(names)
    for name, section in sections.items():
        assert f"(pictures/{name}.png)" in section
        assert (ROOT / f"docs/pictures/{name}.png").exists()
        if name in ("one_of", "intensity"):
            continue
        (step,) = feed.stream(count=0, augment=[name]).recipe["augment"]
        for key, default in step[name].items():
            written = re.sub(r'\.0\b|"', "", json.dumps(default))
            assert key == "p" or f"`{key}: {written}`" in section, name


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
    assert float(output.split()[-1]) > least


@pytest.mark.slow
@pytest.mark.parametrize("name", ["torch_unet.py", "jax_unet.py"])
def test_the_u_nets_learn(tmp_path, name):
    output = example(name, "--steps=60", folder=tmp_path)
    first, _, last = map(float, re.findall(r"loss (\S+)", output))
    assert last < 0.8 * first
