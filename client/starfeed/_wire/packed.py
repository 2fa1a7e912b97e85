"""A batch's packed arrays, checked, in one form that any array library can expand."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed._wire.arrays import ArrayLayout, expect

_Sections = list[NDArray[np.uint8]]


class PackedArray(NamedTuple):
    """A pixel within a segment has the row `base + step * pixel`, and any other is zeros.

    Pixels are counted through all samples, and rows from 1. The last row is for ignored pixels.
    """

    layout: ArrayLayout
    samples: int
    segments: NDArray[np.int64]
    """[start, end, base, step][segment], ascending. The first is empty."""
    codes: NDArray[np.unsignedinteger[Any]]
    """[row][channel], for the first channels: their rows of the layout's table."""
    values: NDArray[Any]
    """[row][channel], for the others."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.samples, *self.layout.shape


def _rows(section: NDArray[np.uint8], dtype: Any, count: int, width: int) -> NDArray[Any]:
    expect(len(section) == count * width * np.dtype(dtype).itemsize, "a section of the wrong size")
    return np.frombuffer(section, dtype).reshape(count, width)


def _joined(samples: list[_Sections], number: int, width: int) -> tuple[Any, Any]:
    """All samples' rows of uint32, and the sample of each."""
    parts = [
        _rows(each[number], "<u4", len(each[number]) // (4 * width), width) for each in samples
    ]
    owners = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    return np.concatenate(parts, dtype=np.int64).T, owners


def _spans(array: ArrayLayout, samples: list[_Sections], number: int) -> tuple[Any, Any, Any]:
    """Their starts and lengths, and each sample's count of pixels."""
    (starts, lengths), owners = _joined(samples, number, 2)
    expect((starts + lengths).max(initial=0) <= array.pixels, "a span outside its array")
    starts = starts + owners * array.pixels
    expect(((starts + lengths)[:-1] <= starts[1:]).all(), "spans out of order")
    return starts, lengths, np.bincount(owners, lengths, len(samples)).astype(np.int64).tolist()


def _segments(starts: Any, lengths: Any, bases: Any, step: int) -> NDArray[np.int64]:
    segments = np.empty((4, len(starts)), np.int64)
    segments[0], segments[1], segments[2], segments[3] = starts, starts + lengths, bases, step
    return segments


def _read_spans(array: ArrayLayout, samples: list[_Sections]) -> tuple[Any, Any, Any]:
    encoding, coded = array.encoding, array.encoding.table_channels
    starts, lengths, counts = _spans(array, samples, encoding.spans)
    segments = _segments(starts, lengths, 1 + np.cumsum(lengths) - lengths - starts, 1)
    if encoding.ignored_spans:
        starts, lengths, _ = _spans(array, samples, encoding.ignored_spans)
        segments = np.hstack([segments, _segments(starts, lengths, 1 + sum(counts), 0)])
        segments = segments[:, np.argsort(segments[0], kind="stable")]
    codes, values, uncoded = [], [], encoding.channels - coded
    for sections, count in zip(samples, counts, strict=True):
        is_wide = len(sections[encoding.codes]) > count * coded
        codes.append(_rows(sections[encoding.codes], "<u2" if is_wide else "u1", count, coded))
        values.append(_rows(sections[encoding.values], array.dtype, count, uncoded))
    all_codes = np.concatenate([*codes, np.zeros((1, coded), np.uint8)])
    expect(not coded or all_codes.max() < len(array.table), "a code that its table lacks")
    return segments, all_codes, values


def _read_runs(array: ArrayLayout, samples: list[_Sections]) -> tuple[Any, Any, Any]:
    """Runs are few, so their codes are looked up here."""
    encoding, values = array.encoding, []
    (lengths,), owners = _joined(samples, encoding.lengths, 1)
    is_full = np.bincount(owners, lengths, len(samples)) == array.pixels
    expect(is_full.all(), "runs that do not fill their array")
    for sections in samples:
        count = len(sections[encoding.lengths]) // 4
        if not encoding.codes:
            values.append(_rows(sections[encoding.values], array.dtype, count, encoding.channels))
            continue
        codes = _rows(sections[encoding.codes], "<i4", count, 1)[:, 0] - encoding.first_code
        expect(((codes >= 0) & (codes < len(array.table))).all(), "a code that its table lacks")
        values.append(array.table[codes])
    segments = _segments(np.cumsum(lengths) - lengths, lengths, 1 + np.arange(len(lengths)), 0)
    return segments, np.empty((len(lengths) + 1, 0), np.uint8), values


def _read(array: ArrayLayout, samples: list[_Sections]) -> "PackedArray | NDArray[Any]":
    encoding = array.encoding
    if not (encoding.spans or encoding.lengths):
        size = array.pixels, encoding.channels
        dense = [_rows(sections[encoding.values], array.dtype, *size) for sections in samples]
        return np.stack(dense).reshape(len(dense), *array.shape)
    segments, codes, values = (_read_runs if encoding.lengths else _read_spans)(array, samples)
    ignored = np.zeros_like(values[0], shape=(1, values[0].shape[1]))
    if encoding.ignored_spans:
        ignored[:] = np.frombuffer(encoding.ignored_value, array.dtype)
    segments = np.hstack([np.zeros((4, 1), np.int64), segments])
    return PackedArray(array, len(samples), segments, codes, np.concatenate([*values, ignored]))


def read_packed(
    layouts: Sequence[ArrayLayout], sizes: NDArray[np.uint64], payload: NDArray[np.uint8]
) -> "list[PackedArray | NDArray[Any]]":
    """Copies, of which those that travel dense stay so. `sizes` is [sample][section]."""
    samples: list[_Sections] = []
    for sample_sizes in sizes.tolist():
        samples.append([payload[:0]])
        for size in sample_sizes:
            expect(size + -size % 8 <= len(payload), "a batch that is too short")
            samples[-1].append(payload[:size])
            payload = payload[size + -size % 8 :]
    expect(len(payload) == 0, "a batch that is too long")
    return [_read(array, samples) for array in layouts]
