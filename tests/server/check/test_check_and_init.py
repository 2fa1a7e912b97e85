"""`starfeed check` and `starfeed init`."""

import json

import numpy as np
import pytest
import tifffile
import yaml

import starfeed
from support.data import blobs, folders, public, write_pairs
from support.processes import starfeed_command


def check(config, *options):
    result = starfeed_command("check", config, "--json", *options)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 2)
    return report


def test_every_problem_is_reported_at_once(tmp_path):
    mask = blobs((30, 40), 0)
    data = write_pairs(
        tmp_path, [mask, mask.T, mask / 2, mask, mask, (mask > 0).astype("u1"), mask], [mask] * 7
    )
    (data["images"] / "3.tif").unlink()
    (data["images"] / "4.tif").write_text("no image")
    tifffile.imwrite(data["images"] / "6.tif", np.stack([mask] * 2))
    (tmp_path / "c.yaml").write_text(
        "data: {images: images, masks: masks, fill_hole: true}\npatch_size: [16, 16]\n"
        "grid: [3, 3]\nbatch_size: none\naugment: [rotat, {blur: {sigma: [2, 1], q: 1}}, stain]\n"
    )
    report = check(tmp_path / "c.yaml")
    expected = [
        "fill_hole",
        "grid must",
        "batch_size must",
        '"rotat"',
        "is reversed",
        "blur.q",
        "colour step",
    ]
    expected += [
        "looks transposed",
        "has the value",
        "3.tif has no image",
        "4.tif is not a",
        "6.tif has 2 channels",
    ]
    assert [sum(text in error for error in report["errors"]) for text in expected] == [1] * 12
    assert len(report["errors"]) == 12
    assert starfeed_command("check", tmp_path / "c.yaml").stdout.count("\nerror: ") == 12


def test_it_describes_the_data(tmp_path):
    mask = np.zeros((12, 50, 60), np.uint8)
    mask[1:5, 2:10, 2:10], mask[6:10, 2:10, 20:28], mask[2:6, 20:28, 5:55] = 1, 2, 3
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 1.5}
    data = write_pairs(
        tmp_path, [mask, 0 * mask], imagej=True, resolution=(2, 2), metadata=metadata
    )
    (tmp_path / "c.csv").write_text("image,label,class\n0,1,1\n0,2,1\n0,3,")
    config = {"data": data | {"classes": "c.csv"}, "patch_size": [8, 32, 32], "n_classes": 1}
    (tmp_path / "c.yaml").write_text(json.dumps(config, default=str))
    report = check(tmp_path / "c.yaml")
    facts = report["data"]
    assert facts["images"] == {"train": 2, "validation": 0, "empty": 1}
    assert facts["object_size"] == {"min": [4, 8, 8], "median": [4, 8, 8], "max": [4, 8, 50]}
    assert (facts["anisotropy"], facts["voxel_size_um"]) == ([2, 1, 1], [1.5, 0.5, 0.5])
    assert (facts["classes"], facts["objects_larger_than_patch"]) == ({"none": 1, "1": 2}, 1)
    assert any("such as id 3 of 0.tif (4x8x50)" in warning for warning in report["warnings"])
    assert "Ready to serve" in starfeed_command("check", tmp_path / "c.yaml").stdout


def test_imagej_leaves_out_a_spacing_of_one(tmp_path):
    options = {"imagej": True, "resolution": (4, 4), "metadata": {"axes": "ZYX", "unit": "um"}}
    data = write_pairs(tmp_path, [np.ones((6, 8, 8), "u1")], **options)
    (tmp_path / "c.yaml").write_text(
        json.dumps({"data": data, "patch_size": [4, 8, 8]}, default=str)
    )
    assert check(tmp_path / "c.yaml")["data"]["voxel_size_um"] == [1, 0.25, 0.25]


