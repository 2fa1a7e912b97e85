"""A score leaves out what a model was trained on, and the thresholds that were tuned on it."""

import json
import shutil

import numpy as np
import pytest
import tifffile

import starfeed
from starfeed import WholeImage
from starfeed._runs.pictures import PictureIndex, picture_of
from support.data import RAW, write_pairs
from support.models import make_exact, row_of_balls, tiny_model

ONCE = {"epochs": 1, "steps_per_epoch": 1}

pytestmark = pytest.mark.filterwarnings("ignore:the median object", "ignore:output path for model")


def photo(truth, levels, seed):
    noise = np.random.default_rng(seed).random(truth.shape) / 100
    return (np.append(0, np.broadcast_to(levels, truth.max()))[truth] + noise).astype("f4")


def pairs(folder, seeds, count=4):
    truth = row_of_balls(count)
    return write_pairs(folder, [truth] * len(seeds), [photo(truth, 0.9, seed) for seed in seeds])


def reloaded(folder):
    from stardist.models import StarDist2D

    return make_exact(StarDist2D(None, folder.name, folder.parent))


def counts(scores):
    return scores.tp, scores.fp, scores.fn


# Two true objects and two false ones. The thresholds that part them differ between the two kinds.
DIM, BRIGHT = [0.4, 0.25, 0.25, 0.4], [0.9, 0.7, 0.7, 0.9]


def dim_and_bright(start, root, files, dimensions=2, split="validation"):
    truth = row_of_balls(8, dimensions, 4)
    image, mask = photo(truth, DIM + BRIGHT, 0), truth * np.isin(truth, [1, 4, 5, 8])
    held_out = write_pairs(root / "held", np.split(mask, files, -1), np.split(image, files, -1))
    training = write_pairs(root / "train", [truth], [photo(truth, 0.9, 1)])
    return start(training | RAW | {split: held_out}, [16] * dimensions)


@pytest.mark.parametrize(("files", "dimensions"), [(2, 2), (1, 2), (1, 3)])
def test_no_object_meets_thresholds_that_were_tuned_on_it(start, tmp_path, files, dimensions):
    feed = dim_and_bright(start, tmp_path, files, dimensions)
    model = make_exact(tiny_model(dimensions, n_classes=2))
    thresholds = starfeed.stardist.optimize_thresholds(model, feed, nms_threshs=[0.3])
    given = {f"{key}_thresh": value for key, value in thresholds.items()}
    assert counts(starfeed.stardist.evaluate(model, feed, **given)) == (4, 2, 0)
    # The bright part's thresholds miss the dim objects, and the dim part's take all bright ones.
    scores = starfeed.stardist.evaluate(model, feed)
    assert counts(scores) == (2, 2, 2)
    assert ("the other files" if files == 2 else "the other half") in str(scores)
    assert model.thresholds._asdict() == thresholds
    scores = starfeed.stardist.evaluate(model, feed, "train")
    assert "on 8 objects in 1 training image:" in str(scores)
    assert f"prob {thresholds['prob']:g} and nms 0.3, were not tuned on these" in str(scores)


@pytest.mark.parametrize("split", ["validation", "test"])
def test_a_loaded_model_knows_what_its_thresholds_were_tuned_on(start, tmp_path, split):
    feed = dim_and_bright(start, tmp_path, 2, split=split)
    model = make_exact(tiny_model(basedir=tmp_path))
    model.keras_model.save_weights(str(tmp_path / "m/weights_best.h5"))
    starfeed.stardist.optimize_thresholds(model, feed, split)
    model = reloaded(shutil.copytree(tmp_path / "m", tmp_path / "moved"))
    copy = make_exact(starfeed.stardist.fine_tune_copy(model, "copy", None))
    other = dim_and_bright(start, tmp_path / "elsewhere", 1, split="test")
    for each in (model, copy):
        assert counts(starfeed.stardist.evaluate(each, feed, split)) == (2, 2, 2)
        assert counts(starfeed.stardist.evaluate(each, other, "test")) == (2, 2, 2)


