"""Objects that each have their own small mask, so that no label image need fit in memory."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed._preparation.resampling import Box
from starfeed.decode import Objects

_TIE_BREAK = 1e-3


class Piece(NamedTuple):
    """One object. Pieces sort by their place."""

    corner: tuple[int, ...]
    shape: tuple[int, ...]
    bits: bytes
    score: float
    kind: int
    """Its class, or 0."""

    @property
    def mask(self) -> NDArray[np.bool_]:
        bits = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=math.prod(self.shape))
        return bits.view(bool).reshape(self.shape)

    @property
    def size(self) -> int:
        return int.from_bytes(self.bits, "big").bit_count()

    @property
    def box(self) -> Box:
        return tuple(slice(at, at + n) for at, n in zip(self.corner, self.shape, strict=True))

    @property
    def pixels(self) -> NDArray[np.intp]:
        """[pixel][axis]"""
        return np.asarray(np.argwhere(self.mask) + self.corner)


def piece_of(pixels: NDArray[np.intp], score: float = 1, kind: int = 0) -> Piece:
    corner = pixels.min(0)
    mask = np.zeros(pixels.max(0) - corner + 1, bool)
    mask[tuple((pixels - corner).T)] = True
    return Piece(tuple(corner.tolist()), mask.shape, np.packbits(mask).tobytes(), score, kind)


def pixels_by_label(labels: NDArray[Any]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    at = np.flatnonzero(labels > 0)
    at = at[np.argsort(labels.take(at), kind="stable")]
    ids, starts = np.unique(labels.take(at), return_index=True)
    pixels = np.stack(np.unravel_index(at, labels.shape), axis=1)
    return zip(ids.tolist(), np.split(pixels, starts)[1:], strict=True)


def resized(piece: Piece, shape: Sequence[int], new_shape: Sequence[int]) -> Piece | None:
    """A new pixel is its own if it covers over half of it, so no two pieces come to overlap."""
    if tuple(shape) == tuple(new_shape):
        return piece
    cover, corner = piece.mask.astype(np.float32), []
    for part, size, count in zip(piece.box, shape, new_shape, strict=True):
        ends = np.clip(np.array([part.start - 1, part.stop + 1]) * count // size, 0, count)
        places = (np.arange(*ends) + 0.5) * size / count - 0.5 + _TIE_BREAK
        distances = np.abs(np.arange(part.start, part.stop)[:, None] - places.clip(0, size - 1))
        cover = np.tensordot(cover, (1 - distances).clip(0).astype(np.float32), (0, 0))
        corner.append(ends[0])
    pixels = np.argwhere(cover > 0.5) + corner
    return piece_of(pixels, piece.score, piece.kind) if len(pixels) else None


class Segmentation:
    """A frame's objects. They are numbered from 1, from the top down."""

    def __init__(self, shape: tuple[int, ...], pieces: Sequence[Piece], has_classes: bool) -> None:
        self.shape, self.pieces, self.has_classes = shape, sorted(pieces), has_classes
        self._starts = np.array([each.corner for each in self.pieces], int).reshape(-1, len(shape))
        self._stops = self._starts + np.reshape([p.shape for p in self.pieces], (-1, len(shape)))

    def within(self, box: Box) -> list[int]:
        """The places of the pieces whose boxes meet it."""
        start, stop = np.array([(part.start, part.stop) for part in box]).T
        return list(np.flatnonzero(((self._starts < stop) & (self._stops > start)).all(1)).tolist())

    def labels(self, box: Box | None = None) -> NDArray[np.int32]:
        box = box or tuple(slice(0, side) for side in self.shape)
        start, stop = np.array([(part.start, part.stop) for part in box]).T
        labels = np.zeros(stop - start, np.int32)
        for i in self.within(box):
            low, high = np.maximum(self._starts[i], start), np.minimum(self._stops[i], stop)
            own = tuple(map(slice, low - self._starts[i], high - self._starts[i]))
            labels[tuple(map(slice, low - start, high - start))][self.pieces[i].mask[own]] = i + 1
        return labels

    def objects(self) -> Objects:
        sums = [(len(pixels := each.pixels), *pixels.mean(0)) for each in self.pieces]
        table = np.reshape(sums, (-1, 1 + len(self.shape)))
        scores = np.array([each.score for each in self.pieces], np.float32)
        kinds = np.array([each.kind for each in self.pieces], np.int64)
        areas = table[:, 0].astype(np.int64)
        return Objects(
            self.labels(), scores, table[:, 1:], areas, kinds if self.has_classes else None
        )
