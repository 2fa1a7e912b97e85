"""The ready recipes and the example programs run."""

import os
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile

import starfeed
from support.data import ROOT, blobs, write_pairs
from support.processes import starfeed_command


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
    return subprocess.check_output(command, text=True, cwd=folder)


@pytest.mark.slow
def test_the_demo_predicts_trains_and_predicts_again(tmp_path):
    assert f1_in(example("demo.py", "--train", "--steps=5", folder=tmp_path)) > 0.8
    assert len(list(tmp_path.glob("models/results-*/*/0_masks.tif"))) == 2


@pytest.fixture
def _pytorch_alone(tmp_path, monkeypatch):
    """Importing any of these fails, as where they are not installed."""
    hide = 'import sys\nsys.modules |= dict.fromkeys(["keras", "stardist", "tensorflow"])'
    (tmp_path / "sitecustomize.py").write_text(hide)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def f1_in(output):
    return float(re.search(r"F1 ([\d.]+)", output)[1])


def test_the_examples_are_short():
    assert max(file.read_text().count("\n") for file in ROOT.glob("examples/*.py")) < 120


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.usefixtures("_pytorch_alone")
def test_the_flows_example_learns_from_a_config(tmp_path):
    runpy.run_path(ROOT / "examples/nuclei.py")["generate_nuclei"](tmp_path / "data", (512, 512))
    starfeed_command("init", "data", cwd=tmp_path, check=True)
    assert f1_in(example("cellpose_unet.py", "config.yaml", "--steps=200", folder=tmp_path)) > 0.7


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.usefixtures("_pytorch_alone")
def test_the_self_training_example_learns_beside_unlabelled_images(tmp_path):
    runpy.run_path(ROOT / "examples/nuclei.py")["generate_nuclei"](tmp_path / "data", (256, 256))
    for labels in tmp_path.glob("data/[cm]*/[5-7].tif"):
        labels.unlink()
    starfeed_command("init", "data", cwd=tmp_path, check=True)
    assert f1_in(example("self_training.py", "config.yaml", "--steps=400", folder=tmp_path)) > 0.7


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.usefixtures("_pytorch_alone")
def test_the_hovernet_example_learns_objects_and_classes(tmp_path):
    output = example("cellseg_hovernet.py", folder=tmp_path)
    assert f1_in(output) > 0.7
    assert float(re.search(r"right class: ([\d.]+)", output)[1]) > 0.7


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.usefixtures("_pytorch_alone")
def test_the_lightning_example_shares_out_its_batches_and_resumes(tmp_path):
    for epochs in (1, 2):
        output = example("lightning_ddp.py", "--steps=60", f"--epochs={epochs}", folder=tmp_path)
        firsts = [120 * (epochs - 1) + rank for rank in range(2)]
        assert sorted(re.findall("rank .*", output)) == [
            f"rank {rank} had batches {first} to {first + 118}" for rank, first in enumerate(firsts)
        ]
    assert f1_in(output) > 0.7


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_notebook(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    notebook = nbformat.read(ROOT / "examples/quickstart.ipynb", 4)
    # tests/project/test_packages.py installs it.
    options = {"skip_cells_with_tag": "install", "resources": {"metadata": {"path": tmp_path}}}
    nbclient.NotebookClient(notebook, timeout=800, **options).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.get("data", {}) for output in outputs]
    assert sum("<img" in each.get("text/html", "") for each in shown) == 2
    assert "image/png" in shown[-1]
    assert f1_in("".join(output.get("text", "") for output in outputs[-4:])) > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("name", ["torch_unet.py", "jax_unet.py"])
def test_the_u_nets_learn(tmp_path, name):
    output = example(name, "--steps=60", folder=tmp_path)
    first, _, last = map(float, re.findall(r"loss (\S+)", output))
    assert last < 0.8 * first