def test_thresholds_of_an_unknown_origin_serve_only_a_test_split(start, tmp_path):
    model = make_exact(tiny_model())
    model.thresholds = {"prob": 0.33, "nms": 0.3}
    scores = starfeed.stardist.evaluate(model, dim_and_bright(start, tmp_path, 2))
    assert (counts(scores), "may have been tuned" in str(scores)) == ((2, 2, 2), True)
    feed = dim_and_bright(start, tmp_path, 2, split="test")
    scores = starfeed.stardist.evaluate(model, feed, "test")
    assert (counts(scores), "no record of their tuning" in str(scores)) == ((4, 2, 0), True)


def test_a_single_object_gets_stardists_defaults(start, tmp_path):
    truth = row_of_balls(1)
    held_out = write_pairs(tmp_path, [truth], [photo(truth, 0.4, 0)])
    feed = start(pairs(tmp_path / "train", [1]) | RAW | {"validation": held_out}, [16, 16])
    model = make_exact(tiny_model())
    assert starfeed.stardist.optimize_thresholds(model, feed)["prob"] < 0.4
    assert counts(starfeed.stardist.evaluate(model, feed)) == (0, 0, 1)


def test_what_a_model_or_its_base_was_trained_on_is_left_out(start, tmp_path):
    def feed_of(name, training, validation):
        held_out = pairs(tmp_path / name / "validation", validation)
        data = pairs(tmp_path / name / "train", training) | {"validation": held_out}
        return start(data | RAW, [16, 16])

    base = tiny_model(basedir=tmp_path)
    starfeed.stardist.train(base, feed_of("first", [0, 1], [9]), **ONCE)
    model = starfeed.stardist.fine_tune_copy(reloaded(tmp_path / "m"), "copy", tmp_path)
    starfeed.stardist.train(model, feed_of("second", [2], [9]), **ONCE)
    shutil.rmtree(tmp_path / "first")
    feed = feed_of("third", [5], [9, 0, 2, 8])
    for each in (make_exact(model), reloaded(tmp_path / "copy")):
        scores = starfeed.stardist.evaluate(each, feed)
        assert [row["name"] for row in scores.by_image] == ["0.tif", "3.tif"]
        assert (scores.tp, scores.n_true, scores.n_left_out) == (8, 8, 8)
        assert "trained there: 8 objects in 1.tif, 2.tif." in str(scores)
    seen = feed_of("fourth", [2], [1])
    with pytest.raises(starfeed.DataError, match="trained on all objects of the validation"):
        starfeed.stardist.evaluate(model, seen)
    assert starfeed.stardist.evaluate(model, seen, "train").tp == 4

    # A loaded model keeps its past when it trains on, and a new one of the same name has none.
    from stardist.models import StarDist2D

    for again, left_out in [(lambda: StarDist2D(None, "m", tmp_path), 4), (None, 0)]:
        again = again() if again else tiny_model(basedir=tmp_path)
        starfeed.stardist.train(again, feed, **ONCE)
        assert starfeed.stardist.evaluate(reloaded(tmp_path / "m"), feed).n_left_out == left_out


def test_arrays_that_a_model_was_trained_on_are_known_as_files(start, tmp_path):
    truth = row_of_balls(4)
    arrays = [[[photo(truth, 0.9, seed).T * 3 - 1], [truth.T]] for seed in (0, 7)]
    model = tiny_model()
    starfeed.stardist.train_arrays(model, *arrays[0], arrays[1], **ONCE)
    held_out = pairs(tmp_path / "validation", [0, 1])
    feed = start(pairs(tmp_path, [2]) | RAW | {"validation": held_out}, [16, 16])
    assert starfeed.stardist.evaluate(make_exact(model), feed).n_left_out == 4


