"""The adapters pass on a sample's source, its layers and its views, also of unlabelled images."""

import json

import numpy as np
import pytest

import starfeed
from support.cells import MASK, image_of, put
from support.processes import PATIENCE, client

pytestmark = pytest.mark.slow


@pytest.fixture
def config(tmp_path):
    for i in range(6):
        put(tmp_path, f"{i % 2}/images/{i}.tif", image_of(i))
        put(tmp_path, f"weights/{i}.tif", image_of(i + 6))
        if i < 2:
            put(tmp_path, f"{i}/masks/{i}.tif", MASK)
    sources = [{"images": f"{i}/images", "masks": f"{i}/masks"} for i in range(2)]
    keys = {
        "data": {"sources": sources, "layers": {"weight": {"files": "weights"}}},
        "patch_size": [32, 32],
        "batch_size": 8,
        "augment": ["rotate"],
        "views": {"strong": ["noise"]},
    }
    (file := tmp_path / "config.yaml").write_text(json.dumps(keys))
    return file


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("split", ["train", "unlabelled"])
def test_pytorch(config, split, device):
    with starfeed.local(config) as feed:
        dataset = starfeed.torch.Dataset(feed, 1, split=split, device=device)
        for epoch in range(2):
            (tensors,), batch = dataset, feed.batch(epoch, split=split)
            numbers = tensors["dataset"].tolist()
            assert [feed.datasets[n] for n in numbers] == [s.dataset for s in batch.sources]
            assert (set(numbers), "prob" in tensors) == ({0, 1}, split == "train")
            for name in ("image", "weight", "strong"):
                np.testing.assert_array_equal(tensors[name].movedim(1, -1), batch.arrays[name])


def test_keras(config):
    with starfeed.local(config) as feed:
        for split, first in ("train", ["prob", "dist_and_mask"]), ("unlabelled", []):
            _, arrays = starfeed.keras.Dataset(feed, 1, split=split)[0]
            batch = feed.batch(0, split=split)
            for array, name in zip(arrays, [*first, "weight", "strong"], strict=True):
                np.testing.assert_array_equal(array, batch.arrays[name])


def test_jax(config):
    script = """
        import numpy as np
        feed = starfeed.local(sys.argv[1])
        for split in ("train", "unlabelled"):
            arrays = next(starfeed.jax.batches(feed, split=split))
            batch = feed.batch(0, split=split)
            assert arrays["dataset"].tolist() == [each.dataset_number for each in batch.sources]
            for name in ("image", "weight", "strong"):
                np.testing.assert_array_equal(arrays[name], batch.arrays[name])
            print("prob" in arrays)
    """
    with client(script, config) as process:
        output, log = process.communicate(timeout=PATIENCE)
    assert output.split() == ["True", "False"], log
