"""A run's record, resuming it, and the copy that `train_arrays` keeps."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest

import starfeed
from starfeed._data.array_copies import ArrayCopies
from support.data import RAW, ROOT, blobs, folders, write_pairs
from support.models import is_keras_2, model_2d, watched
from support.processes import starfeed_command

SHORT = {"epochs": 2, "steps_per_epoch": 3}

pytestmark = pytest.mark.filterwarnings("ignore:the median object")


def record_of(folder):
    return json.loads((folder / "starfeed.json").read_text())


def flip(x, y):
    return (x[::-1], y[::-1]) if np.random.rand() < 0.5 else (x, y)


def run_with_state(config, folder, *callbacks, start=0, **arguments):
    """It has all that carries over an epoch's end: dropout, norms, a falling rate, an augmenter."""
    import keras

    keras.utils.set_random_seed(start)
    falling = {"factor": 0.5, "patience": 2, "min_delta": 100}
    # Keras 2 has no variable for the state of its dropout.
    keys = {
        "unet_dropout": 0 if is_keras_2() else 0.2,
        "unet_batch_norm": True,
        "train_tensorboard": False,
    }
    model = model_2d(folder, train_reduce_lr=falling, train_learning_rate=0.01, **keys)
    seen = watched(model)
    with starfeed.local(config) as feed:
        history = starfeed.stardist.train(
            model, feed, augmenter=flip, callbacks=callbacks, **arguments
        )
    return model, seen, history


