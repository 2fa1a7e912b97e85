"""Each framework expands packed batches to the daemon's values, ahead of the loop."""

import gc
import inspect
import itertools
import threading

import numpy as np
import pytest

import starfeed
from starfeed import ConvertedBatches, PackedArray
from starfeed._api.adapters import keras_pair
from support.data import ROOT, batch_bytes, blobs, write_pairs
from support.processes import eventually, output_of, status_of

RECIPES = [
    {"with_labels": True, "n_classes": 1},
    {"shape_completion": True, "completion_crop": 4, "dtype": "float16", "batch_size": 3},
    {"targets": [], "transport": "grpc"},
    {"targets": ["cellpose", "hover", "unet"], "n_classes": 1},
    {"targets": ["stardist", "unet"], "dtype": "float16", "transport": "grpc"},
    {"split": "validation", "transport": "grpc"},
    {"augmenter": lambda x, y: (x[::-1], y[::-1]), "with_labels": True},
    {"augmenter": lambda x, y: (x, y * 0)},
    # Some samples have rays of over 255 steps, and others not.
    {"augmenter": lambda x, y: (x, y * 0 + (y[0, 0] > 0)), "patch_size": [4, 300], "n_rays": 4},
]


@pytest.fixture(params=[True, False], ids=["packed", "dense"])
def _both_forms(request, monkeypatch):
    """A GPU takes the packed form, and the same code runs on the CPU."""
    monkeypatch.setattr("starfeed._deliver.expansion.is_worth_packing", lambda _: request.param)


@pytest.fixture
def cases(feed, start, tmp_path):
    data = write_pairs(tmp_path, [blobs((10, 20, 20), 0, ignored=True)])
    volumes = start(data, [6, 8, 12], grid=[1, 2, 2], n_rays=7, batch_size=2)
    dense = {"targets": ["stardist", "cellpose", "unet"], "with_labels": True}
    return [(volumes, dense), *((feed, recipe) for recipe in RECIPES)]


def assert_same(got, expected):
    assert (got.dtype, got.shape, got.tobytes()) == (
        expected.dtype,
        expected.shape,
        expected.tobytes(),
    )


@pytest.mark.usefixtures("_both_forms")
def test_tensorflow(cases):
    for feed, recipe in cases:
        streams = (
            starfeed.tensorflow.batches(feed, count=6, **recipe),
            feed.stream(count=6, **recipe),
        )
        for (image, targets), batch in zip(*streams, strict=True):
            expected = keras_pair(batch)
            for got, wanted in zip((image, *targets), (expected[0], *expected[1]), strict=True):
                assert_same(got.numpy(), wanted)
    assert "CPU:0" in next(starfeed.tensorflow.batches(feed, device="/cpu:0"))[0].device
    with pytest.raises(starfeed.ConfigError, match="use one of /device:CPU:0"):
        starfeed.tensorflow.batches(feed, device="/GPU:9")


@pytest.mark.slow
@pytest.mark.usefixtures("_both_forms")
@pytest.mark.parametrize("channels_last", [False, True])
def test_torch(cases, channels_last):
    import torch

    for feed, recipe in cases:
        last = torch.channels_last if feed.dimensions == 2 else torch.channels_last_3d
        form = last if channels_last else torch.contiguous_format
        kept = list(starfeed.torch.Dataset(feed, 6, device="cpu", memory_format=form, **recipe))
        for got, views in zip(kept, starfeed.torch.Dataset(feed, 6, **recipe), strict=True):
            assert (list(got), got["index"]) == (list(views), views["index"])
            for name in got.keys() - {"index"}:
                assert_same(got[name].numpy(), views[name].numpy())
                wanted = torch.contiguous_format if got[name].ndim < got["image"].ndim else form
                assert got[name].is_contiguous(memory_format=wanted)


@pytest.mark.slow
def test_torch_keeps_its_place_and_refuses_what_cannot_work(feed):
    import torch

    dataset = starfeed.torch.Dataset(feed, 9, device="cpu")
    assert [batch["index"] for batch in itertools.islice(dataset, 2)] == [0, 1]
    assert dataset.state_dict()["index"] == 2
    # Its operations all work on a device without values, so none reads a result back.
    meta = starfeed.torch.Dataset(feed, 1, device="meta", with_labels=True, n_classes=1)
    assert {t.device.type for t in next(iter(meta)).values() if torch.is_tensor(t)} == {"meta"}
    with pytest.raises(starfeed.ConfigError, match="give the DataLoader num_workers=0"):
        list(torch.utils.data.DataLoader(meta, None, num_workers=1))
    for wrong in ({"device": "gpu"}, {"device": "cuda:99"}, {"memory_format": "last"}):
        with pytest.raises(starfeed.ConfigError, match=f"{min(wrong)} is"):
            starfeed.torch.Dataset(feed, 1, **wrong)


