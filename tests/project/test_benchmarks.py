"""The benchmarks run to their end, at a size that measures nothing."""

import subprocess
import sys

import pytest

from support.data import ROOT, blobs, write_pairs

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

QUICK = "--seconds=0.1 --repeats=1"


@pytest.mark.parametrize(
    "command",
    [
        f"benchmarks 2d --only=2d-warp --soak=100 --beside={ROOT} {QUICK}",
        f"benchmarks.augmenter 2d --steps=2 {QUICK}",
        "benchmarks.traffic 2d --device=opencl:cpu --batches=1",
        "benchmarks.step.compare 2d --seconds=0",
        f"benchmarks.warp_alone 2d 3d {QUICK}",
        f"benchmarks.scaling --only=2d {QUICK}",
        f"benchmarks.opencl 2d --device=opencl:cpu {QUICK}",
        "benchmarks.large_data big --gigabytes=0.3 --memory-limit=64MiB --files=20 --seconds=0.05",
        "benchmarks.bad_labels train --rounds=1",
        "benchmarks.check_time 2d --files=20",
        "benchmarks.targets 2d --batches=1 --repeats=1",
        "benchmarks.presets . --seconds=0.05",
        "benchmarks.slide big --outlines=100 --seconds=0.05",
        f"benchmarks.fleet 3d {QUICK}",
        f"benchmarks.waiting 2d {QUICK}",
        "benchmarks.quality . --steps=5 --seeds 0 --images=1 --jobs=1",
        "benchmarks.model_quality . --steps=5 --seeds=1",
    ],
    ids=lambda command: command.split()[0],
)
def test_it_runs(tmp_path, monkeypatch, command):
    shapes = {"2d": (300, 300), "3d": (48, 96, 96), "train": (128, 128), "test": (128, 128)}
    for name, shape in shapes.items():
        write_pairs(tmp_path / name, [blobs(shape, seed).astype("u2") for seed in range(2)])
    (tmp_path / "big").mkdir()
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}/tests:{ROOT}/examples")
    assert subprocess.check_output([sys.executable, "-m", *command.split()], cwd=tmp_path)


@pytest.mark.parametrize("grid", [(1, 1), (2, 2), (1, 2, 2)])
def test_the_network_is_as_large_as_stardists(grid):
    from stardist import models

    from benchmarks.step.network import Network

    kind = f"{len(grid)}D"
    config = getattr(models, f"Config{kind}")(grid=grid)
    theirs = getattr(models, f"StarDist{kind}")(config, basedir=None).keras_model.count_params()
    assert sum(each.numel() for each in Network(grid, config.n_rays).parameters()) == theirs
