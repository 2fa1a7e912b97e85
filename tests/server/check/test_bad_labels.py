"""What `starfeed check` says of each pair, its page, and `preview --image`."""

import base64
import collections
import json
import re

import imagecodecs
import numpy as np
import pytest
import tifffile
from scipy import ndimage

from benchmarks import bad_labels
from benchmarks.bad_labels import check_pairs
from support import browser
from support.data import public, write_pairs
from support.processes import starfeed_command


def nuclei(seed, shape=(160, 160), is_dark=False):
    """Balls of about 12 pixels that do not touch, blurred and noisy."""
    random, mask = np.random.default_rng(seed), np.zeros(shape, np.int32)
    grid = np.ogrid[tuple(map(slice, shape))]
    for number in range(1, 45):
        centre = random.uniform(6, np.array(shape) - 6)
        distance = np.sqrt(sum((axis - at) ** 2 for axis, at in zip(grid, centre, strict=True)))
        if not mask[distance < 9].any():
            mask[distance < random.uniform(5, 7)] = number
    light = ndimage.gaussian_filter((mask > 0) * 100.0, 1) + random.normal(50, 8, shape)
    return {"image": (255 - light if is_dark else light).clip(0, 255).astype("u1"), "mask": mask}


def faults_of(report):
    return [row["faults"] for row in report["data"]["files"]]


@pytest.mark.parametrize("kind", ["bright", "dark", "volumes"])
@pytest.mark.parametrize("fault", bad_labels.OF_ONE + bad_labels.OF_TWO)
def test_a_planted_fault_is_named_and_nothing_else(tmp_path, fault, kind):
    shape = (40, 72, 72) if kind == "volumes" else (160, 160)
    pairs = [nuclei(seed, shape, kind == "dark") for seed in range(5)]
    others = pairs[3:4] * (fault in bad_labels.OF_TWO)
    fault(pairs[1], np.random.default_rng(0), *others)
    report = check_pairs(tmp_path, pairs)
    named = [number for number, row in enumerate(report["data"]["files"]) if row["warnings"]]
    assert named == [1] + [3] * len(others)
    assert report["data"]["pairs"] == {"all": 5, "doubtful": len(named)}
    assert any("1.tif" in text for text in report["warnings"] + report["errors"])
    if fault is not bad_labels.blank:  # Noise is told as a mask that does not fit.
        assert all(faults_of(report)[number] == [fault.__name__] for number in named)


@pytest.mark.parametrize(
    ("move", "words"),
    [
        (np.flipud, "flipped top to bottom"),
        (np.fliplr, "flipped left to right"),
        (np.transpose, "looks transposed, as"),
        (lambda mask: np.rot90(mask, 1), "turned a quarter anticlockwise"),
        (lambda mask: np.rot90(mask, 2), "looks turned by half"),
        (lambda mask: np.rot90(mask, 3), "turned a quarter clockwise"),
        (lambda mask: ndimage.shift(mask, (0, 4), order=0), "by about +4 in X"),
        (lambda mask: ndimage.shift(mask, (-20, 14), order=0), "by about -20 in Y and +14 in X"),
    ],
)
def test_it_says_how_a_mask_was_moved(tmp_path, move, words):
    pair = nuclei(0)
    report = check_pairs(tmp_path, [pair | {"mask": move(pair["mask"])}])
    (text,) = report["warnings"] + report["errors"]
    assert words in text


def test_it_says_where(tmp_path):
    pairs = [nuclei(seed) for seed in range(4)]
    right = np.unique(pairs[0]["mask"][:, 100:])
    pairs[0]["mask"][np.isin(pairs[0]["mask"], right)] = 0
    y, x = np.argwhere(ndimage.distance_transform_edt(pairs[1]["mask"] == 0)[9:, 9:] > 5)[0] + 9
    pairs[1]["mask"][y, x] = 99
    rows = check_pairs(tmp_path, pairs)["data"]["files"]
    left, right = map(int, re.findall(r"x (\d+)", rows[0]["warnings"][0]))
    assert (80 <= left <= 110, right) == (True, 160)
    assert f"as at x {x}, y {y}" in rows[1]["warnings"][0]


def test_it_says_when_no_mask_fits(tmp_path):
    pairs = [nuclei(seed) | {"mask": nuclei(seed + 10)["mask"]} for seed in range(4)]
    (warning,) = check_pairs(tmp_path, pairs)["warnings"]
    assert "most masks hardly fit their images" in warning


