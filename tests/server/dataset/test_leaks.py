"""No picture that trains a model also judges it."""

import json

import imagecodecs
import numpy as np
import pytest
import tifffile
import yaml
from scipy import ndimage

import starfeed
from benchmarks.bad_labels import check_pairs
from support.data import folders, public, write_pairs
from support.processes import starfeed_command

Y, X = np.mgrid[:64, :80]
DISCS = (((Y % 16 - 8) ** 2 + (X % 16 - 8) ** 2 <= 25) * (Y // 16 * 5 + X // 16 + 1)).astype("u1")


def picture(seed):
    random = np.random.default_rng(seed)
    shading = ndimage.gaussian_filter(random.normal(0, 150, DISCS.shape), 3)
    return np.clip(
        (DISCS > 0) * 100 + shading + random.integers(40, 70, DISCS.shape), 0, 255
    ).astype("u1")


def pictures(count):
    return [picture(seed) for seed in range(count)]


def names_in(feed, split):
    return {
        source.name for source in feed.batch(0, split=split, batch_size=200, targets=[]).sources
    }


COPIES = {
    "exact": lambda image: image,
    "levels": lambda image: image.astype("u2") * 200 + 9,
    "flipped": np.fliplr,
    "turned": np.rot90,
    "jpeg": lambda image: image,
}


@pytest.mark.parametrize("how", COPIES)
@pytest.mark.parametrize("split", ["validation", "test"])
def test_a_copy_of_a_training_image_is_left_out(start, tmp_path, capfd, how, split):
    data = write_pairs(tmp_path, [DISCS] * 3, pictures(3))
    images = [COPIES[how](picture(1)), picture(5)]
    masks = [COPIES[how](DISCS) if how in ("flipped", "turned") else DISCS, DISCS]
    data[split] = write_pairs(tmp_path / "other", masks, images)
    if how == "jpeg":
        (file := data[split]["images"] / "0.tif").unlink()
        imagecodecs.imwrite(file.with_suffix(".jpg"), images[0], level=90)
    assert names_in(start(data, [8, 8]), split) == {"1.tif"}
    assert "as training has the same picture in" in capfd.readouterr().err
    assert len(names_in(start(data | {"keep_copies": True}, [8, 8]), split)) == 2


@pytest.mark.parametrize("validation", [0.4, {"fold": 1, "of": 3}])
def test_copies_stay_on_one_side_of_a_split(start, tmp_path, validation):
    images = [np.flip(image, axes) for axes in [(), 0, 1] for image in pictures(10)]
    data = write_pairs(tmp_path, [DISCS] * 30, images) | {"validation": validation}
    feed = start(data, [8, 8])
    train, held = ({int(n[:-4]) % 10 for n in names_in(feed, s)} for s in ("train", "validation"))
    assert held
    assert train == set(range(10)) - held


def test_a_listed_file_of_a_training_group_is_left_out(start, tmp_path):
    data = write_pairs(tmp_path, [DISCS], pictures(1)) | {"groups": r"^\d"}
    data["validation"] = write_pairs(tmp_path / "other", [DISCS] * 2, pictures(3)[1:])
    assert names_in(start(data, [8, 8]), "validation") == {"1.tif"}


def test_a_split_of_nothing_but_training_images_is_refused(start, tmp_path):
    data = write_pairs(tmp_path, [DISCS])
    with pytest.raises(starfeed.ConfigError, match=r"training images too.*keep_copies: true"):
        start(data | {"validation": data}, [8, 8]).batch(0, split="validation")


def test_roboflows_copies_stay_on_one_side(start, tmp_path):
    data = write_pairs(tmp_path, [DISCS] * 21, pictures(21))
    for folder in data.values():
        for i in range(21):
            (folder / f"{i}.tif").rename(folder / f"{i // 3}_png.rf.{i:032x}.tif")
    config = yaml.safe_load(starfeed_command("init", tmp_path, "-o-").stdout)
    assert config["data"]["groups"] == r"^(.*)\.rf\."
    for keys in (config["data"], data | {"validation": 0.3}):
        feed = start(keys, [8, 8])
        train, held = ({name[0] for name in names_in(feed, s)} for s in ("train", "validation"))
        assert held
        assert train.isdisjoint(held)


@pytest.mark.parametrize("seed", range(3))
def test_a_file_keeps_its_side_as_others_are_added(start, tmp_path, seed):
    random = np.random.default_rng(seed)
    data = folders(tmp_path) | {"validation": 0.25, "split_seed": seed}
    data["classes"] = tmp_path / "classes"
    sides = {"train": set(), "validation": set()}
    for count in (16, 1, 3, 10, 30):
        for name in random.integers(10**9, size=count):
            for key, array in [
                ("images", picture(name)),
                ("masks", DISCS),
                ("classes", DISCS % 3 + 1),
            ]:
                data[key].mkdir(exist_ok=True)
                tifffile.imwrite(data[key] / f"{name}.tif", array)
        with start(data, [8, 8], threads=1) as feed:
            for split, before in sides.items():
                sides[split] = names_in(feed, split)
                assert sides[split] >= before
    assert 7 <= len(sides["validation"]) <= 24


@pytest.mark.parametrize("shared", ["layout", "scale bar"])
def test_distinct_pictures_that_share_much_are_no_duplicates(tmp_path, shared):
    pairs = []
    for seed in range(26):
        image = np.random.default_rng(seed).integers(10, 40, DISCS.shape) + (DISCS > 0) * 200
        if shared == "scale bar":
            image[50:58, 10:70] = 60000
        pairs.append({"image": image.astype("u2"), "mask": DISCS})
    assert not any(
        "duplicate" in row["faults"] for row in check_pairs(tmp_path, pairs)["data"]["files"]
    )


@pytest.mark.parametrize("name", ["dsb2018_fluo/train", "monuseg_he/train", "usiigaci_phase/train"])
def test_public_pictures_match_their_jpeg_copies_and_no_others(start, tmp_path, name):
    data = folders(public(name))
    files = sorted(data["images"].iterdir())
    (copies := tmp_path / "copies").mkdir()
    for file in files[:8]:
        image = imagecodecs.imread(file)
        image = (image * (255 / max(image.max(), 255))).astype("u1")
        imagecodecs.imwrite(copies / f"{file.stem}.jpg", image, level=90)
    data["validation"] = {"images": copies / "*.jpg", "masks": data["masks"]}
    settings = f"--set=data={json.dumps(data, default=str)}", "--set=patch_size=[32, 32]"
    told = json.loads(starfeed_command("check", "--json", *settings).stdout)["data"]
    faults = [fault for row in told["files"] for fault in row["faults"]]
    assert (told["images"]["validation"], faults.count("leak"), faults.count("duplicate")) == (
        0,
        16,
        0,
    )


def test_the_planes_of_a_stack_are_cut_at_one_place(start, tmp_path):
    stack = np.stack([DISCS * (16 * z < X) for z in range(5)])
    feed = start(write_pairs(tmp_path, [stack]) | {"validation": {"region": 0.2}}, [8, 8])
    assert len({mask.shape for mask in feed.images("validation")[1]}) == 1


def test_a_held_out_region_holds_whole_objects(start, tmp_path):
    config = tmp_path / "config.yaml"
    assert starfeed_command("init", public("gonuclear_3d"), "-o", config).returncode == 0
    with starfeed.local(config) as feed:
        for mask, whole in zip(*(feed.images(s)[1] for s in ("validation", "train")), strict=True):
            assert 20 <= min(mask.shape) <= min(whole.shape)
            assert len(set(np.unique(mask)) - set(np.unique(whole))) >= 5
