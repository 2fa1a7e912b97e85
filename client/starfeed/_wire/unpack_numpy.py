"""The twin of kernels/encoding/expand.h, for a client without the compiled expander."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._wire.arrays import ArrayLayout, expect

# The indices and values of one look-up stay in the cache.
_VALUES_PER_LOOKUP = 1 << 15


def _rows(section: NDArray[np.uint8], dtype: Any, count: int, width: int) -> NDArray[Any]:
    expect(len(section) == count * width * np.dtype(dtype).itemsize, "a section of the wrong size")
    return np.frombuffer(section, dtype).reshape(count, width)


def _pixels(section: NDArray[np.uint8], pixel_count: int) -> NDArray[np.intp]:
    starts, lengths = _rows(section, "<u4", len(section) // 8, 2).astype(np.intp).T
    ends = starts + lengths
    expect(ends.max(initial=0) <= pixel_count, "a span outside its array")
    expect((ends[:-1] <= starts[1:]).all(), "spans out of order")
    pixels: NDArray[np.intp] = np.repeat(ends - np.cumsum(lengths), lengths)
    return pixels + np.arange(len(pixels))


def _write_runs(array: ArrayLayout, sections: list[NDArray[np.uint8]], out: NDArray[Any]) -> None:
    encoding = array.encoding
    lengths = sections[encoding.lengths].view("<u4")
    expect(lengths.sum(dtype=np.uint64) == len(out), "runs that do not fill their array")
    if encoding.codes:
        codes = _rows(sections[encoding.codes], "<i4", len(lengths), 1)[:, 0] - encoding.first_code
        expect(((codes >= 0) & (codes < len(array.table))).all(), "a code that its table lacks")
        rows = array.table[codes]
    else:
        rows = _rows(sections[encoding.values], out.dtype, len(lengths), out.shape[1])
    out[:] = np.repeat(rows, lengths, axis=0)


def _write_spans(array: ArrayLayout, sections: list[NDArray[np.uint8]], out: NDArray[Any]) -> None:
    encoding, coded = array.encoding, array.encoding.table_channels
    pixels = _pixels(sections[encoding.spans], len(out))
    out.view(np.uint8).fill(0)
    plain = out.shape[1] - coded
    out[pixels, coded:] = _rows(sections[encoding.values], out.dtype, len(pixels), plain)
    if encoding.ignored_spans:
        ignored = _pixels(sections[encoding.ignored_spans], len(out))
        out[ignored] = np.frombuffer(encoding.ignored_value, out.dtype)
    if not coded:
        return
    section = sections[encoding.codes]
    codes = _rows(
        section, "<u2" if len(section) > len(pixels) * coded else "u1", len(pixels), coded
    )
    expect(codes.max(initial=0) < len(array.table), "a code that its table lacks")
    columns, stride = np.arange(coded), math.ceil(_VALUES_PER_LOOKUP / coded)
    for first in range(0, len(pixels), stride):
        entries = np.multiply(codes[first : first + stride], coded, dtype=np.intp)
        entries += columns
        out[pixels[first : first + stride], :coded] = array.table.take(entries)
    if encoding.zero_clears:
        out[pixels[out[pixels, -1] == 0]] = 0


def expand_in_numpy(
    layouts: Sequence[ArrayLayout],
    sizes: NDArray[np.uint64],
    payload: NDArray[np.uint8],
    outs: Sequence[NDArray[Any]],
) -> None:
    for sample, own_sizes in enumerate(sizes.tolist()):
        sections = [payload[:0]]
        for size in own_sizes:
            expect(size + -size % 8 <= len(payload), "a batch that is too short")
            sections.append(payload[:size])
            payload = payload[size + -size % 8 :]
        for array, whole in zip(layouts, outs, strict=True):
            out = whole[sample].reshape(array.pixels, array.encoding.channels)
            if array.encoding.lengths:
                _write_runs(array, sections, out)
            elif array.encoding.spans:
                _write_spans(array, sections, out)
            else:
                out[:] = _rows(sections[array.encoding.values], out.dtype, *out.shape)
    expect(len(payload) == 0, "a batch that is too long")
