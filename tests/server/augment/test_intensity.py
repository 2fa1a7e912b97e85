"""Each intensity step against SciPy, scikit-image or its formula."""

import numpy as np
import pytest
import tifffile
from scipy import integrate, ndimage, optimize, special, stats
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation
from skimage import color, filters, transform

import starfeed
from support.data import UNLIKELY, feed_of, write_pairs

# The filters below all fit one size of Fourier transform in each, as PoCL compiles slowly.
FLAT, SOLID = (30, 36), (12, 18, 18)
SPACING = np.array([2, 1, 1])


def values_for(shape, channels=3):
    """Some lie outside 0 to 1, and some are 0."""
    values = np.random.default_rng(0).uniform(-0.3, 1.4, (*shape, channels))
    return np.where(np.abs(values) < 0.02, 0, values).astype(np.float32).astype(float)


@pytest.fixture
def apply_to(start, tmp_path_factory):
    """apply_to(image)(steps) gives a batch of that whole image."""

    def prepare(image, psfs=None):
        shape = image.shape[:-1]
        keys = {"anisotropy": SPACING} if len(shape) == 3 else {}
        folder = tmp_path_factory.mktemp("data")
        feed = feed_of(start, folder, image, np.zeros(shape, np.uint8), shape, psfs=psfs, **keys)
        return lambda *steps, count=1: feed.batch(0, augment=steps, batch_size=count).image

    return prepare


def gaussian(image, sigmas):
    return ndimage.gaussian_filter(image, [*sigmas, 0], mode="mirror")


def convolved(image, kernel):
    kernel = kernel.reshape(*[1] * (image.ndim - 1 - kernel.ndim), *kernel.shape, 1)
    widths = [(size, size) for size in kernel.shape[:-1]] + [(0, 0)]
    padded = np.pad(image, widths, "reflect")
    inside = tuple(slice(w, w + size) for (w, _), size in zip(widths, image.shape, strict=True))
    return ndimage.convolve(padded, kernel / kernel.sum())[inside]


def disc(radius):
    return np.clip(radius + 0.5 - np.hypot(*np.mgrid[-9:10, -9:10]), 0, 1)


def binned(image, bins):
    coarse = transform.resize_local_mean(image, (*bins, image.shape[-1]), preserve_range=True)
    return transform.resize(coarse, image.shape, 1, "edge", clip=False, preserve_range=True)


def references(x):
    solid = x.ndim == 4
    axes = tuple(range(x.ndim - 1))
    fine = 1 / SPACING[-len(axes) :]
    mean = x.mean(axes)
    grey = x.mean(-1, keepdims=True)
    turn = Rotation.from_rotvec(np.full(3, 40 / np.sqrt(3)), degrees=True).as_matrix()
    yield {"intensity": {"scale": 3, "shift": -1}}, 3 * x - 1
    for gamma in (0.3, 2.5):
        yield {"gamma": {"gamma": gamma}}, np.sign(x) * np.abs(x) ** gamma
    yield {"contrast": {"factor": 1.8}}, mean + 1.8 * (x - mean)
    yield "invert", 1 - x
    yield "clip", x.clip(0, 1)
    yield {"clip": {"low": 0.2, "high": 0.5}}, x.clip(0.2, 0.5)
    for sigma in (0, 0.4, 1.7, 6):
        yield {"blur": {"sigma": sigma}}, gaussian(x, sigma * fine)
    yield {"blur": {"sigma": {"y": 2}}}, gaussian(x, [0, 2, 0][-len(axes) :])
    yield {"sharpen": {"amount": 2, "sigma": 1.5}}, 3 * x - 2 * gaussian(x, 1.5 * fine)
    for factor in (1, 2, 2.7):
        bins = np.round(np.array(x.shape[:-1]) / np.maximum(factor * fine, 1)).astype(int)
        yield {"low_resolution": {"factor": factor}}, binned(x, bins)
    yield {"low_resolution": {"factor": {"x": 64}}}, x.mean(-2, keepdims=True) + 0 * x
    yield {"hue_saturation": {"hue": 40, "saturation": 0.5}}, grey + 0.5 * (x - grey) @ turn.T
    yield {"stain": {"scale": 1, "shift": 0}}, x
    if solid:
        depth = np.linspace(0, 1, len(x))[:, None, None, None]
        yield {"depth_attenuation": {"factor": 0.2}}, x * 0.2**depth
        yield {"blur": {"sigma": {"z": 1.5}}}, gaussian(x, [1.5, 0, 0])
    else:
        yield {"blur": {"sigma": {"y": 1, "x": 9}}}, gaussian(x, [1, 9])  # By FFT on OpenCL.
        for radius in (2.2, 6):
            yield {"defocus": {"radius": radius}}, convolved(x, disc(radius))


