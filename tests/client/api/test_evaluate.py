"""`starfeed.evaluate` on functions, and the record of a user's own run."""

import json

import numpy as np
import pytest
import tifffile

import starfeed
from starfeed._evaluation.matching import match
from support.data import RAW, blobs, write_pairs
from support.models import row_of_balls
from support.processes import output_of

PATCH = [16, 16]


def decode(image):
    """The images here are their labels, with noise."""
    return image.astype(int)


def pairs(folder, masks, found=None, seed=0):
    random = np.random.default_rng(seed)
    images = [(each + random.random(each.shape) / 2).astype("f4") for each in found or masks]
    return write_pairs(folder, masks, images, photometric="minisblack")


@pytest.fixture
def feed_of(start, tmp_path):
    def make(masks, found=None, **held_out):
        training = pairs(tmp_path / "train", masks, seed=1)
        held_out |= pairs(tmp_path / "held", masks, found)
        if "classes" in held_out:
            training["classes"] = held_out["classes"]
        return start(training | RAW | {"validation": held_out}, [8] * masks[0].ndim)

    return make


def counts(row):
    return row["tp"], row["fp"], row["fn"]


def test_the_matching_is_stardists():
    oracle = pytest.importorskip("stardist.matching")
    threshs = (0.02, 0.1, 0.3, 0.5, 0.7)
    for seed in range(150):
        random = np.random.default_rng(seed)
        if seed % 3:
            mask = blobs((40, 50) if seed % 2 else (9, 20, 20), seed, count=30)
            labels = np.roll(mask, 2, -1) if seed % 5 else blobs(mask.shape, 999 + seed, count=30)
        else:  # Stripes, whose candidates form long chains, with many ties.
            mask, labels = np.cumsum(random.random((2, 1, 300)) < 0.3, -1)
        ours = match(mask, labels * 2**40 if labels.dtype == "i8" else labels, threshs)
        for got, wanted in zip(ours, oracle.matching(mask, labels, threshs), strict=True):
            assert (len(got.true), len(got.predicted)) == (wanted.n_true, wanted.n_pred)
            assert len({id_ for id_, _ in got.hits.values()}) == len(got.hits) == wanted.tp
            ious = [iou for _, iou in got.hits.values()]
            assert min(ious, default=1) >= wanted.thresh
            if wanted.thresh >= 0.5:
                assert sum(ious) == pytest.approx(wanted.mean_matched_score * wanted.tp, 1e-5)


def test_it_needs_only_the_base_dependencies(tmp_path):
    truth = row_of_balls(3)
    data = pairs(tmp_path, [truth], seed=1) | RAW
    data["validation"] = pairs(tmp_path / "held", [truth], [truth % 3])
    script = """
        import json
        before = set(sys.modules)
        with starfeed.local(json.loads(sys.argv[1])) as feed:
            starfeed.save_run(sys.argv[2], feed)
            scores = starfeed.evaluate(lambda image: image.astype(int), feed, run=sys.argv[2])
        scores.save_html(sys.argv[2] + "/errors.html")
        new = (sys.modules[name] for name in sys.modules.keys() - before)
        files = [getattr(module, "__file__", None) or "" for module in new]
        print(scores.f1, *{file.split("-packages")[1][1:] for file in files if "-packages" in file})
    """
    config = json.dumps({"data": data, "patch_size": PATCH}, default=str)
    f1, *files = output_of(script, config, tmp_path / "run").replace("\\", "/").split()
    assert float(f1) == 0.8
    packages = {file.split("/")[0] for file in files}
    assert {"PIL"} <= packages <= {"PIL", "defusedxml", "google", "grpc", "numpy", "starfeed"}
    assert "False negatives: id 3 at x 60, y 12." in (tmp_path / "run/errors.html").read_text()


