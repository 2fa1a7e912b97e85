"""`targets` chooses a batch's arrays, and never changes its patches."""

import json

import numpy as np
import pytest

import starfeed
from starfeed._api.adapters import keras_pair
from starfeed._wire.unpack_numpy import expand_in_numpy
from support.processes import starfeed_command, status_of

DEVICES = ["cpu", "opencl:cpu"]


def inside(labels):
    return np.sign(labels).astype("u1")


@pytest.mark.parametrize("device", DEVICES)
def test_no_target_gives_the_same_patches_and_their_labels(config, device, transport):
    recipe = {"shape_completion": True, "completion_crop": 4, "transport": transport}
    with starfeed.local(config, data_gen_device=device) as feed:
        whole = feed.batch(3, with_labels=True, **recipe)
        stream = feed.stream(3, targets=[], **recipe)
        batch = next(stream)
    assert stream.shapes == {"image": (2, 32, 48, 1), "labels": (2, 32, 48)}
    assert list(batch.arrays) == ["image", "labels"]
    assert list(whole.arrays) == ["image", "prob", "dist_and_mask", "labels"]
    assert batch.prob is batch.dist is batch.dist_mask is batch.dist_and_mask is None
    assert (stream.recipe["targets"], stream.rays.shape) == ([], (0, 2))
    np.testing.assert_array_equal(batch.image[:, 4:-4, 4:-4], whole.image)
    np.testing.assert_array_equal(keras_pair(batch)[1], [whole.labels])


def test_the_default_written_out_changes_nothing(feed):
    assert feed.stream(targets=["stardist"]).fingerprint == feed.stream().fingerprint
    assert feed.stream(targets=[]).fingerprint != feed.stream().fingerprint


@pytest.mark.parametrize(
    ("targets", "words"), [(["stardust"], "stardist"), ("stardist", r"a list, such as \[stardist")]
)
def test_bad_targets(feed, targets, words):
    with pytest.raises(starfeed.ConfigError, match=f"targets.*{words}"):
        feed.stream(targets=targets)


def test_an_augmenter_takes_its_patches_without_targets(feed):
    with feed.stream(augmenter=lambda x, y: (x, y)) as stream:
        assert next(stream).dist.max() > 0
        streams = status_of(feed.address)["streams"][-2:]
    names = [[each["name"] for each in opened["targets"]] for opened in streams]
    assert names == [["stardist"], []]
    flipped = feed.batch(1, targets=[], augmenter=lambda x, y: (x[::-1], y[::-1]))
    np.testing.assert_array_equal(flipped.labels, feed.batch(1, targets=[]).labels[:, ::-1])


@pytest.mark.parametrize("device", DEVICES)
def test_a_target_that_no_client_knows(config, with_example_target, device, transport, monkeypatch):
    keys = {"targets": ["inside", "stardist"], "shape_completion": True, "completion_crop": 4}
    with starfeed.local(config, data_gen_device=device, **keys) as feed:
        status = status_of(feed.address)
        on_device = status["device"].split()[0]
        assert status["targets"] == [
            {"name": "stardist", "device": on_device},
            {"name": "inside", "device": "cpu"},
        ]
        assert on_device.startswith(device.split(":")[0])
        assert "inside on cpu" in starfeed_command("status", feed.address).stdout

        batches = list(feed.stream(count=8, transport=transport))
        plain = list(feed.stream(count=8, targets=["stardist"], with_labels=True))
        for batch, other in zip(batches, plain, strict=True):
            assert list(batch.arrays) == ["image", "prob", "dist_and_mask", "inside"]
            np.testing.assert_array_equal(batch.inside, inside(other.labels), strict=True)
            np.testing.assert_array_equal(batch.dist_and_mask, other.dist_and_mask)
        assert set(np.unique([batch.inside for batch in batches])) == {0, 1, 255}

        monkeypatch.setattr("starfeed._wire.unpack.best_expander", lambda: expand_in_numpy)
        labels = plain[0].labels
        given = feed.targets(labels, transport=transport, targets=["inside"])
        np.testing.assert_equal(given.arrays, {"inside": inside(labels)})
        flipped = feed.batch(0, transport=transport, augmenter=lambda x, y: (x[::-1], y[::-1]))
        np.testing.assert_array_equal(flipped.inside, inside(labels)[:, ::-1])


def test_the_commands_follow(config, tmp_path):
    def run(name, *arguments):
        return starfeed_command(name, config, "--set=targets=[]", *arguments)

    assert run("preview", "-o", tmp_path / "a.png").returncode == 0
    assert (
        "add stardist to targets"
        in run("preview", "-o", tmp_path / "a.png", "--panels=prob").stderr
    )
    (measured,) = json.loads(run("bench", "--json", "--device=cpu", "--seconds=0.01").stdout)[
        "devices"
    ]
    assert measured["seconds_per_patch"]["distances"] == 0
