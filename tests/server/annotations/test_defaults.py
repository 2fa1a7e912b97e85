"""With no key set, outlines give their objects, and what they leave open is ignored."""

import os

import numpy as np
import pytest
import roifile
import yaml

import starfeed
from support.data import RAW
from support.outlines import box, feature, loaded, noise, painted, report, roi, save, save_rois
from support.processes import starfeed_command

SHAPE = (64, 80)
CORNERS = [(x, y) for y in (4, 20, 36) for x in (4, 20, 36, 52)]
SQUARES = painted(SHAPE, *((i, x, y, 8) for i, (x, y) in enumerate(CORNERS, 1)))


@pytest.fixture(autouse=True)
def _an_image(_in_a_new_folder):
    save("a.tif", noise(*SHAPE) // 4 + (SQUARES > 0).astype("u1") * 120)


def cells(**properties):
    return [feature(box(x, y, 8), **properties) for x, y in CORNERS]


def served(**data):
    (each,) = loaded(**{"mask_kind": "auto", "labelled": "auto"} | data)
    return each


def areas(mask):
    return sorted(np.unique(mask[mask > 0], return_counts=True)[1])


def coco(shapes):
    image = {"id": 1, "file_name": "a.tif", "height": SHAPE[0], "width": SHAPE[1]}
    return {"images": [image], "annotations": [{"image_id": 1} | shape for shape in shapes]}


def polygon(*square):
    return {"segmentation": [np.ravel(box(*square)).tolist()]}


def test_an_unlisted_class_is_ignored_unless_it_is_called_background():
    shapes = [feature(box(x, y, 8), kind="ab"[i % 2]) for i, (x, y) in enumerate(CORNERS)]
    save("a.geojson", [*shapes, feature(box(6, 6, 2), kind="b")])
    odd = SQUARES % 2 * SQUARES
    np.testing.assert_array_equal(served(class_names=["a"]).mask, np.where(odd != SQUARES, -1, odd))
    np.testing.assert_array_equal(served(class_names=["a"], background="b").mask, odd)


def test_only_the_objects_and_the_drawn_background_may_be_labelled():
    save("a.geojson", [*cells(), feature(box(0, 0, 16), kind="Background")])
    np.testing.assert_array_equal(served().mask, SQUARES)
    expected = np.where(SQUARES, SQUARES, painted(SHAPE, (0, 0, 0, 16), fill=-1))
    np.testing.assert_array_equal(served(labelled="objects").mask, expected)


@pytest.mark.parametrize("rest", [{"segmentation": []}, {"segmentation": [[]]}, {}])
def test_a_box_among_polygons_is_ignored(rest):
    shapes = [polygon(*corner, 8) for corner in CORNERS[:-1]]
    save("a.json", coco([*shapes, {"bbox": [52.4, 36, 7.2, 8]} | rest]))
    np.testing.assert_array_equal(served().mask, np.where(SQUARES == 12, -1, SQUARES))
    assert "1 object is marked by a box" in report()["warnings"][0]


def test_a_star_means_nothing_outside_qupath():
    shapes = [polygon(*corner, 8) | {"category_id": 1} for corner in CORNERS]
    save("a.json", coco(shapes) | {"categories": [{"id": 1, "name": "CD8*"}]})
    np.testing.assert_array_equal(served().mask, SQUARES)


def test_a_point_off_the_objects_marks_one():
    points = {"type": "MultiPoint", "coordinates": [[8, 8], [56, 40], [900, 8]]}
    save("a.geojson", [*cells()[:-1], {"geometry": points}])
    expected = np.where(SQUARES % 12, SQUARES, painted(SHAPE, (-1, 48, 32, 17)))
    np.testing.assert_array_equal(served().mask, expected)


def test_a_crowd_is_ignored_unless_it_has_one_objects_size():
    crowds = [polygon(*square) | {"iscrowd": 1} for square in [(20, 4, 8), (40, 30, 20)]]
    save("a.json", coco([polygon(4, 4, 8), *crowds]))
    expected = painted(SHAPE, (1, 4, 4, 8), (2, 20, 4, 8), (-1, 40, 30, 20))
    np.testing.assert_array_equal(served().mask, expected)


def test_a_cell_without_a_nucleus_is_no_nucleus():
    shapes = cells(objectType="cell")
    save("a.geojson", shapes)
    assert "no cell" in report(cell_part="nucleus")["errors"][0]
    for shape, (x, y) in zip(shapes[:8], CORNERS, strict=False):
        shape["nucleusGeometry"] = feature(box(x + 2, y + 2, 4))["geometry"]
    save("a.geojson", shapes)
    mask = served(cell_part="nucleus").mask
    assert areas(mask) == [16] * 8
    np.testing.assert_array_equal(mask < 0, SQUARES > 8)
    np.testing.assert_array_equal(served().mask, SQUARES)


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        ({"objectType": "annotation"}, {"objectType": "detection"}),
        ({"objectType": "annotation", "kind": "Tumor"}, {"objectType": "cell", "kind": "Tumor"}),
        ({"object_type": "annotation", "name": "x"}, {"object_type": "detection"}),
        ({"objectType": "tmaCore", "name": "A-1"}, {"objectType": "annotation"}),
        ({"objectType": "tile"}, {"objectType": "detection"}),
        ({"kind": "Region*"}, {}),
        ({}, {}),
    ],
)
def test_a_parent_is_the_region(parent, child):
    save("a.geojson", [*cells(**child), feature(box(0, 0, 58, 50), **parent)])
    expected = np.full(SHAPE, -1)
    expected[:50, :58] = 0
    expected = np.where(SQUARES, SQUARES, expected)
    np.testing.assert_array_equal(served().mask, expected)
    if "kind" in child:
        np.testing.assert_array_equal(served(class_names=["Tumor"]).mask, expected)
    assert starfeed_command("init", ".").returncode == 0
    with starfeed.local("config.yaml", data={"validation": None}) as feed:
        assert len(areas(feed.images("train")[1][0])) == 12