@pytest.mark.parametrize("as_image", [False, True])
def test_a_function_gives_classes(feed_of, tmp_path, as_image):
    truth = row_of_balls(4)
    classes = write_pairs(tmp_path / "classes", [np.array([0, 1, 1, 2, 2])[truth]])["masks"]
    feed = feed_of([truth], classes=classes)

    def segment(image):
        guessed = np.array([0, 1, 2, 2, 2])[truth]
        guessed[:14] = 0
        guessed[17:] = 1
        return decode(image), guessed if as_image else {1: 1, 2: 2, 3: 2, 4: np.int8(2)}

    scores = starfeed.evaluate(segment, feed)
    assert [(row["class"], *counts(row)) for row in scores.by_class] == [(1, 1, 0, 1), (2, 2, 1, 0)]
    assert scores.f1 == 1
    assert [row["recall"] for row in starfeed.evaluate(decode, feed).by_class] == [1, 1]


def test_what_is_no_label_image_is_refused(feed_of):
    feed = feed_of([row_of_balls(2), row_of_balls(3)])
    for function, words in [
        (lambda image: image, r"for 0\.tif, the model's labels are float32"),
        (lambda image: image > 1, "labels are bool"),
        (lambda image: decode(image)[None], r"in the shape \(24, 48\)"),
        (lambda image: decode(image) - 1, "integers from 0"),
        (lambda image: None, "labels are object"),
        (lambda image: (decode(image), {"prob": [1, 1]}), "gave the label 1 no class"),
        (lambda image: (decode(image), [1, 1]), "classes are int"),
        (lambda image: (decode(image), {1: -1, 2: 1, 3: 1}), "gave the label 1 no class"),
        (lambda image: (decode(image), [image, image[0]], [1]), "a tuple that is not one NumPy"),
        (lambda x: (decode(x), decode(x) if x.max() > 3 else None), "for some images only"),
    ]:
        with pytest.raises(starfeed.DataError, match=words):
            starfeed.evaluate(function, feed)
    for arguments, keys, words in [
        (["models/mine", feed], {}, "model is a str"),
        ([decode, []], {}, "expected a Feed"),
        ([decode, feed, "val"], {}, "split must be"),
        ([decode, feed], {"iou_thresh": 50}, "is 50: pass one number between 0 and 1"),
        ([decode, feed], {"prob_thresh": 0.5}, "prob_thresh is for a StarDist model"),
        ([decode, feed], {"run": "absent"}, r"starfeed\.json is missing"),
        ([decode, feed], {"run": starfeed.Run()}, "path of a run's folder, got a Run"),
    ]:
        with pytest.raises(starfeed.ConfigError, match=words):
            starfeed.evaluate(*arguments, **keys)


@pytest.mark.parametrize("validation", [None, {"region": 0.5}])
def test_by_dataset_tells_sources_with_the_same_names_apart(start, tmp_path, validation):
    root, truth = tmp_path / "a & b", row_of_balls(4)
    sources = [
        pairs(root / "exact [1]", [truth] * 2),
        pairs(root / "blind", [truth] * 3, [truth * 0] * 3, seed=1),
        {key: root / "plate*" / key for key in ("images", "masks")},
    ]
    for number in (2, 3):
        pairs(root / f"plate{number}", [truth], [truth * (truth % 2)], seed=number)
    feed = start({"sources": sources, "validation": validation} | RAW, PATCH)
    scores = starfeed.evaluate(decode, feed, "validation" if validation else "train")
    names = [source["images"] for source in feed.setup().config["data"]["sources"]]
    share = 2 if validation else 1
    assert {
        row["dataset"]: (row["recall"], row["n_true"] * share) for row in scores.by_dataset
    } == {
        names[0]: (1, 8),
        names[1]: (0, 12),
        names[2]: (0.5, 8),
    }
    assert all(row["recall"] == [1, 0, 0.5][names.index(row["dataset"])] for row in scores.by_image)
    scores.save_html(tmp_path / "errors.html")
    assert "a &amp; b" in (tmp_path / "errors.html").read_text()


def test_a_function_may_change_its_image(feed_of, tmp_path):
    def overwriting(image):
        labels = decode(image)
        image[:] = 0
        return labels

    feed, pages = feed_of([row_of_balls(3)], [row_of_balls(3) % 3]), []
    for function in (decode, overwriting):
        starfeed.evaluate(function, feed).save_html(tmp_path / "errors.html")
        pages.append((tmp_path / "errors.html").read_text())
    assert "<img" in pages[0]
    assert pages[0] == pages[1]


