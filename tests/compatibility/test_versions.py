"""A client and a daemon of different versions work together, either way round."""

import os
import pickle
import subprocess

import numpy as np
import pytest

import starfeed
from support.data import ROOT, batch_bytes, blobs, write_pairs
from support.fleets import Reader
from support.processes import output_of, serving
from support.wire import as_version_0_1

RELEASE_0_1 = "53e69cc"
RECIPES = [
    {},
    {"n_classes": 1, "with_labels": True, "dtype": "float16"},
    {"shape_completion": True, "completion_crop": 4, "n_classes": 1},
    {"patch_size": [8, 320], "n_rays": 5, "augment": [], "foreground_prob": 1},  # Wide steps.
    {"split": "validation", "validation_patches": 3},
]


@pytest.fixture(scope="module")
def daemon(config, tmp_path_factory):
    wide = np.pad(np.ones((9, 330), "i4"), 1)
    masks = [wide, wide, *(blobs((60, 330), seed, ignored=True) for seed in range(3))]
    data = write_pairs(tmp_path_factory.mktemp("versions"), masks)
    with serving(config, *(f"data.{key}={path}" for key, path in data.items())) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def released_client(tmp_path_factory):
    """An environment in which `import starfeed` gives it."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(
        ["git", "archive", RELEASE_0_1, "client"], cwd=ROOT, capture_output=True
    )
    if archive.returncode != 0:
        pytest.skip("the checkout lacks the release's commit")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return os.environ | {"PYTHONPATH": str(folder / "client")}


def flip(x, y):
    return x[::-1], y[::-1]


def batches_of(feed, transport):
    recipes = [*RECIPES, {"augmenter": flip}]
    return [batch for own in recipes for batch in feed.stream(count=6, transport=transport, **own)]


def test_a_released_client_and_its_pickles(daemon, released_client, transport, tmp_path):
    script = f"""
        import pickle
        assert not hasattr(starfeed.Batch, "arrays")
        recipes = [*{RECIPES}, {{"augmenter": lambda x, y: (x[::-1], y[::-1])}}]
        feed = starfeed.connect(sys.argv[1])
        batches = [b for r in recipes for b in feed.stream(count=6, transport=sys.argv[2], **r)]
        pickle.dump((batches, feed.images()), open(sys.argv[3], "wb"))
    """
    output_of(script, daemon.address, transport, tmp_path / "saved", env=released_client)
    batches, images = pickle.loads((tmp_path / "saved").read_bytes())
    with starfeed.connect(daemon.address) as feed:
        assert list(map(batch_bytes, batches)) == list(
            map(batch_bytes, batches_of(feed, transport))
        )
        np.testing.assert_equal(images, feed.images())
    assert max(batch.dist.max() for batch in batches) > 256


def test_a_released_client_gets_stardists_arrays_whatever_the_config(serve, released_client):
    script = """
        feed = starfeed.connect(sys.argv[1])
        print(feed.batch(0).dist.shape)
        try:
            feed.batch(0, targets=[])
        except starfeed.ConfigError as error:
            print(error)
    """
    assert output_of(script, serve("targets=[]").address, env=released_client).startswith("(2, 16")
    assert "needs a newer client" in output_of(script, serve().address, env=released_client)


def test_the_released_protocol(daemon, transport):
    with (
        as_version_0_1(daemon.address) as address,
        starfeed.connect(address) as old,
        starfeed.connect(daemon.address) as new,
    ):
        assert old.stream(transport=transport)._prefetcher.open().distances
        expected = list(map(batch_bytes, batches_of(new, transport)))
        assert list(map(batch_bytes, batches_of(old, transport))) == expected
        np.testing.assert_equal(old.images(), new.images())


def test_both_versions_in_one_feed(serve, feed):
    with (
        as_version_0_1(serve().address) as old,
        starfeed.connect([old, new := serve().address]) as both,
    ):
        Reader(both.stream(), feed).until_served_by(old, new)
