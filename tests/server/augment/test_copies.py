"""Each copy of an object that a patch shows is an object of its own. No oracle sees the labels."""

import numpy as np
import pytest
from scipy import ndimage

from support.data import RAW, batch_bytes, feed_of, folders, public, write_pairs

TARGETS = ["stardist", "cellpose", "hover", "unet"]


def spaced_boxes(shape, random):
    """Up to 5 pixels a side, and at least 3 from each other and from their reflections."""
    mask = np.zeros(shape, np.int64)
    for number, cell in enumerate(np.ndindex(*((size - 1) // 8 for size in shape))):
        sides = random.integers(4, 6, len(shape))
        where = tuple(slice(8 * c + 2, 8 * c + 2 + s) for c, s in zip(cell, sides, strict=True))
        mask[where] = 10 * (number + 1)
    return mask


def with_classes(start, folder, mask, patch, **keys):
    """An object's brightness, also a little around it, is its class."""
    classes = np.where(mask > 0, 1 + mask // 10 % 3, 0).astype(np.uint8)
    data = write_pairs(folder, [mask], [ndimage.grey_dilation(classes, 3).astype("f4")])
    data |= {"normalize": "none", "classes": write_pairs(folder / "c", [classes])["masks"]}
    return start(data, patch, n_rays=4, n_classes=3, **keys)


def inner_pieces(labels):
    """Those of the foreground that the patch's edge does not cut."""
    pieces, _ = ndimage.label(labels > 0, np.ones([3] * labels.ndim))
    for number, box in enumerate(ndimage.find_objects(pieces), 1):
        if all(s.start > 0 and s.stop < size for s, size in zip(box, labels.shape, strict=True)):
            yield pieces == number


@pytest.mark.parametrize(
    ("shape", "patch"), [((17, 26), (40, 48)), ((60, 50), (48, 40)), ((9, 17, 10), (20, 24, 22))]
)
def test_each_copy_has_its_own_id_class_and_targets(start, tmp_path, shape, patch):
    random = np.random.default_rng(len(shape))
    axes = "ZYX"[-len(shape) :]
    feed = with_classes(start, tmp_path, spaced_boxes(shape, random), patch, batch_size=2)
    steps = [{"flip_rot90": {"axes": axes}}, {"rotate": {"axes": axes}}, "shear", "elastic"]
    steps += [{"scale": {"factor": [1, 1.2]}}, {"translate": {"amount": [-90, 90]}}]
    pieces = 0
    for seed in range(10):
        batch = feed.batch(
            seed,
            augment=[steps[i] for i in sorted(random.choice(len(steps), seed % 4, replace=False))],
            targets=[name for name in TARGETS if name != "hover" or len(shape) == 2],
            with_labels=True,
        )
        for i, labels in enumerate(batch.labels):
            classes = batch.image[i, labels > 0, 0].round()
            np.testing.assert_array_equal(batch.class_map[i, labels > 0], classes)
            np.testing.assert_array_equal(batch.prob_class[i, labels > 0].argmax(-1), classes)
            for piece in inner_pieces(labels):
                pieces += 1
                np.testing.assert_array_equal(labels == labels[piece][0], piece)
                assert batch.prob[i, piece].max() == 1
                places = np.argwhere(piece)
                inwards = ((places.mean(axis=0) - places) * batch.flows[i, piece]).sum(axis=-1)
                assert (inwards > 0).mean() > 0.8
                if len(shape) == 2:
                    assert (batch.hv[i, piece].min(axis=0) == -1).all()
                    assert (batch.hv[i, piece].max(axis=0) == 1).all()
    assert pieces > 40


@pytest.mark.parametrize("steps", [[], [{"translate": {"amount": 0.1}}]])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_reflection_joins_its_object_unless_they_have_a_neck(start, tmp_path, dimensions, steps):
    side = 15
    places = np.moveaxis(np.indices([side] * dimensions), 0, -1)
    cases = [(axis, end, depth) for axis in range(dimensions) for end in (0, 1) for depth in (1, 4)]
    masks = []
    for axis, end, depth in cases:
        centre = np.full(dimensions, side // 2)
        centre[axis] = side - 1 - depth if end else depth
        masks.append((np.linalg.norm(places - centre, axis=-1) < 5).astype(np.uint8))
    data = write_pairs(tmp_path, masks) | RAW
    feed = start(data, [4 * side] * dimensions, targets=[], batch_size=len(cases), augment=steps)
    batch = feed.batch(0)
    for labels, source in zip(batch.labels, batch.sources, strict=True):
        number = int(source.name.removesuffix(".tif"))
        counts = [len(np.unique(labels[piece])) for piece in inner_pieces(labels)]
        assert set(counts) == {1 if cases[number][2] == 1 else 2}
        assert all(
            ndimage.label(labels == each, np.ones([3] * dimensions))[1] == 1
            for each in np.unique(labels[labels > 0])
        )
        image = tuple(slice(-first, side - first) for first in source.origin)
        np.testing.assert_array_equal(labels[image], masks[number])


def test_an_object_in_a_corner_or_across_the_image_is_one_with_its_reflections(start, tmp_path):
    mask = np.zeros((12, 12), np.uint8)
    mask[:3, :3], mask[6:8] = 1, 2
    feed = start(write_pairs(tmp_path, [mask]) | RAW, [50, 50], targets=[], batch_size=8)
    for labels in feed.batch(0).labels:
        pieces, count = ndimage.label(labels > 0)
        assert len(np.unique(labels)) - 1 == count == len(np.unique(labels * 1000 + pieces)) - 1


@pytest.mark.parametrize("highest", [20, 2**63 - 1])
def test_copies_and_pasted_objects_keep_their_classes_through_an_augmenter(
    start, tmp_path, highest
):
    mask = np.zeros((20, 24), np.int64)
    mask[2:6, 2:6], mask[12:17, 3:7] = 10, highest
    steps = [{"paste_objects": {"count": 2}}, {"rotate": {"p": 0.5}}]
    feed = with_classes(start, tmp_path, mask, [56, 56], targets=TARGETS, augment=steps)
    plain = feed.batch(0, with_labels=True)
    assert plain.labels.min() == 0
    for labels in plain.labels:
        ids = np.unique(labels[labels > 0])
        assert len(ids) > 12
        assert all(np.ptp(np.argwhere(labels == each), axis=0).max() < 8 for each in ids)
    with feed.stream(augmenter=lambda x, y: (x[::-1], y[::-1]), with_labels=True) as stream:
        flipped = next(stream)
    for name in ("labels", "class_map", "prob_class", "prob"):
        np.testing.assert_array_equal(flipped.arrays[name][:, ::-1], plain.arrays[name], name)


def test_the_cache_gives_the_same_copies_and_holes(start, tmp_path):
    mask = spaced_boxes((700, 800), np.random.default_rng(0))[3:-10, 4:-10].astype(np.uint16)
    mask[1::8, ::8] = 0
    data = write_pairs(tmp_path, [mask])
    keys = {"n_rays": 4, "targets": ["stardist", "hover"], "batch_size": 8}
    keys["augment"] = [{"translate": {"amount": [-900, 900]}}, {"rotate": {"p": 0.5}}]
    cached = start(data, [64, 64], memory_limit="2MiB", cache_dir=tmp_path / "cache", **keys)
    batch = start(data, [64, 64], **keys).batch(0, with_labels=True)
    assert batch.labels.max() > mask.max()
    assert batch_bytes(cached.batch(0, with_labels=True)) == batch_bytes(batch)
    assert any((tmp_path / "cache/data").iterdir())


def test_more_copies_than_pixels_are_ignored(start, tmp_path):
    mask = np.pad(np.ones((1, 1), np.uint8), 1)
    steps = [{"scale": {"factor": 0.051}}] * 2
    feed = feed_of(start, tmp_path, mask[..., None], mask, [32, 32], augment=steps)
    labels = feed.batch(0, with_labels=True).labels
    assert (labels == -1).any()
    assert (labels > 0).sum(axis=(1, 2)).max() <= 1


def test_real_nuclei_have_whole_maps_under_the_preset(start):
    data = folders(public("dsb2018_fluo/train"))
    feed = start(data, [256, 256], augment="fluorescence", targets=["hover"], batch_size=32)
    batch = feed.batch(0, with_labels=True)
    for labels, hv in zip(batch.labels, batch.hv, strict=True):
        for piece in inner_pieces(labels):
            if piece.sum() > 30:
                assert (np.ptp(hv[piece], axis=0) == 2).all()
