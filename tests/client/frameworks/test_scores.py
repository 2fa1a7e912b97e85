"""Scores, thresholds and predictions. A real model's network is replaced by one that is exact."""

import base64
import dataclasses
import json
import re

import imagecodecs
import numpy as np
import pytest
from scipy import ndimage

import starfeed
from support import browser
from support.data import RAW, write_pairs
from support.models import make_exact, row_of_balls, tiny_model

SHORT = {"epochs": 1, "steps_per_epoch": 1}

pytestmark = pytest.mark.filterwarnings("ignore:the median object")


def for_training(root, masks):
    """Noise, which is no copy of an image that is scored."""
    noise = np.random.default_rng(0).random((len(masks), *masks[0].shape), "f4")
    return write_pairs(root / "train", masks, noise, photometric="minisblack")


def feed_with(start, root, images, masks, **data):
    pair = write_pairs(root, masks, [image.astype("f4") for image in images])
    data = for_training(root, masks) | RAW | {"validation": pair} | data
    return start(data, [16] * masks[0].ndim)


def test_scores_are_stardists(start, tmp_path):
    from stardist.matching import matching_dataset

    truth = row_of_balls(6)
    images = [(truth > 1) * 0.9, np.roll(truth > 0, 2, 0) * 0.9, truth * 0]
    masks = [np.where(truth < 5, truth, 0), truth * 2**40, truth * 0]
    model = make_exact(tiny_model())
    scores = starfeed.stardist.evaluate(model, feed := feed_with(start, tmp_path, images, masks))
    found = [model.predict_instances(image.astype("f4"))[0] for image in images]
    theirs = matching_dataset([masks[0], truth, masks[2]], found, show_progress=False)
    assert (scores.tp, scores.fp, scores.fn) == (9, 2, 1)
    described = ("split", "iou_thresh", "n_left_out", "notes")
    for name in vars(scores).keys() - {"by_image", "by_class", "by_dataset", *described}:
        assert getattr(scores, name) == pytest.approx(getattr(theirs, name)), name
    rows = [(row["name"], row["tp"], row["fp"], row["fn"]) for row in scores.by_image]
    assert rows == [("0.tif", 3, 2, 1), ("1.tif", 6, 0, 0), ("2.tif", 0, 0, 0)]
    assert scores.by_class == []
    assert str(scores).startswith(
        "F1 0.857 at IoU 0.5, on 10 objects in 3 validation images: 9 true positives, 2 false "
        "positives and 1 false negative."
    )
    assert starfeed.evaluate(model, feed) == scores
    assert starfeed.evaluate(model, feed, prob_thresh=0.95).tp == 0
    with pytest.raises(starfeed.ConfigError, match="run is for a function"):
        starfeed.evaluate(model, feed, run=tmp_path)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_what_lies_mostly_on_ignored_pixels_counts_for_nothing(start, tmp_path, dimensions):
    truth = row_of_balls(5, dimensions)
    mask = np.where(truth < 3, truth, 0)
    mask[..., 48:86] = -1  # Object 3, and most of 4.
    mask[..., 100:106] = -1  # A little of 5.
    feed = feed_with(start, tmp_path, [(truth > 0) * 0.9], [mask])
    scores = starfeed.stardist.evaluate(make_exact(tiny_model(dimensions)), feed)
    assert (scores.tp, scores.fp, scores.fn) == (2, 1, 0)


def test_by_class(start, tmp_path):
    truth = row_of_balls(6)
    image = np.array([0, 0.9, 1, 1, 0, 1, 1])[truth]
    rows = ["image,label,class", "0,1,1", "0,2,1", "0,3,2", "0,4,2", "0,5,"]
    (tmp_path / "c.csv").write_text("\n".join(rows))
    pair = write_pairs(tmp_path, [truth % 6], [image.astype("f4")]) | {
        "classes": tmp_path / "c.csv"
    }
    training = for_training(tmp_path, [truth % 6])
    training["classes"] = write_pairs(tmp_path / "c", [truth % 6 % 2 + (truth % 6 > 0)])["masks"]
    feed = start(training | RAW | {"test": pair}, [16, 16])
    scores = starfeed.stardist.evaluate(make_exact(tiny_model(n_classes=2)), feed, "test")
    counts = [(row["class"], row["tp"], row["fp"], row["fn"]) for row in scores.by_class]
    assert counts == [(1, 1, 0, 1), (2, 1, 2, 1)]
    scores = starfeed.stardist.evaluate(make_exact(tiny_model()), feed, "test")
    assert [(row["recall"], "f1" in row) for row in scores.by_class] == [(1, False), (0.5, False)]


