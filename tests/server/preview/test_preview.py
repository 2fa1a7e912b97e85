"""`starfeed preview` draws what a stream would give."""

import imagecodecs
import numpy as np
import pytest
import yaml
from scipy import ndimage

import starfeed
from support.data import window, write_pairs
from support.processes import starfeed_command

LEFT, TOP, GAP = 72, 40, 6


@pytest.fixture
def draw(tmp_path):
    def run(config, *options):
        result = starfeed_command("preview", config, "-o", tmp_path / "sheet.png", *options)
        assert result.returncode == 0, result.stderr
        return imagecodecs.imread(tmp_path / "sheet.png")

    return run


def panel(sheet, row, column, shape, top=TOP):
    y, x = top + row * (shape[0] + GAP), LEFT + column * (shape[1] + GAP)
    return sheet[y : y + shape[0], x : x + shape[1]].astype(int)


def test_a_bright_ground_is_not_washed_out(tmp_path, draw):
    mask = np.pad(np.ones((8, 8), np.uint8), 20)
    texture = np.random.default_rng(0).integers(180, 220, mask.shape, np.uint8)
    data = {k: str(v) for k, v in write_pairs(tmp_path, [mask], [texture - 150 * mask]).items()}
    for normalize in ({"pmin": 1, "pmax": 99.8}, {"divide_by": 255}, "none"):
        keys = {"data": data | {"normalize": normalize}, "patch_size": [48, 48]}
        (tmp_path / "c.yaml").write_text(yaml.dump(keys))
        sheet = draw(tmp_path / "c.yaml", "--size=48", "--count=1", "--step=intensity: {scale: 2}")
        source, image = (panel(sheet, row, 0, mask.shape)[mask == 0, 0] for row in (0, 1))
        assert (image == 255).mean() < 0.06
        assert np.corrcoef(image, texture[mask == 0])[0, 1] > 0.99
        assert image.mean() > 1.9 * source.mean()


def test_the_panels_are_the_streams_samples(config, feed, draw):
    sheet = draw(config, "--size=48", "--start=2", "--count=2", "--set=n_classes=1")
    assert sheet.shape == (TOP + 6 * (32 + GAP) + 20, LEFT + 2 * (48 + GAP), 3)
    batch = feed.batch(1, with_labels=True)
    for i, labels in enumerate(batch.labels):
        image, outlines, prob = (panel(sheet, row, i, (32, 48)) for row in (1, 2, 3))
        white = max(1, np.quantile(batch.image[i], 0.98, method="higher"))
        assert np.abs(image - 255 * (batch.image[i] / white).clip(0, 1)).max() <= 0.51
        alike = ndimage.grey_dilation(labels, 3) == ndimage.grey_erosion(labels, 3)
        drawn = (outlines != image).any(axis=-1)
        assert drawn[labels > 0].any()
        assert not drawn[alike & (labels >= 0)].any()
        inside = batch.prob[i, ..., 0] >= 0
        assert np.corrcoef(prob[::2, ::2].sum(-1)[inside], batch.prob[i, inside, 0])[0, 1] > 0.95


@pytest.mark.parametrize("crop", [0, 4])
def test_the_other_targets_panels(config, feed, draw, crop):
    keys = {"targets": ["cellpose", "hover", "unet"] + ["stardist"] * bool(crop), "n_classes": 1}
    keys |= {"shape_completion": bool(crop), "completion_crop": 4}
    shape, options = (32 - 2 * crop, 48 - 2 * crop), [f"--set={k}={v}" for k, v in keys.items()]
    sheet = draw(config, f"--size={shape[1]}", "--count=1", *options)
    flows, hv, semantic, weights, classes = (
        panel(sheet, row + (5 if crop else 3), 0, shape) for row in range(5)
    )
    arrays = feed.batch(0, **keys).arrays
    own = {name: window(array[0], (crop, crop), shape) for name, array in arrays.items()}
    known = own["foreground"][..., 0] >= 0
    for drawn, vectors in ((flows, own["flows"]), (hv, own["hv"][..., ::-1])):
        red = 127.5 * (np.linalg.norm(vectors, axis=-1) + vectors[..., 1])
        assert np.abs(drawn[..., 0] - red.clip(0, 255))[known].max() < 0.51
    pairs = set(zip(semantic.sum(axis=-1).flat, own["semantic"].flat, strict=True))
    assert len(pairs) == len(dict(pairs)) == len(np.unique(own["semantic"])) >= 3
    assert np.corrcoef(weights.sum(axis=-1)[known], own["weights"][known, 0])[0, 1] > 0.9
    assert crop or (classes.any(axis=-1) == (own["class_map"] != 0)).all()


