"""What users stored with a release opens, whole, in this one. Never change a file in stored/."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import starfeed
from support.processes import linux_only, starfeed_command

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)

# Of stored batches in which the release was partly wrong. In both, a warp had cut the object that
# class_balance drew: in the first sample of 0.1, and in both of 0.2.0, whose batch 32 is all right.
# In the images of 0.1, `stain` took the lower percentile for black, and `contrast` counted the
# padding. steps.yaml is that config without these three.
RIGHT_PARTS = {
    "0.1/planes.batch5.npz": {"image": np.s_[:0], "others": np.s_[1]},
    "0.2.0/planes.batch5.npz": {"others": np.s_[:0]},
}


def stored(file):
    return json.loads(file.read_text())


def holds(now, then):
    """Whether `now` has all that `then` had; it may have more keys."""
    if isinstance(then, dict):
        return isinstance(now, dict) and all(k in now and holds(now[k], v) for k, v in then.items())
    if isinstance(then, list):
        return isinstance(now, list) and len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("name", ["planes", "volumes", "steps"])
def test_a_config_means_what_it_meant(release, name):
    if (release.name, name) == ("0.1", "steps"):
        pytest.skip("that release stored no such config")
    with (
        starfeed.local(release / f"{name}.yaml") as feed,
        feed.stream(5, with_labels=True) as stream,
    ):
        assert holds(stream.recipe, stored(release / f"{name}.recipe.json"))
        files = sorted(release.glob(f"{name}.batch*.npz"))
        batches = [feed.batch(int(file.stem.split("batch")[1]), with_labels=True) for file in files]
    assert files
    for file, batch in zip(files, batches, strict=True):
        right = RIGHT_PARTS.get(f"{release.name}/{file.name}", {})
        for array, then in np.load(file).items():
            part = right.get(array, right.get("others", ...))
            now = getattr(batch, array)
            assert now.shape == then.shape
            np.testing.assert_allclose(now[part], then[part], atol=1e-4, err_msg=array)


def test_the_keys_for_serving_are_still_read(release):
    result = starfeed_command("cache", release / "served.yaml", "--json")
    assert json.loads(result.stdout)["folder"] == str(release / "cache"), result.stderr


@pytest.mark.parametrize("name", ["planes", "volumes"])
def test_a_written_data_set(release, name, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(release / name, tmp_path / name))
    (marker,) = folder.glob("*.json")
    data = stored(marker)["data"] | {"normalize": "none", "fill_holes": False}
    with starfeed.local({"data": data, "patch_size": [4] * len(data["mask_axes"])}) as feed:
        images, masks = feed.images("train")
    for kind, arrays in (("images", images), ("masks", masks)):
        for file, array in zip(sorted((folder / kind).iterdir()), arrays, strict=True):
            np.testing.assert_array_equal(array, np.load(file))
    monkeypatch.chdir(tmp_path)
    starfeed.write_dataset(folder, images[:1], masks[:1], overwrite=True)
    assert len(list((folder / "masks").iterdir())) == 1


def test_a_streams_checkpoint(release):
    with starfeed.local(release / "planes.yaml") as feed:
        assert next(feed.stream(resume=stored(release / "stream_state.json"))).index == 5


@pytest.mark.slow
def test_a_torch_checkpoint(release):
    with starfeed.local(release / "planes.yaml") as feed:
        dataset = starfeed.torch.Dataset(feed, steps_per_epoch=4)
        dataset.load_state_dict(stored(release / "torch_state.json"))
        assert [batch["index"] for batch in dataset] == [5, 6, 7]


def test_a_models_record_of_its_preparation(release):
    image = np.load(release / "planes/images/000000.npy")
    with starfeed.local(release / "planes.yaml") as feed:
        np.testing.assert_array_equal(
            starfeed.stardist.prepare(release / "model", image), feed.prepare(image)
        )
        record, run = stored(release / "model/starfeed.json"), starfeed.load_run(release / "model")
        assert holds(vars(run) | {"version": record["version"]}, record)
        saved = json.loads(json.dumps(feed.preparation))
        np.testing.assert_array_equal(starfeed.prepare(saved, image), feed.prepare(image))
        with pytest.raises(starfeed.ConfigError, match=r"pass feed\.preparation"):
            starfeed.prepare(image, saved)


@linux_only
@pytest.mark.filterwarnings("ignore")
def test_a_run_resumes(release, tmp_path):
    if not (release / "model/checkpoint.npz").exists():
        pytest.skip("that release could not resume")
    pytest.importorskip("keras", "3", "the run was of Keras 3")
    from stardist.models import Config2D, StarDist2D

    (first,) = stored(release / "model/starfeed.json")["history"]
    folder = shutil.copytree(release / "model", tmp_path / "model")
    model = StarDist2D(Config2D(**stored(folder / "config.json")), "model", tmp_path)
    with starfeed.local(release / "planes.yaml") as feed:
        history = starfeed.stardist.train(model, feed, epochs=2, resume=True)
    assert history.history["loss"][:-1] == [first["loss"]]
    assert model.keras_model.optimizer.iterations == 4
