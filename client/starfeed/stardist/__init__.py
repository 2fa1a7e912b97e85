"""Trains StarDist's own models from a feed.

with starfeed.local("config.yaml") as feed:
    starfeed.stardist.train(model, feed)
labels, _ = model.predict_instances(starfeed.stardist.prepare(model, image))
"""

from starfeed.stardist._arrays import train_arrays
from starfeed.stardist._config import config
from starfeed.stardist._model_metadata import prepare
from starfeed.stardist._recipe import recipe
from starfeed.stardist._train import train, validation_data

__all__ = ["config", "prepare", "recipe", "train", "train_arrays", "validation_data"]
