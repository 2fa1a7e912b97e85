"""GetImage calls: a whole image and its mask."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._channel import Busy, Lost
from starfeed._crew import MOST_BREAKS
from starfeed._errors import Error, Unavailable
from starfeed._fleet import TICK_SECONDS, Fleet, Server, Wait
from starfeed._labels import narrowed
from starfeed._layout import expect
from starfeed._link import Link
from starfeed._session import error_from, responses_of
from starfeed._threads import off_main_thread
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


def _receive(
    server: Server, request: pb.GetImageRequest, is_wanted: Callable[[object], bool]
) -> ImagePair | BaseException:
    """Returns an error, since its traceback would take the call to the main thread."""
    call = server.link.channel.image(request)
    try:
        responses = itertools.takewhile(is_wanted, responses_of(server, call))
        return _decode(responses, server.status.data)
    except Exception as error:
        error.__traceback__ = None
        return error_from(server.address, error)
    finally:
        call.cancel()


def _fetch_from(server: Server, request: pb.GetImageRequest) -> ImagePair:
    is_waiting = True
    try:
        result = off_main_thread(_receive, server, request, lambda _: is_waiting)
    finally:
        is_waiting = False
    if isinstance(result, BaseException):
        raise result
    return result


def fetch_image(fleet: Fleet, request: pb.GetImageRequest) -> ImagePair:
    wait, breaks = Wait(fleet), 0
    setbacks: dict[Link, Error] = {}
    while True:
        fleet.check_usable()
        for server in fleet.servers.values():
            try:
                return _fetch_from(server, request)
            except Error as error:
                setbacks[server.link] = error
            except Lost as lost:
                server.link.doubt()
                if (breaks := breaks + 1) >= MOST_BREAKS * len(fleet.links) > 0:
                    raise Unavailable(
                        f"calls to {server.address} keep breaking ({lost}): see its log."
                    ) from None
        errors = [setbacks.get(server.link) for server in fleet.servers.values()]
        if errors and errors[0] and all(e and not isinstance(e, Busy) for e in errors):
            raise errors[0]
        wait.check(setbacks)
        time.sleep(TICK_SECONDS)
