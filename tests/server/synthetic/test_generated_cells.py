"""Generated samples are what their keys say, and are served like any others."""

import json

import imagecodecs
import numpy as np
import pytest
from scipy import ndimage

import starfeed
from support.data import blobs, write_pairs
from support.oracle import check_against_stardist
from support.processes import serving, starfeed_command

LOOKS = ["fluorescence", "histology", "phase_contrast", "bright_field", "membranes"]
FLAT = {"patch_size": [96, 112], "synthetic": {"channels": 3}, "grid": [2, 2], "n_rays": 8}
VOLUME = {"patch_size": [20, 48, 40], "synthetic": 1, "anisotropy": [2, 1, 1], "n_rays": 8}


@pytest.fixture(scope="module")
def flat():
    with starfeed.local(FLAT, limits={"batch_size": 512}) as feed:
        yield feed


@pytest.fixture(scope="module")
def volume():
    with starfeed.local(VOLUME) as feed:
        yield feed


def samples(feed, count, size=None, **cells):
    sized = {"patch_size": size, "grid": None} if size else {}
    return feed.batch(0, batch_size=count, targets=[], synthetic=cells or 1, **sized)


def whole_objects(labels):
    """The coordinates of each object that the patch's edge does not cut."""
    for patch in labels:
        for label, box in enumerate(ndimage.find_objects(patch), 1):
            if box and all(0 < s.start < s.stop < n for s, n in zip(box, patch.shape, strict=True)):
                yield np.argwhere(patch[box] == label)


def assert_same(one, other):
    assert one.sources == other.sources
    for name, array in one.arrays.items():
        np.testing.assert_array_equal(array, other.arrays[name], name)


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("kind", ["flat", "volume"])
def test_each_look_has_cells_on_the_scale_of_normalised_images(request, kind, look):
    batch = samples(request.getfixturevalue(kind), 16, looks=[look])
    assert {(source.name, source.dataset) for source in batch.sources} == {(look, "synthetic")}
    assert batch.labels.min() == 0
    assert np.mean([labels.any() for labels in batch.labels]) > 0.8
    ends = np.median(np.percentile(batch.image.reshape(16, -1), [1, 99.8], axis=1), axis=1)
    np.testing.assert_allclose(ends, [0, 1], atol=0.3)
    assert np.abs(batch.image).max() < 20


def test_the_looks_differ_as_they_do_in_a_microscope(flat):
    def median_contrast(look, region):
        batch = samples(flat, 32, looks=[look], diameter=24, cover=0.3)
        pairs = [(x.mean(-1), y) for x, y in zip(batch.image, batch.labels, strict=True) if y.any()]
        far = [ndimage.distance_transform_edt(y == 0) > 6 for _, y in pairs]
        sides = zip(pairs, far, strict=True)
        return np.median([x[region(y)].mean() - x[away].mean() for (x, y), away in sides])

    def inside(labels):
        return ndimage.binary_erosion(labels > 0, iterations=4)

    def beside(labels):
        return ndimage.binary_dilation(labels > 0, iterations=1) & (labels == 0)

    assert median_contrast("fluorescence", inside) > 0.2
    assert median_contrast("histology", inside) < -0.2
    assert median_contrast("phase_contrast", inside) < -0.02
    assert median_contrast("phase_contrast", beside) > 0.02  # The halo.
    walls = median_contrast("membranes", lambda labels: (labels > 0) & ~inside(labels))
    assert walls > median_contrast("membranes", inside)


def test_without_keys_all_looks_come_and_some_patches_are_empty(flat):
    batch = samples(flat, 256)
    assert {source.name for source in batch.sources} == set(LOOKS)
    assert 2 <= sum(not labels.any() for labels in batch.labels) < 26
    pieces = [
        ndimage.label(y == i, np.ones((3, 3)))[1]
        for y in batch.labels[:64]
        for i in np.unique(y)[1:]
    ]
    assert np.mean(np.equal(pieces, 1)) > 0.9


