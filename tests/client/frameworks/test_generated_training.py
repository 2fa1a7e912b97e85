"""StarDist is pretrained on generated cells, and goes on with images."""

import numpy as np
import pytest

import starfeed
from support.data import blobs, write_pairs
from support.models import tiny_model

pytest.importorskip("stardist")


def test_pretraining_and_then_a_mix_that_resumes_with_more_images(tmp_path):
    base, short = tiny_model(basedir=tmp_path / "base"), {"epochs": 1, "steps_per_epoch": 2}
    with starfeed.local({"patch_size": [32, 32], "synthetic": 1, "validation_patches": 2}) as feed:
        history = starfeed.stardist.train(base, feed, **short)
    assert np.isfinite(history.history["val_loss"]).all()

    model = starfeed.stardist.fine_tune_copy(base, name="mine", basedir=tmp_path)
    masks = [blobs((64, 64), seed) for seed in range(4)]
    held_out = {"validation": write_pairs(tmp_path / "validation", [blobs((60, 60), 9)])}
    config = {"patch_size": [32, 32], "synthetic": 0.2}
    with starfeed.local(config, data=write_pairs(tmp_path / "few", masks[:2]) | held_out) as feed:
        starfeed.stardist.train(model, feed, **short)
    with (
        starfeed.local(config, data=write_pairs(tmp_path / "more", masks) | held_out) as feed,
        pytest.warns(UserWarning, match="data|fingerprint"),
    ):
        starfeed.stardist.train(model, feed, epochs=2, steps_per_epoch=2, resume=True)
    assert starfeed.load_run(tmp_path / "mine").recipe["synthetic"]["share"] == 0.2
