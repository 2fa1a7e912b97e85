"""One GetImage call: a whole image and its mask."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._calls import Inbox, Lost, error_of
from starfeed._labels import narrowed
from starfeed._link import Link
from starfeed.v1 import starfeed_pb2 as pb

ImagePair = tuple[NDArray[np.float32], NDArray[np.signedinteger[Any]]]


def _decode(responses: Iterator[pb.GetImageResponse]) -> Iterator[ImagePair]:
    done = 0
    for response in responses:
        if response.HasField("failure"):
            raise error_of(response.failure)
        if response.HasField("header"):
            *shape, channels = response.header.shape
            image = np.empty((math.prod(shape), channels), np.float32)
            labels = np.empty(len(image), np.int64)
            continue
        ids = np.frombuffer(response.rows.labels, "<i8")
        part = slice(done, done := done + len(ids))
        labels[part] = ids
        image[part] = np.frombuffer(response.rows.image, "<f4").reshape(len(ids), channels)
        if done == len(labels):
            with_channels = shape if channels == 1 else [*shape, channels]
            yield image.reshape(with_channels), narrowed(labels).reshape(shape)
            return
    raise Lost("the daemon ended the call within an image")


def fetch_image(link: Link, request: pb.GetImageRequest) -> ImagePair:
    call = link.call_image(request)
    try:
        pair: ImagePair = Inbox(link, _decode(call)).take()
        return pair
    finally:
        call.cancel()
