"""Where classes come from, and the sampling that they steer."""

import json
from collections import Counter

import numpy as np
import pytest
import tifffile
from scipy import stats

import starfeed
from support.data import UNLIKELY, write_pairs
from support.processes import starfeed_command

MASK = np.array([[0, 3, 70000, 5]] * 4, np.uint32)
ROWS = "0.tif,3,2\n0.tif,70000,1\n0.tif,5,\n"
TABLE = "image,label,class\n" + ROWS
RECORDS = [{"image": "0", "label": i, "class": c} for i, c in [(3, 2), (70000.0, 1), (5, None)]]


def with_table(start, folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return start(write_pairs(folder, [MASK]) | {"classes": folder / name}, [4, 4], n_classes=2)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", TABLE),
        ("c.CSV", "\ufeff" + TABLE.replace("\n", "\r\n").replace(",", ";")),
        ("c.txt", TABLE.replace(",", "\t").encode("utf-16")),
        ("c.csv", TABLE.replace("\n", "\r").replace("0.tif", "masks\\0.tif")),
        ("c.csv", 'Cells, "May\n\n' + TABLE + ",,\n\n" + TABLE + "other.tif,1,9\n0.tif,8,1"),
        (
            "c.csv",
            ',Class,"note", LABEL ,Image\n0,2.0,"a, ""b""\nc",3.0,0\n1,1E+00,,7e+04,0\n2,NaN,,5,0',
        ),
        ("c.json", json.dumps(RECORDS)),
        ("c.json", json.dumps({"./images/0.tif": {3: 2, 70000: "1", 5: None}})),
    ],
)
def test_tables_as_people_save_them(start, tmp_path, name, text):
    row = with_table(start, tmp_path, name, text).batch(0).prob_class[0, 0]
    assert row.tolist() == [[1, 0, 0], [0, 0, 1], [0, 1, 0], [0, -1, -1]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "c.csv",
            TABLE.replace("5,\n", "5,3\n"),
            r"c\.csv gives id 5 of 0\.tif the class 3, but n_c",
        ),
        ("c.csv", TABLE.replace("70000", "7"), r"c\.csv has no row for id 70000 of .*0\.tif: add"),
        ("c.csv", TABLE.replace("0.tif", "a"), r"c\.csv has no row for the image 0\.tif.*id 3"),
        ("c.csv", TABLE + "0,3,1", r"c\.csv:5: id 3 of 0 already has another class"),
        (
            "c.csv",
            TABLE.replace(",2", ",tumour"),
            r'c\.csv:2: id 3 of 0\.tif has the class "tumour"',
        ),
        ("c.csv", TABLE.replace(",2", ",-1"), 'has the class "-1"'),
        ("c.csv", TABLE.replace(",2", ",1.5"), r'has the class "1\.5"'),
        ("c.csv", TABLE.replace("70000", '"70,000"'), 'c.csv:3: the label "70,000" is not a plain'),
        ("c.csv", TABLE.replace("70000", "70,000"), "c.csv:3: the row has 4 cells"),
        ("c.csv", TABLE.replace("5,", "5"), "c.csv:4: the row has 2 cells"),
        ("c.csv", TABLE + '"0.tif', "c.csv:5: a quote is never closed"),
        ("c.csv", ROWS, "no header with the columns image, label, class"),
        ("c.csv", "image,label,class,Class\n", "two columns named class"),
        ("c.json", "[1, 2]", r"c\.json\[0\] is not part of a class table"),
        ("c.json", '{"0": {"3": 1, "3": 2}}', 'has the key "3" twice'),
        ("c.json", "{'0': 1}", "is not valid JSON .*line 1"),
        ("c.json", "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_tables(start, tmp_path, name, text, message):
    with pytest.raises(starfeed.DataError, match=message):
        with_table(start, tmp_path, name, text)


def test_one_table_for_two_folders_with_the_same_names(start, tmp_path):
    table = tmp_path / "c.csv"
    data = write_pairs(tmp_path / "a", [MASK > 5]) | {"classes": table}
    data["validation"] = write_pairs(tmp_path / "b", [MASK > 5], [MASK.astype("u1")])
    with pytest.raises(starfeed.ConfigError, match=r"data\.validation\.classes is missing"):
        start(data, [4, 4])
    data["validation"]["classes"] = table
    table.write_text("image,label,class\n0.tif,1,1")
    with pytest.raises(starfeed.DataError, match=r"several images are called 0\.tif"):
        start(data, [4, 4])
    table.write_text("image,label,class\na/images/0.tif,1,1\nb/images/0.tif,1,2")
    feed = start(data, [4, 4], n_classes=2)
    assert feed.batch(0).prob_class[0, 0, 2].tolist() == [0, 1, 0]
    assert feed.batch(0, split="validation").prob_class[0, 0, 2].tolist() == [0, 0, 1]
    with pytest.raises(starfeed.DataError, match="the class 2, but n_classes is 1"):
        feed.stream(n_classes=1)


def test_class_images(start, tmp_path):
    data = write_pairs(tmp_path, [MASK]) | {"classes": tmp_path / "classes"}
    data["classes"].mkdir()

    def feed_with(values, name="0.tif"):
        tifffile.imwrite(data["classes"] / name, np.array(values), photometric="minisblack")
        return start(data, [4, 4], n_classes=3)

    with pytest.raises(starfeed.DataError, match=r"0\.tif has no class image named 0"):
        feed_with(MASK, "1.tif")
    # Most frequent but for 0; the lowest of a tie; none.
    feed = feed_with([[9, 0, 3, 0], [0, 0, 3, 0], [0, 0, 2, 0], [0, 3, 2, 0]])
    assert feed.batch(0).prob_class[0, 0, 1:].tolist() == [
        [0, 0, 0, 1],
        [0, 0, 1, 0],
        [0, -1, -1, -1],
    ]
    assert feed.stream().fingerprint != feed_with(np.ones((4, 4), int)).stream().fingerprint
    for values, message in [
        (np.full((4, 4), 4), r"0\.tif gives id 3 of 0\.tif the class 4, but n_classes is 3"),
        (np.full((4, 4), -1), r"classes/0\.tif is negative within id 3"),
        (np.full((4, 4), 2**40), "has the value 1099511627776 within id 3"),
        (np.ones((4, 5)), r"classes/0\.tif is 4x5"),
    ]:
        with pytest.raises(starfeed.DataError, match=message):
            feed_with(values)


@pytest.mark.parametrize(("images", "weights"), [("by_area", [1, 2, 5]), ("by_objects", [3, 0, 1])])
def test_images_by_weight(start, tmp_path, images, weights):
    masks = [np.zeros((8, 8 * size), np.uint8) for size in (1, 2, 5)]
    masks[0][0, :3], masks[2][0, :9] = [1, 2, 3], 1
    held_out = write_pairs(tmp_path / "held", masks, masks)
    feed = start(write_pairs(tmp_path, masks) | {"validation": held_out}, [4, 4])
    recipe = {"sampling": {"images": images}, "batch_size": 4000}
    names = Counter(source.name for source in feed.batch(0, **recipe).sources)
    counts = [names[f"{i}.tif"] for i, weight in enumerate(weights) if weight]
    expected = [4000 * weight / sum(weights) for weight in weights if weight]
    assert stats.chisquare(counts, expected).pvalue > UNLIKELY
    assert len(set(feed.batch(0, split="validation", **recipe).sources)) == 3


@pytest.mark.parametrize("balance", [0.4, 1])
def test_class_balance_gives_rare_classes_their_share(start, tmp_path, balance):
    masks = [np.zeros((60, 200), np.uint8) for _ in range(2)]
    masks[0][10, 5::20] = np.arange(1, 11)
    masks[1][30:33, 50:54] = 1
    masks[1][:, 150] = 2  # Longer than the patch.
    rows = [f"0,{i},1" for i in range(1, 11)] + ["1,1,2", "1,2,4"]
    (tmp_path / "c.csv").write_text("\n".join(["image,label,class", *rows]))
    feed = start(
        write_pairs(tmp_path, masks) | {"classes": tmp_path / "c.csv"}, [8, 8], n_classes=4
    )
    recipe = {"foreground_prob": 1, "batch_size": 3000, "n_rays": 3}

    def shares(batch):
        return batch.prob_class.any(axis=(1, 2)).mean(axis=0)[1:]

    batch = feed.batch(0, sampling={"class_balance": balance}, **recipe)
    expected = (1 - balance) * shares(feed.batch(0, **recipe)) + balance * np.array(
        [1, 1, 0, 1]
    ) / 3
    np.testing.assert_allclose(shares(batch), expected, atol=0.03)
    if balance == 1:
        areas = batch.prob_class[..., 2].sum(axis=(1, 2))
        assert set(areas) == {0, 12}
        origins = Counter(s.origin for s, area in zip(batch.sources, areas, strict=True) if area)
        assert len(origins) == 6 * 5
        assert stats.chisquare(list(origins.values())).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (np.zeros((3, 3)), "is empty, largely negative or not finite"),
        (np.array([[1, np.nan]] * 2), "is empty, largely negative or not finite"),
        (np.ones((5, 5, 5)), "is not a point-spread function for 2D patches"),
        (np.ones((5, 5, 3), np.uint8), "save it as one grey plane"),
        (np.ones((3, 300)), "at most 257 pixels a side"),
    ],
)
def test_bad_psf_files(start, tmp_path, kernel, message):
    tifffile.imwrite(tmp_path / "bead.tif", kernel)
    with pytest.raises(starfeed.DataError, match=rf"bead\.tif .*{message}"):
        start(write_pairs(tmp_path, [MASK]) | {"psfs": {"a": tmp_path / "bead.tif"}}, [4, 4])


