"""GetImage calls: a whole image and its mask."""

import itertools
import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed._base.threads import off_main_thread
from starfeed._rpc.channel import Channel
from starfeed._wire.arrays import expect
from starfeed._wire.encode_labels import narrowed
from starfeed.v1 import starfeed_pb2 as pb


class WholeImage(NamedTuple):
    """A prepared image and its mask, which has -1 for "ignore"."""

    name: str
    frame: int
    image: NDArray[np.float32]
    mask: NDArray[np.signedinteger[Any]]
    classes: dict[int, int]
    """By id, if they were asked for and the data has any. -1 is unknown."""
    origin: tuple[int, ...]
    """Within the frame, of which it may be a part."""
    file: str = ""
    dataset: str = ""
    """Its source's name, or else its `images` or the manifest. Paths are the daemon's, absolute."""


def _decode(responses: Iterator[pb.GetImageResponse], data: pb.DataSummary) -> WholeImage:
    header = next(responses).header
    *shape, channels = header.shape or [0]
    expect(len(shape) == data.dimensions and channels == data.channels, "an image of another kind")
    pixels = math.prod(shape)
    most_values = data.memory_bytes + data.cache_bytes
    expect(0 < pixels * channels <= most_values, "an image of an impossible size")
    image, labels = np.empty((pixels, channels), np.float32), np.empty(pixels, np.int64)
    done = 0
    classes: dict[int, int] = {}
    while done < pixels:
        response = next(responses)
        if response.classes.by_id:
            known = len(classes)
            classes |= response.classes.by_id
            expect(known < len(classes) <= pixels, "classes that do not add up")
            continue
        rows = response.rows
        ids = np.frombuffer(rows.labels, "<i8")
        expect(0 < len(ids) <= pixels - done, "rows that do not add up")
        part = slice(done, done := done + len(ids))
        labels[part] = ids
        image[part] = np.frombuffer(rows.image, "<f4").reshape(len(ids), channels)
    image = image.reshape(shape if channels == 1 else [*shape, channels])
    name, mask = os.fsdecode(header.source.name), narrowed(labels).reshape(shape)
    origin = tuple(header.source.origin)
    expect(len(origin) == len(shape), "an origin of other dimensions")
    paths = (path.decode(errors="replace") for path in (header.file, header.dataset))  # As in JSON.
    return WholeImage(name, header.source.frame, image, mask, classes, origin, *paths)


def get_image(
    channel: Channel, data: pb.DataSummary, request: pb.GetImageRequest
) -> WholeImage | BaseException:
    """Returns an error, since its traceback would take the call to the main thread."""
    is_wanted = True

    def receive() -> WholeImage | BaseException:
        call = None
        try:
            call = channel.image(request)
            responses = itertools.takewhile(lambda _: is_wanted, channel.responses_of(call))
            return _decode(responses, data)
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