@pytest.mark.parametrize("diameter", [8, 20, 40])
def test_diameter(flat, diameter):
    labels = samples(
        flat, 12, [256, 256], looks=["fluorescence"], diameter=diameter, cover=0.2
    ).labels
    area = np.median([len(each) for each in whole_objects(labels)])
    assert np.sqrt(4 * area / np.pi) == pytest.approx(diameter, rel=0.12)


def test_balls_are_round_in_space_and_not_in_voxels(volume):
    labels = samples(
        volume, 16, [32, 64, 64], looks=["fluorescence"], diameter=16, cover=0.1
    ).labels
    objects = list(whole_objects(labels))
    spread = np.median([each.std(axis=0) for each in objects], axis=0)
    np.testing.assert_allclose(spread / spread[2], [0.5, 1, 1], rtol=0.15)
    size = 2 * np.median([len(each) for each in objects])
    assert np.cbrt(6 * size / np.pi) == pytest.approx(16, rel=0.12)


@pytest.mark.parametrize("elongation", [1, 2, 5])
def test_elongation(flat, elongation):
    keys = {"looks": ["histology"], "diameter": 16, "cover": 0.1, "elongation": elongation}
    objects = whole_objects(samples(flat, 12, [256, 256], **keys).labels)
    ratios = [
        np.divide(*np.linalg.eigvalsh(np.cov(each.T))[::-1]) for each in objects if len(each) > 20
    ]
    assert np.sqrt(np.median(ratios)) == pytest.approx(elongation, rel=0.2)


@pytest.mark.parametrize("cover", [0, 0.05, 0.3, 0.6, 0.95])
def test_cover(flat, cover):
    labels = samples(flat, 12, [256, 256], looks=["fluorescence"], diameter=18, cover=cover).labels
    assert np.median((labels > 0).mean(axis=(1, 2))) == pytest.approx(cover, rel=0.15)


def test_the_channels_follow_colour_black_and_white(flat):
    keys = {"looks": ["fluorescence"], "diameter": 16, "cover": 0.3, "colour": [0, 0, 1]}
    batch = samples(flat, 16, black=[0, 100, -5], white=[1, 300, 5], **keys)
    ends = np.median(np.percentile(batch.image, [1, 99.8], axis=(1, 2)), axis=1)
    np.testing.assert_allclose((ends - [0, 100, -5]) / [1, 200, 10], [[0] * 3, [1] * 3], atol=0.2)
    fits = [
        np.corrcoef(batch.image[..., c].ravel(), batch.labels.ravel() > 0)[0, 1] for c in range(3)
    ]
    assert fits[2] > 0.6 > max(fits[:2])


@pytest.mark.parametrize("kind", ["flat", "volume"])
def test_the_targets_are_stardists(request, kind):
    assert check_against_stardist(request.getfixturevalue(kind), batch_size=2) > 3


def test_a_sample_depends_on_the_recipe_and_its_number_alone(flat):
    targets = {"targets": ["stardist", "cellpose", "hover", "unet"], "with_labels": True}
    batch = flat.batch(5, transport="shm", **targets)
    with starfeed.local(FLAT, threads=1) as other:
        assert_same(batch, other.batch(5, transport="grpc", **targets))
    np.testing.assert_array_equal(flat.batch(21, batch_size=1).image[0], batch.image[1])
    np.testing.assert_array_equal(batch.foreground[..., 0], batch.labels > 0)
    assert not np.array_equal(flat.batch(5, seed=1).image, batch.image)


def test_a_fleet_and_a_resumed_stream_give_the_same(flat, tmp_path):
    (config := tmp_path / "config.yaml").write_text(json.dumps(FLAT))
    with (
        serving(config) as one,
        serving(config) as other,
        starfeed.connect([one.address, other.address]) as fleet,
    ):
        with flat.stream() as stream:
            next(stream)
            state = stream.state()
        resumed = fleet.stream(count=6, resume=state)
        for index, batch in enumerate(resumed, 1):
            assert_same(batch, flat.batch(index))
        assert index > 4


