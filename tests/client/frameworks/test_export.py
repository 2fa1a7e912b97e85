"""`starfeed.stardist.export`, with bioimage.io's own library as the reader."""

import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import yaml

import starfeed
from support.data import blobs, write_pairs
from support.models import TINY, model_2d

ONCE = {"epochs": 1, "steps_per_epoch": 1}

pytestmark = pytest.mark.filterwarnings("ignore:the median object")


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    """The library would ask the internet about links."""
    monkeypatch.setenv("BIOIMAGEIO_CACHE_PATH", str(tmp_path / "bioimageio"))
    monkeypatch.setenv("KERAS_BACKEND", "tensorflow")
    monkeypatch.setenv("BIOIMAGEIO_KERAS_BACKEND", "tensorflow")

    def refuse(*arguments, **keys):
        pytest.fail("a request was made")

    monkeypatch.setattr("httpx.Client.send", refuse)


def trained(start, root, image, dimensions=2, keys=(), **data):
    from stardist import Rays_Octo, models

    masks, options = [blobs(image.shape[:dimensions], 0)], {"photometric": "minisblack"}
    pair = write_pairs(root, masks, [image], **options)
    other = np.random.default_rng(1).permutation(image.ravel()).reshape(image.shape)
    pair["validation"] = write_pairs(root / "validation", masks, [other], **options)
    axes = "ZYX"[-dimensions:] + "C" * (image.ndim > dimensions)
    feed = start(pair | {"axes": axes} | data, [8] * dimensions)
    keys = {"n_channel_in": feed.n_channels, "train_tensorboard": False, **dict(keys)}
    if dimensions == 2:
        model = model_2d(root, **keys)
    else:
        config = models.Config3D(rays=Rays_Octo(1), train_patch_size=(8, 8, 8), **TINY, **keys)
        model = models.StarDist3D(config, "m", root)
    starfeed.stardist.train(model, feed, **ONCE)
    return model


def nearly_empty(image):
    """Images whose percentiles are equal, on any scale, and one where that is so for a channel.

    The last is an ordinary one with a hot pixel.
    """
    flat = np.full(image.shape, 7, "f4")
    spots = flat.copy()
    spots.flat[[1000, 1001, 1500]] = 200, 90, 2
    one_channel = image.copy()
    one_channel[..., 0] = spots[..., 0]
    hot = image.astype("f4")
    hot.flat[1000] = 20000
    return [flat, spots, spots * 1e-4, spots * 1e7, one_channel, hot]


@pytest.mark.parametrize(
    ("shape", "dimensions", "keys", "normalize"),
    [
        ((48, 64), 2, {"grid": (2, 4)}, {"pmin": 3, "pmax": 97}),
        ((48, 64, 3), 2, {"n_classes": 1}, {"divide_by": 255}),
        ((48, 64, 2), 2, {}, {"pmin": 1, "pmax": 99.8}),
        ((48, 64, 2), 2, {}, {"joint": True}),
        ((8, 16, 24), 3, {"grid": (1, 2, 2)}, {"pmin": 1, "pmax": 99.8}),
    ],
)
def test_the_package_predicts_as_the_model_does(
    start, tmp_path, shape, dimensions, keys, normalize
):
    from bioimageio import core

    gains = np.arange(1, 1 + shape[-1]) if len(shape) > dimensions else 3
    first, image = (np.random.default_rng(0).integers(0, 80, (2, *shape)) * gains).astype("u1")
    model = trained(start, tmp_path, first, dimensions, keys, normalize=normalize)
    file = starfeed.stardist.export(model, tmp_path / "model.zip", name="Some nuclei")
    summary = core.test_model(file)
    assert summary.status == "passed", summary.format()
    description = core.load_description(file)
    assert description.name == "Some nuclei"
    pipeline = core.create_prediction_pipeline(description)
    for each in [image, *nearly_empty(image)] if "divide_by" not in normalize else [image]:
        inputs = each.reshape(1, *shape[:dimensions], -1)
        found = core.predict(model=pipeline, inputs=inputs).members
        expected = model.predict(starfeed.stardist.prepare(model, each))
        assert np.ptp(expected[0]) > (0.01 if each is image else 0.001) or np.ptp(each) == 0
        for name, theirs in zip(("prob", "dist", "prob_class"), expected, strict=False):
            ours = found[name].data.values.reshape(theirs.shape)
            ours = ours.clip(1e-3) if name == "dist" else ours
            np.testing.assert_allclose(ours, theirs, atol=1e-4)