@pytest.mark.parametrize("shape", [FLAT, SOLID])
def test_steps_with_fixed_parameters(apply_to, shape):
    image = values_for(shape)
    apply = apply_to(image)
    for step, expected in references(image):
        np.testing.assert_allclose(apply(step)[0], expected, atol=1e-5, err_msg=str(step))


def test_steps_agree_with_scikit_image(apply_to):
    image = np.random.default_rng(0).uniform(0.2, 0.8, (*FLAT, 3))
    apply = apply_to(image)
    sharpened = filters.unsharp_mask(image, 1, 1.5, preserve_range=True, channel_axis=2)
    inside = np.s_[5:-5, 5:-5]  # It repeats the edge pixel.
    got = apply({"sharpen": {"amount": 1.5}})[0]
    np.testing.assert_allclose(got[inside], sharpened[inside], atol=1e-5)

    turned = color.hsv2rgb((color.rgb2hsv(image) + [1 / 3, 0, 0]) % 1)  # noqa: RUF005
    got = apply({"hue_saturation": {"hue": 120, "saturation": 1}})[0]
    np.testing.assert_allclose(got, turned, atol=1e-5)


def test_stain_scales_and_shifts_each_stains_amount(apply_to):
    stains = color.rgb_from_hed[:2] / np.linalg.norm(color.rgb_from_hed[:2], axis=1, keepdims=True)
    stains = np.vstack([stains, np.cross(*stains)])
    amounts = np.array([[[0, 0, 0], [1, 1, 0.1]], [[0.3, 2, 0], [2, 0, -0.1]]])
    apply = apply_to(np.exp(-amounts @ stains))
    jittered = apply({"stain": {"scale": [0.5, 1.5], "shift": [-0.1, 0.3]}}, count=400)
    got = -np.log(jittered) @ np.linalg.inv(stains)
    shifts = got[:, :1, :1]
    scales = got[:, :1, 1:] - shifts
    scales[..., 2] = 1
    np.testing.assert_allclose(got, amounts * scales + shifts * [1, 1, 0], atol=1e-4)
    for stain in (0, 1):
        assert stats.kstest(scales[:, 0, 0, stain], stats.uniform(0.5, 1).cdf).pvalue > UNLIKELY
        assert stats.kstest(shifts[:, 0, 0, stain], stats.uniform(-0.1, 0.4).cdf).pvalue > UNLIKELY
    assert stats.pearsonr(*scales[:, 0, 0, :2].T).pvalue > UNLIKELY


def born_wolf(u, v):
    def integrand(r):
        return 2 * special.j0(v * r) * np.exp(0.5j * u * r * r) * r

    return np.abs(integrate.quad_vec(integrand, 0, 1)[0]) ** 2


