"""The harness does its sums right, and each benchmark runs at a size that measures nothing."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

import pytest

from benchmarks.harness.table import print_table
from support.data import ROOT, blobs, write_pairs
from support.processes import program

BRIEF = "--seconds=0.01 --rounds=1"
SMALLEST = {
    "augmenter": f"2d --steps=2 {BRIEF}",
    "check": "train --rounds=1",
    "check-time": "2d --files=20 --rounds=1",
    "cost": f"2d rgb {BRIEF}",
    "decode": "2d 3d --rounds=1",
    "few-labels": ". 3d --steps=2 --cpu-seconds=1 --images=1 --rounds=1",
    "fleet": f"3d {BRIEF}",
    "large-data": f"--gigabytes=0.3 --memory-limit=64 --files=20 {BRIEF}",
    "long-cells": ". --steps=2 --rounds=1",
    "opencl": f"2d --device=opencl:cpu {BRIEF}",
    "predict": "--side=256 --side=300 --rounds=1",
    "presets": f"2d {BRIEF}",
    "quality": ". --steps=5 --images=1 --rounds=1",
    "registers": "",
    "remote": f"--gigabytes=0.4 --labelled-gigabytes=0.2 {BRIEF}",
    "scaling": f"--only=2d {BRIEF}",
    "slide": f"--outlines=100 {BRIEF}",
    "speed": f"2d --only=2d --only=2d-warp {BRIEF}",
    "step": f"2d {BRIEF}",
    "targets": "2d --batches=1 --rounds=1",
    "traffic": "2d --device=opencl:cpu --batches=1",
    "train": ". --steps=5 --rounds=1",
    "wait": f"2d --only=2d {BRIEF}",
    "warp": f"2d 3d {BRIEF}",
}
QUICK = {"check-time", "presets"}


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """bench(words) runs one. The result has what the file has got so far, as `saved`."""
    shapes = {"2d": (300, 300), "3d": (48, 96, 96), "train": (128, 128), "test": (128, 128)}
    for name, shape in shapes.items():
        write_pairs(tmp_path / name, [blobs(shape, seed).astype("u2") for seed in range(2)])
    mask = blobs((300, 300), 0).astype("u1")
    write_pairs(tmp_path / "rgb", [mask], [mask[..., None].repeat(3, axis=-1)])
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    Path("out").touch()

    def run(words):
        command = [sys.executable, "-m", "benchmarks", *words.split(), "--out=out"]
        result = subprocess.run(command, capture_output=True, text=True)
        result.saved = list(map(json.loads, Path("out").read_text().splitlines()))
        return result

    return run


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in SMALLEST]
)
def test_it_runs(bench, name):
    if name == "registers" and not shutil.which("ptxas"):
        pytest.skip("it needs CUDA's ptxas")
    result = bench(f"{name} {SMALLEST[name]}")
    print(result.stdout)
    assert result.returncode == 0, result.stderr
    assert result.saved
    for each in result.saved:
        assert min(each["figures"].values()) >= 0
        assert each["way"] in result.stdout


def test_the_list_the_manual_and_this_test_have_the_same_names():
    listed = subprocess.check_output([ROOT / "run", "bench"], text=True)
    assert re.findall(r"^(\S+) +\w.*\.$", listed, re.MULTILINE) == list(SMALLEST)
    manual = (ROOT / "docs/performance.md").read_text()
    assert set(re.findall(r"\./run bench ([a-z-]+)", manual)) == set(SMALLEST)


def other_checkout(client_text=""):
    """Its program and its client leave a file when they are used."""
    Path("other/build/bin").mkdir(parents=True)
    Path("other/build/bin/starfeed").write_text(f'#!/bin/sh\n: >daemon\nexec {program()} "$@"\n')
    Path("other/build/bin/starfeed").chmod(0o755)
    Path("other/client/starfeed").mkdir(parents=True)
    real = ROOT / "client/starfeed"
    Path("other/client/starfeed/__init__.py").write_text(
        f"open('client', 'w').close()\n__path__ = [{str(real)!r}]\n"
        f"{(real / '__init__.py').read_text()}\n{client_text}"
    )
    return str(Path("other").resolve())


def test_another_checkout_takes_turns_with_its_own_daemon_and_client(bench):
    other = other_checkout()
    result = bench("presets 2d --seconds=0.01 --rounds=2 --beside=other")
    assert "this over other" in result.stdout
    assert {"client", "daemon"} <= {file.name for file in Path().iterdir()}
    turns = [(way, at) for way in ("2d-warp", "the preset") for at in ("this", other)]
    assert [(each["way"], each["checkout"]) for each in result.saved] == turns + turns[::-1]


def test_a_way_that_fails_is_saved_and_stops_no_other(bench):
    other_checkout("Feed.stream = None")
    result = bench(f"presets 2d --beside=other {BRIEF}")
    assert result.returncode == 1
    assert ["error" in each for each in result.saved] == [False, True, False, True]


def test_a_saved_training_is_not_made_again(bench):
    folder = str(Path.cwd().resolve())
    with open("out", "w") as file:
        for way, f1 in [("model.train", 0.5), ("Starfeed", 0.75)]:
            key = {"title": folder, "way": way, "checkout": "this", "round": 0}
            key["settings"] = {"folder": folder, "steps": 5, "trainer": way}
            print(json.dumps(key | {"figures": {"F1": f1}}), file=file)
    result = bench("train . --steps=5 --rounds=1")
    assert re.search(r"Starfeed +F1 +0.75 +1.5\n", result.stdout)
    assert len(result.saved) == 2


def test_ratios_are_within_a_round(capsys):
    values = {("a", "this"): [1, 10, 100], ("b", "this"): [5, 20, 300], ("b", "old"): [5, 40, 100]}
    results = [
        {"way": way, "checkout": checkout, "round": number, "figures": {"ms": value}}
        for (way, checkout), each in values.items()
        for number, value in enumerate(each)
    ]
    print_table(results, "a", median)
    row = re.split(r"  +", capsys.readouterr().out.splitlines()[-1].strip())
    assert row == ["b", "ms", "20 (5 to 300)", "3 (2 to 5)", "40 (5 to 100)", "1 (0.5 to 3)"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("presets absent", "absent is not a folder"),
        ("presets 2d/images", "masks is absent or empty"),
        ("presets 3d", "No folder's masks have the dimensions of 2d-warp"),
        ("presets 2d --beside=2d", "has no build/bin/starfeed"),
        ("presets 2d --rounds=0", "must be at least 1"),
        ("fleet 2d --only=4d", "--only takes 2d, 2d-full, 3d, but not 4d"),
    ],
)
def test_bad_arguments(bench, words, message):
    result = bench(words)
    assert result.returncode != 0
    assert message in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("grid", [(1, 1), (2, 2), (1, 2, 2)])
def test_the_network_is_as_large_as_stardists(grid):
    from stardist import models

    from benchmarks.peers.stardist_unet import Network

    kind = f"{len(grid)}D"
    config = getattr(models, f"Config{kind}")(grid=grid)
    theirs = getattr(models, f"StarDist{kind}")(config, basedir=None).keras_model.count_params()
    assert sum(each.numel() for each in Network(grid, config.n_rays).parameters()) == theirs