def run_until_killed(config, folder):
    import keras

    class Killer(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            if self.model.optimizer.iterations == 8:
                os.kill(os.getpid(), signal.SIGKILL)

    run_with_state(config, folder, Killer(), epochs=5, steps_per_epoch=3, seed=7)


def test_a_killed_run_ends_as_an_unbroken_one(config, tmp_path):
    script = "import sys, test_runs; test_runs.run_until_killed(*sys.argv[1:])"
    paths = {"PYTHONPATH": f"{ROOT / 'tests'}:{Path(__file__).parent}"}
    command = [sys.executable, "-c", script, config, tmp_path / "killed"]
    killed = subprocess.run(command, env=os.environ | paths, capture_output=True, text=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert record_of(tmp_path / "killed/m")["epochs_done"] == 2

    whole = run_with_state(config, tmp_path / "whole", epochs=5, steps_per_epoch=3, seed=7)
    resumed = run_with_state(config, tmp_path / "killed", start=1, resume=True)
    assert resumed[1] == whole[1][6:]
    for ours, theirs in zip(
        *(run[0].keras_model.get_weights() for run in (resumed, whole)), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert resumed[2].epoch == whole[2].epoch
    (rate,) = whole[2].history.keys() & {"learning_rate", "lr"}  # Keras 2 has the second.
    assert len(set(whole[2].history[rate])) > 1
    for name in ("loss", "val_loss", rate):
        np.testing.assert_allclose(resumed[2].history[name], whole[2].history[name], rtol=1e-5)
    assert not (tmp_path / "killed/m/previous").exists()


def test_resuming_keeps_a_better_epoch_and_an_early_stop(feed, tmp_path, capsys):
    import keras

    def rising(epoch, logs):
        logs["val_loss"] = 1.0 + epoch

    def train(**arguments):
        model = model_2d(tmp_path, train_tensorboard=False)
        model.prepare_for_training()
        model.callbacks.insert(0, keras.callbacks.LambdaCallback(on_epoch_end=rising))
        stop = keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True)
        history = starfeed.stardist.train(model, feed, callbacks=[stop], resume=True, **arguments)
        return model.keras_model.get_weights(), history

    best, _ = train(**SHORT)
    assert "no finished epoch to resume" in capsys.readouterr().out
    for _ in range(2):
        weights, history = train(epochs=9)
        assert history.history["val_loss"] == [1, 2, 3, 4]
        np.testing.assert_equal(weights, best)
    assert record_of(tmp_path / "m")["best_loss"] == 1


def test_what_cannot_be_resumed(feed, tmp_path):
    model = model_2d(tmp_path, train_tensorboard=False)
    starfeed.stardist.train(model, feed, seed=1, augmenter=flip, **SHORT)
    for other, arguments, message in [
        (model, {"seed": 2}, "seed is 2, but the run that is resumed had 1"),
        (model, {"steps_per_epoch": 4}, "had 3"),
        (model, {"augmenter": None}, "had the augmenter flip"),
        (model, {"initial_epoch": 1}, "keep one of them"),
        (model_2d(), {}, "give the model a name and a basedir"),
        (model_2d(tmp_path, unet_n_depth=2), {}, "is of another network"),
        (model_2d(tmp_path, train_batch_size=4), {}, "batch_size is 4, but the run"),
        (model_2d(tmp_path, train_learning_rate=1), {}, "train_learning_rate is 1.0, but"),
    ]:
        with pytest.raises(starfeed.ConfigError, match=message):
            starfeed.stardist.train(other, feed, resume=True, **{"augmenter": flip} | arguments)
    file = tmp_path / "m/checkpoint.npz"
    file.write_bytes(file.read_bytes()[:999])
    with pytest.raises(starfeed.ConfigError, match=r"checkpoint\.npz is damaged"):
        starfeed.stardist.train(model, feed, resume=True)
    with pytest.raises(ZeroDivisionError):
        starfeed.stardist.train(model, feed, augmenter=lambda x, y: 1 / 0)
    assert [each.name for each in file.parent.glob("*.npz")] == ["checkpoint.old.npz"]


def test_a_run_resumes_on_corrected_labels_but_not_on_other_values(start, tmp_path, caplog):
    data = write_pairs(tmp_path, [blobs((20, 20), 0)]) | {"normalize": {"divide_by": 4000}}
    data["validation"] = folders(tmp_path / "v")
    write_pairs(tmp_path / "v", [blobs((20, 21), 0)])
    model = model_2d(tmp_path, train_tensorboard=False)
    starfeed.stardist.train(model, start(data, [8, 8]), **SHORT)
    with pytest.raises(starfeed.ConfigError, match=r"normalize is \{'divide_by': 1"):
        starfeed.stardist.train(model, start(data | RAW, [8, 8]), resume=True)
    write_pairs(tmp_path / "v", [np.ones((20, 21), "u1")])
    best = (tmp_path / "m/weights_best.h5").read_bytes()
    model = model_2d(tmp_path, train_tensorboard=False)
    history = starfeed.stardist.train(model, start(data, [8, 8]), epochs=3, seed=0, resume=True)
    *earlier, last = history.history["val_loss"]
    assert record_of(tmp_path / "m")["best_loss"] == last > min(earlier)
    assert (tmp_path / "m/weights_best.h5").read_bytes() != best
    assert (tmp_path / "m/previous/1/weights_best.h5").read_bytes() == best
    assert "best loss no longer counts" in caplog.text


def test_the_recorded_config_keeps_names_and_globs(tmp_path):
    write_pairs(folder := tmp_path / "plate [1]", [blobs((20, 20), 0) > 0])
    (folder / "c.yaml").write_text(
        "data: {images: images/*.tif, masks: masks/*.tif, classes: masks/*.tif,\n"
        "  class_names: [yes, 007, 1.10], fill_holes: no}\npatch_size: [8, 8]\n"
    )
    with starfeed.local(folder / "c.yaml") as feed:
        config = feed.setup().config
        with starfeed.local(config) as again:
            assert again.class_names == ("yes", "007", "1.10")
            np.testing.assert_equal(again.batch(0).arrays, feed.batch(0).arrays)


def test_the_record_gives_the_run_back(tmp_path, monkeypatch):
    import tensorflow as tf

    write_pairs(tmp_path, [blobs((40, 50), seed) for seed in range(4)])
    monkeypatch.chdir(tmp_path)
    Path("c.yaml").write_text(
        "data: {images: images, masks: masks, validation: 0.25, normalize: none}\n"
        "patch_size: [32, 32]\naugment: fluorescence\nseed: 3\n"
    )
    seen = watched(model := model_2d(tmp_path))
    with starfeed.local("c.yaml") as feed:
        starfeed.stardist.train(model, feed, epochs=1, steps_per_epoch=2)
        history = starfeed.stardist.train(model, feed, **SHORT).history
    Path("c.yaml").unlink()
    monkeypatch.chdir("/")
    record = record_of(tmp_path / "m")
    assert (record["version"], record["seed"], record["epochs_done"]) == (2, 3, 2)
    assert record["best_loss"] == min(history["val_loss"])
    assert [row["wait_share"] for row in record["history"]] == history["wait_share"]
    assert record["versions"]["starfeed"] == record["versions"]["daemon"] == starfeed.__version__
    files = record["files"]
    assert (len(files["train"]), len(files["validation"]), files["test"]) == (3, 1, [])
    assert sorted(files["train"] + files["validation"]) == sorted(
        map(str, tmp_path.glob("images/*"))
    )
    events = [
        event
        for file in tmp_path.glob("m/logs/train/*")
        for event in tf.compat.v1.train.summary_iterator(str(file))
    ]
    tags = {value.tag for event in events for value in event.summary.value}
    assert tags >= {"epoch_patches_per_second", "epoch_wait_share"}

    with starfeed.local(record["config"]) as feed:
        stream = feed.stream(record["first_batch"], 6, **record["recipe"])
        assert stream.fingerprint == record["fingerprint"]
        assert [batch.dist_and_mask.tobytes() for batch in stream] == seen[2:]
        batch = feed.batch(2 + 4, **record["recipe"])
    command = (
        "preview",
        "--model",
        tmp_path / "m",
        "--size",
        16,
        "--panels",
        "prob",
        "-o",
        tmp_path / "p.png",
    )
    assert starfeed_command(*command, "--batch", 4).stderr == ""
    picture = imagecodecs.imread(tmp_path / "p.png").sum(axis=-1)
    panels = np.array([picture[40:56, 72 + 22 * i :][:, :16] for i in range(3)])
    shown = batch.prob[..., 0] if batch.prob.ndim == 4 else batch.prob
    np.testing.assert_array_equal(panels > panels.min(), shown > 0.004)
    assert "does_not_exist" in starfeed_command(*command, "--set=augment=[does_not_exist]").stderr
    write_pairs(tmp_path, [blobs((40, 50), 9)])
    warnings = starfeed_command(*command, "--batch", 6).stderr
    assert "the data has changed" in warnings
    assert "has done only 6 steps" in warnings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "has no starfeed.json"),
        ('{"version": 1}', "an earlier Starfeed"),
        ('{"version": 3}', "upgrade Starfeed"),
        ('{"version": 2, "config": {}}', "starfeed.json"),
        ("{", "starfeed.json"),
    ],
)
def test_preview_refuses_a_folder_without_a_run(tmp_path, text, message):
    if text:
        (tmp_path / "starfeed.json").write_text(text)
    result = starfeed_command("preview", "--model", tmp_path, "-o", tmp_path / "p.png")
    assert (result.returncode, message in result.stderr) == (2, True)


