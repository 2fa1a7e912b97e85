"""Real StarDist models that are as small as they can be."""

import numpy as np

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


def tiny_model(dimensions=2, basedir=None, **keys):
    from stardist import Rays_GoldenSpiral, models

    keys = TINY | {"net_conv_after_unet": 128} | keys
    keys = {"train_patch_size": (16,) * dimensions, "train_tensorboard": False} | keys
    if dimensions == 2:
        return models.StarDist2D(models.Config2D(**keys), "m", basedir)
    return models.StarDist3D(models.Config3D(rays=Rays_GoldenSpiral(48), **keys), "m", basedir)


def make_exact(model):
    """It finds what is above 0.2, as surely as it is bright. What is above 0.95 is of class 2."""
    from scipy import ndimage
    from stardist import edt_prob, rays_from_json, star_dist, star_dist3D

    def predict(batch, **_):
        image = batch[0, ..., 0]
        labels, count = ndimage.label(image > 0.2)
        peak = np.append(0, ndimage.maximum(image, labels, range(1, count + 1)))[labels]
        if image.ndim == 2:
            dist = star_dist(labels, model.config.n_rays)
        else:
            dist = star_dist3D(labels, rays_from_json(model.config.rays_json))
        outputs = [(edt_prob(labels) * peak)[..., None], dist]
        if model.config.n_classes:
            outputs.append(np.eye(3)[(peak > 0) + (peak > 0.95) * 1])
        return [output[None].astype("f4") for output in outputs]

    model.keras_model.predict = predict
    return model


def row_of_balls(count, dimensions=2, radius=6):
    size = 4 * radius
    ball = ((np.indices([size] * dimensions) - size / 2) ** 2).sum(axis=0) < radius**2
    return np.concatenate([ball * (i + 1) for i in range(count)], axis=-1)
