"""`starfeed init` finds the images and their labels, however they lie."""

import itertools

import pytest
import zarr

import starfeed
from support.cells import CELLS, MASK, coco_of, image_of, init, put
from support.data import public
from support.outlines import box, feature, save
from support.processes import starfeed_command


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("Training - Images/{n}.tif", "Training - Masks/{n}.tif"),
        ("s{n} [x=0,y=0].jpg", "s{n} [x=0,y=0].png"),
        ("{n}.zarr:raw", "{n}.zarr:label"),
        ("{n}.zarr:a", "{n}.zarr:b"),
        ("{n}.tif", "masks/{n}_cp_masks.tif"),
        ("{n}.tif", "{n}_drawn.tif"),
        ("images/{split}/{n}.tif", "labels/{split}/{n}.tif"),
        ("images/{split}/{n}.png", "inst/{split}/{n}.png"),
        ("{split}/{n}.h5:x", "{split}/{n}.h5:y"),
        ("set{n}/raw.tif", "set{n}/cells.geojson"),
        ("set{n}/dapi.tif", "set{n}/cells.tif"),
        ("b [1]/{n}.tif", "a [1]/{n}.tif"),
        ("slides/{n}.ome.tif", "export/{n}.ome.tif.geojson"),
        ("plate{n}/Dapi/a.tif", "plate{n}/Drawn/a.tif"),
    ],
)
def test_layouts(tmp_path, image, mask):
    for n, split in [(1, "train"), (2, "train"), (3, "val"), (4, "test")]:
        put(tmp_path, image.format(n=n, split=split), image_of(n))
        put(tmp_path, mask.format(n=n, split=split), MASK)
    config, told, log = init()
    counts = (2, 1) if "split" in image else (4, 4)
    assert (told["data"]["images"]["train"], told["data"]["images"]["validation"]) == counts
    assert "leaving out" not in log
    with starfeed.local(config | {"data": config["data"] | {"normalize": "none"}}) as feed:
        images, masks = feed.images("train")
    assert images[0].std() > 40 > masks[0].max() > 5


def test_an_ome_zarr_plate(tmp_path):
    axes = [{"name": axis, "type": "space"} for axis in "yx"]
    scales = {"multiscales": [{"axes": axes, "datasets": [{"path": "0"}]}]}
    plate = zarr.open_group("p.zarr", zarr_format=2)
    for well in ("A/1/0", "B/2/0"):
        for name, array in ((well, image_of(0)), (f"{well}/labels/nuclei", MASK)):
            plate.create_group(name, attributes=scales).create_array("0", data=array)
    assert init()[1]["data"]["images"]["train"] == 2


def test_two_that_could_be_meant_are_left_to_the_user(tmp_path):
    for folder, array in (("images", image_of(0)), ("masks", MASK), ("labels", MASK)):
        put(tmp_path, f"{folder}/a.tif", array)
    assert "has both" in starfeed_command("init", ".").stderr


def test_a_coco_file_for_each_split(tmp_path):
    for split, numbers in (("train", [1, 2]), ("val", [3])):
        save(f"annotations/instances_{split}.json", coco_of([f"{n}.png" for n in numbers]))
        for n in numbers:
            put(tmp_path, f"images/{n}.png", image_of(n))
    assert init()[1]["data"]["images"] == {"train": 2, "validation": 1, "empty": 0}


def test_classes_and_regions_are_proposed(tmp_path):
    put(tmp_path, "a.tif", image_of(0))
    kinds = ['im"mune', "tumour", "tumour"] * 4
    cells = [
        cell | {"properties": {"classification": k}} for cell, k in zip(CELLS, kinds, strict=True)
    ]
    spots = [feature(box(6, 6, 2), kind="spot"), feature(box(22, 6, 2), kind="spot")]
    save("a.geojson", [feature(box(0, 0, 48), kind="Region*"), *cells, *spots])
    config, _, log = init()
    assert config["data"]["regions"] == ["Region*"]
    assert config["data"]["class_names"] == ["tumour", 'im"mune']
    assert "spot (2), tumour (8)" in log


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("rois_usiigaci", {"masks": ".zip"}),
        ("xml_monuseg", {"masks": "xml_monuseg"}),
        ("coco_ccagt", {"masks": ".json", "class_names": "Nucleus"}),
        ("mat_cellseg", {"masks": "masks", "classes": "masks"}),
        ("labkit", {"masks": "labkit"}),
    ],
)
def test_public_annotations(name, keys):
    config, _, _ = init(public(name))
    assert all(text in config["data"][key] for key, text in keys.items())
    assert "regions" not in config["data"]
    assert starfeed_command("preview", "config.yaml").returncode == 0


@pytest.mark.parametrize(
    ("names", "count"),
    [
        (["control", "test_compound"], 8),
        (["sedentary", "exercise training"], 8),
        (["train/control", "train/test_compound", "test/control"], 8),
        (["control", "test"], 4),
        (["control", "treated", "test"], 8),
        (["liver_train", "liver_test"], 4),
    ],
)
def test_a_split_is_told_from_an_experiments_name(tmp_path, names, count):
    for i, (name, n) in enumerate(itertools.product(names, range(4))):
        put(tmp_path, f"{name}/images/{n}.tif", image_of(i))
        put(tmp_path, f"{name}/masks/{n}.tif", MASK)
    assert init()[1]["data"]["pairs"]["all"] == count
