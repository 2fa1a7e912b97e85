"""StarDist training batches, made on the fly by a daemon.

with starfeed.local("config.yaml") as feed:
    for batch in feed.stream(count=100):
        train_step(batch.image, batch.prob, batch.dist_and_mask)
"""

from starfeed._batch import Batch, Source
from starfeed._errors import ConfigError, DataError, DeviceError, Error, Unavailable
from starfeed._feed import Feed, connect, local
from starfeed._stream import Stream

__version__ = "0.1.0"

__all__ = [
    "Batch",
    "ConfigError",
    "DataError",
    "DeviceError",
    "Error",
    "Feed",
    "Source",
    "Stream",
    "Unavailable",
    "connect",
    "local",
]
