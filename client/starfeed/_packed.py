"""Expands a packed batch. `Packed` in starfeed.proto defines the format."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from starfeed.v1 import starfeed_pb2 as pb

# The indices and values of one look-up stay in the cache.
_VALUES_PER_LOOKUP = 1 << 15


class _Sections:
    def __init__(self, payload: bytes) -> None:
        self._payload = payload
        self._offset = 0

    def take(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        values = np.frombuffer(self._payload, dtype, count, self._offset)
        self._offset += -(-values.nbytes // 8) * 8
        return values

    def take_pixels(self, span_count: int) -> NDArray[np.intp]:
        starts, lengths = self.take("<u4", 2 * span_count).astype(np.intp).reshape(-1, 2).T
        first_ranks = np.cumsum(lengths) - lengths
        pixels: NDArray[np.intp] = np.repeat(starts - first_ranks, lengths)
        return pixels + np.arange(len(pixels))


def _class_rows(channels: int, dtype: DTypeLike) -> NDArray[Any]:
    """A pixel's channels for each class code. The negative codes count from the end."""
    rows = np.eye(channels + 3, channels, dtype=dtype)
    rows[-1] = rows[-2, 1:] = -1
    return rows


class Expander:
    def __init__(self, opened: pb.Opened) -> None:
        self._layout = {a.name: (tuple(a.shape[1:]), np.dtype(a.dtype)) for a in opened.arrays}
        shape, self._float = self._layout["dist_and_mask"]
        self._rays = shape[-1] - 1
        self._distances = np.frombuffer(opened.distances, self._float)
        self._columns = np.arange(self._rays)
        self._separate_mask = opened.separate_dist_mask
        if "prob_class" in self._layout:
            self._class_rows = _class_rows(self._layout["prob_class"][0][-1], self._float)

    def expand(self, header: pb.Packed, payload: bytes) -> dict[str, NDArray[Any]]:
        arrays = {
            name: np.zeros((len(header.samples), *shape), dtype)
            for name, (shape, dtype) in self._layout.items()
        }
        sections = _Sections(payload)
        for i, sample in enumerate(header.samples):
            self._expand_sample(sample, sections, {k: v[i].reshape(-1) for k, v in arrays.items()})
        return arrays

    def _expand_sample(
        self, sample: pb.Packed.Sample, sections: _Sections, out: dict[str, NDArray[Any]]
    ) -> None:
        rays = self._rays
        out["image"][:] = sections.take(self._float, out["image"].size)
        foreground = sections.take_pixels(sample.foreground_spans)
        out["prob"][sections.take_pixels(sample.ignored_spans)] = -1
        prob = out["prob"][foreground] = sections.take(self._float, len(foreground))
        mask = sections.take(self._float, len(foreground)) if self._separate_mask else prob

        steps = sections.take(f"<u{sample.step_bytes}", len(foreground) * rays).reshape(-1, rays)
        dense = out["dist_and_mask"].reshape(-1, rays + 1)
        stride = math.ceil(_VALUES_PER_LOOKUP / rays)
        for first in range(0, len(foreground), stride):
            part = slice(first, first + stride)
            entries = np.multiply(steps[part], rays, dtype=np.intp)
            entries += self._columns
            dense[foreground[part], :rays] = self._distances.take(entries)
        dense[foreground, rays] = mask
        if self._separate_mask:
            dense[foreground[mask == 0]] = 0

        if "prob_class" in out:
            rows = self._class_rows[sections.take("<i4", sample.class_runs)]
            lengths = sections.take("<u4", sample.class_runs)
            out["prob_class"][:] = np.repeat(rows, lengths, axis=0).reshape(-1)

        if "labels" in out:
            ids = sections.take("<i8", sample.label_runs)
            out["labels"][:] = np.repeat(ids, sections.take("<u4", sample.label_runs))