@pytest.mark.parametrize("dimensions", [2, 3])
def test_thresholds_part_the_true_from_the_false_on_sparse_labels(start, tmp_path, dimensions):
    truth = row_of_balls(7, dimensions, 4)
    image = np.array([0, 0.42, 0.45, 0.25, 0.25, 0.9, 0.9, 0.9])[truth]
    mask = np.where(truth < 3, truth, 0)
    mask[..., 64:] = -1
    feed = feed_with(start, tmp_path, [image], [mask])
    model = make_exact(tiny_model(dimensions, tmp_path))
    assert starfeed.stardist.evaluate(model, feed).f1 == 0
    thresholds = starfeed.stardist.optimize_thresholds(model, feed)
    assert 0.25 < thresholds["prob"] < 0.42
    assert json.loads((tmp_path / "m/thresholds.json").read_text()) == thresholds
    given = {f"{key}_thresh": value for key, value in thresholds.items()}
    assert starfeed.stardist.evaluate(model, feed, **given).f1 == 1


@pytest.mark.parametrize(("dimensions", "diameter"), [(2, None), (2, 9), (2, 30), (3, 10)])
def test_predict_gives_the_images_own_size(start, tmp_path, dimensions, diameter):
    from stardist.matching import matching

    truth = row_of_balls(3, dimensions, 10)
    image = (truth > 0) * 0.6
    feed = feed_with(start, tmp_path, [image], [truth], diameter=diameter)
    model = tiny_model(dimensions, tmp_path, train_batch_size=1)
    starfeed.stardist.train(model, feed, **SHORT)
    record = json.loads((tmp_path / "m/starfeed.json").read_text())
    assert record["version"] == 2
    prepared = starfeed.stardist.prepare(tmp_path / "m", image)
    np.testing.assert_allclose(prepared, feed.images()[0][0], atol=1e-5)
    labels, details = starfeed.stardist.predict(make_exact(model), image)
    assert matching(truth, labels, 0.7).f1 == 1
    centres = [
        ndimage.center_of_mass(each == each[tuple(p.round().astype(int))])
        for each in (truth, labels)
        for p in details["points"]
    ]
    np.testing.assert_allclose(centres[:3], centres[3:], atol=0.5)
    assert [labels[tuple(p)] for p in details["points"].round().astype(int)] == [1, 2, 3]


def test_the_warning_of_the_field_of_view_gives_the_setting_that_fixes_it(start, tmp_path, recwarn):
    truth = row_of_balls(2, radius=20)
    model = tiny_model()
    with pytest.warns(UserWarning, match="field of view") as caught:
        starfeed.stardist.train(model, feed_with(start, tmp_path, [truth], [truth]), **SHORT)
    diameter = re.search(r"data\.diameter: (\d+)", " ".join(str(w.message) for w in caught))[1]
    feed = feed_with(start, tmp_path, [truth], [truth], diameter=int(diameter))
    starfeed.stardist.train(model, feed, **SHORT)
    assert not [each for each in recwarn if "field of view" in str(each.message)]


