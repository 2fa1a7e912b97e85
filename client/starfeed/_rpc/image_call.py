"""GetImage calls: a whole image and its mask."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._base.threads import off_main_thread
from starfeed._rpc.channel import Channel
from starfeed._wire.arrays import expect
from starfeed._wire.encode_labels import narrowed
from starfeed.v1 import starfeed_pb2 as pb

ImagePair = tuple[NDArray[np.float32], NDArray[np.signedinteger[Any]]]


def _decode(responses: Iterator[pb.GetImageResponse], data: pb.DataSummary) -> ImagePair:
    *shape, channels = next(responses).header.shape or [0]
    expect(len(shape) == data.dimensions and channels == data.channels, "an image of another kind")
    pixels = math.prod(shape)
    expect(
        0 < pixels * channels <= data.memory_bytes + data.cache_bytes,
        "an image of an impossible size",
    )
    image, labels = np.empty((pixels, channels), np.float32), np.empty(pixels, np.int64)
    done = 0
    while done < pixels:
        rows = next(responses).rows
        ids = np.frombuffer(rows.labels, "<i8")
        expect(0 < len(ids) <= pixels - done, "rows that do not add up")
        part = slice(done, done := done + len(ids))
        labels[part] = ids
        image[part] = np.frombuffer(rows.image, "<f4").reshape(len(ids), channels)
    with_channels = shape if channels == 1 else [*shape, channels]
    return image.reshape(with_channels), narrowed(labels).reshape(shape)


def get_image(
    channel: Channel, data: pb.DataSummary, request: pb.GetImageRequest
) -> ImagePair | BaseException:
    """Returns an error, since its traceback would take the call to the main thread."""
    is_wanted = True

    def receive() -> ImagePair | BaseException:
        call = None
        try:
            call = channel.image(request)
            return _decode(
                itertools.takewhile(lambda _: is_wanted, channel.responses_of(call)), data
            )
        except Exception as error:
            error.__traceback__ = None
            return channel.error_from(error)
        finally:
            if call:
                call.cancel()

    try:
        return off_main_thread(receive)
    finally:
        is_wanted = False
