"""What the project shows its users runs."""

import json
import re
import runpy
import shutil
import subprocess
import sys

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


@pytest.mark.slow
def test_the_benchmark_reports_ratios(tmp_path):
    write_pairs(tmp_path, [blobs((300, 300), seed).astype("u2") for seed in range(2)])
    quick = ["--only=2d-warp", "--seconds=0.2", "--repeats=1", "--soak=100"]
    command = [sys.executable, "-m", "benchmarks", tmp_path, *quick]
    output = subprocess.check_output(command, text=True, cwd=ROOT / "tests")
    assert len(re.findall(r"\d+\.\dx StarDist's best", output)) == 2
    assert re.search(r"the warps keep \d+% of the plain rate", output)


@pytest.mark.slow
def test_the_warp_benchmark_runs_both_rivals(tmp_path):
    for name, shape in (("2d", (300, 300)), ("3d", (48, 96, 96))):
        write_pairs(tmp_path / name, [blobs(shape, 0).astype("u2")])
    command = [sys.executable, "-m", "benchmarks.warp_alone", "--seconds=0.05", "--repeats=1"]
    output = subprocess.check_output([*command, *tmp_path.iterdir()], text=True, cwd=ROOT / "tests")
    assert len(re.findall(r"(Albumentations|batchgeneratorsv2) .*\dx as long", output)) == 4


@pytest.mark.slow
def test_the_data_benchmark(tmp_path):
    small = ["--gigabytes=0.3", "--memory-limit=64MiB", "--files=20", "--seconds=0.05"]
    command = [sys.executable, "-m", "benchmarks.large_data", tmp_path, *small]
    assert subprocess.check_output(command, text=True, cwd=ROOT / "tests").count("identical") == 2
