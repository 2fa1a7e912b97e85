"""`feed.prepare` and `feed.images` give what the daemon cuts its patches from."""

import numpy as np
import pytest

import starfeed
from support.data import blobs, write_pairs
from support.processes import linux_only

RANDOM = np.random.default_rng(0)
MASK = blobs((6, 30, 33), 0, ignored=True)
IMAGE = RANDOM.gamma(2, 20, (*MASK.shape, 3))


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "f8", "u4"])
@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("YX", {}),
        ("YXC", {"normalize": {"pmin": 3, "pmax": 90, "joint": True}}),
        ("CYX", {"channels": [2, 0]}),
        ("ZCYX", {"channels": [1], "normalize": {"divide_by": 255}}),
        ("ZYX", {"normalize": "none"}),
    ],
)
def test_all_three_agree(start, tmp_path, dtype, axes, options):
    part = tuple(slice(None) if axis in axes else 2 for axis in "ZYXC")
    present = [axis for axis in "ZYXC" if axis in axes]
    image = IMAGE[part].astype(dtype).transpose([present.index(axis) for axis in axes])
    mask = MASK[part[:3]]
    data = starfeed.write_dataset(tmp_path / "d", [image], [mask], axes=axes)
    feed = start(data | options, mask.shape, batch_size=1, n_rays=4)
    batch = feed.batch(0, with_labels=True)
    (whole,), (labels,) = feed.images("train")
    np.testing.assert_array_equal(feed.prepare(image), batch.image.squeeze(), strict=True)
    np.testing.assert_array_equal(whole, batch.image.squeeze(), strict=True)
    np.testing.assert_array_equal(labels, batch.labels[0])


def test_whole_images_from_the_cache_in_several_messages(start, tmp_path):
    mask = blobs((3, 500, 300), 0).astype("u1")
    data = write_pairs(tmp_path, [mask] * 2, photometric="minisblack") | {"validation": 0.5}
    feeds = [start(data, [2, 8, 8], memory_limit=limit) for limit in ("1MiB", "1GiB")]
    np.testing.assert_equal(*(feed.images() for feed in feeds))
    np.testing.assert_array_equal(feeds[0].images()[1][0] > 0, feeds[1].images("train")[1][0] > 0)


def test_flat_images_nan_and_alpha(start, tmp_path):
    sparse = np.zeros((40, 40), "f4")
    sparse[0, :2] = 8, np.nan
    data = write_pairs(tmp_path, [np.ones((40, 40), "u1")], [sparse])
    feed = start(data | {"nan": 2}, [40, 40])
    np.testing.assert_array_equal(feed.prepare(sparse), feed.images("train")[0][0])
    assert np.isnan(sparse[0, 1])
    assert not feed.prepare(np.ones((9, 9))).any()
    assert feed.prepare(np.full((9, 9, 2), 255, "u1")).shape == (9, 9)
    with pytest.raises(starfeed.ConfigError, match=r"set data\.validation"):
        feed.images()


@pytest.mark.parametrize(
    ("image", "axes", "message"),
    [
        (np.ones((3, 20, 20)), None, "axes='CYX'"),
        (np.ones((3, 20, 20)), "ZYX", "one at a time"),
        (np.ones((20, 20, 3)), None, r"has 3 channel\(s\), but the data has 1"),
        (np.full((4, 4), np.inf), None, "NaN or infinite"),
        ("cells.tif", None, "pass its pixels"),
    ],
)
def test_bad_images(feed, image, axes, message):
    with pytest.raises(starfeed.DataError, match=message):
        feed.prepare(image, axes)


def test_sources_that_differ_must_be_named(start, tmp_path):
    data = starfeed.write_dataset(tmp_path / "d", [IMAGE[0]], [MASK[0]])
    feed = start(
        {"sources": [data | {"channels": [c]} for c in (2, 2, 0)], "normalize": "none"}, [8, 8]
    )
    with pytest.raises(starfeed.ConfigError, match="source=1 for"):
        feed.prepare(IMAGE[0])
    np.testing.assert_array_equal(feed.prepare(IMAGE[0], source=2), IMAGE[0, ..., 0].astype("f4"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("white", "divisor", "alike", "unlike"),
    [
        (255, 255, ["u1", "f4"], [IMAGE[0] / IMAGE.max(), (IMAGE[0] * 200).astype("u2")]),
        (4095, 65535, ["u2", "f8"], [IMAGE[0] / IMAGE.max(), IMAGE[0].astype("u1")]),
        (1, 1, ["f4"], [IMAGE[0].astype("u1")]),
    ],
)
def test_a_divisor_needs_the_datas_scale(start, tmp_path, white, divisor, alike, unlike):
    image = IMAGE[0] / IMAGE[0].max() * white
    data = starfeed.write_dataset(tmp_path, [image.astype(alike[0])], [MASK[0]])
    feed = start(data | {"normalize": {"divide_by": divisor}}, [8, 8])
    for dtype in alike:
        for dim in (1, 10):
            assert feed.prepare((image / dim).astype(dtype)).max() <= 1
    for other in unlike:
        with pytest.raises(starfeed.DataError, match=f"the training images reach {white},"):
            feed.prepare(other)
    hot = np.tile(image, (8, 8) + (1,) * (image.ndim - 2))
    hot[0, 0] = 9 * divisor
    with pytest.warns(UserWarning, match=f"the training images reach {white},"):
        assert feed.prepare(hot).max() == 9


@pytest.mark.parametrize(
    ("normalize", "reason"),
    [({}, None), ("none", "reach 255"), ({"divide_by": 255}, None)],
)
@linux_only
def test_stain_needs_white_at_1(start, tmp_path, caplog, capfd, normalize, reason):
    data = starfeed.write_dataset(tmp_path, [np.minimum(IMAGE[0] * 3, 255).astype("u1")], [MASK[0]])
    feed = start(data | {"normalize": normalize}, [8, 8], augment=[{"one_of": ["stain", "noise"]}])
    feed.batch(0)
    for log in (caplog.text, capfd.readouterr().err):
        assert (reason in log and "divide_by: 255" in log) if reason else "stain" not in log
