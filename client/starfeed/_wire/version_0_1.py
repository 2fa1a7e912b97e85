"""Daemons of version 0.1 have StarDist's arrays alone, and describe none. This adds what later
ones would say."""

import numpy as np
from numpy.typing import NDArray

from starfeed._wire.arrays import Layout, expect
from starfeed.v1 import starfeed_pb2 as pb

# They lack `targets: []`. These keys at least leave the patches whole.
WHOLE_PATCHES: dict[str, object] = {"shape_completion": False}

_IMAGE, _SPANS, _IGNORED, _PROB, _MASK, _STEPS, _CLASSES, _CLASS_RUNS, _IDS, _ID_RUNS = range(1, 11)


def is_version_0_1(opened: pb.Opened) -> bool:
    return bool(opened.distances)


def add_encodings(opened: pb.Opened) -> None:
    for array in opened.arrays:
        own, channels = array.encoding, array.shape[-1]
        own.channels = 1 if array.name == "labels" else channels
        if array.name == "image":
            own.values = _IMAGE
        elif array.name == "prob":
            own.values, own.spans, own.ignored_spans = _PROB, _SPANS, _IGNORED
            own.ignored_value = np.array(-1, array.dtype).tobytes()
        elif array.name == "dist_and_mask":
            own.zero_clears = opened.separate_dist_mask
            own.values, own.spans, own.codes = _MASK if own.zero_clears else _PROB, _SPANS, _STEPS
            own.table, own.table_channels = opened.distances, channels - 1
        elif array.name == "prob_class":
            expect(channels <= 4096, "an array of an impossible size")
            table = np.eye(channels + 3, channels, -3, array.dtype)
            table[2] = table[1, 1:] = -1
            own.codes, own.lengths, own.first_code = _CLASSES, _CLASS_RUNS, -3
            own.table, own.table_channels = table.tobytes(), channels
        else:
            own.values, own.lengths = _IDS, _ID_RUNS


def add_section_bytes(layout: Layout, header: pb.Packed, payload: NDArray[np.uint8]) -> None:
    image, rows = layout.arrays["image"], layout.arrays["dist_and_mask"].encoding
    image_bytes, start = len(image.place) // layout.batch_size, 0
    for sample in header.samples:
        spans = payload[start + image_bytes + -image_bytes % 8 :][: 8 * sample.foreground_spans]
        pixels = int(spans.view("<u4")[1::2].sum(dtype=np.uint64))
        floats, classes, ids = pixels * image.dtype.itemsize, sample.class_runs, sample.label_runs
        sizes = [image_bytes, 8 * sample.foreground_spans, 8 * sample.ignored_spans, floats]
        sizes += [floats * rows.zero_clears, pixels * rows.table_channels * sample.step_bytes]
        sample.section_bytes[:] = [*sizes, 4 * classes, 4 * classes, 8 * ids, 4 * ids]
        start += sum(size + -size % 8 for size in sample.section_bytes)
