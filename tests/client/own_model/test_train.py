"""`starfeed.train`, its command and `starfeed evaluate`, and the model's way into other tools."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import safetensors.numpy
import tifffile
import yaml

import starfeed
from starfeed._inference.model import segmenter_of
from starfeed._inference.pieces import piece_of
from starfeed._inference.shapes import decoder_for
from support.browser import parsed
from support.data import write_pairs
from support.nuclei import f1, nuclei
from support.processes import eventually, program, running, starfeed_command

QUICK = {"patch_size": [64, 64], "batch_size": 2}
NAMES = ["plain", "it's ${a} \\ bright ü"]


@pytest.fixture(autouse=True)
def _one_thread(monkeypatch):
    """Threads that wait for each other are slow beside other tests."""
    import torch

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)


@pytest.fixture(scope="module")
def pairs():
    return nuclei((128, 128), 5)


def config_of(root, pairs, **data):
    images, masks = zip(*pairs, strict=True)
    files = write_pairs(root / "train", masks[:2], images[:2], photometric="minisblack")
    files["validation"] = write_pairs(
        root / "val", masks[2:4], images[2:4], photometric="minisblack"
    )
    return {"data": files | data, "patch_size": [32] * masks[0].ndim}


@pytest.fixture(scope="module")
def feed(pairs, tmp_path_factory):
    with starfeed.local(config_of(tmp_path_factory.mktemp("data"), pairs)) as feed:
        yield feed


@pytest.fixture(scope="module")
def with_classes(pairs, tmp_path_factory):
    """The objects of the second class show in a second channel. All are large."""
    import torch

    torch.set_num_threads(1)
    root, made = tmp_path_factory.mktemp("classes"), []
    (root / "classes").mkdir()
    for i, pair in enumerate(pairs):
        image, mask = (each.repeat(3, 0).repeat(3, 1) for each in pair)
        made.append((np.dstack([image, image * (mask % 2)]), mask))
        tifffile.imwrite(root / f"classes/{i}.tif", (mask > 0) + mask % 2)
    config = config_of(root, made, class_names=NAMES, classes=root / "classes/[01].tif")
    (root / "val/classes").mkdir()
    for i in range(2):
        shutil.copy(root / f"classes/{i + 2}.tif", root / f"val/classes/{i}.tif")
    config["data"]["validation"]["classes"] = root / "val/classes"
    with starfeed.local(config) as feed:
        model = starfeed.train(feed, root / "model", steps=120, **QUICK)
        return model, starfeed.evaluate(model, feed), made[4]


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def trained_weights(folder):
    state = safetensors.numpy.load_file(folder / "checkpoint.safetensors")
    return {name: each.tobytes() for name, each in state.items()}


def test_it_learns_classes_in_other_channels_at_another_size(with_classes):
    model, scores, (image, mask) = with_classes
    assert scores.f1 > 0.8
    assert [(row["name"], row["f1"] > 0.7) for row in scores.by_class] == [(n, True) for n in NAMES]
    assert "tuned on the other files" in str(scores)
    assert starfeed.load_run(model.folder).network["scale"][0] < 0.7
    objects = starfeed.load_model(model.folder).predict(image)
    assert f1(mask, objects.labels) > 0.8
    truth = 1 + mask[tuple(objects.centres.round().astype(int).T)] % 2
    assert np.mean(objects.classes == truth) > 0.8
    assert f1(mask[::2, ::2], model.predict(image[::2, ::2], diameter=30).labels) > 0.8
    with pytest.raises(starfeed.DataError, match="1 channel"):
        model.predict(image[..., 0])


def test_opencv_runs_the_model_as_qupath_would(with_classes):
    import cv2
    import torch

    from starfeed._inference.outputs import Layout
    from starfeed._training.network import Network

    folder = with_classes[0].folder
    network = Network(2, Layout(2, 2))
    network.start_from(safetensors.numpy.load_file(folder / "weights.safetensors"))
    reader = cv2.dnn.readNet(str(folder / "model.onnx"))
    for shape in ((64, 128), (192, 64)):
        batch = np.random.default_rng(0).random((1, 2, *shape), "f4")
        reader.setInput(batch)
        (output,) = reader.forward(reader.getUnconnectedOutLayersNames())
        heads = network(torch.from_numpy(batch))
        parts = heads["prob"].sigmoid(), 8 * heads["dist"].relu(), heads["prob_class"].softmax(-1)
        expected = torch.cat(parts, -1).movedim(-1, 1).detach()
        np.testing.assert_allclose(output, expected, atol=1e-3)
        np.testing.assert_allclose(
            segmenter_of(with_classes[0]).network.run(batch), output, atol=1e-3
        )
    script = (folder / "qupath.groovy").read_text()
    assert r"[1: 'plain', 2: 'it\'s ${a} \\ bright \u00fc']" in script
    assert f"pixelSize / {starfeed.load_run(folder).network['scale'][0]:g}" in script


def test_bioimageio_runs_the_package(with_classes, tmp_path, monkeypatch):
    monkeypatch.setenv("BIOIMAGEIO_CACHE_PATH", str(tmp_path / "cache"))
    monkeypatch.setattr("httpx.Client.send", lambda *_, **__: pytest.fail("a request was made"))
    from bioimageio import core

    model, _, (image, _) = with_classes
    with pytest.warns(UserWarning, match="resample it"):
        file = model.export(tmp_path / "model.zip", license="CC-BY-4.0")
    with zipfile.ZipFile(file) as package:
        assert str(model.folder.parent) not in str(yaml.safe_load(package.read("rdf.yaml")))
    description = core.load_model_description(file, perform_io_checks=False)
    nearly_empty = np.full((64, 64, 2), 7, "f4")
    nearly_empty[30, 30:33] = 900
    for raw in (image[:64, :96].astype("f4"), nearly_empty):
        sample = core.predict(model=description, inputs=np.moveaxis(raw, -1, 0)[None])
        prepared = starfeed.prepare(starfeed.load_run(model.folder).preparation, raw)
        expected = segmenter_of(model).network.output(prepared)
        np.testing.assert_allclose(sample.members["output"].data[0], expected, atol=2e-3)


def test_a_run_that_does_harm_leaves_the_base_model(feed, pairs, tmp_path, monkeypatch):
    monkeypatch.setattr("starfeed._training.run.RATES", {2: 0.8})
    model = starfeed.train(feed, tmp_path, steps=12, **QUICK)
    assert (
        starfeed.load_run(tmp_path).network["kept"] == "the network that the training started from"
    )
    assert f1(pairs[4][1], model.predict(pairs[4][0]).labels) > 0.8


def test_an_earlier_model_is_never_lost(feed, tmp_path, monkeypatch):
    folder = tmp_path / "model"
    starfeed.train(feed, folder, steps=2, **QUICK)
    first = weights(folder)
    starfeed.train(feed, folder, steps=2, resume=True, **QUICK)
    assert not (folder / "previous").exists()
    with pytest.raises(starfeed.ConfigError, match="other data, steps"):
        starfeed.train(feed, folder, steps=3, resume=True, **QUICK)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr("starfeed._training.run.choose", lambda *_: 1 / 0)
        starfeed.train(feed, folder, steps=3, **QUICK)
    assert weights(starfeed.load_model(folder).folder) == first
    starfeed.train(feed, folder, steps=1, base=folder, **QUICK)
    assert os.listdir(folder / "previous/1") == ["checkpoint.safetensors"]
    assert weights(starfeed.load_model(folder / "previous/2").folder) == first != weights(folder)
    shutil.copy(folder / "previous/2/model.onnx", folder)
    with pytest.raises(starfeed.ConfigError, match=r"model\.onnx is not the one"):
        starfeed.load_model(folder)
    starfeed.save_run(tmp_path / "other", feed)
    with pytest.raises(starfeed.ConfigError, match="another kind of model"):
        starfeed.train(feed, tmp_path / "other", steps=1)


def test_an_interrupted_run_ends_as_an_unbroken_one(feed, tmp_path, monkeypatch):
    from starfeed._training import loop

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    save = loop._save
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
        patch.setattr(loop, "_save", save_and_stop)
        starfeed.train(feed, tmp_path / "broken", steps=14, **QUICK)
    for name in ("broken", "unbroken"):
        starfeed.train(feed, tmp_path / name, steps=14, **QUICK)
    assert trained_weights(tmp_path / "broken") == trained_weights(tmp_path / "unbroken")


def test_a_volume_with_thick_planes(tmp_path):
    pairs = nuclei((16, 56, 56), 3, anisotropy=[3, 1, 1])
    with starfeed.local(config_of(tmp_path, pairs)) as feed:
        model = starfeed.train(feed, tmp_path / "model", steps=5, patch_size=[24, 24, 24])
    scale = starfeed.load_run(model.folder).network["scale"]
    assert 2.2 < scale[0] / scale[1] < 3.8
    assert f1(pairs[0][1], model.predict(pairs[0][0]).labels) > 0.7
    assert not (model.folder / "qupath.groovy").exists()


def test_bent_objects_get_flows():
    y, x = np.mgrid[-20:21, -20:21]
    disc, arc = np.hypot(y, x / 2) < 8, (abs(np.hypot(y, x) - 16) < 3) & (y > -5)
    disc, arc = (piece_of(np.argwhere(each)) for each in (disc, arc))
    assert decoder_for([disc] * 19 + [arc], [1, 1]) == "stardist"
    assert decoder_for([disc] * 3 + [arc], [1, 1]) == "cellpose"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"steps": 0}, "steps"),
        ({"device": "cuda:99"}, "GPUs"),
        ({"grid": [4, 4]}, "sets grid itself"),
        ({"patch_size": [40, 40]}, "multiples of 16"),
        ({"base": "absent"}, "is missing"),
    ],
)
def test_wrong_arguments(feed, tmp_path, keys, words):
    with pytest.raises(starfeed.ConfigError, match=words):
        starfeed.train(feed, tmp_path / "model", **keys)
    assert not (tmp_path / "model").exists()


def test_images_on_another_scale_are_refused(pairs, tmp_path):
    config = config_of(tmp_path, pairs, normalize="none")
    with starfeed.local(config) as feed, pytest.raises(starfeed.ConfigError, match="normalize"):
        starfeed.train(feed, tmp_path / "model")


def test_the_evaluate_command(pairs, tmp_path):
    config_of(tmp_path / "data", pairs)
    result = starfeed_command("evaluate", "data", "--html=errors.html", cwd=tmp_path, check=True)
    assert "false negatives  image" in result.stdout
    assert "2 validation images" in "".join(parsed(tmp_path / "errors.html").texts)
    result = starfeed_command("evaluate", "data", "--json", "--split=train", cwd=tmp_path)
    assert [row["f1"] > 0.7 for row in json.loads(result.stdout)["by_image"]] == [True, True]


def test_evaluate_reads_a_folder_as_the_model_would_and_scores_all_that_is_new(pairs, tmp_path):
    images, masks = zip(*((np.stack([0 * a + 1, a]), b) for a, b in pairs), strict=True)
    old = write_pairs(tmp_path / "old", masks[:1], images[:1], photometric="minisblack")
    write_pairs(tmp_path / "all", masks[:3], images[:3], photometric="minisblack")
    with starfeed.local({"data": old | {"channels": [1]}, **QUICK}) as feed:
        starfeed.train(feed, tmp_path / "model", steps=1, **QUICK)
    result = starfeed_command(
        "evaluate", "all", "--model=model", "--json", cwd=tmp_path, check=True
    )
    scores = json.loads(result.stdout)
    assert (scores["n_left_out"], scores["n_true"]) == (
        masks[0].max(),
        masks[1].max() + masks[2].max(),
    )
    assert scores["f1"] > 0.8
    assert result.stderr.count("loading the data") == 1


def command_for(root, pairs):
    config_of(root / "data", pairs)
    return ["train", root / "data", "--set=patch_size=[64, 64]", "--set=batch_size=2", "-o"]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_killed_command_goes_on(pairs, tmp_path):
    command = [program(), *command_for(tmp_path, pairs)]
    with running([*command, tmp_path / "killed", "--steps=500"]) as process:
        eventually((tmp_path / "killed/checkpoint.safetensors").exists)
        process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "killed/model.onnx").exists()
    for name in ("killed", "unbroken"):
        subprocess.check_call([*command, tmp_path / name, "--steps=500", "--resume"])
    assert weights(tmp_path / "killed") == weights(tmp_path / "unbroken")


@pytest.mark.slow
def test_torchrun_shares_out_the_batches(pairs, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = [
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    words = [*command_for(tmp_path, pairs), tmp_path / "model", "--steps=10"]
    output = subprocess.check_output(
        [sys.executable, "-m", *launch, "-m", "starfeed", *words], text=True
    )
    assert output.count("F1 ") == 1
    state = safetensors.numpy.load_file(tmp_path / "model/checkpoint.safetensors")
    assert state["progress"].tolist() == [10, 20]
