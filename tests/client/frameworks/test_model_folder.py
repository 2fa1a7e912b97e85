"""No kill, full disk or second run costs a trained model."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import starfeed
from starfeed._runs.folder_lock import locked
from support.models import model_2d
from support.processes import linux_only

ONCE = {"epochs": 1, "steps_per_epoch": 1}

pytestmark = pytest.mark.filterwarnings("ignore:the median object", "ignore:output path for model")


def new(basedir, **keys):
    return model_2d(basedir, train_tensorboard=False, **keys)


def load(folder):
    from stardist.models import StarDist2D

    return StarDist2D(None, folder.name, folder.parent)


def weights_in(folder):
    return load(folder).keras_model.get_weights()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.glob("?*.*") if file.is_file()}


def with_losses(model, *losses):
    """Its epochs have these validation losses."""
    import keras

    losses = iter(losses)
    model.prepare_for_training()
    setter = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda _, logs: logs.update(val_loss=next(losses))
    )
    model.callbacks.insert(0, setter)
    return model


@pytest.fixture(scope="module")
def trained_once(feed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    starfeed.stardist.train(with_losses(new(folder), 2.0), feed, **ONCE)
    (folder / "m/thresholds.json").write_text('{"prob": 0.9, "nms": 0.2}')
    return folder / "m"


@pytest.fixture
def folder(trained_once, tmp_path):
    return shutil.copytree(trained_once, tmp_path / "m")


@contextlib.contextmanager
def full_disk():
    """Gives a function after which no file grows beyond so many bytes."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@linux_only
@pytest.mark.parametrize(("keys", "resume"), [({}, True), ({"n_rays": 7}, False)])
def test_a_full_disk_leaves_the_model_as_it_was(feed, folder, capsys, keys, resume):
    import keras

    before, model = contents(folder), with_losses(new(folder.parent, **keys), 1.0)
    with full_disk() as fill:
        callbacks = [keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: fill(9000))]
        with pytest.raises(starfeed.ConfigError, match=r"weights_best\.h5 cannot be written"):
            starfeed.stardist.train(
                model, feed, epochs=2, steps_per_epoch=1, resume=resume, callbacks=callbacks
            )
    after = {name.replace(".old.npz", ".npz"): data for name, data in contents(folder).items()}
    assert after == before


@linux_only
def test_a_full_disk_stops_a_run_that_cannot_copy_the_model_and_a_tuning(feed, folder, capsys):
    before, model = contents(folder), load(folder)
    with full_disk() as fill:
        fill(9000)
        with pytest.raises(starfeed.ConfigError, match=r"previous/1 cannot be written"):
            starfeed.stardist.train(model, feed, **ONCE)
        fill(100)
        with pytest.raises(starfeed.ConfigError, match=r"tuning\.json cannot be written"):
            starfeed.stardist.optimize_thresholds(model, feed, nms_threshs=[0.3])
    assert contents(folder) == before
    assert not list(folder.glob("previous/*"))


def test_a_kill_at_any_change_of_the_folder_leaves_a_whole_model(feed, folder, monkeypatch):
    """What a kill would leave is copied before each file is renamed or removed."""
    old, states = weights_in(folder), []
    before = contents(folder)

    def watched(function):
        def call(path, *arguments, **keys):
            if folder in Path(path).parents:
                states.append(shutil.copytree(folder, folder.with_name(f"kill{len(states)}")))
            return function(path, *arguments, **keys)

        return call

    model = with_losses(new(folder.parent, n_rays=7), 5.0, 4.0)
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", watched(os.replace))
        patch.setattr(Path, "unlink", watched(Path.unlink))
        starfeed.stardist.train(model, feed, epochs=2, steps_per_epoch=1)
    assert len(states) > 15
    loaded = set()
    # The first is from before the constructor's config.json is undone.
    starfeed.stardist.restore_config(states[0])
    for state in [*states, folder]:
        files = contents(state)
        assert before in (files, contents(state / "previous/1"))
        if weights := files.get("weights_best.h5"):
            rays = 5 if weights == before["weights_best.h5"] else 7
            assert json.loads(files["config.json"])["n_rays"] == rays
            assert json.loads(files["starfeed.json"])["recipe"]["n_rays"] == rays
            assert ("thresholds.json" in files) == (rays == 5)
            if weights not in loaded:
                assert load(state).config.n_rays == rays
                loaded.add(weights)
    assert len(loaded) == 3
    np.testing.assert_equal(weights_in(folder / "previous/1"), old)