class Lazy:
    def __init__(self, arrays):
        self.arrays, self.reads = arrays, 0

    def __len__(self):
        return len(self.arrays)

    def __getitem__(self, number):
        self.reads += number < len(self)
        return self.arrays[number]


def copied(cache, *lists):
    with ArrayCopies(cache) as copies:
        return copies.copy("training", list(lists), "YX")[0]


def test_the_copy_is_reused_while_the_data_is_the_same(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("starfeed._data.array_copies._REPORT_SECONDS", 0)
    masks = [blobs((20, 20), seed) for seed in range(5)]
    images = Lazy([mask.astype("f4") for mask in masks])
    first = copied(tmp_path, images, masks)
    assert images.reads == 1 + 5
    assert "copying the training data" in capsys.readouterr().err
    written = (first / "copy/images/000004.npy").stat().st_mtime_ns
    assert copied(tmp_path, images, masks) == first
    assert (first / "copy/images/000004.npy").stat().st_mtime_ns == written
    assert capsys.readouterr().err.endswith("with its copy: image 5 of 5\n")

    (first / "copy/masks/000002.npy").unlink()
    assert (copied(tmp_path, images, masks) / "copy/masks/000002.npy").exists()
    masks[3][7, 7] += 1
    changed = copied(tmp_path, images, masks)
    np.testing.assert_array_equal(np.load(changed / "copy/masks/000003.npy"), masks[3])
    classed = {copied(tmp_path, images, masks, [class_id] * 5) for class_id in (1, 2)}
    assert len(classed | {first, changed}) == 4


def test_old_copies_go_unless_they_are_in_use(tmp_path):
    def cache(*options):
        result = starfeed_command("cache", f"--set=cache_dir={tmp_path}", "--json", *options)
        return {Path(entry["file"]) for entry in json.loads(result.stdout)["entries"]}

    masks = [[blobs((20, 20), seed)] for seed in range(8)]
    with ArrayCopies(tmp_path) as copies:
        used, _ = copies.copy("training", [masks[0], masks[0]], "YX")
        later = [copied(tmp_path, each, each) for each in masks[1:]]
        assert cache() == {used, *later[-4:]}
        cache("--clear")
        assert list((tmp_path / "arrays").iterdir()) == [used]
    cache("--clear")
    assert not used.exists()


def test_arrays_resume_and_need_no_cache(tmp_path, caplog):
    masks = [blobs((30, 30), seed) for seed in range(2)]
    arrays = [mask.astype("f4") for mask in masks], masks
    (tmp_path / "file").touch()
    keys = {"steps_per_epoch": 2, "resume": True, "cache_dir": tmp_path / "file"}
    seen = watched(model := model_2d(tmp_path, train_tensorboard=False))
    for epochs in (1, 2):
        history = starfeed.stardist.train_arrays(model, *arrays, arrays, epochs=epochs, **keys)
    assert (history.epoch, len(set(seen))) == ([0, 1], 4)
    assert "cannot be kept" in caplog.text
    assert "fingerprint" not in caplog.text