def test_the_intensity_steps_apply_and_the_others_do_not(flat):
    plain = flat.batch(0, with_labels=True)
    steps = ["rotate", "paste_objects", {"intensity": {"scale": 2, "shift": 1}}]
    changed = flat.batch(0, with_labels=True, augment=steps)
    np.testing.assert_array_equal(changed.image, 2 * plain.image + 1)
    np.testing.assert_array_equal(changed.labels, plain.labels)


def test_an_augmenter(flat):
    plain = flat.batch(3, with_labels=True)
    flipped = flat.batch(3, with_labels=True, augmenter=lambda x, y: (x[::-1], y[::-1]))
    np.testing.assert_array_equal(flipped.image, plain.image[:, ::-1])
    np.testing.assert_array_equal(flipped.dist, flat.targets(plain.labels[:, ::-1]).dist)
    assert flipped.sources == plain.sources


def test_without_data_a_fixed_set_validates(flat):
    assert flat.image_counts == {"train": 0, "validation": 32, "test": 0}
    images, masks = flat.images("validation")
    served = [x for batch in flat.stream(split="validation", seed=9) for x in batch.image]
    assert {x.tobytes() for x in served} == {x.tobytes() for x in images}
    assert not {x.tobytes() for x in samples(flat, 32).image} & {x.tobytes() for x in images}
    assert flat.batch(0, split="validation").sources[0].dataset == "synthetic"
    known = {image.tobytes(): mask for image, mask in zip(images, masks, strict=True)}
    assert starfeed.evaluate(lambda image: known[image.tobytes()], flat).f1 == 1


def test_a_share_replaces_that_many_training_samples_and_no_other(feed):
    plain, mixed = (feed.batch(0, batch_size=200, synthetic=share) for share in (0, 0.3))
    is_real = np.array([source.dataset != "synthetic" for source in mixed.sources])
    assert is_real.mean() == pytest.approx(0.7, abs=0.1)
    np.testing.assert_array_equal(mixed.image[is_real], plain.image[is_real])
    assert_same(*(feed.batch(0, split="validation", synthetic=share) for share in (0, 1)))
    assert "synthetic" not in feed.stream().recipe


@pytest.mark.parametrize("share", [0, 0.7])
def test_a_recipe_gives_its_batches_again_whatever_the_configs_share(config, share):
    with starfeed.local(config, synthetic=0.3, batch_size=12) as feed:
        recipe = feed.stream(synthetic=share).recipe
        assert_same(feed.batch(0, **recipe), feed.batch(0, synthetic=share))


def test_very_few_cells_stay_near_the_scale(flat):
    batch = samples(flat, 64, [256, 256], cover=[0, 0.01], diameter=4, noise=0, contrast=1000)
    assert np.abs(batch.image).max() <= 6


@pytest.mark.parametrize("augmenter", [None, lambda x, y: (x, y)])
def test_their_classes_are_unknown(tmp_path, start, augmenter):
    masks = [blobs((64, 64), seed) for seed in range(2)]
    data = write_pairs(tmp_path, masks)
    data["classes"] = write_pairs(tmp_path / "classes", [np.sign(m) * 2 for m in masks])["masks"]
    feed = start(data, [48, 48], n_classes=2, synthetic=0.5, targets=["stardist", "unet"])
    batch = feed.batch(0, batch_size=12, with_labels=True, augmenter=augmenter)
    found = set()
    for source, labels, classes in zip(batch.sources, batch.labels, batch.class_map, strict=True):
        found |= {(source.dataset, number) for number in classes[labels > 0].tolist()}
    assert found == {("", 2), ("synthetic", -1)}


