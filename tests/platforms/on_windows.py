"""test_windows.py runs these under Wine."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile

import starfeed
from starfeed._data.array_copies import ArrayCopies
from starfeed._wire.unpack import best_expander
from starfeed._wire.unpack_numpy import expand_in_numpy
from support.data import batch_bytes
from support.nuclei import f1, nuclei

ALL = {"targets": ["stardist", "cellpose", "hover", "unet"], "n_classes": 1, "with_labels": True}


def test_both_expanders_give_a_linux_daemons_batches(feed, monkeypatch):
    assert (sys.platform, best_expander() is expand_in_numpy) == ("win32", False)
    with starfeed.connect(os.environ["LINUX_DAEMON"]) as other:
        compiled = list(map(batch_bytes, other.stream(count=5, **ALL)))
    monkeypatch.setattr("starfeed._wire.unpack.best_expander", lambda: expand_in_numpy)
    assert compiled == list(map(batch_bytes, feed.stream(count=5, **ALL)))


def test_the_decoders(feed):
    mask = np.kron([[1, 0], [0, 2]], np.pad(np.ones((40, 40), int), 12))
    targets = feed.targets(mask, targets=["stardist", "cellpose"], grid=[1, 1], n_rays=32)
    flows = starfeed.decode.cellpose(targets.flows, targets.foreground, threads=3)
    np.testing.assert_array_equal(flows.labels, mask)
    assert [len(ring) for (ring,) in flows.outlines] == [4, 4]
    stars = starfeed.decode.stardist(targets.prob, targets.dist, prob_thresh=0.1, threads=3)
    assert (stars.labels == mask).mean() > 0.98


def test_predict_reads_through_wsl(tmp_path):
    ((image, mask),) = nuclei((96, 96))
    tifffile.imwrite(tmp_path / "a.tif", image)
    command = [
        sys.executable,
        "-m",
        "starfeed",
        "predict",
        tmp_path / "a.tif",
        "-o",
        tmp_path / "r",
    ]
    subprocess.check_call(command)
    assert f1(mask, tifffile.imread(tmp_path / "r/a_masks.tif")) > 0.8


def test_the_daemon_in_wsl_serves_only_its_client_and_ends_with_it(config):
    with starfeed.local(config) as feed:
        with pytest.raises(starfeed.ConfigError, match="needs a token"):
            starfeed.connect(feed.address)
        assert feed.connector()().batch(3).index == 3
    with pytest.raises(starfeed.Unavailable):
        starfeed.connect(feed.address, timeout=1)


def test_a_copy_of_arrays_is_kept_while_it_is_in_use(tmp_path):
    def copy(copies, number):
        return copies.copy("training", [[np.full((4, 4), number)]] * 2, "YX")[0]

    with ArrayCopies(tmp_path) as held:
        folders = [copy(held, 0)]
        for number in range(1, 6):
            with ArrayCopies(tmp_path) as passing:
                folders.append(copy(passing, number))
    assert [folder.exists() for folder in folders] == [True, False, True, True, True, True]
