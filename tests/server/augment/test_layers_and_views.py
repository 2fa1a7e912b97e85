"""Layers are warped with the patch, and views show it under other intensity steps."""

import numpy as np
import pytest

import starfeed
from support.cells import put
from support.data import RAW, batch_bytes, blobs, write_pairs

WARPS = ["flip_rot90", "rotate", {"scale": {"factor": [0.4, 2]}}, "elastic"]


def with_layers(root, shape, count=2, **keys):
    """`copy` is the image and its negative, and `ids` is the mask."""
    masks = [blobs(shape, seed) for seed in range(count)]
    images = [np.random.default_rng(i).random(shape, np.float32) for i in range(count)]
    for i in range(count):
        put(root, f"copy/{i}.npy", np.stack([images[i], -images[i]], -1))
        put(root, f"ids/{i}_drawn.npy", masks[i])
    layers = {
        "copy": {"files": root / "copy"},
        "ids": {"files": root / "ids", "interpolation": "nearest"},
    }
    return (
        write_pairs(root, masks, images, photometric="minisblack") | RAW | {"layers": layers} | keys
    )


@pytest.mark.parametrize(
    ("shape", "patch", "data_keys", "keys"),
    [
        ((70, 90), [32, 48], {}, {"augment": ["flip_rot90"]}),
        ((70, 90), [32, 48], {}, {"augment": WARPS, "share_data": True}),
        ((70, 90), [32, 32], {"diameter": 30, "validation": {"region": 0.3}}, {"augment": WARPS}),
        ((6, 40, 50), [32, 32], {}, {"augment": WARPS}),
        ((12, 40, 50), [8, 16, 16], {}, {"augment": WARPS}),
    ],
)
def test_a_layer_lies_on_the_patch(start, tmp_path, transport, shape, patch, data_keys, keys):
    feed = start(
        with_layers(tmp_path, shape, **data_keys), patch, border="ignore", n_rays=8, **keys
    )
    batch = feed.batch(0, batch_size=8, with_labels=True, transport=transport)
    np.testing.assert_array_equal(batch.arrays["copy"], batch.image * np.float32([1, -1]))
    np.testing.assert_array_equal(batch.arrays["ids"][..., 0], batch.labels.clip(0))
    assert batch.labels.max() > 0
    without = feed.batch(0, batch_size=8, with_labels=True, layers=[]).arrays
    assert without.keys() == batch.arrays.keys() - {"copy", "ids"}
    assert all((batch.arrays[name] == array).all() for name, array in without.items())


def test_no_step_changes_a_layers_values(start, tmp_path):
    data = with_layers(tmp_path, (70, 90))
    plain = start(data, [48, 48], augment=WARPS).batch(0)
    steps = [*WARPS, "object_intensity", "gamma", "blur"]
    keys = {"shape_completion": True, "completion_crop": 8, "dtype": "float16"}
    feed = start(data | {"normalize": {"pmin": 20}}, [48, 48], augment=steps)
    np.testing.assert_array_equal(feed.batch(0).arrays["copy"], plain.arrays["copy"])
    cropped = feed.batch(0, augment=WARPS, views={"same": []}, **keys)
    assert (cropped.arrays["copy"].shape, cropped.arrays["copy"].dtype) == ((4, 32, 32, 2), "f2")
    np.testing.assert_array_equal(cropped.arrays["same"], cropped.image)


@pytest.mark.parametrize("split", ["train", "unlabelled"])
def test_a_view_is_the_patch_under_its_own_steps(start, tmp_path, transport, split):
    data = with_layers(tmp_path, (70, 90), count=3)
    (data["masks"] / "2.tif").unlink()
    feed = start(data, [32, 32], augment=[*WARPS, "noise"], synthetic=0.3, layers=[])
    views = {
        "bare": [],
        "a": ["noise"],
        "b": ["noise"],
        "twice": [{"intensity": {"scale": 2, "shift": 0}}],
    }
    options = {"split": split, "transport": transport, "batch_size": 8}
    batch = feed.batch(3, views=views, **options)
    np.testing.assert_array_equal(batch.image, feed.batch(3, **options).image)
    np.testing.assert_array_equal(
        batch.arrays["bare"], feed.batch(3, augment=WARPS, **options).image
    )
    np.testing.assert_array_equal(batch.arrays["twice"], 2 * batch.arrays["bare"])
    assert len({batch.arrays[name].tobytes() for name in ("image", "bare", "a", "b")}) == 4
    assert batch_bytes(feed.batch(3, views=views, **options)) == batch_bytes(batch)


def test_unlabelled_images_have_the_layers_that_all_of_them_have(start, tmp_path):
    data = with_layers(tmp_path, (40, 40), count=3)
    for name in ("masks/1.tif", "masks/2.tif", "ids/1_drawn.npy"):
        (tmp_path / name).unlink()
    with pytest.raises(starfeed.DataError, match=r"1\.tif has no file of the layer ids"):
        start(data, [32, 32]).stream(split="unlabelled")
    (tmp_path / "ids/2_drawn.npy").unlink()
    batch = start(data, [32, 32], augment=WARPS).batch(0, split="unlabelled")
    assert list(batch.arrays) == ["image", "copy"]
    np.testing.assert_array_equal(batch.arrays["copy"][..., :1], batch.image)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"views": {"v": ["rotate"]}}, "is no intensity step"),
        ({"views": {"image": []}}, "cannot be the name"),
        ({"views": {"prob": []}}, "name of two"),
        ({"views": {"copy": []}}, "name of two"),
        ({"augment": ["paste_objects"]}, "objects that the layers do not show"),
        ({"synthetic": 0.5}, "objects that the layers do not show"),
        ({"augmenter": lambda x, y: (x, y)}, "would move the image but not copy"),
    ],
)
def test_what_cannot_go_together(start, tmp_path, options, message):
    with pytest.raises(starfeed.ConfigError, match=message):
        start(with_layers(tmp_path, (70, 90)), [64, 64]).stream(**options)


def test_a_layers_files_must_fit(start, tmp_path):
    data = with_layers(tmp_path, (40, 40))
    with pytest.raises(starfeed.DataError, match="would be the layer of both"):
        start(data | {"test": write_pairs(tmp_path / "t", [blobs((40, 40), 5)])}, [32, 32])
    put(tmp_path, "copy/1.npy", np.zeros((40, 30)))
    with pytest.raises(starfeed.DataError, match=r"copy/1\.npy is 40x30"):
        start(data, [32, 32])
    (tmp_path / "copy/1.npy").unlink()
    with pytest.raises(starfeed.DataError, match=r"1\.tif has no file of the layer copy"):
        start(data, [32, 32])
