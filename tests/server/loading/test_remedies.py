"""Files as other tools leave them: each is read rightly, or gets a remedy that works."""

import json
import re

import imagecodecs
import numpy as np
import pytest
import tifffile
import yaml
from skimage import measure

import starfeed
from support.processes import starfeed_command

Y, X = np.mgrid[:48, :64]
DISCS = (((Y % 16 - 8) ** 2 + (X % 16 - 8) ** 2 <= 25) * (Y // 16 * 4 + X // 16 + 1)).astype("u1")
STACK = np.stack([DISCS] * 8)
FOLDERS = {"images": "images", "masks": "masks"}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save(tmp_path):
    def write(name, array, **options):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (imagecodecs if file.suffix == ".png" else tifffile).imwrite(file, array, **options)

    return write


def image_of(mask, seed=0):
    noise = np.random.default_rng(seed).integers(10, 99, mask.shape)
    return ((mask > 0) * 120 + noise).astype("u1")


def findings(data, patch=(48, 64), **keys):
    """What `check` has to say, but for the objects' shapes, which follow from the rest."""
    settings = (
        f"--set={k}={json.dumps(v)}" for k, v in {"data": data, "patch_size": patch, **keys}.items()
    )
    report = json.loads(starfeed_command("check", "--json", *settings).stdout)
    shapes = "rays rebuild|far from (round|star-convex)"
    warnings = [w for w in report["warnings"] if not re.search(shapes, w)]
    return report["errors"] + warnings


def follow(data, patch=(48, 64), *, saying):
    """The `data` section after the first key that the one finding advises, which leaves none."""
    (finding,) = findings(data, patch)
    assert saying in finding
    key, value = re.search(r"set data\.(\w+): (\w+)", finding).groups()
    assert findings(data | {key: value}, patch) == []
    return data | {key: value}


def masks_of(data, dimensions=2):
    with starfeed.local({"data": data, "patch_size": [4] * dimensions}) as feed:
        return feed.images("train")[1]


@pytest.mark.parametrize("mask", [DISCS, STACK], ids=["2D", "3D"])
@pytest.mark.parametrize("kind", ["labels", "binary", "pieces", "inverted"])
def test_an_inverted_mask(save, mask, kind):
    save("images/a.tif", image_of(mask))
    save("masks/a.tif", (((mask > 0) == (kind == "inverted")) * 255).astype("u1"))
    assert "cellpose" not in starfeed_command("init", ".", "-o", "-").stdout
    data = follow(FOLDERS | {"mask_kind": kind}, mask.shape, saying="looks inverted")
    np.testing.assert_array_equal(masks_of(data, mask.ndim), [mask])


@pytest.mark.parametrize(
    ("mask", "kind", "message"),
    [
        (DISCS * 0 + 255, "labels", "one id covers all of it"),
        ((DISCS > 0).astype("u1") + 1, "binary", "one id covers all of it"),
        (DISCS * 0, "inverted", "one id covers all of it"),
        (DISCS + 1, "pieces", "one id covers most of it"),
        (np.where(DISCS == 0, 255, DISCS - 1).astype("u1"), "labels", "id 255, that surrounds"),
    ],
)
def test_a_background_that_is_not_0(save, mask, kind, message):
    save("images/a.tif", image_of(DISCS))
    save("masks/a.tif", mask)
    (finding,) = findings(FOLDERS | {"mask_kind": kind})
    assert message in finding


def test_another_value_as_background(save):
    save("images/a.tif", image_of(DISCS))
    save("masks/a.tif", np.where(DISCS, DISCS, 255).astype("u1"))
    np.testing.assert_array_equal(masks_of(follow(FOLDERS, saying="has no background")), [DISCS])


@pytest.mark.parametrize("folders", [("images/a", "masks/a"), ("all/a", "all/a_mask")])
def test_classes_in_place_of_ids(save, folders):
    classes = np.where(DISCS, DISCS % 2 + 1, 0).astype("u1")
    for name, array in zip(folders, (image_of(DISCS), classes), strict=True):
        save(f"{name}.tif", array)
    data = {key: name.split("/")[0] for key, name in zip(FOLDERS, folders, strict=True)}
    data = follow(data, saying="2 ids in 12 pieces") | {"classes": data["masks"]}
    keys = {"data": data, "patch_size": DISCS.shape, "n_classes": 2}
    batch = starfeed.local(keys).batch(0, with_labels=True)
    np.testing.assert_array_equal(batch.labels[0], DISCS)
    np.testing.assert_array_equal(batch.prob_class[0].argmax(-1), classes)


def test_touching_objects_under_binary(save):
    mask = np.where(DISCS, 1 + X // 8 % 2, 0).astype("u1")
    save("images/a.tif", image_of(mask))
    save("masks/a.tif", mask)
    data = follow(FOLDERS | {"mask_kind": "binary"}, saying="loses 12 of its 24")
    np.testing.assert_array_equal(masks_of(data), [measure.label(mask)])


def test_ids_that_recur_in_a_large_mask(save):
    ids = measure.label(np.tile(DISCS, (20, 15)))
    save("images/a.tif", image_of(ids))
    save(
        "masks/a.tif",
        np.r_[0, np.random.default_rng(0).integers(1, 256, ids.max())][ids].astype("u1"),
    )
    assert "255 ids in 3600 pieces" in findings(FOLDERS)[0]
    np.testing.assert_array_equal(masks_of(FOLDERS | {"mask_kind": "binary"}), [ids])


@pytest.mark.parametrize(("dtype", "values"), [("u2", [1, 2, 3]), ("u1", [255] * 3)])
def test_objects_that_overlap_in_channels(save, dtype, values):
    layers = np.stack([(Y - 24) ** 2 + (X - x) ** 2 < 150 for x in (18, 32, 46)], -1) * values
    save("images/a.tif", image_of(layers.sum(-1)))
    save("masks/a.tif", layers.astype(dtype), photometric="rgb")
    follow(FOLDERS, saying="look like objects that overlap")


def test_a_colour_for_each_touching_object_is_no_overlap(save):
    colours = np.random.default_rng(0).integers(0, 256, (25, 3), "u1")
    colours[0] = 0
    save("images/a.tif", image_of(DISCS))
    save("masks/a.png", colours[np.where(DISCS, 2 * DISCS - X // 8 % 2, 0)])
    assert findings(FOLDERS) == []


@pytest.mark.parametrize("depth", [3, 8])
@pytest.mark.parametrize("kind", ["imagej", "ome"])
@pytest.mark.parametrize("wrong", ["CYX", "TYX"])
@pytest.mark.parametrize("folder", ["images", "masks"])
def test_a_stack_with_wrong_tags(save, folder, wrong, kind, depth):
    mask = STACK[:depth]
    for name, array in (("images", image_of(mask)), ("masks", mask)):
        axes = wrong if name == folder else "ZYX"
        save(
            f"{name}/a.tif",
            array,
            photometric="minisblack",
            metadata={"axes": axes},
            **{kind: True},
        )
    data = follow(FOLDERS, mask.shape, saying=f"{folder}/a.tif")
    np.testing.assert_array_equal(masks_of(data, 3), [mask])
    init = starfeed_command(
        "init", ".", "-o-", *(f"--set=data.{k}={data[k]}" for k in data if "axes" in k)
    )
    assert len(yaml.safe_load(init.stdout)["patch_size"]) == 3


LOPSIDED = DISCS * (DISCS < 5)


@pytest.mark.parametrize(
    ("name", "mask", "order"),
    [
        ("a.png", DISCS, (1, 0)),
        ("a.png", LOPSIDED[:, :48], (1, 0)),
        ("a.tif", STACK, (0, 2, 1)),
        ("a.tif", np.stack([LOPSIDED[:, :48]] * 8), (0, 2, 1)),
        ("a.tif", STACK, (2, 1, 0)),
    ],
)
def test_a_transposed_mask(save, name, mask, order):
    save("images/a.tif", image_of(mask))
    save(f"masks/{name}", mask.transpose(order).copy())
    data = follow(FOLDERS, mask.shape, saying="looks transposed")
    np.testing.assert_array_equal(masks_of(data, mask.ndim), [mask])


def test_a_mask_with_the_images_channels(save):
    save("images/a.tif", image_of(STACK[:2]), imagej=True, metadata={"axes": "CYX"})
    save("masks/a.tif", np.stack([DISCS, 0 * DISCS]).astype("i4"))
    assert "a plane for each channel, keep only the one that is drawn in" in findings(FOLDERS)[0]
    save("masks/a.tif", DISCS)
    assert findings(FOLDERS) == []


@pytest.mark.parametrize("suffix", ["_segm", "-labelled", "_Object Identities", ".tif_v2", "Rois"])
def test_any_suffix_pairs(save, suffix):
    names = ["a", "a_1", "a_10", "b_img", "c1"]
    for i, name in enumerate(names):
        save(f"images/{name}.tif", image_of(i + 1 == DISCS, i))
        save(f"masks/{name.removesuffix('_img')}{suffix}.png", (i + 1 == DISCS).astype("u1"))
    assert findings(FOLDERS) == []
    np.testing.assert_array_equal(masks_of(FOLDERS), [i + 1 == DISCS for i in range(5)])


def test_a_suffix_pairs_nothing_in_doubt(save):
    for name in ("images/a", "images/b1", "masks/a_x", "masks/a_y", "masks/b12_x"):
        save(f"{name}.tif", DISCS)
    told = "\n".join(findings(FOLDERS))
    assert re.search(r"a_x\.tif and \S*a_y\.tif both fit", told)
    assert re.search(
        r"b12_x\.tif has no image .* rename it, or list the pairs in data\.manifest", told
    )


def test_the_challenges_silver_truth(save):
    for t in range(2):
        save(f"01/t00{t}.tif", image_of(DISCS))
        save(f"01_ST/SEG/man_seg00{t}.tif", DISCS)
    assert len(masks_of({"images": "0?/t*.tif", "masks": "0?_ST/SEG/*.tif"})) == 2
    assert "_ST/SEG" in starfeed_command("init", ".", "-o-").stdout
    save("01_GT/SEG/man_seg000.tif", DISCS)
    assert "change _GT to _ST" in starfeed_command("init", ".", "-o-").stderr


@pytest.mark.parametrize("memory_limit", ["1GiB", "1MiB"])
def test_the_challenges_single_planes(save, memory_limit):
    mask = np.tile(DISCS, (6, 6))
    save("01/t000.tif", image := image_of(np.stack([mask] * 8)))
    for z in (4, 6):
        save(f"01_GT/SEG/man_seg_000_00{z}.tif", mask * (mask <= z))
    data = {"images": "0?/t*.tif", "masks": "0?_GT/SEG/*.tif", "mask_kind": "binary"}
    keys = {"data": data | {"normalize": "none"}, "patch_size": mask.shape, "batch_size": 2}
    batch = starfeed.local(keys, memory_limit=memory_limit).batch(0, with_labels=True)
    assert sorted(source.frame for source in batch.sources) == [4, 6]
    for source, pixels, labels in zip(batch.sources, batch.image, batch.labels, strict=True):
        np.testing.assert_array_equal(pixels[..., 0], image[source.frame])
        np.testing.assert_array_equal(labels > 0, (mask > 0) & (mask <= source.frame))
    assert "only plane 4" in findings(data, STACK.shape)[0]
    init = starfeed_command("init", ".", "-o-", "--set=data.mask_kind=binary")
    assert len(yaml.safe_load(init.stdout)["patch_size"]) == 2
    save("01_GT/SEG/man_seg_000_008.tif", mask)
    assert "its image has no such plane" in findings(data)[0]


def test_a_folder_from_cellposes_window(save):
    for seed, name in enumerate("ab"):
        save(f"{name}.tif", image_of(DISCS, seed))
        np.save(f"{name}_seg.npy", {"masks": DISCS})
    told = [starfeed_command("init", ".").stderr]
    told += [findings({"images": ".", "masks": masks})[0] for masks in (".", "*_seg.npy")]
    save("a_masks.png", np.load("a_seg.npy", allow_pickle=True).item()["masks"])
    told += findings({"images": ".", "masks": "."})
    assert ["is a session of Cellpose's: a pickle" in text for text in told] == [True] * 4
    save("b_masks.png", DISCS)
    assert findings({"images": ".", "masks": "."}) == []


def test_planes_beside_stacks(save):
    for name, mask in (("flat", DISCS), ("deep", STACK)):
        save(f"images/{name}.tif", image_of(mask))
        save(f"masks/{name}.tif", mask)
    result = starfeed_command("init", ".")
    assert result.returncode == 2
    assert re.search(r"flat\.tif is one plane, and \S*deep\.tif is a stack", result.stderr)
    assert starfeed_command("init", ".", "--dimensions=2").returncode == 0


@pytest.mark.parametrize(("dtype", "white"), [("f4", 1), ("u2", 4095)])
def test_images_that_do_not_suit_their_divisor(save, dtype, white):
    save("images/a.tif", (image_of(DISCS) / 255 * white).astype(dtype))
    save("masks/a.tif", DISCS)
    assert (
        "does not suit divide_by: 255" in findings(FOLDERS | {"normalize": {"divide_by": 255}})[0]
    )
    assert findings(FOLDERS | {"normalize": {"divide_by": white}}) == []
