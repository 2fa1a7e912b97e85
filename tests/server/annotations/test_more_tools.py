"""LabelMe, YOLO, napari, Fiji's overlays, and what else Labkit, VIA and LIVECell write."""

import base64

import imagecodecs
import numpy as np
import pytest
from skimage.draw import polygon2mask

import starfeed
from support.cells import coco_of
from support.outlines import box, loaded, noise, painted, report, roi, save

SHAPE = 48, 64


@pytest.fixture(autouse=True)
def _image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("a.tif", noise(*SHAPE))


def labelme(*shapes):
    shapes = [{"label": "cell", "shape_type": "polygon"} | shape for shape in shapes]
    return {"shapes": shapes, "imagePath": "a.tif", "imageHeight": 48, "imageWidth": 64}


def yolo(*rings, number=0):
    return "".join(
        f"{number} {' '.join(map(str, np.ravel(np.divide(r, (64, 48)))))}\n" for r in rings
    )


def napari(*rings, kind="polygon", plane=()):
    axes = [f"axis-{i}" for i in range(2 + len(plane))]
    rows = [["index", "shape-type", "vertex-index", *axes]]
    rows += [
        [i, kind, k, *plane, y - 0.5, x - 0.5]
        for i, r in enumerate(rings)
        for k, (x, y) in enumerate(r)
    ]
    return "\n".join(",".join(map(str, row)) for row in rows)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("file", "write"),
    [("a.json", lambda ring: labelme({"points": ring})), ("a.txt", yolo), ("a.csv", napari)],
)
def test_a_polygon_has_the_pixels_whose_centres_are_inside(file, write, seed):
    random = np.random.default_rng(seed)
    turns = np.exp(1j * np.sort(random.uniform(0, 2 * np.pi, 9))) * random.uniform(8, 22, 9)
    ring = np.stack([32 + turns.real, 24 + turns.imag], 1)
    save(file, write(ring.tolist()))
    np.testing.assert_array_equal(loaded()[0].mask, polygon2mask(SHAPE, ring[:, ::-1] - 0.5))


def test_labelmes_shapes():
    picture = base64.b64encode(imagecodecs.png_encode(np.tri(4, dtype="u1"))).decode()
    save(
        "a.json",
        labelme(
            {"points": box(2, 2, 4), "group_id": 1},
            {"points": box(8, 2, 4), "group_id": 1},
            {"points": [[20, 2], [26, 8]], "shape_type": "rectangle"},
            {"points": [[30, 2], [33, 5]], "shape_type": "mask", "mask": picture},
            {"points": box(40, 2, 4), "label": "__ignore__"},
            {"points": [[1, 1], [9, 9], [1, 9]], "shape_type": "linestrip"},
            {"points": [[30, 30], [36, 38]], "shape_type": "circle"},
        ),
    )
    expected = painted(SHAPE, (1, 2, 2, 4), (1, 8, 2, 4), (-1, 20, 2, 6), (-1, 40, 2, 4))
    expected[2:6, 30:34] = 3 * np.tri(4)
    y, x = np.indices(SHAPE) + 0.5
    expected[np.hypot(y - 30, x - 30) < 10] = 6
    np.testing.assert_array_equal(loaded()[0].mask, expected)


def test_yolos_classes_and_boxes():
    save("classes.txt", "live\r\ndead\r\n")
    save("a.txt", yolo(box(2, 2, 4), number=1) + yolo(box(8, 2, 4)) + yolo([[32, 24], [8, 8]]))
    (found,) = loaded(class_names=["live", "dead"])
    assert found.classes == {1: 2, 2: 1}
    np.testing.assert_array_equal(
        found.mask, painted(SHAPE, (1, 2, 2, 4), (2, 8, 2, 4), (-1, 28, 20, 8))
    )


def test_naparis_ellipses_and_planes():
    save("a.tif", noise(6, *SHAPE), photometric="minisblack")
    save("a.csv", napari(box(10, 20, 30, 16)[:4], kind="ellipse", plane=[4.0]))
    (found,) = loaded()
    y, x = np.indices(SHAPE) + 0.5
    assert found.frame == 4
    np.testing.assert_array_equal(found.mask, np.hypot((y - 28) / 8, (x - 25) / 15) < 1)


@pytest.mark.parametrize("order", "<>")
def test_an_overlay(order):
    metadata = {"Info": "x", "Overlays": [roi(2, 3, 4), roi(9, 9, 5)], "ROI": roi(30, 30, 9)}
    save("a.tif", noise(*SHAPE), imagej=True, metadata=metadata, byteorder=order)
    np.testing.assert_array_equal(loaded()[0].mask, painted(SHAPE, (1, 2, 3, 4), (2, 9, 9, 5)))


def test_labkits_json():
    save("a.json", {"interval": {"min": [0, 0], "max": [63, 47]}, "labels": {"x": [[3, 4]]}})
    np.testing.assert_array_equal(loaded()[0].mask, painted(SHAPE, (1, 3, 4, 1)))


def test_vias_coco():
    save("via.json", coco := coco_of(["a.tif"]))
    expected = loaded()[0].mask
    for entry in coco["annotations"]:
        entry |= {"segmentation": entry["segmentation"][0], "image_id": "0"}
    save("via.json", coco)
    np.testing.assert_array_equal(loaded()[0].mask, expected)


def test_an_image_with_two_entries_that_differ_is_not_learnt_from():
    save("b.tif", noise(*SHAPE)[::-1])
    coco = coco_of(["a.tif", "b.tif", "b.tif"])
    save("coco.json", coco | {"annotations": coco["annotations"][:-3]})
    told = report()
    assert [row["name"] for row in told["data"]["files"]] == ["a.tif"]
    assert "such as b.tif, with other outlines" in told["warnings"][0]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("a.txt", yolo(box(2, 2, 4)) + "0 3 4 20 4 9 30", r"a\.txt:2: the line is not"),
        ("a.txt", "0 0.5 0.5 0.1 0.1 0.93", "without confidences"),
        ("a.csv", napari(box(2, 2, 4)).replace("1.5", "x"), r"a\.csv:2: the row has something"),
        ("a.csv", napari(box(2, 2, 4), kind="star"), 'the type "star"'),
        ("a.csv", napari(box(2, 2, 4)).replace("polygon,1", "polygon,0"), "listed twice"),
        ("a.json", labelme({"points": [[1]] * 3}), r"a\.json is not LabelMe"),
        ("a.json", labelme({"points": box(1, 1, 3)}) | {"imageWidth": 70}, "48x70"),
        ("a.json", labelme({"points": box(1, 1, 3), "shape_type": "mask", "mask": "x"}), "picture"),
    ],
)
def test_bad_files(file, content, message):
    save(file, content)
    with pytest.raises(starfeed.DataError, match=message):
        loaded()
