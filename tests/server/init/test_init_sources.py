"""`starfeed init` takes mixed and partly labelled folders, takes help, and says what it saw."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml

import starfeed
from support.cells import CELLS, MASK, image_of, init, put, stained
from support.data import public
from support.outlines import roi, save
from support.processes import starfeed_command


def files_by_source(told):
    found = {}
    for row in told["data"]["files"]:
        found.setdefault(row["source"], []).append(Path(row["name"]).stem)
    return found


@pytest.mark.parametrize(
    ("dark", "light", "names"),
    [
        ("images/dapi_{}.tif", "images/he_{}.tif", ["fluorescence", "histology"]),
        ("images/{}0.tif", "images/{}1.tif", ["fluorescence", "histology"]),
        ("confocal/images/{}.tif", "slides/images/{}.png", ["confocal", "slides"]),
        ("confocal/train/images/{}.tif", "slides/images/{}.png", ["confocal", "slides"]),
    ],
)
def test_each_kind_is_a_source(dark, light, names):
    stems = {}
    for name, pattern, make, count in zip(
        names, (dark, light), (image_of, stained), (8, 2), strict=True
    ):
        for i in range(count):
            put(".", pattern.format(i), make(i))
            put(".", pattern.format(i).replace("images", "masks"), MASK)
        stems[name] = [Path(pattern.format(i)).stem for i in range(count)]
    config, told, _ = init()
    assert files_by_source(told) == stems
    assert [source.get("augment") for source in config["data"]["sources"]] == [None, "histology"]
    assert all(source["images"]["validation"] > 0 for source in told["data"]["sources"])
    with starfeed.local("config.yaml") as feed:
        batch = feed.batch(0, batch_size=30, augment=[])
    for image, source in zip(batch.image, batch.sources, strict=True):
        assert (image[..., 0] == image[..., 1]).all() == (source.dataset == names[0])


def test_three_public_sets_side_by_side(tmp_path):
    names = ["dsb2018_fluo", "monuseg_he", "usiigaci_phase"]
    for name in names:
        (tmp_path / name).symlink_to(public(name))
    sources = init()[1]["data"]["sources"]
    presets = ["fluorescence", "histology", "phase_contrast"]
    assert [(each["name"], each["preset"]) for each in sources] == list(
        zip(names, presets, strict=True)
    )
    assert [each["images"]["train"] + each["images"]["validation"] for each in sources] == [
        64,
        13,
        16,
    ]


def test_a_layout_that_cannot_go_with_the_others_is_left_out():
    for name, mask, count in ("flat", MASK, 2), ("deep", np.stack([MASK] * 6), 1):
        for i in range(count):
            put(name, f"{i}.tif" if count > 1 else "raw/a.tif", image_of(i, mask))
            put(name, f"{i}_masks.tif" if count > 1 else "gt/a.tif", mask)
    _, told, log = init()
    assert told["data"]["pairs"]["all"] == 2
    assert "leaving out deep/raw with deep/gt, as the folder mixes planes and stacks" in log


@pytest.mark.parametrize(
    ("mask", "others"),
    [
        ("masks/{}.tif", "images/{}.tif"),
        ("images/{}_masks.png", "images/{}.tif"),
        ("images/{}.geojson", "images/{}.tif"),
        ("masks/{}.tif", "later/day2/{}.png"),
    ],
)
def test_two_labelled_images_among_many(mask, others):
    count = 60
    names = [f"{chr(97 + i % 26)}{chr(97 + i // 26)}_{i}" for i in range(2 + count)]
    for i, name in enumerate(names):
        put(".", ("images/{}.tif" if i < 2 else others).format(name), image_of(i))
    for name in names[:2]:
        put(".", mask.format(name), MASK)
        put("overlays", f"{name}_overlay.png", stained(0))
    _, told, _ = init()
    assert (told["data"]["pairs"]["all"], told["data"]["images"]["unlabelled"]) == (2, count)
    assert f"and {count} unlabelled" in Path("config.yaml").read_text()


def test_overlays_in_some_of_the_images():
    rois = [roi(16 * i + 4, 4, 8) for i in range(4)]
    for i, overlay in enumerate([[], [roi(2, 40, 6, name="|SB|")], [], [], [], rois, []]):
        save(
            f"{i}.tif", image_of(i), imagej=True, metadata={"Overlays": overlay} if overlay else {}
        )
    told = init()[1]["data"]
    assert (told["files"][0]["labelled_objects"], told["images"]["unlabelled"]) == (4, 6)


def test_a_programs_results_do_not_outvote_the_labels():
    for i in range(5):
        put("images", f"{i}.tif", image_of(i))
        put("predictions", f"{i}.tif", MASK)
    put("masks", "0.tif", MASK)
    config, told, _ = init()
    assert (config["data"]["masks"], told["data"]["images"]["unlabelled"]) == ("masks", 4)


@pytest.mark.parametrize(
    ("stated", "images", "masks"),
    [
        (["data.images=gfp", "data.masks=cells"], "gfp", "cells"),
        (["data.images=d/gfp", "data.masks=d/cells"], "gfp", "cells"),
        (["data={images: 'g*/*.tif', masks: nuclei}"], "g*/*.tif", "nuclei"),
    ],
)
def test_both_patterns_may_be_stated(tmp_path, stated, images, masks):
    for i, folder in enumerate(["dapi", "gfp", "cells", "nuclei"]):
        put("d", f"{folder}/a.tif", image_of(i) if i < 2 else MASK)
    assert "say which is meant, as with --set" in starfeed_command("init", "d").stderr
    data = init("d", *(f"--set={each}" for each in stated))[0]["data"]
    assert [tmp_path / data[key] for key in ("images", "masks")] == [
        tmp_path / "d" / each for each in (images, masks)
    ]


@pytest.mark.parametrize("key", ["images", "masks"])
def test_the_other_pattern_is_worked_out(key):
    folders = ["a", "b", "masks"] if key == "images" else ["a", "b", "images"]
    for folder in folders:
        is_image = (folder in "ab") == (key == "images")
        put(folder, "x.tif", image_of(0) if is_image else MASK)
    data = init(".", f"--set=data.{key}=b")[0]["data"]
    assert {data["images"], data["masks"]} == {"b", folders[2]}


def test_any_key_may_be_stated():
    for folder, array in ("images", image_of(0)), ("masks", MASK), ("weights", image_of(1) / 9):
        put(folder, "a.tif", array)
    stated = {"grid": [4, 4], "batch_size": 3, "augment": ["flip"], "seed": 7}
    options = [f"--set={key}={json.dumps(value)}" for key, value in stated.items()]
    options += ["--set=data.layers.weight.files=weights", "--set=data.validation.region=0.4"]
    config, told, _ = init(".", *options)
    assert config | stated == config
    assert (config["patch_size"], config["data"]["validation"]) == ([32, 32], {"region": 0.4})
    assert told["data"]["layers"] == {"weight": 1}
    keys = [key.value for key, _ in yaml.compose(Path("config.yaml").read_text()).value]
    assert len(keys) == len(set(keys))
    assert 'did you mean "grid"' in starfeed_command("init", ".", "-o-", "--set=grit=1").stderr


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no image in a format that is read"),
        ({"a.tif": image_of(0)}, "has images such as a.tif, but no outlines"),
        ({"a.tif": image_of(0), "a.json": {"x": 1}}, "a.json is named after the image a.tif, but"),
        ({"a.geojson": CELLS}, "has labels such as a.geojson, but no image"),
        ({"x/a.tif": image_of(0), "y/a.tif": MASK[:40]}, "y/a.tif is 40x64 but"),
        ({"x/a.tif": image_of(0), "y/b.tif": MASK}, "such as x/a.tif and labels such as y/b.tif"),
    ],
)
def test_without_a_layout_it_says_what_it_saw(files, message):
    for name, content in files.items():
        save(name, content)
    assert message in starfeed_command("init", ".").stderr