def test_tiles_are_no_objects_and_starred_classes_are_ignored():
    others = [feature(box(64, 0, 16), objectType="tile"), feature(box(64, 48, 9), kind="Fold*")]
    save("a.geojson", [*cells(objectType="detection"), *others])
    np.testing.assert_array_equal(served().mask, SQUARES + painted(SHAPE, (-1, 64, 48, 9)))


def test_an_annotation_that_was_not_searched_is_no_object():
    save("a.geojson", [feature(box(4, 4, 4), objectType="detection"), feature(box(30, 20, 40))])
    np.testing.assert_array_equal(served().mask, painted(SHAPE, (1, 4, 4, 4), (-1, 30, 20, 40)))


def test_an_annotation_is_no_object_in_an_image_without_detections():
    save("a.geojson", cells(objectType="detection"))
    save("b.tif", noise(*SHAPE))
    save("b.geojson", [feature(box(4, 4, 50))])
    assert [each.mask.max() for each in loaded()] == [12, 0]


def test_the_cache_follows_what_other_images_make_of_an_annotation():
    def objects_of_b():
        data = {"images": os.getcwd(), "masks": os.getcwd()} | RAW
        config = {"data": data, "patch_size": [8, 8], "share_data": True, "cache_dir": "cache"}
        with starfeed.local(config) as feed:
            return feed.images("train")[1][1].max()

    save("b.tif", noise(*SHAPE))
    save("b.geojson", [feature(box(4, 4, 50))])
    save("a.geojson", cells(objectType="detection"))
    assert objects_of_b() == 0
    save("a.geojson", [feature(box(4, 4, 40), objectType="detection")])
    assert objects_of_b() == 1
    assert len(os.listdir("cache/data")) == 2


def test_a_class_that_may_be_regions_must_be_named_beside_the_listed_ones():
    save("a.geojson", [*cells(kind="cell"), feature(box(0, 0, 62, 50), kind="ROI")])
    assert "set data.regions: ROI" in report(class_names="cell")["errors"][0]
    np.testing.assert_array_equal(served(class_names="cell", background="ROI").mask, SQUARES)


def test_cells_with_detected_spots_are_objects_if_they_are_listed():
    spots = [feature(box(x + 1, y + 1, 2), kind="s", objectType="detection") for x, y in CORNERS]
    save("a.geojson", [*cells(kind="cell"), *spots])
    np.testing.assert_array_equal(served(class_names=["cell"]).mask, SQUARES)
    for keys in ({}, {"class_names": ["cell", "s"]}):
        assert areas(served(**keys).mask) == [4] * 12 + [60] * 12


