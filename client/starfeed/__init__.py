"""Training batches for cell segmentation, made on the fly by a daemon.

with starfeed.local("config.yaml") as feed:
    for batch in feed.stream(count=100):
        train_step(batch.image, batch.prob, batch.dist_and_mask)
"""

import importlib
from types import ModuleType

from starfeed import decode
from starfeed._api.batch import Batch, Targets
from starfeed._api.connect import connect, local
from starfeed._api.converted import ConvertedBatches
from starfeed._api.feed import Feed, Setup, WholeImage
from starfeed._api.stats import Stats
from starfeed._api.stream import Stream
from starfeed._base.errors import ConfigError, DataError, DeviceError, Error, Unavailable
from starfeed._base.version import VERSION
from starfeed._data.write_dataset import write_dataset
from starfeed._devices.gpu_check import TrainingReport, check_training_device
from starfeed._devices.gpu_pinning import pin_training_device
from starfeed._devices.inventory import Device, devices
from starfeed._evaluate import evaluate
from starfeed._evaluation.scores import Scores
from starfeed._inference.model import Model, load_model
from starfeed._preparation.preparation import prepare
from starfeed._runs.folder import load_run, save_run
from starfeed._runs.record import Run
from starfeed._train import train
from starfeed._wire.arrays import Source
from starfeed._wire.packed import PackedArray

__version__ = VERSION

__all__ = [
    "Batch",
    "ConfigError",
    "ConvertedBatches",
    "DataError",
    "Device",
    "DeviceError",
    "Error",
    "Feed",
    "Model",
    "PackedArray",
    "Run",
    "Scores",
    "Setup",
    "Source",
    "Stats",
    "Stream",
    "Targets",
    "TrainingReport",
    "Unavailable",
    "WholeImage",
    "check_training_device",
    "connect",
    "decode",
    "devices",
    "evaluate",
    "load_model",
    "load_run",
    "local",
    "pin_training_device",
    "prepare",
    "save_run",
    "train",
    "write_dataset",
]


def __getattr__(name: str) -> ModuleType:
    """A framework is imported only when its module is used."""
    if name in ("jax", "keras", "ray", "stardist", "tensorflow", "torch"):
        return importlib.import_module(f"starfeed.{name}")
    raise AttributeError(f"module 'starfeed' has no attribute {name!r}")