@pytest.mark.parametrize(("model", "power", "widths"), [("widefield", 1, 4), ("confocal", 2, 2)])
@pytest.mark.parametrize("shape", [FLAT, SOLID])
def test_psf_is_born_and_wolfs(apply_to, shape, model, power, widths):
    lateral, axial = 6.5 / widths, 5.5 if len(shape) == 3 else None
    half_v = optimize.brentq(lambda v: born_wolf(0, v) ** power - 0.5, 0, 3)
    half_u = optimize.brentq(lambda u: born_wolf(u, 0) ** power - 0.5, 0, 9)
    z, y, x = np.mgrid[-4:5, -6:7, -6:7]
    kernel = born_wolf(2 * z * half_u / (5.5 / 2), np.hypot(y, x) * half_v / (lateral / 2)) ** power
    image = values_for(shape, 1)
    got = apply_to(image)({"psf": {"model": model, "lateral": lateral, "axial": axial}})
    np.testing.assert_allclose(got[0], convolved(image, kernel if axial else kernel[4]), atol=2e-5)


@pytest.mark.parametrize(
    ("shape", "sizes"), [(FLAT, [(5, 7), (14, 9)]), (SOLID, [(3, 8, 13), (9, 4, 2), (5, 5)])]
)
def test_psfs_from_files(apply_to, tmp_path, shape, sizes):
    kernels = [np.random.default_rng(0).integers(0, 900, size, np.uint16) for size in sizes]
    files = {f"bead {i}": tmp_path / f"{i}.tif" for i in range(len(kernels))}
    for file, kernel in zip(files.values(), kernels, strict=True):
        tifffile.imwrite(file, kernel)
    image = values_for(shape, 1)
    apply = apply_to(image, files)
    expected = [convolved(image, kernel) for kernel in kernels]
    results = apply({"psf": {"names": list(files)}}, count=30)
    matches = np.array([[np.allclose(r, e, atol=1e-5) for e in expected] for r in results])
    assert (matches.sum(axis=1) == 1).all()
    assert stats.chisquare(matches.sum(axis=0)).pvalue > UNLIKELY
    with pytest.raises(starfeed.ConfigError, match=r"data\.psfs lacks.*bead 0, bead 1"):
        apply({"psf": {"names": [str(files["bead 0"])]}})


def test_poisson_counts_photons(apply_to):
    means = [0.02, 1, 4.5, 9.9, 10, 30, 1000]
    image = np.broadcast_to(np.array([*means, 0, -2]) / 8, (200, 200, 9))
    counts = apply_to(image)({"poisson": {"photons": 8}}, count=2).reshape(-1, 9).T * 8
    np.testing.assert_array_equal(counts, counts.round())
    assert (counts[-2:].T == [0, -2]).all()
    for mean, drawn in zip(means, counts, strict=False):
        law = stats.poisson(mean)
        edges = np.unique(law.ppf([1e-4, *np.linspace(0.02, 0.98, 25), 0.9998])) + 0.5
        edges = [-1, *edges, np.inf]
        expected = np.diff(law.cdf(edges)) * len(drawn)
        assert stats.chisquare(np.histogram(drawn, edges)[0], expected).pvalue > UNLIKELY, mean
        assert drawn.max() <= law.isf(1e-9)
    assert np.abs(np.corrcoef(counts[:7]) - np.eye(7)).max() < 0.015


@pytest.mark.parametrize("shape", [FLAT, SOLID])
def test_salt_and_pepper_hits_its_share_of_pixels(apply_to, shape):
    image = values_for(shape)
    apply = apply_to(image)
    got = apply({"salt_and_pepper": {"share": 0.3, "low": -2, "high": 3}}, count=20)
    low, high, kept = got == -2, got == 3, got == image
    assert (low | high | kept).all()
    counts = [low.sum(), high.sum(), kept.sum()]
    assert stats.chisquare(counts, got.size * np.array([0.15, 0.15, 0.7])).pvalue > UNLIKELY
    assert np.abs(np.corrcoef(kept.reshape(-1, 3).T) - np.eye(3)).max() < 0.04
    assert (apply({"salt_and_pepper": {"share": 0}}) == image).all()
    assert set(np.unique(apply({"salt_and_pepper": {"share": 1}}))) == {0, 1}


