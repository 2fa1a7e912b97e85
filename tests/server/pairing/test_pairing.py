"""Images find their masks by name, in the layouts that people have."""

import os
from collections import Counter

import imagecodecs
import numpy as np
import pytest
import tifffile
from scipy import stats

import starfeed
from support.data import RAW, UNLIKELY, folders, public, write_pairs


def write(root, files):
    """Each file is filled with its number."""
    for name, number in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        values = np.full((4, 4), number, np.uint8)
        encode = imagecodecs.png_encode if name.lower().endswith("png") else imagecodecs.tiff_encode
        (root / name).write_bytes(encode(values))


def pairs_of(start, data, count):
    """Each image's name, if it has the mask with its own number."""
    batch = start(data | RAW, [4, 4], batch_size=2 * count).batch(0, with_labels=True)
    np.testing.assert_array_equal(batch.image[..., 0], batch.labels)
    names = {source.name for source in batch.sources}
    assert len(names) == count
    return names


@pytest.mark.parametrize(
    ("images", "masks", "pairs", "clutter"),
    [
        (
            "i",
            "m",
            {"i/A.TIF": "m/a.png", "i/b.ome.tif": "m/B.tiff"},
            ["i/a_thumb.png", "m/.b.png"],
        ),
        ("i", "m", {"i/1_img.tif": "m/1_label.png", "i/10.tif": "m/10-Mask.tif"}, []),
        ("i", "m", {"i/image01.tif": "m/mask01.tif", "i/img_2.tif": "m/lbl_2.tif"}, []),
        ("i", "m", {"i/a.tif": "m/a.tif", "i/a_img.tif": "m/a_img.tif"}, []),
        ("i", "m", {"i/a.tif": "m/a_masks.tif", "i/a_raw.tif": "m/a_raw_masks.tif"}, []),
        (
            "d",
            "d",
            {"d/a b.tif": "d/a b_masks.tif", "d/c_img.png": "d/c_cp_masks.png"},
            ["d/a b_flows.tif"],
        ),
        ("d", "d/*_gt.tif", {"d/a.tif": "d/a_gt.tif", "d/b.tif": "d/b_gt.tif"}, []),
        ("d/*_img.tif", "d", {"d/a_img.tif": "d/a_seg.tif", "d/b_img.tif": "d/b_seg.tif"}, []),
        ("p*/i", "p*/m/", {"p1/i/a.tif": "p1/m/a.tif", "p2/i/a.tif": "p2/m/a.tif"}, []),
        (
            "0?",
            "0?_GT/SEG",
            {"01/t002.tif": "01_GT/SEG/man_seg002.tif", "02/t002.tif": "02_GT/SEG/man_seg002.tif"},
            ["01/t001.tif"],
        ),
        ("d", "d", {"d/label_free.tif": "d/label_free_masks.tif", "d/b.tif": "d/b_seg.tif"}, []),
        (
            "i",
            "m",
            {"i/thy_DN.tif": "m/thy_DN.tif", "i/thy_DP.tif": "m/thy_DP.tif"},
            ["i/a_dP.tif"],
        ),
        ("scan.tif", "drawn.tif", {"scan.tif": "drawn.tif"}, []),
    ],
)
def test_layouts(start, tmp_path, images, masks, pairs, clutter):
    write(tmp_path, {name: i + 1 for i, pair in enumerate(pairs.items()) for name in pair})
    write(tmp_path, dict.fromkeys(clutter, 99))
    if images == "d":
        np.save(tmp_path / "d/a_seg.npy", {"masks": 1})
    pairs_of(start, {"images": f"{tmp_path}/{images}", "masks": f"{tmp_path}/{masks}"}, len(pairs))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["i/1.tif", "i/2.tif", "m/01.tif", "m/02.tif"], r"i/1\.tif has no mask named 1 in"),
        (["i/a.tif", "m/a_mask.tif", "m/a_label.tif"], "have the same name"),
        (["i/a.tif", "m/a.tif", "m/a_mask.tif"], r"a_mask\.tif has no image"),
        (["i/t000.tif", "m/man_seg_000_012.tif"], r"man_seg_000_012\.tif is named as plane 12"),
        (["i/a.czi", "m/a.tif"], r"a\.czi is in a format that is not read.*starfeed\.convert"),
        (["i/a.dcm", "m/a.tif"], r"a\.dcm is in a format that is not read.*write_dataset"),
    ],
)
def test_what_does_not_pair(start, tmp_path, files, message):
    write(tmp_path, dict.fromkeys(files, 1))
    with pytest.raises(starfeed.DataError, match=message):
        start({"images": tmp_path / "i", "masks": tmp_path / "m"}, [4, 4])