@pytest.mark.slow
def test_jax(config):
    script = """
        import jax, numpy as np
        from client.deliver.test_delivery import RECIPES, assert_same
        from starfeed._api.adapters import split_distances
        from starfeed._deliver import expansion
        expansion.is_worth_packing = lambda _: True
        jax.config.update("jax_num_cpu_devices", 2)
        feed = starfeed.local(sys.argv[1])
        both = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "b"), jax.P("b"))
        places = [(None, recipe) for recipe in RECIPES] + [(jax.devices()[1], {}), (both, {})]
        for place, recipe in places:
            batches = starfeed.jax.batches(feed, sharding=place, count=6, **recipe)
            for got, batch in zip(batches, feed.stream(count=6, **recipe), strict=True):
                expected = split_distances(batch.arrays)
                expected["dataset"] = np.zeros(len(batch.sources), "i4")
                assert got.keys() == expected.keys()
                for name, array in expected.items():
                    wanted = array.astype("i4") if name == "labels" else array
                    assert_same(np.array(got[name]), wanted)
            print(*sorted(each.id for array in got.values() for each in array.devices()), sep="")
    """
    script = f"sys.path.insert(0, '{ROOT}/tests')\n{inspect.cleandoc(script)}"
    output = output_of(script, config, timeout=170)
    assert output.split()[-3:] == ["00000", "11111", "0000011111"]


def test_no_dense_target_is_made_on_the_host_and_the_stream_still_gives_arrays(feed, transport):
    stream = feed.stream(count=4, transport=transport)
    batches = ConvertedBatches(stream, lambda batch: batch, ahead=0, packed=True)
    assert [type(a) for a in next(batches).arrays.values()] == [np.ndarray, *[PackedArray] * 2]
    assert list(map(batch_bytes, stream)) == list(map(batch_bytes, feed.stream(1, 3)))


def test_it_works_ahead_on_a_thread_and_an_error_loses_no_batch(feed):
    seen = []

    def convert(batch):
        seen.append((batch.index, threading.get_ident()))
        return batch.index if len(seen) != 5 else {}["mine"]

    batches = ConvertedBatches(feed.stream(count=7), convert, ahead=2, packed=True)
    assert seen == []
    assert next(batches) == 0
    eventually(lambda: len(seen) == 3)
    assert (batches.state()["index"], batches.stream.state()["index"]) == (1, 3)
    assert list(itertools.islice(batches, 3)) == [1, 2, 3]
    with pytest.raises(KeyError, match="mine"):
        next(batches)
    assert list(batches) == [4, 5, 6]
    assert threading.get_ident() not in {thread for _, thread in seen}


def test_validation_starts_again_and_a_dropped_iterator_leaves_nothing(serve):
    with starfeed.connect(serve().address) as feed:
        passes = ConvertedBatches(feed.stream(split="validation"), lambda b: b.index, 2, True)
        assert [next(iter(passes)), *passes, *passes] == [0, 0, 1, 0, 1]
        assert next(ConvertedBatches(feed.stream(), lambda batch: batch.index, 2, True)) == 0
        gc.collect()
        eventually(lambda: status_of(feed.address)["streams"] == [])


@pytest.mark.parametrize("ending", ["", "del batches; time.sleep(0.2)"], ids=["kept", "dropped"])
def test_python_does_not_exit_beneath_a_conversion(config, ending):
    """A framework's compiled code would abort the process."""
    script = """
        import threading, time
        has_begun = threading.Event()
        def convert(batch):
            if batch.index == 1:
                has_begun.set()
                time.sleep(2.5)
                print("converted")
        feed = starfeed.local(sys.argv[1])
        next(batches := starfeed.ConvertedBatches(feed.stream(), convert))
        has_begun.wait()
        exec(sys.argv[2])
    """
    assert output_of(script, config, ending) == "converted\n"
