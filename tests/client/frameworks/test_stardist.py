"""`starfeed.stardist`, with real models that are as small as they can be."""

import json
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import tifffile

import starfeed
from support.data import RAW, batch_bytes, blobs, write_pairs
from support.models import TINY, is_keras_2, model_2d, watched

SHORT = {"epochs": 2, "steps_per_epoch": 3}

pytestmark = pytest.mark.filterwarnings("ignore:the median object")


def files_in(folder):
    names = (str(path.relative_to(folder)) for path in Path(folder).rglob("*"))
    return {name.split("tfevents")[0] for name in names}


def test_training_leaves_what_stardists_own_leaves_and_resumes(
    feed, config, tmp_path, capsys, caplog
):
    from stardist.models import StarDist2D

    theirs, ours = model_2d(tmp_path, "theirs"), model_2d(tmp_path, "ours")
    with pytest.raises(starfeed.DataError, match="of the validation pixels are not labelled"):
        starfeed.stardist.validation_data(feed)
    arrays = [[each.clip(0) for each in part] for part in feed.images()]
    their_history = theirs.train(*arrays, validation_data=arrays, **SHORT)
    saved, seen = (tmp_path / "ours/config.json").read_bytes(), watched(ours)
    history = starfeed.stardist.train(ours, feed, seed=4, **SHORT)
    assert history.history.keys() == their_history.history.keys() | {
        "patches_per_second",
        "wait_share",
    }
    assert list(map(type, ours.callbacks)) == list(map(type, theirs.callbacks))
    added = {"starfeed.json", "checkpoint.npz", "seen.json", ".lock"}
    assert files_in(tmp_path / "ours") == files_in(tmp_path / "theirs") | added
    assert (tmp_path / "ours/config.json").read_bytes() == saved
    assert capsys.readouterr().out.count("waiting for data") == 2

    loaded = StarDist2D(None, name="ours", basedir=tmp_path)
    image = tifffile.imread(config.parent / "images/0.tif")
    prepared = starfeed.stardist.prepare(loaded, image)
    np.testing.assert_array_equal(prepared, feed.prepare(image))
    np.testing.assert_array_equal(loaded.predict(prepared)[1], ours.predict(prepared)[1])
    loaded.optimize_thresholds(
        *(part[:1] for part in arrays), nms_threshs=[0.3], optimize_kwargs={"maxiter": 1}
    )

    seen_later = watched(loaded)
    later = {"seed": 4, "epochs": 3, "steps_per_epoch": 3, "initial_epoch": 2}
    assert starfeed.stardist.train(loaded, feed, **later).epoch == [2]
    stream = feed.stream(count=9, seed=4, **starfeed.stardist.recipe(tmp_path / "ours"))
    assert seen + seen_later == [batch.dist_and_mask.tobytes() for batch in stream]
    assert "fingerprint" not in caplog.text
    starfeed.stardist.train(loaded, feed, augment=[], **later)
    assert "the fingerprint has changed since epoch 2" in caplog.text


def test_on_a_gpus_way_the_steps_get_the_same_batches(feed, monkeypatch, capsys):
    pytest.importorskip("keras", "3", "Keras 2 takes its batches from the host")
    monkeypatch.setattr("starfeed._deliver.expansion.is_worth_packing", lambda _: True)
    monkeypatch.setattr("starfeed.stardist._callbacks.keras_pair", None)  # That is the host's way.
    seen = watched(model := model_2d())
    for _ in range(2):
        history = starfeed.stardist.train(model, feed, **SHORT)
    assert np.isfinite(history.history["val_loss"]).all()
    stream = feed.stream(count=12, **starfeed.stardist.recipe(model))
    assert seen == [batch.dist_and_mask.tobytes() for batch in stream]
    assert capsys.readouterr().out.count("waiting for data") == 4
    with pytest.raises(ZeroDivisionError):
        starfeed.stardist.train(model, feed, augmenter=lambda x, y: 1 / 0)
    arrays = [[part[0][:32, :32].clip(0)] for part in feed.images()]
    model.train(*arrays, validation_data=arrays, epochs=1, steps_per_epoch=1)
    assert len(seen) == 13


def test_it_says_when_the_steps_wait_for_the_augmenter(feed, capsys):
    def slow(x, y):
        time.sleep(0.1)
        return x, y

    starfeed.stardist.train(model_2d(), feed, augmenter=slow, epochs=4, steps_per_epoch=5)
    assert capsys.readouterr().out.count('wait for the augmenter: pass workers="auto"') == 1


