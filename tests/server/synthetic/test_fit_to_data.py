"""What is not set is measured from the training images, and widened."""

import numpy as np
import pytest
import yaml

import starfeed
from support.data import public, write_pairs
from support.processes import starfeed_command


def ellipses(width, length):
    """A grid of them, which fills a quarter of the image."""
    y, x = np.indices((8 * width * 2, 4 * length * 2))
    down, across = (y % (2 * width)) / width - 1, (x % (2 * length)) / length - 1
    is_inside = np.hypot(down, across) < 1 / np.sqrt(np.pi)
    return np.where(is_inside, 1 + y // (2 * width) * 4 + x // (2 * length), 0).astype("u2")


def fitted(feed, **keys):
    return feed.stream(count=0, synthetic={"share": 0.5, **keys}).recipe["synthetic"]


def noisy(image, sigma):
    return np.random.default_rng(0).normal(image, sigma).astype("f4")


@pytest.mark.parametrize(("width", "length", "sigma"), [(12, 12, 30), (20, 60, 8)])
def test_the_ranges_hold_the_true_values(tmp_path, start, width, length, sigma):
    mask = ellipses(width, length)
    data = write_pairs(tmp_path, [mask], [noisy(100 + 200 * (mask > 0), sigma)])
    feed = start(data, [64, 64])
    cells, image = fitted(feed), feed.images("train")[0][0]
    assert cells["looks"] == ["fluorescence"]
    truth = {"diameter": 2 * np.sqrt(width * length / np.pi), "elongation": length / width}
    for key, value in (truth | {"cover": 0.25, "noise": image[mask == 0].std()}).items():
        low, high = cells[key]
        assert value / 6 < low < 1.1 * value, key
        assert value < high < 5 * value, key
    assert fitted(feed, diameter=[9, 44]) == cells | {"diameter": [9, 44]}


def test_more_images_need_less_widening(tmp_path, start):
    masks = [np.roll(ellipses(16, 16), i) for i in range(8)]
    images = [noisy(mask > 0, 0.1) for mask in masks]
    few, many = (
        fitted(start(write_pairs(tmp_path / str(n), masks[:n], images[:n]), [64, 64]))["diameter"]
        for n in (2, 8)
    )
    assert few[0] < many[0] < 18 < many[1] < few[1]


def test_they_take_the_datas_channels_and_values(tmp_path, start):
    mask = ellipses(16, 16)
    image = noisy(np.stack([50 + 0 * mask, 1000 + 3000 * (mask > 0)], axis=-1), 20)
    data = write_pairs(tmp_path, [mask], [image]) | {"normalize": "none", "axes": "YXC"}
    feed = start(data, [64, 64])
    assert fitted(feed)["colour"] == pytest.approx([0, 1], abs=0.05)
    batch = feed.batch(0, batch_size=32, synthetic=1, with_labels=True)
    assert np.median(batch.image[..., 0]) == pytest.approx(50, abs=60)
    assert 800 < np.median(batch.image[batch.labels == 0, 1]) < 2000
    assert 2000 < np.median(batch.image[batch.labels > 0, 1]) < 4000


def test_an_ignored_background_says_nothing_of_cover_or_look(tmp_path, start):
    mask = ellipses(16, 16).astype("i2")
    image = noisy(2000 + 8000 * (mask > 0), 30)
    data = write_pairs(tmp_path, [np.where(mask > 0, mask, -1)], [image]) | {"normalize": "none"}
    cells = fitted(start(data, [64, 64]))
    assert not cells.keys() & {"cover", "contrast"}
    assert cells["black"] + cells["white"] == pytest.approx([2000, 10000], rel=0.1)


def test_masks_without_objects_leave_the_defaults(tmp_path, start):
    empty = np.zeros((40, 40), "u1")
    feed = start(write_pairs(tmp_path, [empty], [noisy(empty, 1)]), [32, 32])
    assert fitted(feed) == {"share": 0.5}
    assert feed.batch(0, batch_size=8, synthetic=1).prob.max() > 0


@pytest.mark.parametrize(
    ("name", "look", "diameter"),
    [
        ("dsb2018_fluo", "fluorescence", 24),
        ("monuseg_he", "histology", 22),
        ("usiigaci_phase", "phase_contrast", 60),
    ],
)
def test_public_data(start, name, look, diameter):
    folder = public(name) / "train"
    cells = fitted(start({"images": folder / "images", "masks": folder / "masks"}, [64, 64]))
    assert cells["looks"][0] == look
    assert cells["diameter"][0] < diameter < cells["diameter"][1]


@pytest.mark.parametrize(
    ("images", "change", "is_written"),
    [
        (3, lambda image: image, True),
        (12, lambda image: image, False),
        (3, lambda image: 1 - image, False),
        (3, lambda image: np.stack([image, image / 2, 0 * image], axis=-1), False),
    ],
    ids=["few", "many", "dark", "coloured"],
)
def test_init_writes_it_only_for_a_few_fluorescence_images(tmp_path, images, change, is_written):
    masks = [np.roll(ellipses(16, 20), 3 * i) for i in range(images)]
    pixels = [change(noisy(mask > 0, 0.1)) for mask in masks]
    write_pairs(
        tmp_path / "data", masks, pixels, photometric="rgb" if pixels[0].ndim == 3 else None
    )
    starfeed_command("init", "data", cwd=tmp_path, check=True)
    written = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert ("synthetic" in written) == is_written
    with starfeed.local(tmp_path / "config.yaml") as feed:
        assert feed.stream().recipe.get("synthetic") == written.get("synthetic")
        if is_written:
            assert written["synthetic"].keys() == fitted(feed).keys()