def test_a_psf_changes_the_fingerprint_and_must_be_centred(start, tmp_path):
    data = write_pairs(tmp_path, [MASK]) | {"psfs": {"a": tmp_path / "bead.tif"}}

    def fingerprint_with(place):
        kernel = np.zeros((7, 7))
        kernel[place] = 1
        tifffile.imwrite(tmp_path / "bead.tif", kernel)
        return start(data, [4, 4]).stream().fingerprint

    assert fingerprint_with((3, 3)) != fingerprint_with((3, 4))
    with pytest.raises(starfeed.DataError, match=r"off centre by 3\.0 pixels"):
        fingerprint_with((0, 3))


def test_class_balance_keeps_its_object_inside_the_completion_crop(start, tmp_path):
    mask = np.zeros((200, 200), np.uint8)
    mask[90:96, 20:26] = 1
    (tmp_path / "c.csv").write_text("image,label,class\n0,1,1")
    feed = start(
        write_pairs(tmp_path, [mask]) | {"classes": tmp_path / "c.csv"},
        [64, 64],
        n_rays=3,
        batch_size=100,
    )
    batch = feed.batch(0, sampling={"class_balance": 1}, shape_completion=True, completion_crop=16)
    assert set((batch.prob > 0).sum(axis=(1, 2, 3))) == {36}