def test_a_run_that_diverges_or_fails_again_and_again_keeps_one_copy(feed, folder):
    before = contents(folder)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            starfeed.stardist.train(new(folder.parent, n_rays=7), feed, augmenter=lambda *_: 1 / 0)
        assert load(folder).config.n_rays == 5
    starfeed.stardist.train(with_losses(new(folder.parent, n_rays=7), np.nan), feed, **ONCE)
    assert load(folder).config.n_rays == 7
    assert [contents(each) for each in folder.glob("previous/*")] == [before]


def test_initial_epoch_replaces_the_best_weights_only_by_better_ones(feed, folder):
    file, model = folder / "weights_best.h5", with_losses(load(folder), 3.0, 1.0, 9.0)
    first = file.read_bytes()
    starfeed.stardist.train(model, feed, epochs=2, steps_per_epoch=1, initial_epoch=1)
    assert file.read_bytes() == first
    starfeed.stardist.train(model, feed, epochs=3, steps_per_epoch=1, initial_epoch=2)
    assert (second := file.read_bytes()) != first
    # A new run of the same object has a best of its own, and the earlier one has its copy.
    starfeed.stardist.train(model, feed, **ONCE)
    assert file.read_bytes() != second == (folder / "previous/3/weights_best.h5").read_bytes()
    assert json.loads((folder / "starfeed.json").read_text())["best_loss"] == 9


def test_every_way_in_is_refused_while_a_run_writes(feed, folder):
    before, base = contents(folder), load(folder)
    arrays = [np.ones((16, 16), "f4")], [np.eye(16, dtype="u1")]
    with locked(folder), locked(folder.with_name("empty")):
        for call in [
            lambda model: starfeed.stardist.train(model, feed, resume=True),
            lambda model: starfeed.stardist.train_arrays(model, *arrays, arrays),
            lambda model: starfeed.stardist.optimize_thresholds(model, feed),
            lambda _: starfeed.stardist.fine_tune_copy(base, "empty", folder.parent),
        ]:
            assert contents(folder) == before
            with pytest.raises(starfeed.ConfigError, match="another run is writing to"):
                call(new(folder.parent, n_rays=7))
    assert contents(folder.with_name("empty")) == {}


def test_a_run_restores_the_config_that_another_constructor_wrote(feed, tmp_path):
    import keras

    def meddle(*_):
        starfeed.stardist.optimize_thresholds(model, feed, nms_threshs=[0.3])  # Its own run may.
        new(tmp_path, n_rays=7)

    model = new(tmp_path)
    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=meddle)]
    starfeed.stardist.train(model, feed, callbacks=callbacks, **ONCE)
    assert load(tmp_path / "m").config.n_rays == 5


HOLDER = """
import os, pathlib, sys
from starfeed._runs.folder_lock import locked
with locked(pathlib.Path(sys.argv[1])):
    if sys.platform == "win32" or os.fork() == 0:
        print("locked", flush=True)
    sys.stdin.read()
"""


def test_the_lock_ends_with_its_process_even_if_a_child_lives_on(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline().strip() == b"locked"
        with pytest.raises(starfeed.ConfigError, match="another run"), locked(tmp_path):
            pass
        holder.kill()
        holder.wait()
        with locked(tmp_path):
            pass


def test_a_newly_made_model_does_not_tune_the_folders_thresholds(feed, folder, capsys):
    before = contents(folder)
    starfeed.stardist.optimize_thresholds(new(folder.parent, n_rays=7), feed, nms_threshs=[0.3])
    assert contents(folder) == before
    assert "set but not saved" in capsys.readouterr().out


def test_weights_of_plain_stardist_are_kept_and_never_beside_a_wrong_config(feed, folder, capsys):
    model = new(folder.parent, n_rays=7)
    for file in folder.glob("*.h5"):
        model.keras_model.save_weights(str(file))
    with pytest.raises(starfeed.ConfigError, match="no weights that carry their config"):
        starfeed.stardist.restore_config(folder)
    theirs = contents(folder)
    with pytest.raises(ZeroDivisionError):
        starfeed.stardist.train(load(folder), feed, augmenter=lambda *_: 1 / 0)
    assert contents(folder / "previous/1") == theirs
    shutil.rmtree(folder / "previous")
    starfeed.stardist.train(new(folder.parent, n_rays=9), feed, **ONCE)
    copy = contents(folder / "previous/1")
    assert (copy["weights_best.h5"], "config.json" in copy) == (theirs["weights_best.h5"], False)
    assert "the copy has no config.json" in capsys.readouterr().out
