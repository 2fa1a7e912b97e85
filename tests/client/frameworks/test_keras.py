"""`starfeed.keras` on each back end, and `starfeed.tensorflow`."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest

import starfeed
from support.processes import PATIENCE, client, free_address

# A weight shifts in each batch's mean, so its history is the batches that `fit` trained on.
FIT = """
    os.environ["KERAS_BACKEND"] = sys.argv[2]
    import keras, numpy as np

    class Recorder(keras.layers.Layer):
        def build(self, shape):
            self.seen = self.add_weight(shape=(40,), initializer="zeros", trainable=False)

        def call(self, x, training=False):
            if training:
                self.seen.assign(keras.ops.append(self.seen[1:], keras.ops.mean(x)[None]))
            return x

    image = keras.Input((None, None, 1))
    pooled = keras.layers.MaxPooling2D()((recorder := Recorder())(image))
    model = keras.Model(image, [keras.layers.Conv2D(n, 1)(pooled) for n in (1, 13)])
    model.compile("sgd", ["mae", "mae"])
    feed = starfeed.local(sys.argv[1])
    make = starfeed.tensorflow.dataset if sys.argv[3] == "tf.data" else starfeed.keras.Dataset
    data, validation = make(feed, steps_per_epoch=6, start=10), make(feed, split="validation")
    for _ in range(2):
        history = model.fit(data, validation_data=validation, epochs=2, verbose=0)
    model.fit(data, epochs=3, steps_per_epoch=2, verbose=0)
    expected = [batch.image.mean() for batch in feed.stream(10, 30)]
    seen = keras.ops.convert_to_numpy(recorder.seen)
    np.testing.assert_allclose(seen[seen != 0], expected, rtol=1e-4)
    for steps in range(1, 5):
        recorder.seen.assign(np.zeros(40))
        data = make(feed, steps_per_epoch=12)
        for epochs in (1, 3, 2):
            model.fit(data, epochs=epochs, steps_per_epoch=steps, verbose=0)
        seen = keras.ops.convert_to_numpy(recorder.seen)
        assert len(set(seen[seen != 0])) == 6 * steps, (steps, seen)
        recorder.seen.assign(np.zeros(40))
        data = make(feed, steps_per_epoch=steps, start=10)
        for epochs in (1, 2):
            model.fit(data, epochs=epochs, steps_per_epoch=steps, verbose=0)
        seen = keras.ops.convert_to_numpy(recorder.seen)
        np.testing.assert_allclose(seen[seen != 0], expected[: 3 * steps], rtol=1e-4)
    print(keras.backend.backend(), len(history.history["val_loss"]))
"""


@pytest.mark.parametrize(
    ("backend", "kind"),
    [
        ("tensorflow", "PyDataset"),
        ("tensorflow", "tf.data"),
        pytest.param("torch", "PyDataset", marks=pytest.mark.slow),
        pytest.param("jax", "PyDataset", marks=pytest.mark.slow),
    ],
)
def test_fit_trains_on_each_batch_once_and_in_order(config, backend, kind):
    with client(FIT, config, backend, kind) as process:
        output, log = process.communicate(timeout=2 * PATIENCE)
    assert output.split() == [backend, "2"], log


def test_tf_data_has_static_shapes(feed):
    data = starfeed.tensorflow.dataset(feed, n_classes=1, dtype="float16")
    image, targets = data.element_spec
    assert (image.shape, image.dtype) == ((2, 32, 48, 1), "float16")
    assert [spec.shape for spec in targets] == [(2, 16, 24, n) for n in (1, 13, 2)]
    assert data.cardinality() == -1
    np.testing.assert_array_equal(next(iter(data))[0], feed.batch(0, dtype="float16").image)
    validation = starfeed.tensorflow.dataset(feed.stream(split="validation"))
    assert [[len(image) for image, _ in validation] for _ in range(2)] == [[2, 1]] * 2


SHARDS = """
    os.environ["KERAS_BACKEND"] = "jax"
    import jax, keras
    address, rank, layout = sys.argv[2], int(sys.argv[3]), sys.argv[4]
    jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
    spread = keras.distribution
    if layout == "data":
        spread.set_distribution(spread.DataParallel(auto_shard_dataset=False))
    else:
        mesh = spread.DeviceMesh((1, 2), ["batch", "model"], spread.list_devices())
        spread.set_distribution(spread.ModelParallel(layout_map=spread.LayoutMap(mesh)))
    feed = starfeed.connect(sys.argv[1])
    data = starfeed.keras.Dataset(feed, steps_per_epoch=6)
    images = [batch.image.tobytes() for batch in feed.stream(count=4)]
    print("batches", *(images.index(data[i][0].tobytes()) for i in range(2)))
"""


@pytest.mark.slow
@pytest.mark.parametrize("version", [None, "3.11.3"])
def test_keras_processes_get_batches_of_their_own(feed, tmp_path, version):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(tmp_path)}
    if version:
        install = ["pip", "install", "-q", "--no-deps", "--target", tmp_path, f"keras=={version}"]
        subprocess.check_call([sys.executable, "-m", *install])
    for layout, expected in (("data", ["0 2", "1 3"]), ("model", ["0 1", "0 1"])):
        address = free_address()
        with contextlib.ExitStack() as running:
            ranks = [
                running.enter_context(
                    client(SHARDS, feed.address, address, r, layout, env=environment)
                )
                for r in range(2)
            ]
            for process, indices in zip(ranks, expected, strict=True):
                output, log = process.communicate(timeout=PATIENCE)
                assert f"batches {indices}\n" in output, log


@pytest.mark.parametrize("steps", [1, 3, 5])
def test_short_epochs_of_a_loop_of_ones_own_repeat_no_batch(feed, steps):
    data, seen = starfeed.keras.Dataset(feed, steps_per_epoch=5), []
    for _ in range(3):
        seen += [data[step][0].tobytes() for step in range(steps)]
        data.on_epoch_end()
    assert seen == [batch.image.tobytes() for batch in feed.stream(count=3 * steps)]


def test_validation_is_whole_after_a_checkpoint(feed):
    next(stream := feed.stream(split="validation"))
    options = {"split": "validation", "resume": stream.state()}
    assert len(starfeed.keras.Dataset(feed, **options)) == 2
    data = starfeed.tensorflow.dataset(feed, **options)
    assert [len(list(data)) for _ in range(2)] == [2, 2]


def test_refusals(feed):
    with pytest.raises(starfeed.ConfigError, match="pass steps_per_epoch"):
        starfeed.keras.Dataset(feed)
    with pytest.raises(starfeed.ConfigError, match="seed cannot change an open stream"):
        starfeed.tensorflow.dataset(feed.stream(), seed=1)