def test_only_the_unseen_part_of_a_frame_is_scored(start, tmp_path):
    data = pairs(tmp_path / "data", [0], count=10) | RAW
    feed = start(data | {"validation": {"region": 0.3}}, [16, 16])
    model = tiny_model(basedir=tmp_path)
    starfeed.stardist.train(model, feed, **ONCE)
    scores = starfeed.stardist.evaluate(make_exact(model), feed)
    assert (counts(scores), scores.n_left_out) == ((3, 0, 0), 0)
    assert "held-out parts of training images" in str(scores)
    other = pairs(tmp_path / "other", [1], count=10) | RAW
    renamed = pairs(tmp_path / "renamed", [0], count=10)
    same = {key: data[key] for key in ("images", "masks")}
    for keys in [{"test": renamed}, {"test": same, "diameter": 16}]:
        scores = starfeed.stardist.evaluate(model, start(other | keys, [16, 16]), "test")
        assert (counts(scores), scores.n_left_out) == ((3, 0, 0), 7)


def test_a_folder_of_the_last_release_is_judged_by_its_paths(start, tmp_path, monkeypatch):
    data = pairs(tmp_path / "data", [0, 1], count=10) | RAW
    feed = start(data | {"validation": {"region": 0.3}}, [16, 16])
    starfeed.stardist.train(tiny_model(basedir=tmp_path), feed, **ONCE)
    (tmp_path / "m/seen.json").unlink()
    model = reloaded(tmp_path / "m")
    scores = starfeed.stardist.evaluate(model, feed)
    assert (scores.n_true, "by their paths only" in str(scores)) == (6, True)
    tifffile.imwrite(data["images"] / "2.tif", photo(row_of_balls(10), 0.9, 2))
    shutil.copy(data["masks"] / "0.tif", data["masks"] / "2.tif")
    held_out = {key: data[key] for key in ("images", "masks")}
    later = start(pairs(tmp_path / "other", [5]) | RAW | {"validation": held_out}, [16, 16])
    assert [row["name"] for row in starfeed.stardist.evaluate(model, later).by_image] == ["2.tif"]

    # Training on carries the paths over. Large data is known in the same way.
    monkeypatch.setattr("starfeed._runs.seen._MOST_BYTES", 0)
    starfeed.stardist.train(starfeed.stardist.fine_tune_copy(model, "n", tmp_path), later, **ONCE)
    sets = json.loads((tmp_path / "n/seen.json").read_text())["sets"]
    assert [(len(each["files"]), each["pictures"]) for each in sets] == [(2, None), (1, None)]
    assert starfeed.stardist.evaluate(reloaded(tmp_path / "n"), later).n_left_out == 20


@pytest.mark.parametrize("seed", range(40))
def test_the_overlap_of_two_crops_is_found_exactly(seed):
    random = np.random.default_rng(seed)
    shape = np.array([60, 70] if seed % 2 else [20, 40, 50])
    scene = random.poisson(20, shape).astype("f4")
    boxes = [
        tuple(map(slice, random.integers(0, shape // 4), random.integers(3 * shape // 4, shape)))
        for _ in range(2)
    ]
    expected = np.zeros(shape, bool)
    expected[boxes[0]] = True

    def whole(image):
        return WholeImage("a", 0, image, np.zeros(image.shape, "i4"), {}, (0,) * image.ndim)

    def turned(array):
        return np.rot90(array[..., ::-1] if seed % 3 else array, seed // 2, (-2, -1))

    index = PictureIndex([picture_of(whole(scene[boxes[0]]))], len(shape))
    found = index.overlap(whole(turned(scene[boxes[1]] / 7 - 2)))
    np.testing.assert_array_equal(found, turned(expected[boxes[1]]))
    assert not index.overlap(whole(random.poisson(20, shape).astype("f4"))).any()
    tiny = whole(scene[tuple(map(slice, random.integers(1, 12, len(shape))))] * 0)
    assert not PictureIndex([picture_of(tiny)], len(shape)).overlap(tiny).any()