def test_3d_arrays_with_classes_and_an_augmenter(tmp_path, capsys):
    from stardist import Rays_Octo
    from stardist.models import Config3D, StarDist3D

    keys = {"train_patch_size": (4, 8, 8), "grid": (1, 2, 2), "n_classes": 2, "use_gpu": True}
    model = StarDist3D(Config3D(rays=Rays_Octo(2), **TINY, **keys), name="m", basedir=tmp_path)
    mask = np.ones((4, 8, 8), np.uint16)
    mask[2, 4, 4] = 0
    image = np.full((4, 8, 8, 1), 300, np.uint16)
    given = []

    def augmenter(x, y):
        given.append((x.copy(), y.copy()))
        return x, y

    data = [image], [mask], [{1: 2}]
    before = psutil.Process().children()
    history = starfeed.stardist.train_arrays(
        model,
        *data[:2],
        validation_data=data,
        classes=data[2],
        augmenter=augmenter,
        data={"mask_kind": "labels"},
        **SHORT,
    )
    assert np.isfinite(history.history["val_prob_class_loss"]).all()
    np.testing.assert_equal(given, [(image, mask)] * 6)
    assert psutil.Process().children() == before
    assert capsys.readouterr().out.count("data_gen_device decides") == 1
    assert any((tmp_path / "m/logs/images").iterdir())
    with pytest.raises(starfeed.ConfigError, match="normalise the image as you did those"):
        starfeed.stardist.prepare(model, image)


def test_the_model_wins_over_the_daemon_and_needs_no_folder(start, tmp_path):
    data = write_pairs(tmp_path, [blobs((90, 90), seed) for seed in range(2)]) | {"validation": 0.5}
    feed = start(data, [64, 64], grid=[4, 4], n_classes=1, validation_patches=9, dtype="float16")
    model = model_2d(
        train_patch_size=(24, 24), train_shape_completion=True, train_completion_crop=4
    )
    seen = watched(model)
    with pytest.warns(UserWarning, match="exceeds the network's field of view"):
        history = starfeed.stardist.train(model, feed, epochs=1, steps_per_epoch=2)
    assert np.isfinite(history.history["val_loss"]).all()
    starfeed.stardist.train(model, feed, epochs=1, steps_per_epoch=2)
    recipe = starfeed.stardist.recipe(model)
    dtype = "f4" if is_keras_2() else "f2"  # It widens them itself.
    batches = feed.stream(count=4, **recipe)
    assert seen == [batch.dist_and_mask.astype(dtype).tobytes() for batch in batches]
    assert feed.targets(np.ones((12, 10)), **recipe).dist.shape == (4, 2, 5)
    other = start(data | {"normalize": {"divide_by": 4}}, [64, 64], dtype="float16")
    with pytest.raises(ZeroDivisionError):
        starfeed.stardist.train(model, other, augmenter=lambda x, y: 1 / 0)
    assert starfeed.stardist.prepare(model, np.eye(30)).max() == 1


@pytest.mark.parametrize("rays", ["GoldenSpiral", "Cartesian", "Tetra", "Octo"])
def test_recipes_have_any_ray_class(start, tmp_path, rays):
    import stardist
    from stardist.models import Config3D, StarDistData3D

    rays = getattr(stardist, f"Rays_{rays}")(2 if rays in ("Tetra", "Octo") else 11)
    shape = {"grid": (1, 2, 2), "anisotropy": (2.5, 1, 1)}
    config = Config3D(rays=rays, train_patch_size=(8, 16, 16), train_foreground_only=0.5, **shape)
    (tmp_path / "config.json").write_text(json.dumps(vars(config)))
    recipe = starfeed.stardist.recipe(tmp_path / "config.json")
    assert recipe == starfeed.stardist.recipe(config)
    mask = blobs((8, 16, 16), 0)
    stream = start(write_pairs(tmp_path, [mask]) | RAW, [4, 4, 4], n_rays=7).stream(**recipe)
    assert (stream.recipe["foreground_prob"], stream.recipe["batch_size"]) == (0.5, 1)
    rays = stardist.rays_from_json(config.rays_json)
    generator = StarDistData3D([mask], [mask], 1, rays, 1, patch_size=mask.shape, **shape)
    np.testing.assert_allclose(next(stream).dist_and_mask, generator[0][1][1], atol=1e-4)


