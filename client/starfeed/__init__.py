"""Training batches for cell segmentation, made on the fly by a daemon.

with starfeed.local("config.yaml") as feed:
    for batch in feed.stream(count=100):
        train_step(batch.image, batch.prob, batch.dist_and_mask)
"""

import importlib
from types import ModuleType

from starfeed._api.batch import Batch, Targets
from starfeed._api.connect import connect, local
from starfeed._api.feed import Feed
from starfeed._api.prepare import prepare
from starfeed._api.stats import Stats
from starfeed._api.stream import Stream
from starfeed._base.errors import ConfigError, DataError, DeviceError, Error, Unavailable
from starfeed._data.write_dataset import write_dataset
from starfeed._devices.frameworks import Gpu
from starfeed._devices.gpu_check import TrainingReport, check_training_device
from starfeed._devices.gpu_pinning import pin_training_device
from starfeed._devices.inventory import Device, devices
from starfeed._wire.arrays import Source

__version__ = "0.2.0"

__all__ = [
    "Batch",
    "ConfigError",
    "DataError",
    "Device",
    "DeviceError",
    "Error",
    "Feed",
    "Gpu",
    "Source",
    "Stats",
    "Stream",
    "Targets",
    "TrainingReport",
    "Unavailable",
    "check_training_device",
    "connect",
    "devices",
    "local",
    "pin_training_device",
    "prepare",
    "write_dataset",
]


def __getattr__(name: str) -> ModuleType:
    """A framework is imported only when its module is used."""
    if name in ("jax", "keras", "ray", "stardist", "tensorflow", "torch"):
        return importlib.import_module(f"starfeed.{name}")
    raise AttributeError(f"module 'starfeed' has no attribute {name!r}")