def test_beside_images_from_the_cache(config, feed):
    with starfeed.local(config, share_data=True, synthetic=0.5) as cached:
        assert cached.stream().recipe["synthetic"]["share"] == 0.5
        assert_same(cached.batch(0, batch_size=8), feed.batch(0, batch_size=8, synthetic=0.5))


@pytest.mark.parametrize("size", [[1, 1], [1, 300], [3, 2]])
@pytest.mark.parametrize("diameter", [3, 1024])
def test_the_ends_of_the_ranges(flat, size, diameter):
    keys = {"elongation": [1, 12], "cover": [0, 1], "contrast": [0.5, 1000], "noise": [0, 1]}
    assert np.isfinite(samples(flat, 64, size, diameter=diameter, **keys).image).all()


def test_preview_and_check_without_data(tmp_path):
    (tmp_path / "config.yaml").write_text(json.dumps(FLAT))
    starfeed_command("preview", "config.yaml", cwd=tmp_path, check=True)
    assert imagecodecs.imread(tmp_path / "preview.png").std() > 10
    checked = starfeed_command("check", "config.yaml", "--html=a.html", cwd=tmp_path, check=True)
    assert "no data to check" in checked.stdout
    checked = starfeed_command("check", "config.yaml", "--set=memory_limit=1MiB", cwd=tmp_path)
    assert "lower validation_patches" in checked.stdout


def test_a_run_without_data_has_a_record(flat, tmp_path):
    starfeed.save_run(tmp_path, flat)
    assert starfeed.load_run(tmp_path).preparation["normalize"]["pmax"] == 99.8
    with pytest.raises(starfeed.ConfigError, match="the config has no data"):
        flat.images("train")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"synthetic": None}, "data"),
        ({"synthetic": 0.5}, "must have a share of 1, as the config has no data"),
        ({"synthetic": {"look": ["histology"]}}, 'did you mean "looks"'),
        ({"synthetic": {"looks": ["confocal"]}}, r"synthetic.looks\[0\] must be"),
        ({"synthetic": {"diameter": [40, 9]}}, r"synthetic.diameter is reversed"),
        ({"synthetic": {"cover": 30}}, r"synthetic.cover must be"),
        ({"synthetic": {"channels": 2, "white": [1]}}, r"a number for each channel \(2\)"),
        ({"synthetic": 1, "augment": "histology"}, "needs red, green and blue"),
        ({"synthetic": {"white": [60000]}, "dtype": "float16"}, "end of float16"),
        ({"synthetic": {"diameter": 3}, "patch_size": [4000, 4000]}, "too many cells"),
        ({"synthetic": 1, "validation_patches": 10**7}, "lower validation_patches"),
    ],
)
def test_refusals_without_data(keys, message):
    with pytest.raises(starfeed.ConfigError, match=message):
        starfeed.local({"patch_size": [64, 64]} | keys)


def test_refusals_of_a_stream(feed, flat):
    with pytest.raises(starfeed.ConfigError, match="only for a config without data"):
        feed.batch(0, synthetic={"share": 1, "channels": 1})
    with pytest.raises(starfeed.ConfigError, match="share"):
        feed.batch(0, synthetic={"diameter": 20})
    with pytest.raises(starfeed.ConfigError, match="cannot differ from the daemon's"):
        flat.batch(0, synthetic={"channels": 1})
    with pytest.raises(starfeed.ConfigError, match="synthetic"):
        flat.batch(0, synthetic=None)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("config", [FLAT, VOLUME], ids=["flat", "volume"])
def test_opencl_has_the_same_labels(config):
    with (
        starfeed.local(config) as cpu,
        starfeed.local(config, data_gen_device="opencl:cpu") as device,
    ):
        for index in range(6):
            wanted, got = (each.batch(index, with_labels=True) for each in (cpu, device))
            np.testing.assert_array_equal(got.labels, wanted.labels)
            np.testing.assert_array_equal(got.dist, wanted.dist)
            assert np.quantile(np.abs(got.image - wanted.image), 0.99) < 1e-4