# StarDist 0.9 imports with bioimageio.core 0.5, which cannot be installed beside the current one.
STARDISTS_READER = [
    "bioimageio.core==0.5.11",
    "bioimageio.spec==0.4.9.post5",
    "importlib-metadata",
    "marshmallow<4",
    "marshmallow-jsonschema<0.14",
    "marshmallow-union",
    "ruamel.yaml",
    "setuptools<80",
]
IMPORT = """
import numpy as np, stardist
model = stardist.import_bioimageio("model.zip", "imported")
np.savez("found.npz", *model.predict(np.load("image.npy")), list(model.thresholds))
"""


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize(("shape", "keys"), [((32, 48), {"n_classes": 1}), ((8, 16, 16), {})])
def test_stardist_imports_the_package(start, tmp_path, shape, keys):
    install = ["install", "-q", "--no-deps", "--target", reader := tmp_path / "reader"]
    subprocess.check_call([sys.executable, "-m", "pip", *install, *STARDISTS_READER])
    image = np.random.default_rng(0).random(shape, "f4")
    model = trained(start, tmp_path, image, len(shape), keys)
    model.thresholds = {"prob": 0.62, "nms": 0.3}
    starfeed.stardist.export(model, tmp_path / "model.zip", license="CC-BY-4.0")
    np.save(tmp_path / "image.npy", image)
    environment = os.environ | {"PYTHONPATH": str(reader)}
    subprocess.check_call([sys.executable, "-c", IMPORT], cwd=tmp_path, env=environment)
    *found, thresholds = np.load(tmp_path / "found.npz").values()
    for ours, theirs in zip(found, model.predict(image), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert thresholds.tolist() == [0.62, 0.3]


@pytest.mark.filterwarnings("ignore:the package cannot")
def test_the_readme_has_what_to_do_by_hand(start, tmp_path, monkeypatch):
    image = np.random.default_rng(0).integers(0, 99, (50, 60, 3), "u1")
    data = {"channels": [2], "diameter": 9, "normalize": {"pmin": 2, "pmax": 98}}
    model = trained(start, tmp_path, image, **data)
    model.thresholds = {"prob": 0.62, "nms": 0.3}
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    fields = {"attachments": [{"source": "notes.txt"}], "config": {"lab": {"room": 1}}}
    with pytest.warns(UserWarning, match=r"keep only the channels \[2\].*resample it by"):
        file = starfeed.stardist.export(
            model, tmp_path / "m.zip", test_image=image[..., 2], **fields
        )
    with zipfile.ZipFile(file) as package:
        readme = package.read("README.md").decode()
        assert package.read("notes.txt") == b"mine"
        assert yaml.safe_load(package.read("rdf.yaml"))["config"].keys() >= {"lab", "stardist"}
        assert not any(str(tmp_path).encode() in package.read(name) for name in package.namelist())
        np.testing.assert_array_equal(np.load(package.open("raw.npy"))[0], image[..., 2:])
    for words in [
        '"Percentile low" 2 and',
        "percentiles(2, 98)",
        ".threshold(0.62)",
        "First resample",
    ]:
        assert words in readme

    before = file.read_bytes()
    for path, arguments, message in [
        (file, {"license": 5}, "refuses license"),
        (file, {"attachments": [{"source": "absent.txt"}]}, "absent.txt"),
        (file, {"test_image": image}, "with 1 channel"),
        (tmp_path / "m.h5", {}, r"end it in \.zip"),
        (tmp_path / "absent/m.zip", {}, "cannot be written"),
    ]:
        with pytest.raises(starfeed.ConfigError, match=message):
            starfeed.stardist.export(model, path, **arguments)
    assert file.read_bytes() == before
    with pytest.raises(starfeed.ConfigError, match="was not trained by"):
        starfeed.stardist.export(model_2d(), file)
    config = (tmp_path / "m/config.json").read_bytes()
    with pytest.raises(starfeed.ConfigError, match="does not have the weights in"):
        starfeed.stardist.export(model_2d(tmp_path, n_rays=7), file)
    assert (file.read_bytes(), (tmp_path / "m/config.json").read_bytes()) == (before, config)