def test_a_series_gets_one_warning_of_a_kind(tmp_path):
    images, masks = (
        np.array([nuclei(seed)[key] for seed in range(30)]).reshape(5, 6, 160, 160)
        for key in ("image", "mask")
    )
    masks[0] = masks[0, :, ::-1]
    masks[1, 2:] = 0
    images[3, 4], masks[3, 4] = images[2, 1], masks[2, 1]
    masks[4, 0] = np.roll(masks[4, 0], 4, axis=0)
    data = write_pairs(tmp_path, masks, images, photometric="minisblack") | {"axes": "TYX"}
    (tmp_path / "c.yaml").write_text(
        json.dumps({"data": data, "patch_size": [32, 32]}, default=str)
    )
    report = json.loads(starfeed_command("check", tmp_path / "c.yaml", "--json").stdout)
    assert faults_of(report) == [["flipped"], ["empty"], ["duplicate"], ["duplicate"], []]
    expected = [
        "is left out in 4 of 6 frames",
        "in frame 0 and 5 others, its",
        "frame 1 of it is the same picture as frame 4 of",
    ]
    assert all(words in own for words, own in zip(expected, report["warnings"], strict=False))


def test_sparse_labels_are_no_fault(tmp_path):
    pairs = [nuclei(seed) for seed in range(3)]
    for pair in pairs:
        pair["mask"][:, 80:] = -1
    report = check_pairs(tmp_path, pairs)
    assert (report["warnings"], report["data"]["ignored_share"]) == ([], 0.5)


def test_each_source_is_judged_by_itself(tmp_path):
    small = [nuclei(seed) for seed in range(12)]
    large = [nuclei(seed, (60, 60), is_dark=True) for seed in (20, 21)]
    large = [
        {key: array.repeat(4, 0).repeat(4, 1) for key, array in pair.items()} for pair in large
    ]
    assert any(faults_of(check_pairs(tmp_path / "pooled", small + large)))
    sources = [
        write_pairs(tmp_path / name, *([pair[key] for pair in pairs] for key in ("mask", "image")))
        for name, pairs in (("small", small), ("large", large))
    ]
    settings = json.dumps({"sources": sources}, default=str)
    told = starfeed_command(
        "check", "--json", f"--set=data={settings}", "--set=patch_size=[32, 32]"
    )
    assert faults_of(json.loads(told.stdout)) == [[]] * 14


@pytest.mark.parametrize("validation", [0.3, {"region": 0.3}])
def test_the_rows_add_up_to_the_summary(tmp_path, validation):
    masks = [nuclei(seed, (100 + 9 * seed, 120))["mask"] * (seed > 0) for seed in range(6)]
    data = write_pairs(tmp_path, masks)
    data["classes"] = write_pairs(tmp_path / "c", [(1 + m % 3) * (m > 0) for m in masks])["masks"]
    config = {"data": data | {"validation": validation}, "patch_size": [12, 12], "n_classes": 3}
    (tmp_path / "c.yaml").write_text(json.dumps(config, default=str))
    summary = json.loads(starfeed_command("check", tmp_path / "c.yaml", "--json").stdout)["data"]
    rows = summary["files"]
    assert [row["labelled_objects"] for row in rows] == [len(np.unique(m)) - 1 for m in masks]
    for key in ("objects", "objects_larger_than_patch"):
        assert sum(row[key] for row in rows) == summary[key] > 0
    for key in ("images", "classes"):
        counts = sum((collections.Counter(row.get(key)) for row in rows), collections.Counter())
        assert counts == collections.Counter(summary[key])
    for key in ("image_size", "object_size"):
        largest = np.max([row[key]["max"] for row in rows if key in row], axis=0)
        assert largest.tolist() == summary[key]["max"]


@pytest.mark.parametrize("read", browser.READERS)
def test_the_page_has_the_doubtful_first_and_names_stay_text(tmp_path, read):
    pairs = [nuclei(seed) for seed in range(4)]
    for number in (0, 2):
        bad_labels.flipped(pairs[number], np.random.default_rng(0))
    data = write_pairs(tmp_path, *([pair[key] for pair in pairs] for key in ("mask", "image")))
    config = {"data": browser.with_script_name(data), "patch_size": [32, 32]}
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    result = starfeed_command("check", tmp_path / "c.yaml", "--html", tmp_path / "page.html")
    assert "Look at the 2 doubtful pairs" in result.stdout
    page = read(tmp_path / "page.html")
    browser.assert_is_inert(page)
    names = [browser.SCRIPT_PATH, "plain/2.tif", "plain/1.tif", "plain/3.tif"]
    assert [image["alt"] for image in page.all("img")] == names
    assert browser.SCRIPT_PATH in page.texts
    assert len(page.all("svg")) == 2
    picture = imagecodecs.jpeg_decode(base64.b64decode(page.all("img")[2]["src"].split(",")[1]))
    small = ndimage.zoom(picture.mean(axis=-1), 160 / len(picture), order=1)
    assert np.corrcoef(small.ravel(), pairs[1]["image"].ravel())[0, 1] > 0.8