def test_a_listed_split_is_a_dataset_of_its_own(feed_of):
    scores = starfeed.evaluate(decode, feed_of([row_of_balls(2)] * 2))
    ((name, f1),) = [(row["dataset"], row["f1"]) for row in scores.by_dataset]
    assert (name.endswith("held/images"), f1) == (True, 1)
    assert "no record of what the model or its base was first trained on" in str(scores)


def test_a_saved_run_prepares_images_and_knows_what_it_has_seen(start, tmp_path):
    truth = row_of_balls(4)
    first, second, new = (pairs(tmp_path / str(seed), [truth], seed=seed) for seed in range(3))
    feed = start(first | {"diameter": 8}, PATCH)
    starfeed.save_run(tmp_path / "resampled", feed, seed=5)
    run = starfeed.load_run(tmp_path / "resampled")
    assert (run.seed, run.fingerprint) == (5, feed.stream(seed=5).fingerprint)
    prepared = starfeed.prepare(run.preparation, tifffile.imread(first["images"] / "0.tif"))
    np.testing.assert_allclose(prepared, feed.images("train")[0][0], atol=1e-5)

    folder = tmp_path / "mine"
    starfeed.save_run(folder, start(first | RAW, PATCH))
    starfeed.save_run(folder, start(second | RAW, PATCH), base=folder)
    feed = start({"sources": [first, second, new]} | RAW | {"validation": {"region": 0.5}}, PATCH)
    scores = starfeed.evaluate(decode, feed, run=folder)
    assert (scores.n_true, scores.n_left_out) == (2, 4)
    assert [row["dataset"].endswith("2/images") for row in scores.by_dataset] == [True]
    starfeed.save_run(folder, start(second | RAW, PATCH))
    scores = starfeed.evaluate(decode, feed, run=folder)
    assert (scores.n_left_out, "data.normalize" in str(scores)) == (2, False)
    scores = starfeed.evaluate(decode, feed, run=tmp_path / "resampled")
    assert "The model was trained with data.normalize" in str(scores)
    with pytest.raises(starfeed.ConfigError, match="count is not a key of the recipe"):
        starfeed.save_run(folder, feed, count=3)

    seen = (folder / "seen.json").read_text()
    (folder / "seen.json").write_text(seen.replace('"pictures"', '"others"'))
    with pytest.raises(starfeed.ConfigError, match=r"seen\.json in .* is damaged"):
        starfeed.evaluate(decode, feed, run=folder)
    (folder / "seen.json").write_text(seen)

    record = json.loads((file := folder / "starfeed.json").read_text())
    file.write_text(json.dumps(record | {"epochs_done": 1}))
    with pytest.raises(starfeed.ConfigError, match="holds a model that Starfeed has trained"):
        starfeed.save_run(folder, feed)


def test_files_under_a_glob_are_known_by_their_paths(start, tmp_path, monkeypatch):
    monkeypatch.setattr("starfeed._runs.seen._MOST_BYTES", 0)
    truth = row_of_balls(4)
    plates = {key: tmp_path / "plate*" / key for key in ("images", "masks")}
    pairs(tmp_path / "plate1", [truth])
    starfeed.save_run(tmp_path / "mine", start(plates | RAW, PATCH))
    pairs(tmp_path / "plate2", [truth], seed=2)
    feed = start(pairs(tmp_path / "other", [truth], seed=3) | RAW | {"validation": plates}, PATCH)
    scores = starfeed.evaluate(decode, feed, run=tmp_path / "mine")
    assert [row["name"] for row in scores.by_image] == ["plate2/0.tif"]


def test_held_out_parts_stay_if_sources_share_a_name(start, tmp_path):
    sources = [pairs(tmp_path / str(n), [row_of_balls(n)], seed=n) for n in (4, 12)]
    feed = start({"sources": sources, "validation": {"region": 0.5}} | RAW, PATCH)
    starfeed.save_run(tmp_path / "mine", feed)
    scores = starfeed.evaluate(decode, feed, run=tmp_path / "mine")
    assert (scores.n_left_out, [row["n_true"] for row in scores.by_dataset]) == (0, [6, 2])
