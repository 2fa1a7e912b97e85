"""`load_model("base").predict`, its search for the objects' size, and its tiles."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from scipy import ndimage

import starfeed
from starfeed._inference import tiles
from starfeed._inference.flips import FLIPS, flipped_arrays, flipped_image
from starfeed._inference.frames import frame_of
from starfeed._inference.model import BASE
from starfeed._inference.pieces import Segmentation, piece_of, pixels_by_label, resized
from starfeed._preparation.resampling import resample, resample_box
from support.data import blobs, folders, public
from support.nuclei import f1, nuclei
from support.processes import output_of


@pytest.fixture(scope="module")
def model():
    return starfeed.load_model("base")


@pytest.fixture(scope="module")
def pair():
    return nuclei((150, 203))[0]


def test_it_is_small_and_needs_no_pytorch():
    assert sum(file.stat().st_size for file in BASE.rglob("*.*")) < 5e6
    script = """
        sys.modules |= dict.fromkeys(["torch", "onnx", "safetensors", "scipy"])
        print(len(starfeed.load_model().predict([[0.0] * 40] * 30)))
    """
    assert output_of(script) == "0\n"


def test_its_objects_describe_its_labels(model, pair):
    objects = model.predict(pair[0])
    assert f1(pair[1], objects.labels) > 0.85
    ids = np.arange(len(objects)) + 1
    assert np.array_equal(objects.areas, np.bincount(objects.labels.ravel())[1:])
    centres = ndimage.center_of_mass(objects.labels > 0, objects.labels, ids)
    np.testing.assert_allclose(objects.centres, centres)
    assert objects.classes is None


@pytest.mark.parametrize("factor", [0.5, 3, 8])
def test_it_finds_the_size_or_takes_it(model, pair, factor):
    image, mask = ndimage.zoom(pair[0], factor, order=1), ndimage.zoom(pair[1], factor, order=0)
    assert f1(mask, model.predict(image).labels) > 0.75
    assert f1(mask, model.predict(image, diameter=20 * factor).labels) > 0.75


@pytest.mark.parametrize("pixel_size", [None, (3, 1, 1)])
def test_a_volume_with_thick_planes(model, pixel_size):
    ((image, mask),) = nuclei((20, 72, 72), anisotropy=[3, 1, 1])
    assert f1(mask, model.predict(image, pixel_size=pixel_size).labels) > 0.7


def test_every_form_of_an_image_gives_the_same_objects(model, pair, tmp_path):
    image = pair[0]
    expected, rgb = model.predict(image).labels, np.stack([image] * 3, -1)
    tifffile.imwrite(tmp_path / "a.tif", np.stack([image // 7, image]), photometric="minisblack")
    imagecodecs.imwrite(tmp_path / "a.png", rgb)
    np.save(tmp_path / "a.npy", image.astype("f8"))
    opaque = np.dstack([rgb, np.full_like(image, 65535)])
    for form in (rgb, opaque, image[..., None], tmp_path / "a.png", str(tmp_path / "a.npy")):
        assert np.array_equal(model.predict(form).labels, expected)
    assert np.array_equal(model.predict(np.moveaxis(rgb, -1, 0), "CYX").labels, expected)
    with pytest.raises(starfeed.DataError, match=r"a\.tif has 2 channel.*data\.channels"):
        model.predict(tmp_path / "a.tif")
    with pytest.raises(starfeed.DataError, match="several images"):
        model.predict(tmp_path / "a.tif", "TYX")


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (17, 5), (2, 9, 9)])
def test_tiny_images(model, shape):
    assert model.predict(np.random.default_rng(0).random(shape)).labels.shape == shape


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"diameter": 0}, "diameter"), ({"tile": 3}, "tile"), ({"pixel_size": -1}, "pixel_size")],
)
def test_wrong_arguments(model, pair, keys, words):
    with pytest.raises(starfeed.ConfigError, match=words):
        model.predict(pair[0], **keys)


@pytest.mark.parametrize(
    ("shape", "diameter", "tile"),
    [((700, 530), 20, 180), ((900, 300), 50, 100), ((150, 40, 48), 16, 40)],
)
def test_tiles_give_the_same_objects(model, shape, diameter, tile):
    ((image, _),) = nuclei(shape, diameter=diameter)
    whole = model.predict(image)
    assert len(whole) > 10
    assert np.array_equal(model.predict(image, tile=tile).labels, whole.labels)


def test_an_object_that_is_longer_than_the_margin_stays_whole():
    image = np.zeros((40, 3000, 1), "f4")
    image[10:14, 700:2100] = image[20:30, 5:15] = 1

    def find(tile):
        return [piece_of(at) for _, at in pixels_by_label(ndimage.label(tile[..., 0])[0])]

    found = Segmentation((40, 3000), list(tiles.segment(frame_of(image), (1, 1), find, 200)), False)
    assert np.array_equal(found.labels(), ndimage.label(image[..., 0])[0])


@pytest.mark.parametrize("seed", range(8))
def test_a_box_is_resampled_as_the_whole_is_and_resized_objects_never_overlap(seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(8, 30, 2 + seed % 2))
    values = random.random((*shape, 2), "f4")
    whole = resample(values, random.uniform(0.3, 3, len(shape)))
    new = whole.shape[:-1]
    box = tuple(
        slice(start := int(random.integers(side)), max(start + 1, side - 2)) for side in new
    )
    assert np.array_equal(resample_box(values.__getitem__, shape, new, box), whole[box])
    pieces = [resized(piece_of(at), shape, new) for _, at in pixels_by_label(blobs(shape, seed))]
    pieces = [each for each in pieces if each]
    assert np.count_nonzero(Segmentation(new, pieces, False).labels()) == sum(
        p.size for p in pieces
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least"),
    [("dsb2018_fluo/train", 0.88), ("monuseg_he/train", 0.65), ("gonuclear_3d", 0.75)],
)
def test_on_real_images(model, start, name, least):
    feed = start(folders(public(name)), [32] * (3 if "3d" in name else 2))
    assert starfeed.evaluate(model, feed, "train").f1 > least


@pytest.mark.parametrize("axes", FLIPS)
def test_the_targets_of_a_flipped_image_flip_back(feed, axes):
    """So the mean over the flips blurs nothing."""
    labels = np.pad(next(iter(nuclei((56, 72), 1)))[1], 4)

    def arrays_of(labels):
        found = feed.targets(labels, targets=["stardist", "cellpose"], grid=[2, 2], n_rays=32)
        return {name: getattr(found, name) for name in ("prob", "dist", "flows", "foreground")}

    back = flipped_arrays(arrays_of(flipped_image(labels, axes)), axes)
    for name, values in arrays_of(labels).items():
        # A ray can end exactly between two pixels, and a cell's centre can lie there.
        assert np.abs(back[name] - values)[values != 0].mean() < 0.05, name


@pytest.mark.parametrize("turns", range(4))
def test_objects_that_an_edge_cuts_reach_that_edge(model, turns):
    image, mask = nuclei((192, 192), cover=[0.3, 0.4])[0]
    labels = np.rot90(model.predict(np.rot90(image, turns)).labels, -turns)
    edges = [(each[0], each[-1], each[:, 0], each[:, -1]) for each in (mask, labels)]
    for true, found in zip(*edges, strict=True):
        assert np.mean(found[true > 0] > 0) > 0.7