def test_the_page_is_written_in_spite_of_errors_and_over_no_config(tmp_path):
    check_pairs(tmp_path, [nuclei(0), nuclei(1)])
    (tmp_path / "train/masks/1.tif").write_text("no image")
    config = tmp_path / "config.yaml"
    assert starfeed_command("check", config, "--html", tmp_path / "p.html").returncode == 2
    assert "it cannot be loaded: see the errors." in browser.parsed(tmp_path / "p.html").texts
    assert "end the page's name in .html" in starfeed_command("check", "--html", config).stderr
    assert (
        "cannot be written"
        in starfeed_command("check", config, "--html", tmp_path / "x/p.html").stderr
    )


@pytest.mark.slow
def test_the_page_of_10000_files_is_under_10_mb(tmp_path):
    some = [nuclei(seed, (64, 64)) for seed in range(50)] * 200
    report = check_pairs(tmp_path / ("long" * 50), some, "--html", tmp_path / "page.html")
    assert report["data"]["pairs"]["doubtful"] == 10000
    assert (tmp_path / "page.html").stat().st_size < 10e6
    assert any("The page is full" in text for text in browser.opened(tmp_path / "page.html").texts)


@pytest.mark.parametrize("limit", ["1GB", "1MiB"])
def test_preview_draws_one_whole_pair(tmp_path, limit):
    pairs = [nuclei(0), nuclei(1, (600, 700)) | {"is_held_out": True}]
    check_pairs(tmp_path, pairs)
    (tmp_path / "train/masks/0.tif").write_text("no image")
    out, keys = tmp_path / "p.png", [f"--set=memory_limit={limit}", f"--set=cache_dir={tmp_path}"]

    def preview(*options):
        return starfeed_command("preview", tmp_path / "config.yaml", "-o", out, *keys, *options)

    assert preview("--image", "1", "--size", 700).returncode == 0
    picture, mask = imagecodecs.imread(out)[40:640, 6:706].astype(int), pairs[1]["mask"]
    outline = (mask > 0) & (
        ndimage.minimum_filter(mask, footprint=ndimage.generate_binary_structure(2, 1)) != mask
    )
    np.testing.assert_array_equal(np.ptp(picture, axis=-1) > 0, outline)
    assert np.corrcoef(picture[~outline][:, 0], pairs[1]["image"][~outline])[0, 1] > 0.95
    assert "did you mean 1.tif?" in preview("--image", "1.tiff").stderr
    assert "not among the train images" in preview("--image", "1.tif", "--split", "train").stderr
    assert "masks/0.tif" in preview("--image", "0.tif").stderr
    assert "has 1 frame" in preview("--image", "1.tif", "--start", 1).stderr


def test_preview_draws_the_split_that_is_named(tmp_path):
    flat = {"image": np.zeros((32, 32), "u1"), "mask": np.zeros((32, 32), "u1")}
    check_pairs(tmp_path, [nuclei(0), flat | {"is_held_out": True}])
    common = "preview", tmp_path / "config.yaml", "-o", tmp_path / "p.png", "--panels", "image"
    for split, shape, is_black in [("train", 6, False), ("validation", 1, True)]:
        assert starfeed_command(*common, "--split", split).returncode == 0
        picture = imagecodecs.imread(tmp_path / "p.png")
        assert (picture.shape[1] // 256, not picture[40:296, 72:328].any()) == (shape, is_black)
    assert "set data.test" in starfeed_command(*common, "--split", "test").stderr


def test_public_nuclei_are_left_in_peace(tmp_path):
    files = sorted((public("dsb2018_fluo") / "test/images").iterdir())
    pairs = [
        {
            "image": tifffile.imread(file),
            "mask": tifffile.imread(file.parent.parent / "masks" / file.name),
        }
        for file in files
    ]
    assert faults_of(check_pairs(tmp_path, pairs)) == [[]] * len(files)
