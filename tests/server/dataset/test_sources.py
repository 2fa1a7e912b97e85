"""Each source has its name, size, normalisation and steps, and a share of every split."""

import json

import numpy as np
import pytest
from scipy import ndimage

import starfeed
from support.cells import MASK, image_of, stained
from support.data import write_pairs
from support.processes import starfeed_command

LARGE = np.kron(MASK, np.ones((2, 2), "u1"))


@pytest.fixture
def sources(tmp_path):
    small = write_pairs(tmp_path / "a", [MASK] * 9, [image_of(i) for i in range(9)])
    large = write_pairs(tmp_path / "b", [LARGE] * 2, [image_of(i, LARGE) for i in range(2)])
    return [small | {"name": "small"}, large | {"name": "large"}]


def test_batches_scores_and_records_name_them(start, sources, tmp_path, transport):
    feed = start({"sources": sources, "validation": 0.15}, [32, 32], synthetic=0.2)
    assert feed.datasets == ("small", "large", "synthetic")
    batch = feed.batch(0, batch_size=60, transport=transport)
    assert {(s.dataset_number, s.dataset) for s in batch.sources} == set(enumerate(feed.datasets))
    scores = starfeed.evaluate(lambda x: ndimage.label(x > 0.5)[0] * (len(x) == 48), feed)
    assert {row["dataset"]: row["f1"] for row in scores.by_dataset} == {"small": 1, "large": 0}
    assert "F1 0.000 on 12 objects of large." in str(scores)
    starfeed.save_run(tmp_path / "run", feed)
    recorded = starfeed.load_run(tmp_path / "run").sources
    assert [len(files) for files in recorded["large"].values()] == [1, 1, 0]


@pytest.mark.parametrize("validation", [0.01, 0.9, {"fold": 0, "of": 2}, {"fold": 1, "of": 2}])
@pytest.mark.parametrize("seed", range(3))
def test_each_is_in_both_splits(start, sources, validation, seed):
    feed = start({"sources": sources, "validation": validation, "split_seed": seed}, [32, 32])
    assert all(files["train"] and files["validation"] for files in feed.setup().sources.values())


def test_a_source_may_hold_out_in_its_own_way(start, sources, capfd):
    sources[1]["only"] = "0.*"
    start({"sources": sources, "validation": 0.3}, [32, 32])
    assert "the source large has no validation image" in capfd.readouterr().err
    sources[1]["validation"] = {"region": 0.3}
    files = start({"sources": sources, "validation": 0.3}, [32, 32]).setup().sources
    assert files["large"]["train"] == files["large"]["validation"]
    assert not set(files["small"]["train"]) & set(files["small"]["validation"])


def test_sizes_and_normalisation(start, sources):
    sources[1] |= {"diameter": 11, "normalize": {"divide_by": 255}}
    feed = start({"sources": sources}, [32, 32])
    wholes = {(each.dataset, each.name): each for each in feed.whole_images("train")}
    assert {each.mask.shape for each in wholes.values()} == {MASK.shape}
    for name, raw in ("small", image_of(0)), ("large", image_of(0, LARGE)):
        np.testing.assert_allclose(
            feed.prepare(raw, source=name), wholes[name, "0.tif"].image, atol=1e-6
        )
    assert wholes["large", "0.tif"].image.max() < 0.86 < wholes["small", "0.tif"].image.max()
    with pytest.raises(starfeed.ConfigError, match="pass source='small' for"):
        feed.prepare(image_of(0))


def test_a_sources_steps_replace_the_configs_and_a_streams_replace_all(start, sources):
    def shifts(**recipe):
        batch = feed.batch(0, batch_size=22, **recipe)
        return {
            (s.dataset, round(x.mean() / 10))
            for s, x in zip(batch.sources, batch.image, strict=True)
        }

    def shift(by):
        return [{"intensity": {"scale": 1, "shift": 10 * by}}]

    sources[1]["augment"] = shift(2)
    feed = start({"sources": sources}, [32, 32], augment=shift(1))
    assert shifts() == {("small", 1), ("large", 2)}
    assert shifts(augment=shift(3)) == {("small", 3), ("large", 3)}
    recipe = feed.stream(count=0).recipe
    assert feed.stream(count=0, **recipe).fingerprint == feed.stream(count=0).fingerprint


def test_presets_and_pasted_objects_go_by_each_sources_kind(start, sources, tmp_path):
    sources[1] = write_pairs(tmp_path / "c", [MASK], [stained(0)]) | {"name": "he"}
    feed = start({"sources": sources, "channels": "rgb"}, [48, 64], augment="auto")
    recipe = feed.stream(count=0).recipe
    assert "hue_saturation" in str(recipe["source_augment"][1])
    assert "hue_saturation" not in str(recipe["augment"])
    batch = feed.batch(
        0, batch_size=40, with_labels=True, augment=[{"paste_objects": {"count": 20}}]
    )
    assert batch.labels.max() > 12
    for image, source in zip(batch.image, batch.sources, strict=True):
        assert (image[..., 0] == image[..., 1]).all() == (source.dataset == "small")


def test_check_and_preview(sources, tmp_path):
    config = {"data": {"sources": sources}, "patch_size": [32, 32]}
    (file := tmp_path / "c.yaml").write_text(json.dumps(config, default=str))
    told = starfeed_command("check", file, "--html", tmp_path / "c.html").stdout
    assert "large: 2 images for training, 0 for validation; 24 objects of about 22 pixels" in told
    assert "large, train" in (tmp_path / "c.html").read_text()
    assert starfeed_command("preview", file, "-o", tmp_path / "p.png").returncode == 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"name": "small"}, "that of another source"),
        ({"name": "synthetic"}, 'not "synthetic"'),
        ({"augment": ["nois"]}, 'did you mean "noise"'),
        ({"validation": {"fold": 0, "of": 2}}, "move it to data"),
        ({"only": ["z*"]}, "picks no image"),
        ({"layers": {"w": {"files": "w"}}}, "other layers in one source"),
    ],
)
def test_bad_keys(start, sources, keys, message):
    with pytest.raises(starfeed.Error, match=message):
        start({"sources": [sources[0], sources[1] | keys]}, [32, 32])
