"""Recognises the pixels of an image in another, under any name, crop, flip or normalisation.

An image is known by a few landmarks. A landmark is a window of 8x8 pixels, with one bit for each:
whether its right neighbour is brighter. Noise makes those 64 bits unique, and scaling the values
changes none. Resampling and lossy compression change them all.
"""

import base64
import collections
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from starfeed._api.feed import WholeImage

_SIDE = 8
_LEAST_CHANGES = 12  # Of 56 between a window's rows. With fewer, its bits are too common.
_ANYWHERE = 16
_AT_EACH_EDGE = 4  # They reveal a narrow overlap.
_LEAST_FOUND = 3
_LEAST_SHARE_FOUND = 0.75


class Picture(TypedDict):
    """What is stored of an image, or of a part of a frame."""

    name: str
    frame: int
    origin: list[int]
    shape: list[int]
    digest: str
    """Of all its bits, for an image that is too smooth for landmarks."""
    landmarks: str
    """Base64 of int64 [landmark][bits, position along each axis]."""


def _grey(whole: WholeImage) -> NDArray[np.float32]:
    """One channel, as each may be normalised on its own."""
    channels = np.moveaxis(whole.image.reshape(*whole.mask.shape, -1), -1, 0)
    return np.asarray(next((each for each in channels if each.min() < each.max()), channels[0]))


def _bits(grey: NDArray[np.float32]) -> NDArray[np.bool_]:
    return grey[..., 1:] > grey[..., :-1]


def _codes(bits: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The bits of every window, as one number."""
    rows: NDArray[Any] = bits.astype(np.uint8)
    for step in (1, 2, 4):
        rows = rows[..., :-step] | rows[..., step:] << step
    codes = rows.astype(np.int64)
    for step in (1, 2, 4):
        codes = codes[..., :-step, :] | codes[..., step:, :] << _SIDE * step
    return codes


def _is_detailed(bits: NDArray[np.bool_]) -> NDArray[np.bool_]:
    changes = (bits[..., 1:, :] != bits[..., :-1, :]).astype(np.uint8)
    for step in (1, 2, 4):
        changes = changes[..., :-step] + changes[..., step:]
    rows = max(bits.shape[-2] - _SIDE + 1, 0)
    in_window = sum(changes[..., i : i + rows, :] for i in range(_SIDE - 1))
    return np.asarray(in_window >= _LEAST_CHANGES)


def _landmarks(bits: NDArray[np.bool_]) -> NDArray[np.int64]:
    if not (detailed := _is_detailed(bits)).any():
        return np.zeros((0, 1 + bits.ndim), np.int64)
    random = np.random.default_rng(0)

    def some(allowed: NDArray[np.bool_], count: int) -> NDArray[np.intp]:
        flat = np.flatnonzero(allowed)
        chosen = random.choice(flat, min(count, len(flat)), replace=False)
        return np.transpose(np.unravel_index(chosen, allowed.shape))

    parts = [some(detailed, _ANYWHERE)]
    for axis in range(bits.ndim):
        others = tuple(other for other in range(bits.ndim) if other != axis)
        for edge in np.flatnonzero(detailed.any(others))[[0, -1]]:
            parts.append(np.insert(some(detailed.take(edge, axis), _AT_EACH_EDGE), axis, edge, 1))
    places = np.unique(np.concatenate(parts), axis=0)
    windows = np.stack([bits[tuple(at)][y : y + _SIDE, x : x + _SIDE] for *at, y, x in places])
    return np.column_stack([_codes(windows).ravel(), places])


def _digest(bits: NDArray[np.bool_]) -> str:
    return hashlib.sha256(repr(bits.shape).encode() + np.packbits(bits).tobytes()).hexdigest()[:16]


def picture_of(whole: WholeImage) -> Picture:
    bits = _bits(_grey(whole))
    return {
        "name": whole.name,
        "frame": whole.frame,
        "origin": list(whole.origin),
        "shape": list(whole.mask.shape),
        "digest": _digest(bits) if bits.any() else "",
        "landmarks": base64.b64encode(_landmarks(bits).astype("<i8").tobytes()).decode(),
    }


def box(start: Any, stop: Any) -> tuple[slice, ...]:
    return tuple(slice(max(int(a), 0), max(int(b), 0)) for a, b in zip(start, stop, strict=True))


def _orientations(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Views of its flips and quarter turns in Y and X."""
    for view, y, x in itertools.product([array, array.swapaxes(-1, -2)], [1, -1], [1, -1]):
        yield view[..., ::y, ::x]


class PictureIndex:
    def __init__(self, pictures: Sequence[Picture], dimensions: int) -> None:
        pictures = [each for each in pictures if len(each["shape"]) == dimensions]
        self._digests = {each["digest"] for each in pictures}
        self._shapes = [each["shape"] for each in pictures]
        self._landmarks = [
            np.frombuffer(base64.b64decode(each["landmarks"]), "<i8").reshape(-1, 1 + dimensions)
            for each in pictures
        ]
        self._by_code = collections.defaultdict(list)
        for number, landmarks in enumerate(self._landmarks):
            for code, *place in landmarks.tolist():
                self._by_code[code].append((number, place))
        # Most windows are ruled out by their lowest bits.
        self._is_possible = np.zeros(1 << 24, bool)
        self._is_possible[[code & 0xFFFFFF for code in self._by_code]] = True

    def _offsets(self, codes: NDArray[np.int64]) -> list[tuple[int, ...]]:
        """A picture's number and where it would start, for those with several landmarks here."""
        flat = np.flatnonzero(self._is_possible[codes & 0xFFFFFF])
        found, first = np.unique(codes.flat[flat], return_index=True)
        places = np.transpose(np.unravel_index(flat[first], codes.shape))
        votes = collections.Counter(
            (number, *(here - there))
            for code, here in zip(found.tolist(), places, strict=True)
            for number, there in self._by_code.get(code, ())
        )
        return [key for key, count in votes.items() if count >= _LEAST_FOUND]

    def overlap(self, whole: WholeImage) -> NDArray[np.bool_]:
        """The pixels that are in one of the pictures."""
        result = np.zeros(whole.mask.shape, bool)
        if not self._shapes:
            return result
        for grey, view in zip(_orientations(_grey(whole)), _orientations(result), strict=True):
            if _digest(bits := _bits(grey)) in self._digests:
                return np.ones_like(result)
            if (codes := _codes(bits)).size == 0:
                continue
            for number, *offset in self._offsets(codes):
                landmarks = self._landmarks[number]
                places = landmarks[:, 1:] + offset
                inside = ((places >= 0) & (places < codes.shape)).all(axis=1)
                agrees = codes[tuple(places[inside].T)] == landmarks[inside, 0]
                if agrees.mean() >= _LEAST_SHARE_FOUND:
                    view[box(offset, np.add(offset, self._shapes[number]))] = True
        return result
