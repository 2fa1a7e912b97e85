"""`starfeed.decode.stardist`, beside StarDist's own suppression."""

import numpy as np
import pytest
import stardist
from scipy import ndimage
from stardist.matching import matching

import starfeed
from starfeed.decode import _compiled
from starfeed.decode._faces import faces_of
from support.cells import balls

ANISOTROPY = 2, 1, 1
CUBE = np.ones((8, 8, 8, 4))


def predicted(feed, mask, seed):
    """The targets, with smooth errors as a network makes them."""
    random, targets = np.random.default_rng(seed), feed.targets(mask)

    def error(shape, size):
        field = ndimage.gaussian_filter(random.normal(size=shape), 1.5)
        return field * size / field.std()

    prob = (targets.prob + error(targets.prob.shape, 0.08)).clip(0, None) / 1.5
    dist = (targets.dist + 1) * np.exp(error(targets.dist.shape, 0.15))
    return prob[..., 0].astype("f4"), dist.astype("f4")


def feed_for(shape, grid, **keys):
    keys |= {"anisotropy": ANISOTROPY, "n_rays": 40} if len(shape) == 3 else {}
    return starfeed.local({"synthetic": 1, "patch_size": shape, "grid": grid} | keys)


# At 0.1 many overlaps lie at the threshold, where StarDist's rounding of crossings decides.
@pytest.mark.parametrize(("nms", "least"), [(0.1, 0.97), (0.3, 0.98), (0.5, 0.98)])
@pytest.mark.parametrize("grid", [(1, 1), (2, 2), (1, 2)])
def test_polygons_agree_with_stardists(grid, nms, least):
    with feed_for(shape := (320, 384), grid) as feed:
        prob, dist = predicted(feed, balls(shape, 150, 14), 0)
    keys = {"prob_thresh": 0.3, "nms_thresh": nms}
    points, scores, distances = stardist.non_maximum_suppression(dist, prob, grid, **keys)
    theirs = stardist.polygons_to_label(distances, points, shape, scores)
    ours = starfeed.decode.stardist(prob, dist, grid, **keys)
    assert len(ours) > 100
    assert matching(theirs, ours.labels, thresh=0.9).f1 >= least


@pytest.mark.parametrize("has_faces", [False, True])
def test_polyhedra_agree_with_stardists(has_faces):
    with feed_for(shape := (20, 64, 64), grid := (2, 4, 4)) as feed:
        prob, dist = predicted(feed, balls(shape, 14, 13, ANISOTROPY), 0)
        vertices = feed.stream(count=0).rays
    rays, keys = stardist.Rays_GoldenSpiral(40, ANISOTROPY), {"prob_thresh": 0.2, "nms_thresh": 0.3}
    points, scores, distances = stardist.non_maximum_suppression_3d(dist, prob, rays, grid, **keys)
    theirs = stardist.polyhedron_to_label(distances, points, rays, shape, scores, verbose=False)
    ours = starfeed.decode.stardist(prob, dist, grid, rays=rays if has_faces else vertices, **keys)
    assert len(ours) > 5
    np.testing.assert_array_equal(ours.centres, points)
    np.testing.assert_array_equal(ours.scores, scores)
    assert matching(theirs, ours.labels, thresh=0.999 if has_faces else 0.9).f1 == 1


@pytest.mark.parametrize("count", [4, 7, 32, 96, 255])
@pytest.mark.parametrize("anisotropy", [(1, 1, 1), (7, 1, 1), (1, 2, 3)])
def test_the_faces_enclose_what_stardists_do(count, anisotropy):
    rays = stardist.Rays_GoldenSpiral(count, anisotropy)
    faces = faces_of(tuple(map(tuple, rays.vertices.astype(float))))
    on_ellipsoid = rays.vertices / np.linalg.norm(rays.vertices * anisotropy, axis=1)[:, None]
    ours, theirs = (np.abs(np.linalg.det(on_ellipsoid[f])).sum() for f in (faces, rays.faces))
    assert ours == pytest.approx(theirs, rel=0.01)