@pytest.mark.parametrize("shape", [(9, 13), (5, 7, 9)])
def test_illumination_is_a_spline_through_uniform_gains(apply_to, shape):
    apply = apply_to(np.full((*shape, 2), -2.0))
    gains = apply({"illumination": {"strength": 0.4}}, count=50) / -2
    np.testing.assert_array_equal(gains[..., 0], gains[..., 1])
    knots = [np.linspace(0, size - 1, 3).astype(int) for size in shape]
    expected = points = gains[np.ix_(range(50), *knots)]
    for axis, size in enumerate(shape):
        expected = CubicSpline(knots[axis], expected, axis + 1, "natural")(np.arange(size))
    np.testing.assert_allclose(gains, expected, atol=1e-5)
    assert stats.kstest(points[..., 0].ravel(), stats.uniform(0.6, 0.8).cdf).pvalue > UNLIKELY
    assert apply({"illumination": {"strength": 1, "points": 5}}, count=50).max() == 0


def test_cutout_and_drop_planes(apply_to):
    apply = apply_to(np.ones((6, 10, 12, 2)))
    cut = apply({"cutout": {"count": 1, "size": 4, "value": 7}}, count=400)
    assert set(np.unique(cut)) == {1, 7}
    corners = []
    for sample in cut:
        (box,) = ndimage.find_objects((sample == 7).astype(int))
        assert sample[box].shape == (2, 4, 4, 2)
        assert (sample[box] == 7).all()
        corners.append([side.start for side in box[:3]])
    for starts, choices in zip(np.transpose(corners), (5, 7, 9), strict=True):
        assert stats.chisquare(np.bincount(starts, minlength=choices)).pvalue > UNLIKELY
    columns = apply({"cutout": {"count": [0, 2], "size": {"y": 1, "x": 1}}}, count=99)
    assert set((columns == 0).sum(axis=(1, 2, 3, 4))) == {0, 12, 24}

    planes = apply({"drop_planes": {"count": [1, 3]}}, count=600).mean(axis=(2, 3, 4))
    assert set(np.unique(planes)) == {0, 1}
    assert stats.chisquare((planes == 0).sum(axis=0)).pvalue > UNLIKELY
    counts = np.bincount((planes == 0).sum(axis=1))
    assert (len(counts), counts[0]) == (4, 0)
    assert stats.chisquare(counts[1:]).pvalue > UNLIKELY


def test_drop_channels_picks_among_those_listed(apply_to):
    step = {"drop_channels": {"channels": [0, 1, 3], "count": 2, "value": -1}}
    dropped = apply_to(np.ones((4, 5, 4)))(step, count=300).mean(axis=(1, 2)) == -1
    assert (dropped.sum(axis=1) == 2).all()
    assert not dropped[:, 2].any()
    assert stats.chisquare(dropped.sum(axis=0)[[0, 1, 3]]).pvalue > UNLIKELY


def test_channels_and_per_channel(apply_to):
    image = values_for((6, 8, 10), 1).repeat(4, axis=-1)
    apply = apply_to(image)
    names = ["intensity", "gamma", "contrast", "blur", "sharpen", "illumination", "cutout"]
    noises = ["noise", "poisson", "salt_and_pepper"]
    names += ["depth_attenuation", "low_resolution", "drop_planes", *noises]
    steps = {name: {} for name in names} | {"cutout": {"size": 3}, "clip": {"high": [0.5, 1]}}
    for name, keys in steps.items():
        for per_channel in (False, True):
            got = apply({name: keys | {"channels": [3, 1], "per_channel": per_channel}}, count=6)
            assert (got[..., [0, 2]] == image[..., :2]).all(), name
            assert (got[..., 1] != image[..., 1]).any(), name
            differ = (got[..., 1] != got[..., 3]).any()
            assert differ == (per_channel or name in noises), name

    colours = values_for((6, 8, 10), 4)
    step = {"hue_saturation": {"channels": [3, 0, 1], "hue": 120, "saturation": 1}}
    np.testing.assert_allclose(apply_to(colours)(step)[0], colours[..., [3, 0, 2, 1]], atol=1e-6)