@pytest.mark.parametrize(
    ("image", "folder", "keys"),
    [
        ("{0}/images/{0}.png", "{0}/masks", ("*/images/*.png", "*/masks")),
        ("images/{0}.png", "masks/{0}", ("images", "masks")),
    ],
)
def test_one_file_per_object(start, tmp_path, capfd, image, folder, keys):
    masks = {"a": np.array([[0, 1, 1, 2]] * 4), "b": np.array([[3, 2, 1, 0]] * 4)}
    for name, mask in masks.items():
        write(tmp_path, {image.format(name): 0})
        (tmp_path / folder.format(name)).mkdir(parents=True)
        for i in range(1, mask.max() + 1):
            pixels = np.uint8(255) * ((mask == i) | ((mask == 2) & (i == 1)))
            pixels = np.dstack([pixels] * 3) if i == 2 else pixels
            imagecodecs.imwrite(tmp_path / folder.format(name) / f"{i}.png", pixels)
    data = {"images": tmp_path / keys[0], "masks": tmp_path / keys[1]}
    batch = start(data, [4, 4], batch_size=2).batch(0, with_labels=True)
    for labels, source in zip(batch.labels, batch.sources, strict=True):
        np.testing.assert_array_equal(labels, masks[source.name[0]])
    assert "overlap in 4 pixels" in capfd.readouterr().err

    imagecodecs.imwrite(tmp_path / folder.format("a") / "3.png", masks["b"].astype("u1"))
    with pytest.raises(starfeed.DataError, match=r"3\.png has several values"):
        start(data, [4, 4])


def shares(feed, **recipe):
    return Counter(feed.batch(0, batch_size=3000, n_rays=3, **recipe).image[:, 0, 0, 0].tolist())


def test_sources_with_weights_and_options_of_their_own(start, tmp_path):
    write(tmp_path, {f"{kind}/{name}.tif": 1 for kind in ("a/images", "a/masks") for name in "xyz"})
    write_pairs(tmp_path / "b", [np.ones((4, 4), "u1")], [np.full((2, 4, 4), [[[7]], [[2]]], "u1")])
    sources = [folders(tmp_path / "a"), folders(tmp_path / "b") | {"channels": [1]}]
    assert shares(start({"sources": sources} | RAW, [4, 4])) == {1: 2250, 2: 750}
    sources[1]["weight"] = 3
    counts = shares(start({"sources": sources} | RAW, [4, 4]))
    assert stats.binomtest(counts[2], 3000, 0.75).pvalue > UNLIKELY


def test_a_manifest(start, tmp_path):
    write(tmp_path, {"x/p.tif": 1, "y/q.png": 1, "x/r.tif": 2, "s.tif": 2, "t.tif": 3, "u.tif": 3})
    rows = ["Mask;Image;Split;Weight", "y\\q.png;x/p.tif;;0,5", "s.tif;x/r.tif;train;", ";;;"]
    rows += [f"u.tif;{tmp_path}/t.tif;Val;", "gone.tif;away.tif;test;"]
    manifest = tmp_path / "list.csv"
    manifest.write_text("\ufeffMy data\r\n" + "\r\n".join(rows))
    assert pairs_of(start, {"manifest": manifest}, 2) == {"x/p.tif", "x/r.tif"}
    feed = start({"manifest": manifest} | RAW, [4, 4])
    assert stats.binomtest(shares(feed)[1], 3000, 1 / 3).pvalue > UNLIKELY
    assert shares(feed, split="validation") == {3: 1}
    for row, message in [
        ("s.tif;x/p.tif;;", r"list\.csv:3: x/p\.tif is listed twice"),
        ("s.tif;t.tif;dev;", 'the split "dev" is unknown'),
        ("s.tif;t.tif;;heavy", 'the weight "heavy"'),
        (";t.tif;train;", "needs an image, and another file as its mask"),
        ("gone.tif;t.tif;;", r"gone\.tif cannot be read"),
    ]:
        manifest.write_text("\n".join([*rows[:2], row]))
        with pytest.raises(starfeed.DataError, match=message):
            start({"manifest": manifest}, [4, 4])