@pytest.mark.parametrize(("dimensions", "rays"), [(2, 6), (2, 32), (3, 16), (3, 96)])
def test_the_star_fit_is_stardists(tmp_path, dimensions, rays):
    import stardist
    from stardist.matching import matching

    shape, spacing = ((80, 200), [1, 1]) if dimensions == 2 else ((24, 50, 120), [2, 1, 1])
    places = np.moveaxis(np.indices(shape), 0, -1) * spacing
    mask = np.zeros(shape, np.uint16)
    for label, width in enumerate([9, 13, 16], 1):
        radii = [18] * (dimensions - 1) + [width]
        mask[
            np.linalg.norm((places - [*[24] * (dimensions - 1), 38 * label - 18]) / radii, axis=-1)
            < 1
        ] = label
    if dimensions == 2:
        keys, rebuilt = {}, stardist.relabel_image_stardist(mask, rays)
    else:
        spiral = stardist.Rays_GoldenSpiral(rays, anisotropy=spacing)
        keys, rebuilt = {"anisotropy": spacing}, stardist.relabel_image_stardist3D(mask, spiral)
    config = {"data": write_pairs(tmp_path, [mask]), "patch_size": shape, "n_rays": rays} | keys
    (tmp_path / "c.yaml").write_text(json.dumps(config, default=str))
    expected = matching(mask, rebuilt, thresh=0).mean_true_score
    assert check(tmp_path / "c.yaml")["data"]["mean_iou"] == pytest.approx(expected, abs=0.03)


def init(folder, place, *options):
    result = starfeed_command("init", folder, *options, cwd=place)
    assert result.returncode == 0, result.stderr
    assert check(place / "config.yaml")["errors"] == []
    with starfeed.local(place / "config.yaml") as feed:
        assert feed.batch(0).dist.max() > 1
    return yaml.safe_load((place / "config.yaml").read_text())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dsb2018_fluo", {"patch_size": [256, 256], "grid": [2, 2], "n_rays": 32}),
        ("dsb2018_histology", {"patch_size": [256, 256]}),
        ("gonuclear_3d", {"anisotropy": [2.24, 1, 1], "grid": [1, 2, 2]}),
        ("gonuclear_3d/h5", {"anisotropy": [2.24, 1, 1]}),
        ("idr0062_3d_omezarr", {"anisotropy": [1, 2.88, 2.88]}),
        ("neubias_imagej", {"patch_size": [256, 256]}),
        *(
            (f"derived_layouts/{name}", {"batch_size": 4})
            for name in ("cellpose_png", "ctc", "rgb_png")
        ),
    ],
)
def test_init_on_public_data(tmp_path, name, expected):
    config = init(public(name), tmp_path)
    assert {key: config[key] for key in expected} == expected


def test_init_finds_splits_and_binary_masks_and_overwrites_nothing(tmp_path):
    root = tmp_path / 'my "data" [1]: #2'
    mask = np.kron(np.indices((5, 7)).prod(axis=0) % 2, np.ones((20, 20))).astype("u1")
    for seed, part in enumerate(("train", "val", "test")):
        write_pairs(root / part, [mask * 255], [np.random.default_rng(seed).random(mask.shape)])
    config = init(root, tmp_path)
    assert config["data"]["validation"]["masks"] == f"{root.name}/val/masks"
    assert (config["grid"], config["patch_size"]) == ([2, 2], [96, 96])
    assert check(tmp_path / "config.yaml")["data"]["objects"] == 6
    before = (tmp_path / "config.yaml").read_text()
    assert "config.yaml exists" in starfeed_command("init", root, cwd=tmp_path).stderr
    assert (tmp_path / "config.yaml").read_text() == before
    assert yaml.safe_load(starfeed_command("init", root, "-o", "-").stdout)["grid"] == [2, 2]
    assert (
        "has labels such as 0.tif, but no image"
        in starfeed_command("init", folders(root / "val")["masks"], "-o-").stderr
    )


def test_init_on_kaggles_layout(tmp_path):
    for name in "ab":
        for kind, files in (("images", [name]), ("masks", ["x", "y"])):
            (tmp_path / "k [1]" / name / kind).mkdir(parents=True)
            for i, file in enumerate(files):
                np.save(
                    tmp_path / "k [1]" / name / kind / file,
                    np.pad(np.ones((9, 9)), [(20 * i, 30 - 20 * i), (9, 9)]),
                )
    assert init(tmp_path / "k [1]", tmp_path)["data"]["masks"].endswith("/*/masks")