@pytest.mark.parametrize("counts", [(6, 6), (11, 1), (2, 2)])
def test_a_multipolygon_for_each_class_is_many_objects(counts):
    squares = iter(box(8 * (i % 6), 8 * (i // 6), 8) for i in range(12))  # They touch.
    shapes = [feature(kind=kind) for kind in "ab"]
    for shape, count in zip(shapes, counts, strict=True):
        polygons = [[next(squares)] for _ in range(count)]
        shape["geometry"] = {"type": "MultiPolygon", "coordinates": polygons}
    save("a.geojson", shapes)
    each = served(class_names=["a", "b"])
    assert areas(each.mask) == [64] * sum(counts)
    assert sorted(each.classes.values()) == [1] * counts[0] + [2] * counts[1]
    assert areas(loaded(mask_kind="labels")[0].mask) == sorted(64 * count for count in counts)


def test_one_object_in_pieces_stays_one():
    pieces = [[box(x, 52, 4)] for x in (4, 12, 20)]
    save("a.geojson", [*cells(), {"type": "MultiPolygon", "coordinates": pieces}])
    assert areas(served().mask) == [48] + [64] * 12


def test_one_run_length_code_for_all_objects():
    changes = np.flatnonzero(np.diff(SQUARES.T.ravel() > 0, prepend=False, append=True))
    shape = {"size": SHAPE, "counts": np.diff(changes, prepend=0).tolist()}
    save("a.json", coco([{"segmentation": shape}]))
    np.testing.assert_array_equal(served().mask, SQUARES)


def test_imagejs_groups_above_255():
    rois = [
        roifile.ImagejRoi.frompoints(box(*CORNERS[i], 8)[:4], name="0001-0001") for i in range(2)
    ]
    for each, group in zip(rois, (3, 300), strict=True):
        each.group, each.version = group, 229
    save_rois("a.zip", [each.tobytes() for each in rois])
    assert report()["data"]["outlines"] == {"Group 3": 1, "Group 300": 1}


def test_an_image_with_an_empty_export_is_left_out():
    save("a.geojson", cells())
    save("b.tif", noise(*SHAPE) // 4)
    save("b.geojson", [])
    np.testing.assert_array_equal(served().mask, SQUARES)
    assert "b.tif is left out" in report()["warnings"][0]
    assert len(loaded(labelled="everything")) == 2


@pytest.mark.parametrize("name", ["a_rois.zip", "a.zip", "a_RoiSet.zip"])
def test_masks_win_over_outlines_that_are_the_same_but_for_their_rims(name):
    save("a_cp_masks.tif", SQUARES.astype("u1"))
    save_rois(name, [roi(*corner, 7) for corner in CORNERS])
    np.testing.assert_array_equal(served().mask, SQUARES)
    assert starfeed_command("init", ".").returncode == 0
    with starfeed.local("config.yaml", data={"validation": None}) as feed:
        np.testing.assert_array_equal(feed.images("train")[1], [SQUARES])


def test_init_takes_cellposes_masks_from_their_own_folder():
    save("masks/a_cp_masks.tif", SQUARES.astype("u1"))
    save_rois("a_rois.zip", [roi(*corner, 7) for corner in CORNERS])
    config = yaml.safe_load(starfeed_command("init", ".", "-o-").stdout)
    assert config["data"]["masks"].endswith("masks")


@pytest.mark.parametrize(
    "mask",
    [SQUARES * (SQUARES <= 6), SQUARES + painted(SHAPE, (13, 64, 50, 8)), np.roll(SQUARES, 4, 1)],
    ids=["added", "removed", "moved"],
)
def test_outlines_that_differ_from_the_mask_beside_them_stop_it(mask):
    save("a_masks.tif", mask.astype("u1"))
    save_rois("a.zip", [roi(*corner, 8) for corner in CORNERS])
    for told in (report()["errors"][0], starfeed_command("init", ".").stderr):
        assert all(
            text in told for text in ("a_masks.tif and", "a.zip both", "*_masks.tif or *.zip")
        )
    np.testing.assert_array_equal(served(masks=f"{os.getcwd()}/*.zip").mask, SQUARES)
    np.testing.assert_array_equal(served(masks=f"{os.getcwd()}/*_masks.tif").mask, mask)


def test_a_slides_regions_each_get_their_own_outlines():
    os.remove("a.tif")
    np.save("a.npy", np.resize(noise(999), (4100, 4100)))
    random = np.random.default_rng(0)
    corners = [(1000 * x + 5, 1000 * y + 5) for y in range(4) for x in range(4)]
    insides = random.integers(0, 30, (len(corners), 2))
    shapes = [feature(box(*corner, 40), kind="R") for corner in corners]
    for corner, inside in zip(corners, insides, strict=True):
        shapes.append(feature(box(*(corner + inside).tolist(), 9), objectType="detection"))
    save("a.geojson", shapes)
    for i, (each, inside) in enumerate(zip(loaded(regions="R"), insides, strict=True)):
        np.testing.assert_array_equal(each.mask, painted((40, 40), (17 + i, *inside, 9)))
