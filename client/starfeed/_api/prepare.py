"""A feed's preparation, for a model that is used without its feed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from starfeed._base.errors import ConfigError
from starfeed._data import preparation as _preparation
from starfeed._data.resampling import PixelSize


def prepare(
    preparation: Mapping[str, Any],
    image: ArrayLike,
    axes: str | None = None,
    *,
    source: int | None = None,
    pixel_size: PixelSize = None,
) -> NDArray[np.float32]:
    """Does what `Feed.prepare` does, without a daemon.

    Args:
        preparation: A feed's `preparation`, which is JSON values: save it with the weights.
        image, axes, source, pixel_size: As for `Feed.prepare`.

    Returns:
        The pixels as the network saw its training images.

    Raises:
        Error: As `Feed.prepare` does.
    """
    if not (isinstance(preparation, Mapping) and "sources" in preparation):
        raise ConfigError(
            "preparation must be a feed's: pass feed.preparation, and then the image."
        )
    return _preparation.prepare(preparation, image, axes, source, pixel_size)[0]
