"""Trains and scores StarDist's own models from a feed.

with starfeed.local("config.yaml") as feed:
    starfeed.stardist.train(model, feed)
    starfeed.stardist.optimize_thresholds(model, feed)
    print(starfeed.evaluate(model, feed))
labels, _ = starfeed.stardist.predict(model, image)
"""

from starfeed.stardist._arrays import train_arrays
from starfeed.stardist._config import config
from starfeed.stardist._export import export
from starfeed.stardist._fine_tuning import fine_tune_copy
from starfeed.stardist._predict import predict, prepare
from starfeed.stardist._recipe import recipe
from starfeed.stardist._scores import evaluate, optimize_thresholds
from starfeed.stardist._train import train, validation_data
from starfeed.stardist._weights import restore_config

__all__ = [
    "config",
    "evaluate",
    "export",
    "fine_tune_copy",
    "optimize_thresholds",
    "predict",
    "prepare",
    "recipe",
    "restore_config",
    "train",
    "train_arrays",
    "validation_data",
]
