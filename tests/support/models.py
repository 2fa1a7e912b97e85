"""Real StarDist models that are as small as they can be."""

TINY = {
    "unet_n_depth": 1,
    "unet_n_filter_base": 2,
    "unet_n_conv_per_depth": 1,
    "net_conv_after_unet": 0,
}


def is_keras_2():
    import keras

    return keras.__version__.startswith("2.")


def model_2d(basedir=None, name="m", **keys):
    from stardist.models import Config2D, StarDist2D

    keys = TINY | {"n_rays": 5, "train_patch_size": (16, 16), "train_batch_size": 3} | keys
    return StarDist2D(Config2D(**keys), name=name, basedir=basedir)


def watched(model):
    """A list that gets the distances of each step that the model takes."""
    import tensorflow as tf

    seen, step = [], model.keras_model.train_step

    def train_step(data):
        tf.numpy_function(lambda dist: seen.append(dist.tobytes()), [data[1][1]], [])
        return step(data)

    model.keras_model.train_step = train_step
    return seen
