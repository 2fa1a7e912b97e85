"""A release's model of `starfeed train`, and its results, still work. Never change those files.

The weights were rounded before they were saved, so that the archive is small.
"""

import json
import shutil
from pathlib import Path

import pytest
import tifffile

import starfeed
from support.nuclei import f1
from support.processes import linux_only, starfeed_command

ARCHIVES = sorted(Path(__file__).parent.glob("stored/*/own_model.tar.xz"))
pytestmark = linux_only


@pytest.fixture(params=ARCHIVES, ids=lambda file: file.parent.name, autouse=True)
def _unpacked(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)


def test_it_finds_the_objects_that_it_found():
    then = tifffile.imread("results/c_masks.tif")
    assert then.max() > 3
    assert f1(then, starfeed.load_model("model").predict("data/c.tif").labels) == 1


def test_it_knows_what_it_was_trained_on():
    result = starfeed_command("evaluate", "data", "--model=model", "--json", check=True)
    scores = json.loads(result.stdout)
    assert 0 < scores["n_true"] < scores["n_left_out"]


def test_a_training_starts_from_it():
    keys = "--steps=1", "--set=patch_size=[64, 64]", "--set=batch_size=1"
    starfeed_command("train", "data", "--from=model", "-o", "next", *keys, check=True)
    found = starfeed.load_model("next").predict("data/c.tif").labels
    assert f1(tifffile.imread("results/c_masks.tif"), found) > 0.8


def test_its_results_take_more_images():
    rows = Path("results/objects.csv").read_bytes().splitlines()
    shutil.copy("data/c.tif", "data/d.tif")
    starfeed_command("predict", "data", "--model=model", "-o", "results", check=True)
    assert set(Path("results/objects.csv").read_bytes().splitlines()) > set(rows)


@pytest.mark.parametrize("guess", ["c_masks.tif", "c.geojson", "c_rois.zip"])
def test_its_guesses_are_still_no_labels(guess):
    shutil.copy(f"results/{guess}", "data")
    assert "1 unlabelled" in starfeed_command("init", "data", "-o", "-", check=True).stdout