@pytest.mark.parametrize("warp", [[], ["rotate"]])
@pytest.mark.parametrize("shape", [(9, 12), (3, 9, 12)])
def test_contrast_leaves_the_padding_out_of_its_mean(start, tmp_path, shape, warp):
    image = np.random.default_rng(0).uniform(1, 2, (*shape, 2))
    mask = np.ones(shape, np.int8)
    mask[..., :4] = -1  # These are the image's, and count.
    image[..., :4, :] += 3
    feed = feed_of(start, tmp_path, image, mask, [16] * len(shape), border="ignore")
    plain, changed = (
        feed.batch(0, augment=warp + steps, with_labels=True)
        for steps in ([], [{"intensity": {"shift": 1}}, {"contrast": {"factor": 0.5, "p": 1}}])
    )
    np.testing.assert_array_equal(changed.labels, plain.labels)
    for before, after in zip(plain.image, changed.image, strict=True):
        mean = before[before.any(axis=-1)].mean(axis=0)
        np.testing.assert_allclose(after, 1 + mean + 0.5 * (before - mean), atol=1e-5)


def test_ranges_are_uniform(apply_to):
    image = np.zeros((17, 17, 1))
    image[8, 8] = 0.5
    apply = apply_to(image)

    def peaks(step):
        return apply(step, count=300)[:, 8, 8, 0].astype(float)

    blurred = peaks({"blur": {"sigma": [1, 2]}})
    for values, low, high in [
        (np.log(peaks({"gamma": {"gamma": [0.5, 2]}})) / np.log(0.5), 0.5, 2),
        ((peaks({"contrast": {"factor": [0, 3]}}) - image.mean()) / (0.5 - image.mean()), 0, 3),
        (np.sqrt(0.5 / (2 * np.pi * blurred)), 1, 2),
        (peaks({"clip": {"high": [0.1, 0.4]}}), 0.1, 0.4),
    ]:
        assert stats.kstest(values, stats.uniform(low, high - low).cdf).pvalue > UNLIKELY


def test_one_of_picks_one_evenly(apply_to):
    apply = apply_to(np.zeros((2, 2, 1)))
    choices = [{"intensity": {"shift": 2}}, "invert", {"intensity": {"shift": 3, "p": 0.5}}]
    for step, chances in [
        ({"one_of": choices}, [1, 2, 2, 1]),
        ({"one_of": {"steps": choices, "p": 0.5}}, [7, 2, 2, 1]),
    ]:
        counts = np.bincount(apply(step, count=1200)[:, 0, 0, 0].astype(int))
        assert stats.chisquare(counts, 1200 * np.divide(chances, sum(chances))).pvalue > UNLIKELY


EXTREMES = [
    {"intensity": {"scale": [-1e6, 1e6], "shift": 1e6}},
    {"gamma": {"gamma": 20}},
    {"gamma": {"gamma": 0.05}},
    {"contrast": {"factor": 100}},
    {"noise": {"sigma": 1e6}},
    {"poisson": {"photons": 1e6}},
    {"poisson": {"photons": 1e-6}},
    {"sharpen": {"amount": 100}},
    {"blur": {"sigma": 1e-30}},
    {"defocus": {"radius": [0, 6]}},
    {"psf": {"model": "widefield", "lateral": [0.1, 1.6]}},
    {"illumination": {"strength": 1, "points": 8}},
    {"low_resolution": {"factor": [1, 64]}},
    {"hue_saturation": {"saturation": 100}},
    {"stain": {"scale": [0, 10], "shift": [-10, 10]}},
]


