"""Which images, or parts of them, train, validate and test."""

import json

import numpy as np
import pytest

import starfeed
from support.data import RAW, batch_bytes, blobs, window, write_pairs
from support.processes import starfeed_command


def numbered(root, count, classes=None):
    """Image i has one object, whose id is i + 1. `classes` has a class for each."""
    data = write_pairs(root, [np.pad([[i + 1]], 3).astype("u2") for i in range(count)])
    if classes:
        rows = (f"{i},{i + 1},{own}" for i, own in enumerate(classes))
        data["classes"] = root / "classes.csv"
        data["classes"].write_text("\n".join(["image,label,class", *rows]))
    return data


def sides(start, data, **keys):
    with start(data | keys, [4, 4], threads=1) as feed:
        return [{int(m.max()) - 1 for m in feed.images(s)[1]} for s in ("train", "validation")]


@pytest.mark.parametrize(("count", "folds"), [(13, 5), (3, 3), (8, 2)])
def test_each_file_is_in_one_fold(start, tmp_path, count, folds):
    data = numbered(tmp_path, count)
    splits = [sides(start, data, validation={"fold": i, "of": folds}) for i in range(folds)]
    assert sorted(i for _, held in splits for i in held) == list(range(count))
    assert {len(held) for _, held in splits} <= {count // folds, -(-count // folds)}
    assert all(train == set(range(count)) - held for train, held in splits)


@pytest.mark.parametrize("share", [0.001, 0.15, 0.3, 0.999])
@pytest.mark.parametrize("count", [10, 200])
def test_numbered_files_give_their_share_and_leave_no_side_empty(start, tmp_path, share, count):
    train, held = sides(start, numbered(tmp_path, count), validation=share)
    assert min(len(train), len(held)) >= 1
    assert abs(len(held) - share * count) <= (1 if count == 10 else 2)


def test_the_seed_deals_other_folds(start, tmp_path):
    data = numbered(tmp_path, 12) | {"validation": {"fold": 0, "of": 2}}
    assert sides(start, data, split_seed=0) != sides(start, data, split_seed=1)


@pytest.mark.parametrize("validation", [{"fold": i, "of": 3} for i in range(3)])
@pytest.mark.parametrize("seed", range(2))
def test_a_class_is_on_both_sides_of_a_fold(start, tmp_path, validation, seed):
    classes = np.random.default_rng(seed).permutation([1] * 6 + [2] * 3 + [3] * 3).tolist()
    data = numbered(tmp_path, 12, classes)
    for side in sides(start, data, validation=validation, split_seed=seed):
        assert {classes[i] for i in side} == {1, 2, 3}


@pytest.mark.parametrize("seed", range(4))
def test_a_class_of_one_file_trains_and_draws_a_warning(start, tmp_path, capfd, seed):
    data = numbered(tmp_path, 4, [1, 1, 2, 1])
    assert 2 in sides(start, data, validation=0.5, split_seed=seed)[0]
    assert "the validation images have no object of class 2" in capfd.readouterr().err


def test_a_class_that_no_region_can_part_is_named(start, tmp_path, capfd):
    mask = np.kron(np.arange(1, 21).reshape(2, 10), np.pad(np.ones((4, 4), int), 2))
    classes = {id_: 1 + (id_ == 5) for id_ in range(1, 21)}
    data = starfeed.write_dataset(tmp_path, [mask], [mask], [classes])
    start(data | {"class_names": ["live", "dead"], "validation": {"region": 0.2}}, [8, 8])
    assert "of class dead, so it is not scored: label more of it" in capfd.readouterr().err


@pytest.mark.parametrize("validation", [0.3, {"fold": 1, "of": 2}])
@pytest.mark.parametrize("way", ["expression", "manifest"])
def test_a_group_stays_on_one_side(start, tmp_path, validation, way):
    data = numbered(tmp_path, 40) | {"groups": r"(\d)\.tif"}
    if way == "manifest":
        rows = (f"images/{i}.tif,masks/{i}.tif,p{i % 10}" for i in range(40))
        (tmp_path / "m.csv").write_text("\n".join(["image,mask,group", *rows]))
        data = {"manifest": tmp_path / "m.csv"}
    train, held = sides(start, data, validation=validation)
    assert {i % 10 for i in train}.isdisjoint(i % 10 for i in held)
    assert len(held) in ((8, 12, 16) if validation == 0.3 else (20,))


@pytest.mark.parametrize("shape", [(60, 90), (70, 20, 24)])
@pytest.mark.parametrize("memory_limit", ["1GiB", "1MiB"])
def test_a_region_is_cut_off_each_image(start, tmp_path, shape, memory_limit):
    mask = blobs(shape, 1, count=40, ignored=True).repeat(3, -1).repeat(3, -2)
    image = np.random.default_rng(0).random(mask.shape, np.float32)
    data = write_pairs(tmp_path, [mask], [image]) | RAW | {"validation": {"region": 0.25}}
    patch = [8] * mask.ndim
    feed = start(data, patch, n_rays=4, memory_limit=memory_limit)
    (images, masks), axis = zip(*map(feed.images, ["train", "validation"]), strict=True), -1
    order = 1 if images[0][0].flat[0] == image.flat[0] else -1
    np.testing.assert_array_equal(np.concatenate([*images[0], *images[1]][::order], axis), image)
    np.testing.assert_array_equal(
        np.concatenate([*masks[0], *masks[1]][::order], axis), np.maximum(mask, -1)
    )
    for split in ("train", "validation"):
        batch = feed.batch(0, split=split, validation_patches=4)
        for source, values in zip(batch.sources, batch.image, strict=True):
            np.testing.assert_array_equal(values[..., 0], window(image, source.origin, patch))


def test_a_region_goes_by_the_objects_and_their_classes(start, tmp_path):
    mask = np.zeros((50, 400), np.uint8)
    mask[20, 5:100:10] = np.arange(1, 11)
    data = write_pairs(tmp_path, [mask]) | {"validation": {"region": 0.2}}
    assert set(np.unique(start(data, [8, 8]).images()[1][0])) == {0, 9, 10}
    rows = (f"0,{i},{2 if i in (1, 5) else 1}" for i in range(1, 11))
    (tmp_path / "c.csv").write_text("\n".join(["image,label,class", *rows]))
    feed = start(data | {"classes": tmp_path / "c.csv"}, [8, 8], n_classes=2)
    assert set(np.unique(feed.images()[1][0])) == {0, 1, 2}


def test_the_test_split(start, tmp_path, transport):
    data = numbered(tmp_path / "a", 3)
    tested = write_pairs(tmp_path / "b", [blobs((9, 9), seed) for seed in range(5)])
    plain = start(data | {"validation": tested}, [8, 8], augment=["noise"])
    feed = start(data | {"test": tested}, [8, 8], augment=["noise"])
    batches = list(feed.stream(split="test", transport=transport))
    assert list(map(batch_bytes, batches)) == list(
        map(batch_bytes, plain.stream(split="validation"))
    )
    assert batch_bytes(feed.batch(0)) == batch_bytes(plain.batch(0))
    np.testing.assert_equal(feed.images("test"), plain.images("validation"))
    with pytest.raises(starfeed.ConfigError, match=r"no test data: set data\.test"):
        plain.stream(split="test")


def test_a_manifests_test_row_that_cannot_be_loaded_is_a_warning(start, tmp_path, capfd):
    numbered(tmp_path, 4)
    rows = ["0.tif,masks/0.tif,", "1.tif,masks/1.tif,test", "2.tif,,test", "3.tif,no.tif,test"]
    (tmp_path / "m.csv").write_text("\n".join(["image,mask,split", *(f"images/{r}" for r in rows)]))
    feed = start({"manifest": tmp_path / "m.csv"}, [4, 4])
    assert [mask.max() for mask in feed.images("test")[1]] == [2]
    assert capfd.readouterr().err.count("the test split leaves out an image") == 2


@pytest.mark.parametrize(
    ("count", "keys", "message"),
    [
        (1, {"validation": 0.2}, r"only one file.*region: 0\.2"),
        (3, {"validation": 0.2, "groups": "tif"}, "only one group"),
        (3, {"validation": {"fold": 0, "of": 4}}, "only 3 files: lower it to 3"),
        (3, {"validation": {"fold": 3, "of": 3}}, "folds count from 0"),
        (3, {"validation": {"fold": 0}}, r"data\.validation\.of is missing"),
        (3, {"validation": {"region": 0.2, "of": 2}}, "mixes two ways"),
        (3, {"validation": {"regoin": 0.2}}, "region"),
        (3, {"validation": {"region": 0.2}, "groups": "a"}, "each image on both sides"),
        (3, {"groups": "("}, "not a regular expression"),
        (3, {"groups": "^[01]"}, r"no group in the name 2\.tif"),
    ],
)
def test_what_is_refused(start, tmp_path, count, keys, message):
    with pytest.raises(starfeed.ConfigError, match=message):
        start(numbered(tmp_path, count) | keys, [4, 4])


def test_init_holds_out_a_region_of_one_volume(tmp_path):
    write_pairs(tmp_path, [blobs((20, 60, 60), 0, count=30)])
    config = tmp_path / "config.yaml"
    assert starfeed_command("init", tmp_path, "-o", config).returncode == 0
    images = json.loads(starfeed_command("check", config, "--json").stdout)["data"]["images"]
    assert (images["train"], images["validation"]) == (1, 1)
