"""`starfeed predict`: what it writes, what it leaves alone, and the way back into training."""

import csv
import json
import os
import shutil
import signal
import sys
import zipfile
from pathlib import Path
from urllib.parse import unquote_to_bytes

import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr

import starfeed
from starfeed._inference.frames import Stack, frame_of
from starfeed._inference.pieces import Segmentation, piece_of, pixels_by_label
from starfeed._inference.segmenter import Result
from starfeed._results import masks, outlines
from starfeed._results.found import Found
from support.browser import READERS
from support.data import blobs
from support.nuclei import f1, nuclei
from support.outlines import filled_by_imagej
from support.processes import eventually, program, running, starfeed_command


@pytest.fixture(scope="module")
def pairs():
    return nuclei((96, 120), 3)


@pytest.fixture
def folder(pairs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("data")
    for name, (image, _) in zip("ab", pairs, strict=False):
        size = {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um"}}
        tifffile.imwrite(f"data/{name}.tif", image, **size)
    return tmp_path


def predict(*words, status=0):
    result = starfeed_command("predict", *words)
    assert result.returncode == status, result.stderr
    return result.stderr


def rows(file):
    with open(file, encoding="utf-8-sig", newline="") as opened:
        return list(csv.DictReader(opened))


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("[!.]*") if file.is_file()}


def saved_again(file, to):
    """As QuPath or Fiji would: only the outlines stay."""
    if Path(file).suffix == ".geojson":
        Path(to).write_text(json.dumps(json.loads(Path(file).read_text())["features"]))
        return
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(to, "w") as new:
        for name in (name for name in old.namelist() if name.endswith(".roi")):
            new.writestr(name, old.read(name))


def test_what_it_writes(folder, pairs):
    predict("data")
    with tifffile.TiffFile("results/a_masks.tif") as file:
        labels = file.asarray()
        assert (file.pages[0].resolution, file.imagej_metadata["unit"]) == ((4, 4), "um")
    assert f1(pairs[0][1], labels) > 0.8
    found = [row for row in rows("results/objects.csv") if row["image"] == "a"]
    assert len(found) == labels.max() == int(rows("results/images.csv")[0]["objects"])
    for row in found:
        inside = labels == int(row["label"])
        expected = inside.sum() / 16, *np.argwhere(inside).mean(0), pairs[0][0][inside].mean()
        measured = [float(row[key]) for key in ("area_um2", "y", "x", "mean_0")]
        assert measured == pytest.approx(expected, abs=0.01)


def test_formats_stacks_and_a_bad_file(folder, pairs):
    image = pairs[0][0]
    imagecodecs.imwrite("data/a.png", image)
    os.mkdir("data/more")
    zarr.save_array("data/more/z.zarr", image)
    with h5py.File("data/h.h5", "w") as file:
        file["raw"] = image
    tifffile.imwrite("data/t.tif", np.stack([image] * 2), imagej=True, metadata={"axes": "TYX"})
    tifffile.imwrite("data/b_masks.tif", pairs[1][1])
    Path("data/broken.tif").write_bytes(b"II*\0 no more")
    Path("data/vendor.nd2").write_bytes(b"")
    log = predict("data", status=2)
    assert "broken.tif" in log
    assert "starfeed.convert" in log
    table = {row["image"]: row["error"] for row in rows("results/images.csv")}
    assert {name for name in table if table[name]} == {"broken", "vendor"}
    assert table.keys() == {"a", "a.tif", "b", "h", "t", "more/z", "broken", "vendor"}
    expected = tifffile.imread("results/a_masks.tif")
    for name in ("a.tif", "h", "more/z"):
        assert np.array_equal(tifffile.imread(f"results/{name}_masks.tif"), expected)
    assert np.array_equal(tifffile.imread("results/t_masks.tif"), [expected] * 2)


def test_nothing_is_overwritten(folder, pairs):
    os.mkdir("results")
    Path("results/b.geojson").write_text("mine")
    assert "b.geojson is taken" in predict("data", status=2)
    Path("results/a.geojson").write_text("corrected")
    Path("results/a_masks.tif").unlink()
    predict("data/a.tif")
    assert Path("results/a_masks.tif").exists()
    assert [Path(f"results/{n}.geojson").read_text() for n in "ab"] == ["corrected", "mine"]
    before = contents("results")
    assert "other options" in predict("data/a.tif", "--diameter=30", status=2)
    assert contents("results") == before
    tifffile.imwrite("data/a.tif", pairs[2][0])
    assert "differs from" in predict("data/a.tif", status=2)
    assert [(row["image"], bool(row["error"])) for row in rows("results/images.csv")] == [
        ("a", True)
    ]
    Path("results/objects.csv").write_text("edited")
    assert "objects.csv was saved by another program" in predict("data", status=2)
    assert Path("results/objects.csv").read_text() == "edited"


def test_a_copy_of_the_folder_is_not_counted_again_and_a_bad_file_can_be_tried_again(folder, pairs):
    tifffile.imwrite("data/two.tif", np.stack([pairs[0][0]] * 2), photometric="minisblack")
    assert "data.channels" in predict("data", status=2)
    before = rows("results/objects.csv")
    shutil.copytree("data", "moved", copy_function=shutil.copyfile)
    predict("moved", "--set=data.channels=[0]")
    assert [row["image"] for row in rows("results/images.csv")] == ["a", "b", "two"]
    assert rows("results/objects.csv")[: len(before)] == before


def test_axes_of_a_stack_serve_its_frames_too(folder):
    assert "error" not in predict("data", "--set=data.axes=TYX")


def test_a_killed_run_goes_on(folder, pairs):
    for i in range(6):
        tifffile.imwrite(f"data/c{i}.tif", pairs[i % 3][0])
    with running([program(), "predict", "data"]) as process:
        eventually(Path("results/b_masks.tif").exists)
        process.send_signal(signal.SIGKILL)
    first = Path("results/a_masks.tif").stat().st_mtime_ns
    predict("data")
    predict("data", "-o", "unbroken")
    assert Path("results/a_masks.tif").stat().st_mtime_ns == first
    assert rows("results/objects.csv") == rows("unbroken/objects.csv")
    assert sorted(os.listdir("results")) == sorted(os.listdir("unbroken"))


@pytest.mark.parametrize("read", READERS)
def test_names_stay_text_and_the_least_sure_image_comes_first(folder, pairs, read):
    names = ['=1+1;"x"', "<img src=x onerror=alert(1)>#?%41", os.fsdecode(b"\xff\x1b[31m")]
    for name in names:
        shutil.copy("data/a.tif", f"data/{name}.tif")
    noise = np.random.default_rng(0).normal(0, 1500, pairs[0][0].shape)
    tifffile.imwrite("data/noisy.tif", (pairs[0][0] + noise).astype("f4"))
    assert "\x1b" not in predict("data")
    assert "'" + names[0] in [row["image"] for row in rows("results/objects.csv")]
    page = read(folder / "results/index.html")
    assert names[1] in page.texts
    assert not page.all("script")
    assert not [key for _, own in page.elements for key in own if key.startswith("on")]
    assert page.all("img")[0]["alt"] == "noisy"
    assert len(page.all("img")) == 6
    for each in page.all("img"):
        with open(b"results/" + unquote_to_bytes(each["src"]), "rb") as file:
            assert imagecodecs.jpeg_decode(file.read()).std() > 10


@pytest.mark.parametrize("output", ["data", "data/results"])
def test_guesses_become_labels_only_once_they_are_saved_again(folder, output):
    predict("data", "-o", output)
    assert starfeed_command("init", "data", "-o", "-").returncode == 2
    predict("data", "-o", output)
    assert len(rows(f"{output}/images.csv")) == 2
    saved_again(f"{output}/a.geojson", "data/a.geojson")
    starfeed_command("init", "data", check=True)
    with starfeed.local("config.yaml", data={"validation": None}) as feed:
        assert (feed.image_counts["train"], feed.image_counts["unlabelled"]) == (1, 1)
        assert np.array_equal(feed.images("train")[1][0], tifffile.imread(f"{output}/a_masks.tif"))


def test_corrections_from_qupath_and_fiji_lie_side_by_side(folder):
    predict("data")
    saved_again("results/a.geojson", "data/a.geojson")
    saved_again("results/b_rois.zip", "data/b_rois.zip")
    starfeed_command("init", "data", check=True)
    with starfeed.local("config.yaml", data={"validation": None}) as feed:
        for name, mask in zip("ab", feed.images("train")[1], strict=True):
            assert np.array_equal(mask, tifffile.imread(f"results/{name}_masks.tif"))
    os.mkdir("masks")
    shutil.copy("results/a_masks.tif", "masks/a.tif")
    with pytest.raises(starfeed.DataError, match="a model's guesses"):
        starfeed.local({"data": {"images": "data", "masks": "masks"}, "patch_size": [32, 32]})


def found_in(frames, names=()):
    """Each frame is a label image. Odd labels have the first class."""
    results, shape = [], frames[0].shape
    for labels in frames:
        pieces = [piece_of(at, 1, len(names) and 2 - i % 2) for i, at in pixels_by_label(labels)]
        results.append(Result(Segmentation(shape, pieces, bool(names)), None, 1))
    pixels = [frame_of(np.zeros((*shape, 1), "f4"))] * len(frames)
    whole = (len(frames), *(1, *shape)[-3:])
    return Found(Stack(whole, (2, 0.5, 0.5), pixels, np.ones((len(frames), 1, 2))), results, names)


def with_holes(shape, seed):
    mask = blobs(shape, seed)
    return mask * (np.random.default_rng(seed).random(shape) > 0.05)


@pytest.mark.parametrize("kind", ["geojson", "zip"])
@pytest.mark.parametrize("shapes", [[(40, 50)], [(40, 50)] * 2, [(9, 30, 30)]], ids=str)
def test_outlines_fill_to_the_masks_pixels(start, tmp_path, kind, shapes):
    names = ("odd", "even") if len(shapes[0]) == 2 or kind == "geojson" else ()
    found = found_in([with_holes(shape, seed) for seed, shape in enumerate(shapes)], names)
    {"geojson": outlines.write_geojson, "zip": outlines.write_rois}[kind](
        guess := tmp_path / f"guess.{kind}", found
    )
    saved_again(guess, tmp_path / f"a.{kind}")
    axes = "T" * (len(shapes) > 1) + "ZYX"[-len(shapes[0]) :]
    image = np.random.default_rng(0).random((len(shapes), *shapes[0]), "f4").squeeze()
    tifffile.imwrite(tmp_path / "a.tif", image, imagej=True, metadata={"axes": axes})
    data = {"images": tmp_path / "a.tif", "masks": tmp_path / f"a.{kind}", "mask_kind": "labels"}
    feed = start(data | {"class_names": names or None}, [8] * len(shapes[0]))
    for whole, result in zip(feed.whole_images("train", True), found.results, strict=True):
        kinds = {at.tobytes(): whole.classes.get(i, 0) for i, at in pixels_by_label(whole.mask)}
        assert kinds == {each.pixels.tobytes(): each.kind for each in result.objects.pieces}


def test_imagej_fills_the_rois_to_the_masks_pixels(tmp_path):
    found = found_in([np.where((mask := blobs((48, 48), 1)) % 2, mask, with_holes((48, 48), 1))])
    outlines.write_rois(tmp_path / "a.zip", found)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        files = [archive.extract(name, tmp_path) for name in archive.namelist()[1:]]
    labels = found.results[0].objects.labels()
    assert np.array_equal(filled_by_imagej(48, files), labels == np.unique(labels)[1:, None, None])


def test_a_large_mask_is_written_in_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(masks, "_LARGEST_WHOLE_PLANE", 100)
    monkeypatch.setattr(masks, "_TILE", 16)
    masks.write_masks(tmp_path / "a.tif", found := found_in([blobs((5, 40, 50), 0)]))
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert np.array_equal(file.asarray(), found.results[0].objects.labels())
        assert 'PhysicalSizeZ="2"' in file.ome_metadata
    assert b"uncorrected" in (tmp_path / "a.tif").read_bytes()[:2048]


def test_python_has_the_same_command_line_and_imports_nothing_from_the_data(folder):
    Path("numpy.py").write_text("raise SystemExit(9)")
    assert "--diameter" in starfeed_command("predict", "--help").stdout
    os.chdir("data")
    with running([sys.executable, "-m", "starfeed", "--version"]) as process:
        assert process.communicate()[0] == starfeed_command("--version").stdout
    assert "does not exist" in predict("absent.tif", status=2)
    assert not Path("results").exists()