@pytest.mark.parametrize("shape", [(64, 64), (32, 64, 64)])
def test_polygons_follow_a_ball_in_every_slice(tmp_path, draw, shape):
    spacing = np.array([2, 1, 1])[-len(shape) :]
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2) * spacing
    mask = (np.linalg.norm(offsets, axis=-1) < 20).astype(np.uint8)
    data = {k: str(v) for k, v in write_pairs(tmp_path, [mask], [0 * mask]).items()}
    keys = {"anisotropy": [2, 1, 1]} if len(shape) == 3 else {}
    (tmp_path / "c.yaml").write_text(yaml.dump({"data": data, "patch_size": list(shape)} | keys))
    sheet = draw(tmp_path / "c.yaml", "--size=64", "--count=1", "--panels=polygons")
    for column in range(1 if len(shape) == 2 else 3):
        y, x = np.nonzero(panel(sheet, 0, column, (64, 64), 20 * len(shape)).max(axis=-1) > 100)
        radii = np.hypot(y - 32, x - 32)
        assert (radii > 3).sum() > 100
        assert np.abs(radii[radii > 3] - 20).max() < 1 + spacing[0]  # Rays end one voxel outside.


def test_step_shows_one_alone(config, draw):
    def source_and_image(step, *options):
        sheet = draw(config, "--size=48", "--panels=source,image", "--step", step, *options)
        return panel(sheet, 0, 0, (32, 48)), panel(sheet, 1, 0, (32, 48))

    source, image = source_and_image("invert")
    assert np.abs(255 - source - image).max() <= 1
    assert source_and_image("clip: {high: 0.2}")[1].max() == 51
    rare = "--set=augment=[invert, {one_of: {steps: [{clip: {high: 0.4}}], p: 0.001}}]"
    assert source_and_image("clip", rare)[1].max() == 102


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--step=blurr"], 2, 'unknown step "blurr"; did you mean "blur"?'),
        (["--step=stain"], 2, "stain is a colour step, but the images have 1 channel"),
        (["--panels=rays"], 2, "use some of source,image"),
        (["--panels=classes"], 2, "set n_classes"),
        (["--panels=flows"], 2, "add cellpose to targets"),
        (["-o", "a.tif"], 2, "end its name in .png"),
        (["-o", "/no/such/folder/a.png"], 1, "cannot be written (No such file"),
    ],
)
def test_refusals(config, options, status, message):
    result = starfeed_command("preview", config, *options)
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr


def test_it_never_overwrites_the_data(tmp_path):
    for name in ("image.png", "masks/image.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        imagecodecs.imwrite(tmp_path / name, np.eye(8, dtype=np.uint8))
    (tmp_path / "c.yaml").write_text("data: {images: image.png, masks: masks}\npatch_size: [8, 8]")
    result = starfeed_command("preview", tmp_path / "c.yaml", "-o", tmp_path / "image.png")
    assert "is one of the data's files" in result.stderr
    with starfeed.local(tmp_path / "c.yaml") as feed:
        assert feed.batch(0).image.sum() == 4 * 8


@pytest.mark.usefixtures("with_example_target")
def test_a_new_target_brings_its_panel(config, draw):
    sheet = draw(config, "--size=48", "--count=1", "--set=targets=[inside]")
    with starfeed.local(config, targets=["inside"]) as feed:
        inside = feed.batch(0).arrays["inside"][0]
    brightness = panel(sheet, 3, 0, inside.shape).sum(axis=-1)
    assert brightness[inside == 1].min() > 600
    assert brightness[inside == 0].max() < 20


def test_the_slices_cross_an_object_whose_centre_lies_outside_it(tmp_path, draw):
    mask = np.zeros((32, 32, 32), np.uint8)
    mask[3:9, 3:9, 3:9] = mask[22:28, 22:28, 22:28] = 1
    data = {k: str(v) for k, v in write_pairs(tmp_path, [mask], [0 * mask]).items()}
    keys = {"data": data | {"mask_kind": "labels"}, "patch_size": [32, 32, 32]}
    (tmp_path / "c.yaml").write_text(yaml.dump(keys))
    sheet = draw(tmp_path / "c.yaml", "--size=32", "--count=1", "--panels=outlines")
    assert all(panel(sheet, 0, column, (32, 32), 60).max() > 200 for column in range(3))
