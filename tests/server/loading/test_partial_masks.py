"""Where nobody has labelled, a mask's 0 is not background."""

import re

import imagecodecs
import numpy as np
import pytest
import tifffile
from scipy import ndimage

import starfeed
from support.data import folders, public, write_pairs

Y, X = np.mgrid[:96, :128]
DISCS = (((Y % 32 - 16) ** 2 + (X % 32 - 16) ** 2 <= 25) * (Y // 32 * 4 + X // 32 + 1)).astype("u2")
STACK = np.stack([DISCS] * 16)
PLANES = np.arange(16)[:, None, None]


def image_of(mask, contrast=120, seed=0):
    noise = np.random.default_rng(seed).integers(10, 60, mask.shape)
    return ((mask > 0) * contrast + noise + 130).astype("u2")


def masks_of(start, data, dimensions=2, **keys):
    return start(data, [8] * dimensions, n_rays=4, **keys).images("train")[1]


def test_single_planes_stop_a_3d_model_and_serve_a_2d_one(start, tmp_path):
    is_labelled = np.isin(PLANES, (4, 11))
    data = write_pairs(tmp_path, [STACK * is_labelled], [image_of(STACK)])
    with pytest.raises(starfeed.DataError, match=r"planes 4, 11 \(.*data\.labelled: planes"):
        masks_of(start, data, 3)
    np.testing.assert_array_equal(
        masks_of(start, data | {"labelled": "planes"}, 3),
        [np.where(is_labelled, STACK.astype(int), -1)],
    )
    np.testing.assert_array_equal(masks_of(start, data), [DISCS] * 2)
    assert len(masks_of(start, data | {"labelled": "everything"})) == 16


@pytest.mark.parametrize("memory_limit", ["1GiB", "1MiB"])
@pytest.mark.parametrize("contrast", [120, -120])
def test_planes_without_labels_are_background_only_without_objects(
    start, tmp_path, contrast, memory_limit
):
    mask = STACK * (PLANES >= 2) * (PLANES < 6)
    image = image_of(STACK * (PLANES >= 2) * (PLANES < 12), contrast)
    data = write_pairs(tmp_path, [mask], [image])
    expected = np.where((PLANES >= 6) & (PLANES < 12), -1, mask.astype(int))
    np.testing.assert_array_equal(masks_of(start, data, 3, memory_limit=memory_limit), [expected])
    np.testing.assert_array_equal(
        masks_of(start, data, memory_limit=memory_limit), [*mask[:6], *mask[12:]]
    )
    np.testing.assert_array_equal(masks_of(start, data | {"labelled": "everything"}, 3), [mask])


def layers_of_balls(planes):
    z = np.arange(planes)[:, None, None]
    radii = 9 * (z % 8 - 3.5) ** 2 + (Y % 32 - 16) ** 2 + (X % 32 - 16) ** 2
    return ((radii <= 100) * (z // 8 * 12 + Y // 32 * 4 + X // 32 + 1)).astype("u2")


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("labelled_layers", [2, 5])
def test_cells_that_fade_with_depth_are_not_background(start, tmp_path, labelled_layers, way):
    cells = layers_of_balls(64)
    z = np.arange(64)[:, None, None]
    mask = cells * (z < 8 * labelled_layers)
    image = image_of(cells, 2000 * 0.96**z)  # The last cells have 8 % of the first ones' contrast.
    (served,) = masks_of(start, write_pairs(tmp_path, [mask[::way]], [image[::way]]), 3)
    assert np.all(served[::way][(cells > 0) & (mask == 0)] == -1)


@pytest.mark.parametrize("spread", [1, 2], ids=["narrow", "wide"])
def test_light_out_of_focus_is_background(start, tmp_path, spread):
    """As in a widefield microscope, where each plane gets all of the light, in a cone."""
    z = np.arange(56)[:, None, None]
    mask = layers_of_balls(56) * (z // 8 == 3)
    light = [
        sum(
            ndimage.gaussian_filter(300.0 * (mask[source] > 0), 1 + spread * abs(plane - source))
            for source in range(24, 32)
        )
        for plane in range(56)
    ]
    image = image_of(0 * mask) + np.array(light, "u2")
    (served,) = masks_of(start, write_pairs(tmp_path, [mask], [image]), 3)
    is_far = np.abs(np.arange(56) - 27.5) > 7
    assert not served[is_far].any()


def test_frames_whose_cells_have_bleached_are_not_background(start, tmp_path):
    image = [image_of(DISCS, 300 * 0.88**frame, frame) for frame in range(16)]
    data = write_pairs(tmp_path, [STACK * (PLANES == 0)], [np.stack(image)])
    np.testing.assert_array_equal(masks_of(start, data), [DISCS])


def test_few_labelled_frames_are_all_that_is_used_where_the_pixels_cannot_tell(start, tmp_path):
    data = write_pairs(tmp_path, [STACK * (PLANES == 3)], [image_of(STACK, 0)])
    np.testing.assert_array_equal(masks_of(start, data), [DISCS])


def test_an_empty_mask_is_background_only_on_an_empty_image(start, tmp_path, capfd):
    images = [image_of(mask, seed=i) for i, mask in enumerate([DISCS, DISCS, 0 * DISCS])]
    data = write_pairs(tmp_path, [DISCS, 0 * DISCS, 0 * DISCS], images)
    batch = start(data, [8, 8], batch_size=6).batch(0)
    assert {source.name for source in batch.sources} == {"0.tif", "2.tif"}
    assert "1.tif is left out" in capfd.readouterr().err


def test_only_the_objects_and_a_value_for_background_may_be_labelled(start, tmp_path):
    mask = DISCS.copy()
    mask[:4] = 99
    data = write_pairs(tmp_path, [mask]) | {"labelled": "objects", "background": 99}
    expected = np.select([mask == 99, mask == 0], [0, -1], mask.astype(int))
    np.testing.assert_array_equal(masks_of(start, data), [expected])


def test_255_objects_leave_room_for_ignored_pixels(start, tmp_path):
    mask = np.arange(256, dtype="u1").reshape(16, 16).repeat(3, 0).repeat(3, 1)
    data = write_pairs(tmp_path, [mask]) | {"labelled": "objects"}
    np.testing.assert_array_equal(masks_of(start, data), [np.where(mask, mask.astype(int), -1)])


def challenge(root, gold, contrast, others):
    marks = DISCS * (Y % 32 == 13) * (X % 32 == 13)
    files = {"01/t000": image_of(DISCS, contrast), "01_GT/SEG/man_seg000": gold}
    files |= {
        "marks": {"01_GT/TRA/man_track000": marks},
        "silver": {"01_ST/SEG/man_seg000": DISCS},
    }.get(others, {})
    for name, array in files.items():
        (root / name).parent.mkdir(parents=True)
        tifffile.imwrite(root / f"{name}.tif", array)
    return {"images": root / "0?/t*.tif", "masks": root / "0?_GT/SEG/*.tif"}


@pytest.mark.parametrize(("others", "contrast"), [("marks", 0), ("silver", 0), (None, 120)])
def test_the_cells_that_gold_truth_lacks_are_ignored(start, tmp_path, others, contrast):
    gold = DISCS * (DISCS % 3 == 0)
    (mask,) = masks_of(start, challenge(tmp_path / "some", gold, contrast, others))
    np.testing.assert_array_equal(mask[DISCS > 0], np.where(gold, gold.astype(int), -1)[DISCS > 0])
    assert (mask == 0).mean() > 0.5
    whole = challenge(tmp_path / "all", DISCS, contrast, others)
    np.testing.assert_array_equal(masks_of(start, whole), [DISCS])


def test_gold_truth_stops_it_where_nothing_tells(start, tmp_path):
    data = challenge(tmp_path, DISCS, 0, None)
    with pytest.raises(starfeed.DataError, match=r"TRA.*data\.labelled: everything"):
        masks_of(start, data)
    np.testing.assert_array_equal(masks_of(start, data | {"labelled": "everything"}), [DISCS])


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("value", [True, np.uint8(255), np.uint16(7)])
def test_a_binary_mask_among_label_images(start, tmp_path, value, dimensions):
    mask = DISCS if dimensions == 2 else STACK
    touching = np.where(mask, 2 * mask + (X % 32 > 16), 0)
    write_pairs(tmp_path, [(mask > 0) * value, touching])
    np.testing.assert_array_equal(masks_of(start, folders(tmp_path), dimensions), [mask, touching])


@pytest.mark.parametrize("name", ["dsb2018_fluo/train", "monuseg_he/train", "usiigaci_phase/train"])
def test_public_images_with_blanked_masks_are_left_out(start, tmp_path, name):
    data = folders(public(name))
    files = sorted(data["masks"].iterdir())
    for i, file in enumerate(files):
        np.save(tmp_path / file.stem, imagecodecs.imread(file) * (i % 3 > 0))
    masks = masks_of(start, data | {"masks": tmp_path})
    assert len(masks) == len(files) - len(files[::3])


def test_one_doubtful_mask_among_sound_ones_is_left_out(start, tmp_path, capfd):
    binary = (DISCS > 0).astype("u1") * 255
    data = write_pairs(tmp_path, [binary, 255 - binary, binary])
    np.testing.assert_array_equal(masks_of(start, data), [DISCS] * 2)
    assert re.search(r"1\.tif looks inverted.*left out", capfd.readouterr().err)


def test_rims_of_255_are_no_object(start, tmp_path):
    mask = np.where(ndimage.binary_dilation(DISCS) & (DISCS == 0), 255, DISCS)
    with pytest.raises(starfeed.DataError, match=r"set data\.ignore_label: 255"):
        masks_of(start, write_pairs(tmp_path, [mask]))