def mixed_classes(root, share):
    """Equal objects on a grid, of which that share, anywhere, is of class 2."""
    ids = np.arange(1, 1601).reshape(40, 40)
    classes = 1 + (np.random.default_rng(0).random(ids.shape) < share)
    cell = np.pad(np.ones((6, 6), int), 1)
    data = write_pairs(root, [np.kron(ids, cell)])
    return data | {"classes": write_pairs(root / "c", [np.kron(classes, cell)])["masks"]}


def served_share(feed, balance):
    pixels = feed.batch(0, sampling={"class_balance": balance}).prob_class.sum(axis=(0, 1, 2))
    return pixels[2] / pixels[1:].sum()


def test_class_balance_reaches_its_share_among_mixed_classes(start, tmp_path):
    feed = start(mixed_classes(tmp_path, 0.25), [24, 24], n_classes=2, n_rays=3, batch_size=1000)
    shares = [served_share(feed, balance) for balance in (0, 0.5, 1)]
    np.testing.assert_allclose(shares, [0.25, 0.375, 0.5], atol=0.025)


def test_class_balance_keeps_many_windows_where_it_cannot_reach_its_share(start, tmp_path):
    feed = start(mixed_classes(tmp_path, 0.05), [48, 48], n_classes=2, n_rays=3, batch_size=500)
    assert served_share(feed, 1) > 2.5 * served_share(feed, 0)
    assert len(set(feed.batch(0, sampling={"class_balance": 1}).sources)) > 400


def test_check_shows_the_shares_that_are_served(start, tmp_path):
    keys = {"n_classes": 2, "n_rays": 3, "sampling": {"class_balance": 1}, "patch_size": [24, 24]}
    config = tmp_path / "c.yaml"
    config.write_text(json.dumps({"data": mixed_classes(tmp_path, 0.25), **keys}, default=str))
    shown = json.loads(starfeed_command("check", config, "--json").stdout)["data"]["served_classes"]
    assert shown == pytest.approx({"1": 0.5, "2": 0.5}, abs=0.025)