@pytest.mark.parametrize(("shape", "grid"), [((160, 192), (2, 2)), ((24, 64, 64), (1, 2, 2))])
def test_a_batchs_own_targets_give_its_labels_and_classes(shape, grid):
    mask = balls(shape, 12, 14, ANISOTROPY[-len(shape) :])
    with feed_for(shape, grid) as feed:
        targets, rays = feed.targets(mask), feed.stream(count=0).rays
    prob_class = np.eye(4)[1 + mask % 3][tuple(slice(None, None, step) for step in grid)]
    found = starfeed.decode.stardist(
        targets.prob, targets.dist, grid, rays=rays, prob_class=prob_class, border=0
    )
    assert matching(mask, found.labels, thresh=0.6).f1 == 1
    at_centres = mask[tuple(found.centres.astype(int).T)]
    np.testing.assert_array_equal(found.classes, 1 + at_centres % 3)
    np.testing.assert_array_equal(found.areas, np.bincount(found.labels.ravel())[1:])


@pytest.mark.parametrize("seed", range(6))
def test_any_distances_give_the_same_on_any_threads_and_in_any_layout(seed):
    random = np.random.default_rng(seed)
    shape = (90, 100) if seed % 2 else (9, 24, 25)
    rays = stardist.Rays_GoldenSpiral(count := int(random.integers(4, 30)))
    dist = random.normal(2, 1.5, (*shape, count)).round(seed // 2)
    dist.flat[random.integers(dist.size, size=3)] = 1e30
    prob, keys = random.random(shape), {"rays": rays, "nms_thresh": random.random()}
    one = starfeed.decode.stardist(prob, dist, threads=1, **keys)
    many = starfeed.decode.stardist(prob, np.asfortranarray(dist), threads=5, **keys)
    np.testing.assert_array_equal(one.labels, many.labels)
    assert one.labels.max() == len(one) > 0
    assert (np.diff(one.scores) <= 0).all()


def test_small_objects_odd_shapes_and_nothing():
    prob, dist = np.zeros((9, 12)), np.ones((9, 12, 32))
    assert starfeed.decode.stardist(prob, dist).outlines == []
    prob[4, [3, 8]], dist[4, 3], dist[4, 8] = (0.9, 0.8), 1.2, 4.5
    found = starfeed.decode.stardist(prob, dist, 2, shape=(17, 23), min_size=6)
    y, x = np.indices((17, 23))
    np.testing.assert_array_equal(found.labels, np.hypot(y - 8, x - 16) < 4.48)
    assert (found.centres.tolist(), repr(found)) == ([[8, 16]], "<Objects: 1 in 17x23 pixels>")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prob": np.full((8, 8), 4.0)}, "the sigmoid"),
        ({"prob": np.full((8, 8), np.nan)}, "from nan"),
        ({"dist": np.full((8, 8, 32), np.nan)}, "dist has NaN"),
        ({"dist": np.ones((32, 8, 8))}, "as the last axis"),
        ({"prob": np.ones((1, 8, 8, 1)), "dist": np.ones((1, 8, 8, 32))}, "their batch axis"),
        ({"prob": CUBE[..., 0], "dist": CUBE, "rays": np.eye(4, 3) + 0.1}, "to all sides"),
        ({"prob": CUBE[..., 0], "dist": CUBE, "rays": np.zeros((4, 3))}, "to all sides"),
        ({"grid": (1, 2, 2)}, "pass 2 numbers"),
        ({"grid": 0}, "grid must be"),
        ({"shape": (9, 9)}, "correct the grid"),
        ({"nms_thresh": 2}, "from 0 to 1"),
        ({"prob_class": np.ones((8, 8))}, "prob_class has the shape"),
        ({"threads": 0}, "threads must be"),
    ],
)
def test_bad_arguments(keys, message):
    with pytest.raises(starfeed.Error, match=message):
        starfeed.decode.stardist(**{"prob": np.ones((8, 8)), "dist": np.ones((8, 8, 32))} | keys)


def test_without_the_library(monkeypatch, tmp_path):
    monkeypatch.setenv("STARFEED_BINARY", str(tmp_path / "bin/starfeed"))
    monkeypatch.setattr(_compiled, "_function", _compiled._function.__wrapped__)
    with pytest.raises(starfeed.Unavailable, match="install Starfeed's wheel"):
        starfeed.decode.stardist(CUBE[0, ..., 0], CUBE[0])