def test_fine_tuning_leaves_the_base_and_loses_no_weights(start, tmp_path, capsys):
    import keras
    from stardist.models import StarDist2D

    truth = row_of_balls(3)
    feed = feed_with(start, tmp_path, [truth > 0], [truth])
    base, epochs = tiny_model(basedir=tmp_path), []
    counter = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, _: epochs.append(epoch))
    starfeed.stardist.train(base, feed, callbacks=[counter], **SHORT)
    assert epochs == [0]
    (tmp_path / "m/thresholds.json").write_text('{"prob": 0.9, "nms": 0.2}')
    files = {file.name: file.read_bytes() for file in (tmp_path / "m").glob("?*.*")}
    loaded, image = StarDist2D(None, "m", tmp_path), truth.astype("f4")

    copy = starfeed.stardist.fine_tune_copy(
        loaded, "mine", tmp_path, n_classes=1, train_learning_rate=1e-5
    )
    np.testing.assert_equal(copy.predict(image)[:2], base.predict(image))
    starfeed.stardist.train(copy, feed, **SHORT)
    assert StarDist2D(None, "mine", tmp_path).config.train_learning_rate == 1e-5
    assert files == {file.name: file.read_bytes() for file in (tmp_path / "m").glob("?*.*")}
    with pytest.raises(starfeed.ConfigError, match="holds a model already"):
        starfeed.stardist.fine_tune_copy(base, "mine", tmp_path)
    with pytest.raises(starfeed.ConfigError, match="n_rays is not a training setting"):
        starfeed.stardist.fine_tune_copy(base, "other", tmp_path, n_rays=8)

    starfeed.stardist.train(loaded, feed, **SHORT)
    assert files == {file.name: file.read_bytes() for file in (tmp_path / "m/previous/1").iterdir()}
    assert (
        loaded.thresholds
        == copy.thresholds
        == StarDist2D(None, "m", tmp_path).thresholds
        == (0.5, 0.4)
    )
    assert "were for the earlier weights" in capsys.readouterr().out


def test_config_weighs_the_classes_by_the_pixels_that_are_served(start, tmp_path):
    truth = row_of_balls(10)
    data = write_pairs(tmp_path, [truth])
    data["classes"] = write_pairs(tmp_path / "c", [(truth > 0) * 1 + (truth == 1)])["masks"]
    feed = start(data, truth.shape, n_classes=3)
    assert starfeed.stardist.config(feed).train_class_weights == (1, 1, 3, 10)
    given = (1, 2, 3, 4)
    assert starfeed.stardist.config(feed, train_class_weights=given).train_class_weights == given


@pytest.mark.parametrize("read", browser.READERS)
@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_page_shows_the_worst_images_errors(start, tmp_path, dimensions, read):
    truth = row_of_balls(4, dimensions)
    images = [(truth > 1) * 0.9, (truth > 0) * 0.9, (truth > 0) * 0.9]
    masks = [truth * (truth < 4), truth, truth * (truth < 4)]
    pair = browser.with_script_name(write_pairs(tmp_path, masks, images))
    feed = start(for_training(tmp_path, masks) | RAW | {"validation": pair}, [16] * dimensions)
    scores = starfeed.stardist.evaluate(make_exact(tiny_model(dimensions)), feed)
    assert json.loads(json.dumps(dataclasses.asdict(scores)))["fp"] == 2
    scores.save_html(tmp_path / "errors.html")
    page = read(tmp_path / "errors.html")
    browser.assert_is_inert(page)
    assert [each["alt"] for each in page.all("img")][::2] == [browser.SCRIPT_PATH, "plain/2.tif"]
    assert "False negatives: id 1 at x 12, y 12" + ", z 12" * (dimensions == 3) + "." in page.texts
    picture = imagecodecs.jpeg_decode(base64.b64decode(page.all("img")[1]["src"].split(",")[1]))
    for colour, quarters in [((255, 110, 0), {0}), ((0, 158, 115), {1, 2}), ((86, 180, 233), {3})]:
        _, columns = np.nonzero(np.abs(picture - np.array(colour)).max(axis=-1) < 40)
        assert set(columns * 4 // picture.shape[1]) == quarters
    with pytest.raises(starfeed.ConfigError, match=r"errors\.html cannot be written"):
        scores.save_html(tmp_path / "absent/errors.html")


def test_the_page_gives_places_in_the_file_not_in_its_part(start, tmp_path):
    truth = row_of_balls(10)
    pair = write_pairs(tmp_path, [truth], [np.zeros(truth.shape, "f4")])
    feed = start(pair | RAW | {"validation": {"region": 0.3}}, [16, 16])
    places = []
    for split in ("train", "validation"):
        scores = starfeed.stardist.evaluate(make_exact(tiny_model()), feed, split)
        scores.save_html(tmp_path / "e.html")
        places += re.findall(r"id (\d+) at x (\d+)", (tmp_path / "e.html").read_text())
    assert sorted((int(id_), int(x)) for id_, x in places) == [
        (i + 1, 12 + 24 * i) for i in range(10)
    ]
    with pytest.raises(starfeed.ConfigError, match=r"end the page's name in \.html"):
        scores.save_html(tmp_path / "config.yaml")
