"""Of a large pair, only what the labels and the patches need is read."""

import contextlib
import threading
import time

import numpy as np
import pytest
import tifffile
import zarr

import starfeed
from benchmarks.harness import stores
from support.processes import eventually
from support.stores import assert_same_batches, at

SHAPE = (272, 512, 512)  # Just over the size from which a pair is large.
CHUNKS = (32, 64, 64)
PATCH = [16, 32, 32]
AS_IT_IS = {"normalize": "none"}
DENSE = {"images": "image.zarr", "masks": "dense.zarr"}
REGIONS = [np.s_[48:80, 96:192, 96:192], np.s_[192:240, 320:384, 352:448]]


def balls(shape):
    z, y, x = np.ogrid[tuple(map(slice, shape))]
    inside = (z % 16 - 7.5) ** 2 < 36 - ((y % 32 - 15.5) ** 2 + (x % 32 - 15.5) ** 2) / 4
    return inside * (1 + z // 16 * 1024 + y // 32 * 32 + x // 32).astype("u2")


def create(path, dtype="u2", shape=SHAPE, chunks=CHUNKS, **options):
    return zarr.create_array(path, shape=shape, chunks=chunks, dtype=dtype, **options)


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    """Its folder, the image and all its labels."""
    (folder := tmp_path_factory.mktemp("store") / "cells").mkdir()
    labels = balls(SHAPE)
    image = np.random.default_rng(0).integers(0, 60, SHAPE, "u1") + np.uint8(150) * (labels > 0)
    create(folder / "image.zarr", "u1", compressors=None)[...] = image
    create(folder / "dense.zarr")[...] = labels
    for name, fill in (("few", 0), ("ignored", -1)):
        mask = create(folder / f"{name}.zarr", "i4", fill_value=fill)
        for region in REGIONS:
            mask[region] = labels[region]
    return folder, image, labels


@pytest.fixture
def bucket(volume):
    return volume[0]


def box_of(whole_image):
    return tuple(map(slice, whole_image.origin, np.add(whole_image.origin, whole_image.mask.shape)))


def assert_patches_fit(feed, image, labels):
    """Returns the patches' labels."""
    (batch,) = feed.stream(count=1, batch_size=64, with_labels=True)
    compared = 0
    for source, patch, ids in zip(batch.sources, batch.image, batch.labels, strict=True):
        place = tuple(slice(a, a + n) for a, n in zip(source.origin, ids.shape, strict=True))
        place = (source.frame, *place) if ids.ndim < labels.ndim else place
        assert np.array_equal(patch.squeeze(), image[place])
        assert np.array_equal(ids[ids >= 0], labels[place][ids >= 0])
        compared += (ids > 0).sum()
    assert compared > 1000
    return batch.labels


@pytest.mark.parametrize("masks", ["few.zarr", "ignored.zarr"])
@pytest.mark.parametrize("patch", [PATCH, PATCH[1:]])
def test_unlabelled_objects_are_never_background(start, volume, capfd, masks, patch):
    folder, image, labels = volume
    feed = start(at(folder, DENSE | {"masks": masks} | AS_IT_IS), patch)
    assert (assert_patches_fit(feed, image, labels) < 0).any()
    assert ("has labels in only" in capfd.readouterr().err) == (masks == "few.zarr")
    if len(patch) == 3:
        assert feed.image_counts["train"] == 2
        found = sum((each.mask > 0).sum() for each in feed.whole_images("train"))
        assert found == sum((labels[region] > 0).sum() for region in REGIONS)


@pytest.mark.parametrize(
    ("patch", "regions"),
    [
        (PATCH, [np.s_[48:80, :128, :128], np.s_[48:80, 160:288, 160:288]]),
        (PATCH[1:], [np.s_[8:9, :160, :160], np.s_[9:10, 160:352, 160:352]]),
        (PATCH[1:], [np.s_[8:9, :128, :128], np.s_[8:9, 160:288, 160:288]]),
    ],
)
def test_what_lies_between_near_regions_is_not_background(start, volume, tmp_path, patch, regions):
    folder, _, labels = volume
    mask = create(tmp_path / "mask.zarr")
    for region in regions:
        mask[region] = labels[region]
    feed = start({"images": folder / "image.zarr", "masks": tmp_path / "mask.zarr"}, patch)
    missed = found = background = 0
    for each in feed.whole_images("train"):
        truth = (labels if len(patch) == 3 else labels[each.frame])[box_of(each)]
        missed += ((truth > 0) & (each.mask == 0)).sum()
        found, background = found + (each.mask > 0).sum(), background + (each.mask == 0).sum()
    assert missed == 0
    assert background > found / 2


def test_what_lies_between_regions_of_thin_objects_is_not_background(start, tmp_path):
    labels = balls((400, 320, 448))[1::4]
    create(tmp_path / "image.zarr", "u1")[:100, :320, :448] = 150 * (labels > 0)
    mask = create(tmp_path / "mask.zarr")
    for region in (np.s_[20:36, 64:192, 64:192], np.s_[36:52, 64:192, 224:352]):
        mask[region] = labels[region]
    feed = start(at(tmp_path, {"images": "image.zarr", "masks": "mask.zarr"}), PATCH)
    (each,) = feed.whole_images("train")
    assert not labels[box_of(each)][each.mask == 0].any()
    assert (each.mask == 0).any()


def test_a_crop_that_is_labelled_in_every_few_frames(start, volume, tmp_path):
    folder, _, labels = volume
    crop = np.s_[8::16, 128:384, 128:384]
    create(tmp_path / "mask.zarr")[crop] = labels[crop]
    feed = start({"images": folder / "image.zarr", "masks": tmp_path / "mask.zarr"}, PATCH[1:])
    served = list(feed.whole_images("train"))
    assert [each.frame for each in served] == list(range(8, SHAPE[0], 16))
    assert not any(labels[each.frame][box_of(each)][each.mask == 0].any() for each in served)


@pytest.mark.parametrize(
    "crops",
    [
        (np.s_[8, 64:256, 64:224], np.s_[152, 96:256, 64:256]),
        (np.s_[8, :384, :384], np.s_[152, :128, :128]),
    ],
)
def test_crops_of_one_place_are_cut_alike_in_all_frames(start, volume, tmp_path, crops):
    folder, _, labels = volume
    mask = create(tmp_path / "mask.zarr")
    for crop in crops:
        mask[crop] = labels[crop]
    data = {"images": folder / "image.zarr", "masks": tmp_path / "mask.zarr"}
    feed = start(data | {"validation": {"region": 0.2}}, PATCH[1:])
    used, objects = np.zeros((2, *SHAPE[1:]), bool), 0
    for side, split in zip(used, ("train", "validation"), strict=True):
        for each in feed.whole_images(split):
            side[box_of(each)] = True
            objects += (each.mask > 0).sum()
    assert used.any(axis=(1, 2)).all()
    assert not used.all(axis=0).any()
    assert objects == sum((labels[crop] > 0).sum() for crop in crops)


@pytest.mark.parametrize("fill", [0, -1])
def test_a_huge_mask_without_labels_is_left_out(start, volume, tmp_path, capfd, fill):
    _, image, labels = volume
    huge, corner = {"shape": (4000, 8192, 8192), "chunks": (128, 256, 256)}, np.s_[:32, :96, :96]
    for name in "ab":
        create(tmp_path / f"images/{name}.zarr", "u1", **huge)[corner] = image[corner]
        mask = create(tmp_path / f"masks/{name}.zarr", "i4", fill_value=fill, **huge)
    mask[corner] = labels[corner]
    feed = start(at(tmp_path, {"images": "images", "masks": "masks"}), PATCH)
    assert [each.name for each in feed.whole_images("train")] == ["b.zarr"]
    assert "a.zarr is left out" in capfd.readouterr().err


def test_the_error_says_where_a_stray_dot_lies(start, volume, tmp_path):
    folder, _, labels = volume
    mask = create(tmp_path / "mask.zarr")
    mask[REGIONS[0]], mask[200, 400:407, 410:417] = labels[REGIONS[0]], 9
    with pytest.raises(starfeed.DataError, match=r"planes 200 \(from 0\), first at x 410, y 400"):
        start({"images": folder / "image.zarr", "masks": tmp_path / "mask.zarr"}, PATCH)


def test_planes_that_are_labelled_one_by_one(start, volume, tmp_path):
    folder, _, labels = volume
    mask = create(tmp_path / "mask.zarr")
    mask[24], mask[40] = labels[24], labels[40]
    data = {"images": folder / "image.zarr", "masks": tmp_path / "mask.zarr"}
    mask[:, 256:] = 0
    with pytest.raises(starfeed.DataError, match="one plane thick"):
        start(data, PATCH)
    frames = {each.frame for each in start(data, PATCH[1:]).whole_images("train")}
    assert {frame for frame in frames if labels[frame].any()} == {24, 40}


def test_the_noise_around_the_labels_is_background(start, volume, tmp_path):
    _, image, labels = volume
    quiet = create(tmp_path / "quiet.zarr", "u1")
    quiet[...] = image % 150
    quiet[REGIONS[0]] = image[REGIONS[0]]
    create(tmp_path / "mask.zarr")[REGIONS[0]] = labels[REGIONS[0]]
    feed = start(at(tmp_path, {"images": "quiet.zarr", "masks": "mask.zarr"}), PATCH)
    ((served, mask),) = zip(*feed.images("train"), strict=True)
    low, high = np.percentile(quiet[...], [1, 99.8])
    assert served.max() == pytest.approx((209 - low) / (high - low), rel=0.2)
    assert mask.min() == 0
    assert mask.shape == (92, 152, 152)


def test_how_a_mask_is_stored_does_not_matter(start, volume, tmp_path):
    folder = volume[0]
    other = {"chunks": (17, 128, 100), "shards": (68, 256, 200)}
    mask = create(tmp_path / "few.zarr", config={"write_empty_chunks": True}, **other)
    mask[...] = zarr.open_array(folder / "few.zarr")[...]
    feeds = (
        start({"images": folder / "image.zarr", "masks": place / "few.zarr"}, PATCH)
        for place in (folder, tmp_path)
    )
    assert_same_batches(*feeds)


def test_times_channels_classes_and_tiled_pages(start, tmp_path):
    shape, place = (3, 100, 512, 512), np.s_[2, 32:64, 128:224, 256:352]
    labels, image = np.zeros(shape, "u2"), np.zeros((3, 100, 2, 512, 512), "u1")
    labels[place] = balls((32, 96, 96))
    image[2, :, 1, 64:288] = np.random.default_rng(0).integers(0, 99, (100, 224, 512), "u1")
    options = {"tile": (256, 256), "compression": "zstd", "metadata": {"axes": "TZCYX"}}
    tifffile.imwrite(tmp_path / "a.ome.tif", image, **options)
    for name, values in (("mask", labels[place]), ("classes", (labels[place] > 0) * 2)):
        create(tmp_path / f"{name}.zarr", shape=shape, chunks=(2, *CHUNKS))[place] = values
    data = {"images": "a.ome.tif", "masks": "mask.zarr", "classes": "classes.zarr", "channels": [1]}
    feed = start(at(tmp_path, data | AS_IT_IS), PATCH, n_classes=2)
    assert_patches_fit(feed, image[2, :, 1], labels[2])
    assert {source.frame for source in feed.batch(0).sources} == {2}
    assert set(next(iter(feed.whole_images("train", with_classes=True))).classes.values()) == {2}


def test_a_sample_normalises_as_all_pixels_would(start, volume):
    folder, image, _ = volume
    low, high = np.percentile(image[::4], [1, 99.8])
    batch = start(at(folder, DENSE), PATCH).batch(0)
    place = tuple(slice(a, a + n) for a, n in zip(batch.sources[0].origin, PATCH, strict=True))
    assert np.allclose(batch.image[0, ..., 0], (image[place] - low) / (high - low), atol=0.01)


def test_the_sample_does_not_miss_a_compact_specimen(start, tmp_path):
    random, side = np.random.default_rng(0), 1280
    layout = {"shape": (9216, 9216), "chunks": (512, 512), "compressors": None}
    ground = np.tile(random.integers(90, 110, (512, 512), "u1"), (18, 18))
    (image := create(tmp_path / "image.zarr", "u1", **layout))[...] = ground
    labels = balls((16, side, side))[8]
    for y, x in random.integers(0, 9216 - side, (6, 2)):
        place = np.s_[y : y + side, x : x + side]
        image[place] = ground[place] + np.uint8(140) * (labels > 0)
        mask = create(tmp_path / "mask.zarr", overwrite=True, **layout)
        mask[y : y + 256, x : x + 256] = labels[:256, :256]
        feed = start(at(tmp_path, {"images": "image.zarr", "masks": "mask.zarr"}), [64, 64])
        assert feed.images("train")[0][0].max() == pytest.approx(1, abs=0.15)
        image[place] = ground[place]


def test_a_few_regions_are_all_that_is_fetched(start, store, volume):
    data = DENSE | {"masks": "few.zarr"}
    assert_same_batches(start(at(volume[0], data), PATCH), start(at(store.place, data), PATCH))
    assert store.bytes_sent() < volume[1].nbytes * 0.4  # Most of that is the sample.


def fetched_chunks(proxy):
    return {e.path for e in proxy.seen if "image.zarr/c/" in e.path and "Range" not in e.headers}


def test_pixels_are_fetched_when_patches_need_them(start, store, volume):
    folder = volume[0]
    data = DENSE | {"validation": {"region": 0.2}}
    remote, local = (start(at(place, data), PATCH) for place in (store.place, folder))
    assert len(fetched_chunks(store)) < 0.4 * len(list(folder.glob("image.zarr/c/*/*/*")))
    for split in ("train", "validation"):
        assert_same_batches(local, remote, split=split, augment=["rotate", "paste_objects"])


def test_the_cache_keeps_to_its_limit(start, s3, volume, tmp_path):
    _, image, labels = volume
    feed = start(at(s3.place, DENSE | AS_IT_IS), PATCH, cache_limit="4MiB")
    assert_patches_fit(feed, image, labels)
    feed.close()
    sizes = [file.stat().st_size for file in (tmp_path / "cache/starfeed/fetched").iterdir()]
    assert 2 << 20 < sum(sizes) < 5 << 20 < s3.bytes_sent()


def test_the_chunks_of_later_batches_are_fetched_while_the_first_waits(start, s3, volume):
    feed = start(at(s3.place, DENSE), PATCH, threads=1, batch_size=1)
    before, is_open = len(fetched_chunks(s3)), threading.Event()
    s3.fault = lambda exchange, reply: None if is_open.wait(60) else reply
    reader = threading.Thread(target=lambda: list(feed.stream(count=16, prefetch=16)))
    reader.start()
    try:
        eventually(lambda: len(fetched_chunks(s3)) > before + 16)  # One patch meets 16 at most.
    finally:
        is_open.set()
        reader.join()


def test_a_restart_of_the_server_loses_no_batch(start, s3, volume):
    local, remote = (start(at(place, DENSE), PATCH) for place in (volume[0], s3.place))
    s3.server.close()
    (restart := threading.Timer(2, s3.server.start)).start()
    try:
        assert_same_batches(local, remote, count=10)
    finally:
        restart.join()


def test_a_chunk_that_changes_in_mid_run(start, store):
    feed = start(at(store.place, DENSE), PATCH)
    later = {"Last-Modified": "Fri, 01 Jan 2100 00:00:00 GMT", "Etag": '"new"'}
    later["Date"] = "Sat, 02 Jan 2100 00:00:00 GMT"
    store.fault = lambda _, reply: stores.Reply(reply.status, reply.body, reply.headers | later)
    with pytest.raises(starfeed.DataError, match=r"image\.zarr/c/.* changed"):
        list(feed.stream(count=20))


def test_one_404_loses_no_labelled_region(start, web, volume):
    mask = create(volume[0] / "small.zarr")
    for region in (REGIONS[0], np.s_[192:224, 320:384, 320:384]):
        mask[region] = volume[2][region]

    def fault(exchange, reply):
        is_first = web.is_first(exchange)
        return stores.Reply(404) if is_first and "small.zarr/c/6/5/5" in exchange.path else None

    web.fault = fault
    with pytest.raises(starfeed.DataError, match="c/6/5/5 changed"):
        start(at(web.place, DENSE | {"masks": "small.zarr"}), PATCH)


def test_spells_of_404_give_no_empty_pixels(start, web, volume):
    """An error is right too. The threads that fetch ahead meet these at once."""
    _, image, _ = volume
    feed = start(at(web.place, DENSE | AS_IT_IS), PATCH, threads=1)
    refusals = threading.Semaphore(64)

    def fault(exchange, reply):
        is_first = web.is_first(exchange)
        time.sleep(0.02)
        is_refused = is_first and "/c/" in exchange.path and refusals.acquire(blocking=False)
        return stores.Reply(404) if is_refused else None

    web.fault = fault
    compared = 0
    for _ in range(64 + 1):  # Each error takes a refusal.
        with contextlib.suppress(starfeed.DataError):
            for batch in feed.stream(start=compared, count=16 - compared, prefetch=16):
                for source, patch in zip(batch.sources, batch.image, strict=True):
                    place = tuple(map(slice, source.origin, np.add(source.origin, PATCH)))
                    assert np.array_equal(patch.squeeze(), image[place])
                compared += 1
    assert compared == 16
    assert not refusals.acquire(blocking=False)