@pytest.mark.parametrize(
    ("images", "masks", "objects"),
    [
        ("cellpose_tif", "cellpose_tif", [32, 38, 15]),
        ("cellpose_png", "cellpose_png", [32, 38, 15]),
        ("ctc/01", "ctc/01_GT/SEG", [32, 15]),
        ("palette_png/images", "palette_png/masks", [32, 38, 15]),
        ("rgb_png/images", "rgb_png/masks", [32, 38, 15]),
        ("mask_dtypes/images", "mask_dtypes/masks", [32] * 4),
    ],
)
def test_public_layouts(start, images, masks, objects):
    root = public("derived_layouts")

    def targets(images, masks):
        feed = start(
            {"images": root / images, "masks": root / masks}, [256, 256], batch_size=len(objects)
        )
        batch = feed.batch(0, with_labels=True)
        return {
            len(np.unique(batch.labels[i])) - 1: (batch.image[i].tobytes(), batch.dist[i].tobytes())
            for i in range(len(objects))
        }

    found = targets(images, masks)
    assert set(found) == set(objects)
    plain = start(
        {"images": root / "cellpose_tif/000_img.tif", "masks": root / "cellpose_tif/000_masks.tif"},
        [256, 256],
    ).batch(0)
    assert found[32] == (plain.image[0].tobytes(), plain.dist[0].tobytes())


def test_pairs_go_by_name_whatever_else_is_in_the_folder(start, data):
    names = ["a", "a.b", "Zelle ä 10", "{}%s", os.fsdecode(b"caf\xe9"), "\U0001f52c"]
    for i, name in enumerate(names):
        tifffile.imwrite(data["images"] / f"{name}.tif", np.full((4, 4), i, "u1"))
        (data["masks"] / f"{name}.png").write_bytes(
            imagecodecs.png_encode(np.full((4, 4), i, "u1"))
        )
    for clutter in ("._a.tif", "Thumbs.db", "notes.txt"):
        (data["images"] / clutter).write_text("not an image")
    batch = start(data, [4, 4], batch_size=6).batch(0, with_labels=True)
    np.testing.assert_array_equal(batch.image[..., 0], batch.labels)
    assert [s.name for s in batch.sources] == [f"{names[i]}.tif" for i in batch.labels[:, 0, 0]]


def test_globs_pair_within_each_folder_that_they_match(tmp_path):
    root = tmp_path / "odd [name] \U0001f52c"
    for i in (1, 2):
        write_pairs(root / f"plate{i}", *[[np.full((4, 4), i, "u1")]] * 2)
    (root / "c.yaml").write_text(
        "data: {images: 'plate*/images/*.tif', masks: 'plate?/masks/*', normalize: none}\n"
        "patch_size: [4, 4]\nbatch_size: 2"
    )
    with starfeed.local(root / "c.yaml") as feed:
        batch = feed.batch(0, with_labels=True)
    np.testing.assert_array_equal(batch.image[..., 0], batch.labels)
    assert {s.name for s in batch.sources} == {"plate1/0.tif", "plate2/0.tif"}
    with starfeed.local(root / "c.yaml", data=folders(root / "plate2")) as feed:
        assert (feed.batch(0).image == 2).all()


@pytest.mark.parametrize(
    ("images", "others", "message"),
    [
        ("i", ["i/day2/b.tif", "m/day2/b.tif"], "day2 are left out"),
        ("i", ["i/b.qptiff"], "leaving out 1 file such as"),
        ("i", ["i/b_flows.tif"], "skipping 1 side file such as"),
        ("i/*.tif", ["m/b.tif"], "leaving out 1 mask without an image"),
    ],
)
def test_what_is_left_out_is_told(start, tmp_path, capfd, images, others, message):
    write(tmp_path, dict.fromkeys(["i/a.tif", "m/a.tif", *others], 1))
    pairs_of(start, {"images": f"{tmp_path}/{images}", "masks": tmp_path / "m"}, 1)
    assert message in capfd.readouterr().err


def test_a_training_file_is_left_out_of_validation(start, tmp_path, capfd):
    data = write_pairs(tmp_path, [np.ones((4, 4), "u1")])
    start(data | {"validation": data}, [4, 4])
    assert "the validation split leaves out" in capfd.readouterr().err
