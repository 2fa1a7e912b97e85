"""Expands a packed batch. `Packed` in starfeed.proto defines the format."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from starfeed._layout import Layout, expect
from starfeed.v1 import starfeed_pb2 as pb

# The indices and values of one look-up stay in the cache.
_VALUES_PER_LOOKUP = 1 << 15


class _Sections:
    def __init__(self, payload: bytes) -> None:
        self._payload = payload
        self._offset = 0

    def take(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        size = count * np.dtype(dtype).itemsize
        expect(size <= len(self._payload) - self._offset, "a batch that is too short")
        values = np.frombuffer(self._payload, dtype, count, self._offset)
        self._offset += -(-size // 8) * 8
        return values

    def take_pixels(self, span_count: int, pixel_count: int) -> NDArray[np.intp]:
        starts, lengths = self.take("<u4", 2 * span_count).astype(np.intp).reshape(-1, 2).T
        last_end = (starts + lengths).max(initial=0)
        expect(max(last_end, lengths.sum()) <= pixel_count, "a span outside the grid")
        first_ranks = np.cumsum(lengths) - lengths
        pixels: NDArray[np.intp] = np.repeat(starts - first_ranks, lengths)
        return pixels + np.arange(len(pixels))

    def take_lengths(self, run_count: int, pixel_count: int) -> NDArray[Any]:
        lengths = self.take("<u4", run_count)
        expect(lengths.sum(dtype=np.uint64) == pixel_count, "runs that do not fill their array")
        return lengths

    def finish(self) -> None:
        expect(self._offset == len(self._payload), "a batch that is too long")


def _class_rows(channels: int, dtype: DTypeLike) -> NDArray[Any]:
    """A pixel's channels for each class code. The negative codes count from the end."""
    rows = np.eye(channels + 3, channels, dtype=dtype)
    rows[-1] = rows[-2, 1:] = -1
    return rows


class Expander:
    def __init__(self, opened: pb.Opened, layout: Layout) -> None:
        self._layout = {name: (array.shape, array.dtype) for name, array in layout.arrays.items()}
        # At worst, a pixel of `prob` is a span of its own, and each section is padded.
        self.most_bytes = 3 * layout.batch_bytes + 128 * layout.batch_size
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
        sections.finish()
        return arrays

    def _expand_sample(
        self, sample: pb.Packed.Sample, sections: _Sections, out: dict[str, NDArray[Any]]
    ) -> None:
        rays, pixels = self._rays, out["prob"].size
        expect(sample.step_bytes in (1, 2), "an unknown width of steps")
        out["image"][:] = sections.take(self._float, out["image"].size)
        foreground = sections.take_pixels(sample.foreground_spans, pixels)
        out["prob"][sections.take_pixels(sample.ignored_spans, pixels)] = -1
        prob = out["prob"][foreground] = sections.take(self._float, len(foreground))
        mask = sections.take(self._float, len(foreground)) if self._separate_mask else prob

        steps = sections.take(f"<u{sample.step_bytes}", len(foreground) * rays).reshape(-1, rays)
        expect(
            steps.max(initial=0) < len(self._distances) // rays, "a step count without a distance"
        )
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
            codes = sections.take("<i4", sample.class_runs)
            is_known = (codes >= -3) & (codes < self._class_rows.shape[1])
            expect(is_known.all() and len(codes) <= pixels, "an unknown class code")
            lengths = sections.take_lengths(len(codes), pixels)
            out["prob_class"][:] = np.repeat(self._class_rows[codes], lengths, axis=0).reshape(-1)

        if "labels" in out:
            ids = sections.take("<i8", sample.label_runs)
            out["labels"][:] = np.repeat(ids, sections.take_lengths(len(ids), out["labels"].size))