def test_init_takes_what_the_files_do_not_say(tmp_path):
    mask = blobs((6, 40, 40), 0)
    write_pairs(tmp_path / "d", [mask], [np.stack([mask] * 6)])
    assert "set data.axes" in starfeed_command("init", tmp_path / "d", "-o-").stderr
    config = init(tmp_path / "d", tmp_path, "--set=data.axes=CZYX", "--dimensions=2")
    assert (config["data"]["axes"], len(config["patch_size"])) == ("CZYX", 2)


def test_init_never_covers_part_of_the_data_in_silence(tmp_path):
    for plate in ("p1", "p2"):
        write_pairs(tmp_path / "d" / plate, [blobs((40, 40), 0)])
    (tmp_path / "d/p1/images").rename(tmp_path / "d/p1/Images")
    assert "For 2 images" in starfeed_command("init", "d", "-o", "-", cwd=tmp_path).stdout
    (tmp_path / "d/p1/Images").rename(tmp_path / "d/p1/dapi")
    assert "For 2 images" in starfeed_command("init", "d", "-o", "-", cwd=tmp_path).stdout
    (tmp_path / "d/p1").rename(tmp_path / "d/val")
    (tmp_path / "d/p2").rename(tmp_path / "d/train")
    assert "d/val/dapi" in starfeed_command("init", "d", "-o", "-", cwd=tmp_path).stdout
    (tmp_path / "d/val/dapi/0.tif").rename(tmp_path / "d/val/dapi/other.tif")
    told = starfeed_command("init", "d", "-o", "-", cwd=tmp_path).stderr
    assert "leaving out 2 files such as val/" in told


@pytest.mark.parametrize("is_hollow", [True, False])
def test_cells_that_are_not_star_convex_are_pointed_to_flows(tmp_path, is_hollow):
    radii = np.hypot(*(np.indices((40, 40)) - 19.5))
    disc = (radii < 17).astype("u1")
    first = (
        disc * ((radii > 11) | (np.arange(40) < 12)) * (np.arange(40) < 29) if is_hollow else disc
    )
    write_pairs(tmp_path / "data", [np.hstack([first, *(disc * n for n in range(2, 9))])] * 2)
    result = starfeed_command("init", "data", cwd=tmp_path)
    config, words = tmp_path / "config.yaml", "12 % of the objects are far from star-convex"
    assert (words in result.stderr) == ("# targets: [cellpose]" in config.read_text()) == is_hollow
    for options in ([], ["--set=n_rays=4"]):
        assert ("targets: [cellpose]" in str(check(config, *options)["warnings"])) == is_hollow
    config.write_text(config.read_text().replace("# targets", "targets"))
    assert "star-convex" not in str(check(config)["warnings"])


def test_listed_rays_that_fit_poorly_do_not_blame_the_objects(tmp_path):
    ball = (np.linalg.norm(np.indices((24, 24, 24)) - 11.5, axis=0) < 9).astype("u1")
    flat = [[0.05 * (-1) ** i, np.sin(i * np.pi / 48), np.cos(i * np.pi / 48)] for i in range(96)]
    config = {"data": write_pairs(tmp_path, [ball]), "patch_size": [24] * 3, "rays": flat}
    (tmp_path / "c.yaml").write_text(json.dumps(config, default=str))
    warnings = str(check(tmp_path / "c.yaml")["warnings"])
    assert ("mean IoU of only" in warnings, "cellpose" in warnings) == (True, False)


def test_the_star_fit_is_of_filled_objects(tmp_path):
    distance = np.hypot(*np.mgrid[-20:21, -20:21])
    fits = []
    for name, mask in {"disc": distance < 16, "ring": (distance > 9) & (distance < 16)}.items():
        config = {"data": write_pairs(tmp_path / name, [mask]), "patch_size": [32, 32]}
        (tmp_path / "c.yaml").write_text(json.dumps(config, default=str))
        fits.append(check(tmp_path / "c.yaml")["data"]["mean_iou"])
    assert fits[0] == fits[1] > 0.9
