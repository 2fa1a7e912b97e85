"""What the benchmarks share that train a small StarDist model in a few steps."""

from typing import Any

import numpy as np

NETWORK = {
    "unet_n_depth": 2,
    "unet_batch_norm": True,
    "unet_n_filter_base": 16,
    "train_reduce_lr": None,
    "train_tensorboard": False,
}


def small_model(config: Any, seed: int, steps: int, basedir: str | None = None) -> Any:
    import keras
    from stardist.models import StarDist2D, StarDist3D

    keras.utils.set_random_seed(seed)
    model = (StarDist2D if config.n_dim == 2 else StarDist3D)(config, name="model", basedir=basedir)
    # On AVX2, TensorFlow's oneDNN gives a batch of one to code that is 300 times slower.
    network, predict = model.keras_model, model.keras_model.predict
    network.predict = lambda x, **keys: [y[:1] for y in predict(np.repeat(x, 2, axis=0), **keys)]
    for layer in network.layers:
        if hasattr(layer, "momentum"):  # At 0.99, its averages lag behind so short a run.
            layer.momentum = 0.9
    # So few steps need a high rate, and one that settles.
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps, warmup_target=0.003, warmup_steps=steps // 25
    )
    model.prepare_for_training(keras.optimizers.Adam(rate))
    return model