def test_no_recipe_yields_nan_or_infinity(apply_to):
    random = np.random.default_rng(0)
    apply = apply_to(random.choice([0, 1e-42, 1e-30, 1, -1, 9e14, -9e14], (*FLAT, 3)))
    warps = [{"scale": {"factor": 0.05}}, {"shear": {"degrees": 80}}, {"elastic": {"amount": 4096}}]
    recipes = [[step] * 64 for step in [*EXTREMES, *warps]] + [warps * 21]
    recipes += [[EXTREMES[i] for i in random.integers(0, len(EXTREMES), 8)] for _ in range(30)]
    for steps in recipes:
        assert np.abs(apply(*steps, count=2)).max() <= 1.001e15, steps[:8]

    with pytest.raises(starfeed.ConfigError, match=r"0\.tif reaches 1e\+20.*data\.normalize"):
        apply_to(np.full((2, 2, 1), 1e20))("noise")
    with pytest.raises(starfeed.DataError, match="too far apart"):
        apply_to(np.array([[[3e38], [-3e38]]] * 2))


def test_a_logarithmic_draw(start, tmp_path):
    ones = np.ones((2, 2), "u1")
    feed = feed_of(start, tmp_path, ones[..., None], ones, [2, 2], batch_size=1000)
    step = {"intensity": {"scale": {"log": [0.1, 10]}}}
    drawn = feed.batch(0, augment=[step]).image[:, 0, 0, 0]
    assert stats.kstest(np.log10(drawn), "uniform", (-1, 2)).pvalue > UNLIKELY
    recipe = feed.stream(count=0, augment=[step]).recipe
    assert recipe["augment"][0]["intensity"]["scale"] == {"log": [0.1, 10]}


@pytest.mark.parametrize("channels", [[1, 3], [0, 1, 2, 3]])
def test_shuffle_channels_gives_every_order_alike(start, tmp_path, channels):
    image = np.ones((2, 2, 1)) * np.arange(4)
    feed = feed_of(start, tmp_path, image, np.ones((2, 2), "u1"), [2, 2], batch_size=480)
    orders = feed.batch(0, augment=[{"shuffle_channels": {"channels": channels}}]).image[:, 1, 1]
    kinds, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(kinds) == np.prod(range(1, len(channels) + 1))
    assert (np.sort(kinds) == np.arange(4)).all()
    assert stats.chisquare(counts).pvalue > UNLIKELY


def test_stain_counts_from_the_files_black_under_percentiles(start, tmp_path):
    image = np.random.default_rng(0).integers(90, 240, (16, 16, 3), np.uint8)
    image[:2] = 240
    data = write_pairs(tmp_path, [np.ones((16, 16), np.uint8)], [image])
    by_percentiles, by_white = (
        start(data | keys, [16, 16], augment=["stain"]).batch(0).image
        for keys in ({}, {"normalize": {"divide_by": 240}})
    )
    black = np.percentile(image, 1, axis=(0, 1))
    np.testing.assert_allclose(by_percentiles, (240 * by_white - black) / (240 - black), atol=1e-4)


def test_stain_turns_each_colour_by_the_angle(start, tmp_path):
    stains = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
    stains /= np.linalg.norm(stains, axis=1, keepdims=True)
    feed = feed_of(
        start,
        tmp_path,
        np.exp(-stains)[None].repeat(2, 0),
        np.ones((2, 2), "u1"),
        [2, 2],
        batch_size=200,
    )
    step = {"stain": {"scale": 1.5, "shift": 0, "degrees": 10}}
    densities = -np.log(feed.batch(0, augment=[step]).image[:, 0])
    np.testing.assert_allclose(np.linalg.norm(densities, axis=-1), 1.5, atol=1e-3)
    np.testing.assert_allclose(
        (densities * stains).sum(-1), 1.5 * np.cos(np.radians(10)), atol=1e-3
    )
    np.testing.assert_allclose(densities.mean(0), 1.5 * np.cos(np.radians(10)) * stains, atol=0.05)
