"""Warps against SciPy. An image whose channels are its coordinates shows where a pixel is from."""

import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

import starfeed
from support.data import (
    RAW,
    UNLIKELY,
    assert_same_objects,
    blobs,
    feed_of,
    folders,
    public,
    write_pairs,
)
from support.oracle import check_against_stardist

SPACING = {2: np.ones(2), 3: np.array([2.5, 1, 1])}


def ramps(start, folder, mask, patch, **keys):
    """The last channel is noise."""
    noise = np.random.default_rng(0).random(mask.shape)
    image = np.stack([*np.indices(mask.shape), noise], axis=-1)
    if mask.ndim == 3:
        keys = {"anisotropy": SPACING[3]} | keys
    return feed_of(start, folder, image, mask, patch, **keys), noise


def far_from_the_border(start, folder, patch, room=2):
    """A function from steps to each pixel's offset from its window's centre."""
    mask = np.zeros([room * size + 21 for size in patch], np.uint8)
    mask[tuple(size // 2 for size in mask.shape)] = 1
    feed, _ = ramps(start, folder, mask, patch, foreground_prob=1)

    def offsets(steps, count):
        batch = feed.batch(0, augment=steps, batch_size=count)
        centres = np.array([source.origin for source in batch.sources]) + np.subtract(patch, 1) / 2
        return batch.image[..., :-1] - centres.reshape(count, *[1] * len(patch), -1)

    return offsets


def turn(degrees):
    """Forwards, in (y, x): counter-clockwise on a screen."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def about(axis, degrees):
    return Rotation.from_rotvec(np.multiply(axis, degrees), degrees=True).as_matrix()


SLANT = np.tan(np.radians(20))
# The steps; and in physical space what they do to a point: the matrix, and then the shift.
FIXED = {
    2: [
        ([{"rotate": {"degrees": 33}}], turn(33), 0),
        ([{"rotate": {"degrees": -100, "axes": "Z"}}], turn(-100), 0),
        ([{"scale": {"factor": 1.7}}], 1.7 * np.eye(2), 0),
        ([{"scale": {"factor": 0.13}}], 0.13 * np.eye(2), 0),
        ([{"scale": {"factor": {"y": 0.6}}}], np.diag([0.6, 1]), 0),
        ([{"scale": {"factor": 1.3, "axes": "X"}}], np.diag([1, 1.3]), 0),
        ([{"shear": {"degrees": 20}}], [[1, 0], [SLANT, 1]], 0),
        ([{"shear": {"degrees": {"y": 20}}}], [[1, SLANT], [0, 1]], 0),
        ([{"translate": {"amount": {"y": 3.25, "x": -150}}}], np.eye(2), [3.25, -150]),
        (
            [
                {"translate": {"amount": 2.2}},
                {"scale": {"factor": {"x": 1.5}}},
                {"rotate": {"degrees": 70}},
            ],
            turn(70) @ np.diag([1, 1.5]),
            turn(70) @ [2.2, 3.3],
        ),
    ],
    3: [
        ([{"rotate": {"degrees": 33}}], about([1, 0, 0], 33), 0),
        ([{"rotate": {"degrees": 80, "axes": "ZY"}}], about([0, 0, 1], 80), 0),
        ([{"rotate": {"degrees": 40, "axes": "Y"}}], about([0, -1, 0], 40), 0),
        ([{"scale": {"factor": 0.73}}], 0.73 * np.eye(3), 0),
        ([{"shear": {"degrees": {"z": 20}}}], [[1, 0, SLANT], [0, 1, 0], [0, 0, 1]], 0),
        ([{"translate": {"amount": 3.1}}], np.eye(3), 3.1),
        ([{"translate": {"amount": {"z": 1.3}}}], np.eye(3), [1.3 * 2.5, 0, 0]),
    ],
}


def taps_of(steps, matrix):
    """Where a pixel is read, from its place: a grid with the variance of its area."""
    offsets = [[0]] * len(matrix)
    for axis, factor in enumerate(np.diag(matrix) if "scale" in steps[0] else ()):
        if factor < 0.7:
            even = np.linspace(-1, 1, int(np.ceil(1 / factor)))
            offsets[axis] = even / even.std() * np.sqrt((factor**-2 - 1) / 12)
    return np.stack(np.meshgrid(*offsets), axis=-1).reshape(-1, len(matrix), *[1] * len(matrix))


@pytest.mark.parametrize("border", ["mirror", "ignore"])
@pytest.mark.parametrize(("shape", "patch"), [((37, 50), (24, 31)), ((11, 20, 25), (7, 12, 18))])
def test_each_warp_is_scipys(start, tmp_path, shape, patch, border):
    ids = np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape)
    feed, noise = ramps(start, tmp_path, ids, patch, border=border)
    spacing, half = SPACING[len(shape)], np.subtract(patch, 1) / 2
    for steps, matrix, shift in FIXED[len(shape)]:
        batch = feed.batch(0, augment=steps, with_labels=True)
        physical = (np.moveaxis(np.indices(patch), 0, -1) - half) * spacing - shift
        offsets = physical @ np.linalg.inv(matrix).T / spacing
        for image, labels, source in zip(batch.image, batch.labels, batch.sources, strict=True):
            places = np.moveaxis(offsets + half + source.origin, -1, 0)
            reads = places + taps_of(steps, matrix)
            values = [ndimage.map_coordinates(noise, at, order=1, mode="mirror") for at in reads]
            expected = np.mean(values, axis=0)
            nearest = ndimage.map_coordinates(ids, places, order=0, mode="mirror")
            if border == "ignore":
                inside = ndimage.map_coordinates(ids, places, order=0, mode="grid-constant") > 0
                expected, nearest = expected * inside, np.where(inside, nearest, -1)
            clear = (np.abs(places % 1 - 0.5) > 1e-3).all(axis=0)
            assert clear.mean() > 0.8
            assert np.abs(image[..., -1] - expected)[clear].max() < 1e-4, steps
            assert_same_objects(labels[clear], nearest[clear], ids)
            within = (
                clear
                & (np.abs(places.T - np.subtract(shape, 1) / 2) < np.divide(shape, 2) - 0.1)
                .all(-1)
                .T
            )
            np.testing.assert_array_equal(labels[within], nearest[within], str(steps))


def test_a_quarter_turn_is_numpys(start, tmp_path):
    feed, noise = ramps(start, tmp_path, blobs((20, 20), 0), [20, 20])
    image = feed.batch(0, augment=[{"rotate": {"degrees": 90}}]).image[0, ..., -1]
    np.testing.assert_allclose(image, np.rot90(noise), atol=1e-6)


@pytest.mark.parametrize("shape", [(61, 47), (1, 30), (13, 30, 26), (1, 9, 9)])
def test_any_composition_keeps_image_labels_and_targets_aligned(start, tmp_path, shape):
    mask = np.maximum(blobs(shape, 3, ignored=True) * 1000, -1)
    feed, noise = ramps(start, tmp_path, mask, [8] * len(shape), batch_size=2, n_rays=12)
    axes = "ZYX"[-len(shape) :]
    steps = ["flip_rot90", "scale", "shear", "translate", {"elastic": {"points": [2, 6]}}]
    steps += [{"flip": {"axes": axes}}, {"rotate": {"axes": axes}}, {"elastic": {"amount": 3}}]
    random = np.random.default_rng(len(shape))
    for seed in range(10):
        recipe = {
            "seed": seed,
            "augment": [steps[i] for i in random.integers(0, len(steps), 5)],
            "patch_size": 2 * random.integers(2, 30 if len(shape) == 2 else 10, len(shape)),
            "grid": 2 ** random.integers(0, 2, len(shape)),
            "border": ["mirror", "ignore"][seed % 2],
        }
        batch = feed.batch(0, with_labels=True, **recipe)
        if recipe["border"] == "ignore":
            assert set(np.unique(batch.labels)) <= set(np.unique(mask)) | {-1}
        for image, labels in zip(batch.image, batch.labels, strict=True):
            shown = image.any(axis=-1)
            assert (labels[~shown] == -1).all()
            places = image[shown][:, :-1].T
            clear = (np.abs(places % 1 - 0.5) > 1e-3).all(axis=0)
            nearest = mask[tuple(places.round().astype(int))]
            assert_same_objects(labels[shown][clear], nearest[clear], mask)
            expected = ndimage.map_coordinates(noise, places, order=1, mode="mirror")
            np.testing.assert_allclose(image[shown][:, -1], expected, atol=1e-4)
        check_against_stardist(feed, **recipe)


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        ("dsb2018_fluo/train", {"patch_size": [256, 256], "grid": [2, 2]}),
        ("gonuclear_3d", {"patch_size": [24, 64, 64], "grid": [1, 2, 2], "anisotropy": [2, 1, 1]}),
    ],
)
def test_warped_real_data(start, name, recipe):
    steps = ["flip_rot90", "rotate", "scale", "elastic"]
    feed = start(folders(public(name)), **recipe, augment=steps, batch_size=2)
    assert check_against_stardist(feed, 2) > 10


def test_flips_before_and_after_a_warp_move_its_pixels(start, tmp_path):
    offsets = far_from_the_border(start, tmp_path, (4, 4))
    shear = {"shear": {"degrees": 20}}
    plain = offsets([shear], 1)[0]
    turns = [np.rot90(each, k) for each in (plain, plain[::-1]) for k in range(4)]
    seen = [
        [np.allclose(a, b, atol=1e-4) for b in turns] for a in offsets([shear, "flip_rot90"], 99)
    ]
    assert (np.sum(seen, axis=1) == 1).all()
    assert np.any(seen, axis=0).all()

    signs = offsets(["flip", shear], 99) / plain
    np.testing.assert_allclose(
        signs, np.broadcast_to(signs[:, :1, :1].round(), signs.shape), atol=1e-3
    )
    _, counts = np.unique(signs[:, 0, 0].round(), axis=0, return_counts=True)
    assert len(counts) == 4
    assert stats.chisquare(counts).pvalue > UNLIKELY


def test_flip_keeps_to_its_axes_and_moves_pixels_exactly(start, tmp_path):
    offsets = far_from_the_border(start, tmp_path, (2, 2, 2))
    corners = offsets([{"flip": {"axes": "ZX"}}], 99)[:, 0, 0, 0]
    assert {tuple(c) for c in corners} == {(z, -0.5, x) for z in (-0.5, 0.5) for x in (-0.5, 0.5)}


@pytest.mark.parametrize("patch", [(31, 46), (13, 16, 19)])
def test_elastic_is_a_natural_spline_through_points_in_a_ball(start, tmp_path, patch):
    offsets = far_from_the_border(start, tmp_path, patch)
    spacing = SPACING[len(patch)]
    moves = offsets([{"elastic": {"points": 4, "amount": 2}}], 30) - offsets([], 1)
    knots = [np.linspace(0, size - 1, 4).astype(int) for size in patch]
    expected = points = moves[np.ix_(range(30), *knots)]
    for axis, size in enumerate(patch):
        expected = CubicSpline(knots[axis], expected, axis + 1, "natural")(np.arange(size))
    np.testing.assert_allclose(moves, expected, atol=1e-3)

    vectors = (points * spacing).reshape(-1, len(patch)) / 2
    lengths = np.linalg.norm(vectors, axis=-1)
    assert lengths.max() < 1.001
    assert stats.kstest(lengths ** len(patch), "uniform").pvalue > UNLIKELY
    np.testing.assert_allclose(np.cov(vectors.T), np.eye(len(patch)) / (len(patch) + 2), atol=0.04)

    for step in ({"axes": "Y"}, {"amount": {"y": 2}}):
        moves = offsets([{"elastic": {"amount": 2} | step}], 2) - offsets([], 1)
        largest = np.abs(moves).reshape(-1, len(patch)).max(axis=0)
        assert (largest > 1e-4).tolist() == [axis == len(patch) - 2 for axis in range(len(patch))]


def areas(offsets):
    """What each pixel covers of the source. It is negative where the patch folds."""
    axes = range(1, offsets.ndim - 1)
    inner = (slice(None), *(slice(offsets.shape[axis] - 1) for axis in axes))
    return np.linalg.det(np.stack([np.diff(offsets, axis=axis)[inner] for axis in axes], -1))


@pytest.mark.parametrize("patch", [(8, 9), (64, 64), (20, 130), (4, 30, 30), (16, 32, 32)])
def test_elastic_never_folds_and_its_defaults_are_mild(start, tmp_path, patch):
    offsets = far_from_the_border(start, tmp_path, patch, room=4)
    count = 100 if len(patch) == 2 else 12
    usual = areas(offsets(["elastic"], count))
    assert 0.2 < usual.min() < 0.8
    assert 1.2 < usual.max() < 3
    for steps in (
        [{"elastic": {"amount": 10}}],
        [{"elastic": {"amount": 4, "points": [3, 12]}}, "elastic", {"scale": {"factor": 2}}],
    ):
        assert areas(offsets(steps, count)).min() > 0, steps


def test_the_recipe_has_the_amount_that_elastic_takes_for_a_patch(feed):
    def amount(patch):
        with feed.stream(augment=["elastic"], patch_size=patch) as stream:
            return stream.recipe["augment"][0]["elastic"]["amount"]

    assert amount([256, 256]) == 10
    assert amount([64, 256]) == {"y": 2.62, "x": 10}


def test_the_parameters_are_uniform(start, tmp_path):
    offsets = far_from_the_border(start, tmp_path, (3, 3))

    def inverses(step):
        moved = offsets([step], 1000)
        return np.stack([moved[:, 2, 1] - moved[:, 1, 1], moved[:, 1, 2] - moved[:, 1, 1]], axis=-1)

    rotated = inverses({"rotate": {"degrees": [-30, 90]}})
    scaled = 1 / inverses({"scale": {"factor": [0.5, 2]}})[:, [0, 1], [0, 1]]
    each = 1 / inverses({"scale": {"factor": {"y": [0.5, 1], "x": [1, 3]}}})[:, [0, 1], [0, 1]]
    shifts = offsets([{"translate": {"amount": [-2, 4]}}], 1000)[:, 1, 1]
    for values, low, high in [
        (np.degrees(np.arctan2(rotated[:, 0, 1], rotated[:, 0, 0])), -30, 90),
        (scaled[:, 0], 0.5, 2),
        (each[:, 0], 0.5, 1),
        (each[:, 1], 1, 3),
        (-np.degrees(np.arctan(inverses("shear")[:, 1, 0])), -10, 10),
        (-shifts[:, 1], -2, 4),
    ]:
        assert stats.kstest(values, stats.uniform(low, high - low).cdf).pvalue > UNLIKELY
    np.testing.assert_allclose(scaled[:, 0], scaled[:, 1], rtol=1e-4)
    assert min(stats.pearsonr(*pairs.T).pvalue for pairs in (each, shifts)) > UNLIKELY


def test_a_free_rotation_is_rigid_in_physical_space_about_any_axis(start, tmp_path):
    offsets = far_from_the_border(start, tmp_path, (3, 3, 3))
    moved = offsets([{"rotate": {"degrees": 50, "axes": "ZYX"}}], 500) * SPACING[3]
    steps = [moved[:, 2, 1, 1], moved[:, 1, 2, 1], moved[:, 1, 1, 2]]
    matrices = np.stack(steps, axis=-1) / SPACING[3]
    np.testing.assert_allclose(matrices @ matrices.mT, [np.eye(3)] * 500, atol=1e-4)
    vectors = Rotation.from_matrix(matrices).as_rotvec(degrees=True) / 50
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=-1), 1, atol=1e-4)
    for part in vectors.T:
        assert stats.kstest(part, stats.uniform(-1, 2).cdf).pvalue > UNLIKELY


def test_positions_stay_precise_far_into_a_long_image(start, tmp_path):
    image = (np.arange(3_000_000) % 2).astype(np.uint8)[None].repeat(2, axis=0)
    mask = np.zeros_like(image)
    mask[0, -1000] = 1
    feed = start(write_pairs(tmp_path, [mask], [image]) | RAW, [2, 8], foreground_prob=1)
    values = feed.batch(0, augment=[{"translate": {"amount": {"x": 0.01}}}]).image
    np.testing.assert_allclose(np.minimum(values, 1 - values), 0.01, atol=1e-5)


def test_measured_anisotropy_keeps_pixels_square(start, tmp_path):
    mask = np.zeros((8, 40, 40), np.uint8)
    mask[1:7, 12:28, 8:32] = 1
    feed = start(write_pairs(tmp_path, [mask]), mask.shape, anisotropy="auto", n_rays=4)
    batch = feed.batch(0, with_labels=True, augment=[{"rotate": {"degrees": 90}}])
    np.testing.assert_array_equal(batch.labels[0], np.rot90(mask, axes=(1, 2)))


def test_a_plane_named_backwards_is_refused(feed):
    with pytest.raises(starfeed.ConfigError, match="write YX, and negate the angle"):
        feed.batch(0, augment=[{"rotate": {"degrees": 30, "axes": "XY"}}])


@pytest.mark.parametrize("patch", [(40, 40), (10, 12, 12)])
@pytest.mark.parametrize("factor", [0.3, 0.5, 0.65])
def test_shrinking_does_not_alias_and_moves_nothing(start, tmp_path, patch, factor):
    shape = [5 * size for size in patch]
    places, mask = np.indices(shape), blobs(shape, 0, 30)
    noise = np.random.default_rng(0).normal(size=shape)
    image = np.stack([places.sum(axis=0) % 2, noise, *places], axis=-1)
    feed = feed_of(start, tmp_path, image, mask, patch, batch_size=8, border="ignore")
    batch = feed.batch(0, augment=["rotate", {"scale": {"factor": factor}}], with_labels=True)
    positions = batch.image[..., 2:]
    inside = ((positions > 4) & (positions < np.subtract(shape, 5))).all(axis=-1)
    board, noise = batch.image[inside][:, :2].T
    assert board.std() < (0.03 if factor == 0.3 else 0.1)
    if factor == 0.3:
        assert 1 / 1.5 < noise.var() / factor ** len(patch) < 1.5
    is_clear = inside & (np.abs(positions % 1 - 0.5) > 0.01).all(axis=-1)
    nearest = tuple(positions[is_clear].round().astype(int).T)
    np.testing.assert_array_equal(batch.labels[is_clear], mask[nearest])
