"""What the project shows its users runs."""

import re
import runpy
import shutil
import subprocess
import sys

import pytest

import starfeed
from support.data import ROOT, blobs, write_pairs


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("recipe", sorted((ROOT / "config").glob("*.yaml")), ids=lambda p: p.name)
def test_recipes(tmp_path, recipe):
    shape = (20, 60, 60) if "3d" in recipe.name else (300, 200)
    write_pairs(tmp_path / "train", [blobs(shape, seed) for seed in range(3)])
    # tests/devices runs the recipe that needs a second GPU as it is.
    with starfeed.local(shutil.copy(recipe, tmp_path), data_gen_device="cpu") as feed:
        assert feed.batch(0).dist.max() > 1
        assert len(feed.stream(split="validation")) == 1


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_in_the_manual(tmp_path, monkeypatch, page):
    write_pairs(tmp_path / "train", [blobs((300, 300), seed) for seed in range(3)])
    (tmp_path / "config.yaml").write_text(code_blocks("README.md", "yaml")[0])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text("\n".join(code_blocks(page, "python")))
    assert runpy.run_path("example.py")["batch"].dist.max() > 1


def test_the_manuals_steps(config):
    (steps,) = code_blocks("docs/configuration.md", "yaml")
    copy = config.with_name("steps.yaml")
    copy.write_text(config.read_text().split("augment:")[0] + steps)
    with starfeed.local(copy) as feed:
        assert feed.stream().recipe["augment"][2] == {"noise": {"sigma": [0, 0.02], "p": 0.5}}


def test_the_demo_needs_no_data():
    output = subprocess.check_output([sys.executable, ROOT / "examples/demo.py"], text=True)
    assert "dist_and_mask  (4, 128, 128, 33) float32" in output
    assert re.search(r"over shm: [1-9]\d* patches/s", output)


@pytest.mark.slow
def test_the_benchmark_reports_ratios(tmp_path):
    write_pairs(tmp_path, [blobs((300, 300), seed).astype("u2") for seed in range(2)])
    quick = ["--only=2d", "--seconds=0.2", "--repeats=1", "--soak=100"]
    command = [sys.executable, "-m", "benchmarks", tmp_path, *quick]
    output = subprocess.check_output(command, text=True, cwd=ROOT / "tests")
    assert len(re.findall(r"\d+\.\dx StarDist's best", output)) == 2
