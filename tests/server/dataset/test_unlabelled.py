"""Images without a mask are a split of their own, and never hide a mask that has lost its image."""

import numpy as np
import pytest

import starfeed
from support.cells import MASK, image_of, put, stained
from support.data import RAW, batch_bytes, folders

PATCH = list(MASK.shape)


@pytest.fixture
def data(tmp_path):
    """0 to 2 are labelled, and 3 to 5 are not."""
    for i in range(6):
        put(tmp_path, f"images/{i}.tif", image_of(i))
    for i in range(3):
        put(tmp_path, f"masks/{i}.tif", MASK)
    return folders(tmp_path)


def names_in(feed, split):
    return {source.name for source in feed.batch(0, split=split, batch_size=24).sources}


def test_they_are_served_apart(start, data, tmp_path, transport, capfd):
    put(tmp_path, "more/6.png", image_of(6))
    feed = start(data | RAW | {"unlabelled": tmp_path / "more"}, PATCH)
    assert "4 images without a mask" in capfd.readouterr().err
    assert feed.image_counts == {"train": 3, "validation": 0, "test": 0, "unlabelled": 4}
    assert names_in(feed, "train") == {"0.tif", "1.tif", "2.tif"}
    batch = feed.batch(10**9, split="unlabelled", transport=transport)
    assert list(batch.arrays) == ["image"]
    assert {source.name for source in batch.sources} == {"3.tif", "4.tif", "5.tif", "6.png"}
    for image, source in zip(batch.image, batch.sources, strict=True):
        np.testing.assert_array_equal(image[..., 0], image_of(int(source.name[0])))


@pytest.mark.parametrize("keys", [{}, {"diameter": 16}, {"normalize": {"divide_by": 255}}])
def test_they_are_prepared_and_augmented_as_the_labelled_are(start, data, keys):
    steps = ["rotate", "elastic", "paste_objects", "object_intensity", "noise"]
    feed = start(
        data | keys, [32, 32], augment=steps, synthetic=0.5, sampling={"images": "by_objects"}
    )
    with feed.stream(split="unlabelled") as stream:
        assert [next(iter(step)) for step in stream.recipe["augment"]] == [
            "rotate",
            "elastic",
            "noise",
        ]
        first = next(stream)
    cached = start(data | keys, [32, 32], augment=steps, share_data=True)
    assert batch_bytes(cached.batch(0, split="unlabelled")) == batch_bytes(first)
    plain = feed.batch(0, split="unlabelled", augment=[])
    (name, (y, x), *_) = plain.sources[0]
    whole = feed.prepare(image_of(int(name[0])))
    np.testing.assert_allclose(plain.image[0, ..., 0], whole[y : y + 32, x : x + 32], atol=1e-5)


def test_they_are_not_opened_until_then_and_a_bad_one_stops_nothing(start, data, capfd):
    (data["images"] / "3.tif").write_text("no image")
    put(data["images"], "4.tif", stained(0))
    feed = start(data, PATCH)
    assert "3.tif" not in capfd.readouterr().err
    assert names_in(feed, "unlabelled") == {"5.tif"}
    assert "leaves out 2 files, such as this one" in capfd.readouterr().err
    assert names_in(start(data | {"channels": "grey"}, PATCH), "unlabelled") == {"4.tif", "5.tif"}


def test_nothing_that_is_held_out_is_among_them(start, tmp_path):
    for i, name in enumerate(["train/a_1", "val/b_1", "train/b_2", "train/c_1", "val/d_1"]):
        put(tmp_path, name.replace("/", "/images/") + ".tif", image_of(i))
    put(tmp_path, "train/images/e_1.png", image_of(1)[::-1])
    for name in ("train/masks/a_1.tif", "val/masks/b_1.tif"):
        put(tmp_path, name, MASK)
    data = folders(tmp_path / "train") | {
        "validation": folders(tmp_path / "val"),
        "groups": "^(.)_",
    }
    assert names_in(start(data, PATCH), "unlabelled") == {"c_1.tif"}


@pytest.mark.parametrize(
    ("images", "masks", "misspelt", "message"),
    [
        ("images", "masks", "masks/33.tif", r"33\.tif has no image"),
        ("images/*.tif", "masks", "masks/33.tif", r"33\.tif has no image"),
        ("images", "images", "images/3_maks.tif", r"3_maks\.tif looks like the mask of \S*3\.tif"),
    ],
)
def test_a_misspelt_mask_is_an_error(start, data, tmp_path, images, masks, misspelt, message):
    put(tmp_path, misspelt, MASK)
    if masks == "images":
        put(tmp_path, "images/0_masks.tif", MASK)
    with pytest.raises(starfeed.DataError, match=message):
        start({"images": tmp_path / images, "masks": tmp_path / masks}, PATCH)


def test_a_manifests_row_without_a_mask(start, data, tmp_path):
    (tmp_path / "m.csv").write_text("image,mask\nimages/0.tif,masks/0.tif\nimages/4.tif,\n")
    assert names_in(start({"manifest": tmp_path / "m.csv"}, PATCH), "unlabelled") == {
        "images/4.tif"
    }


def test_what_they_cannot_give(start, data):
    feed = start(data, PATCH)
    for options in {"with_labels": True}, {"augmenter": lambda x, y: (x, y)}:
        with pytest.raises(starfeed.ConfigError, match="has no labels"):
            feed.stream(split="unlabelled", **options)
    with pytest.raises(starfeed.ConfigError, match="is not served whole"):
        feed.images("unlabelled")
    with pytest.raises(starfeed.ConfigError, match="there is no unlabelled image"):
        start(data | {"images": data["images"] / "[012].tif"}, PATCH).stream(split="unlabelled")