def test_refusals_come_before_the_first_step(feed, start, tmp_path):
    flat = start(write_pairs(tmp_path / "flat", [blobs((20, 20), 0)]), [8, 8])
    deep = start(write_pairs(tmp_path / "deep", [blobs((8, 20, 20), 0)]), [8, 8, 8])
    for model, source, message in [
        (model_2d(n_channel_in=3), feed, "n_channel_in=3, but the images have 1"),
        (model_2d(), deep, "the model is 2D, but the daemon's data is 3D"),
        (model_2d(), flat, r"set data\.validation"),
        (model_2d(train_patch_size=(16, 17)), feed, "change train_patch_size's 17 to 18"),
        (model_2d(train_patch_size=(16, 16, 16)), feed, "give that 2 numbers"),
        (model_2d(n_classes=2), feed, r"set data\.classes"),
        (model_2d(), [np.ones((20, 20))], "use train_arrays"),
    ]:
        with pytest.raises(starfeed.ConfigError, match=message):
            starfeed.stardist.train(model, source)
        assert not model._model_prepared


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("config.json", "{", r"config\.json cannot be read"),
        ("config.json", "{}", "has no 'train_patch_size'"),
        (
            "config.json",
            '{"train_patch_size": [8, 8, 8], "train_batch_size": 1, "rays_json": {"name": "exit"}}',
            "'exit', which is unknown",
        ),
        ("starfeed.json", "[]", r"starfeed\.json is damaged"),
        ("starfeed.json", '{"version": 3}', "upgrade Starfeed"),
        ("other.json", "", r"starfeed\.json is missing"),
    ],
)
def test_bad_files(tmp_path, file, text, message):
    (tmp_path / file).write_text(text)
    arguments = [] if file == "config.json" else [np.eye(4)]
    read = starfeed.stardist.prepare if arguments else starfeed.stardist.recipe
    with pytest.raises(starfeed.ConfigError, match=message):
        read(tmp_path, *arguments)


def test_a_version_1_record(tmp_path):
    (tmp_path / "starfeed.json").write_text(
        """{"version": 1, "fingerprint": "00", "preparation": {"dimensions": 2, "n_channels": 1,
        "normalize": {"divide_by": 4},
        "sources": [{"axes": "CYX", "channels": [1], "nan": null}]}}"""
    )
    assert starfeed.stardist.prepare(tmp_path, [[[1, 2]], [[4, 8]]]).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("patch", "keys"),
    [
        ([32, 48], {"grid": [2, 4], "shape_completion": True, "completion_crop": 8}),
        ([8, 16, 16], {"grid": [1, 2, 2], "anisotropy": [2.5, 1, 1], "validation_patches": 5}),
    ],
)
def test_a_config_from_a_feed_gives_back_its_batches(start, tmp_path, patch, keys):
    data = write_pairs(tmp_path, [blobs(patch, 0)])
    feed = start(data, patch, n_rays=12, n_classes=1, batch_size=3, foreground_prob=0.5, **keys)
    config = starfeed.stardist.config(feed, unet_n_depth=1)
    assert (config.unet_n_depth, config.train_n_val_patches) == (1, keys.get("validation_patches"))
    again = feed.batch(1, **starfeed.stardist.recipe(config))
    assert batch_bytes(again) == batch_bytes(feed.batch(1))
    assert starfeed.stardist.config(feed, n_rays=20).n_rays == 20
    with pytest.raises(starfeed.ConfigError, match=f"pass {len(patch)} numbers"):
        starfeed.stardist.config(feed, train_patch_size=(16,) * (5 - len(patch)))


@pytest.mark.filterwarnings("error")
def test_whole_labels_are_validation_data(start, tmp_path):
    data = write_pairs(tmp_path, [blobs((20, 20), 0)] * 2) | {"validation": 0.5}
    assert len(starfeed.stardist.validation_data(start(data, [8, 8]))[1]) == 1


def test_what_the_model_overrides_is_told(config, capsys):
    arrays = [np.ones((16, 16), "f4")], [np.eye(16, dtype="u1")]
    once = {"epochs": 1, "steps_per_epoch": 1}
    model = model_2d()
    with pytest.warns(UserWarning, match="is not used") as caught:
        starfeed.stardist.train_arrays(model, *arrays, arrays, batch_size=16, n_rays=5, **once)
    assert [str(each.message) for each in caught if "is not used" in str(each.message)] == [
        "batch_size=16 is not used, as the model's train_batch_size is 3: set train_batch_size in "
        "the model's config instead."
    ]
    assert "replaces" not in capsys.readouterr().out
    with (
        starfeed.local(config, batch_size=16) as feed,
        pytest.warns(UserWarning, match="batch_size=16 is not used"),
    ):
        starfeed.stardist.train(model, feed, **once)
    told = "replaces the recipe's patch_size [32, 48] by [16, 16], grid [2, 2] by [1, 1], n_rays 12"
    assert told in capsys.readouterr().out


def test_stardist_before_0_9_is_refused(feed, monkeypatch):
    model = model_2d()
    monkeypatch.setattr("stardist.__version__", "0.8.5")
    with pytest.raises(starfeed.ConfigError, match=r"StarDist 0\.8\.5 would train on ignored"):
        starfeed.stardist.train(model, feed)
