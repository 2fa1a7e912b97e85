"""Finds how large an image's objects are, by trying a model at several sizes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed._inference.frames import Frame
from starfeed._inference.network import Network
from starfeed._inference.pieces import Piece
from starfeed._inference.shapes import decoder_for, widths
from starfeed._preparation.resampling import resample_box, resampled_shape

# The diameters, in its own pixels, at which the base model is best. Long cells need more detail.
DIAMETERS = {
    2: {"stardist": (19.0, 25.0), "cellpose": (40.0, 60.0)},
    3: {"stardist": (14.0, 17.0), "cellpose": (14.0, 17.0)},
}
_SURE = 0.5
_WINDOW = {2: 512, 3: 80}
_FACTORS = {2: (1, 1 / 2, 1 / 4, 1 / 8, 2), 3: (1, 1 / 2, 1 / 4)}
_DEPTHS_IF_UNKNOWN = 1, 2.5, 6
_LEAST_SIDE = {2: 24, 3: 8}
_MOST_FACTOR = 3
_FEW = 4
_FEWEST_TO_FOLLOW = 5
_TOLERATED = 1.6
_SAMPLES = 1 << 18


def factors_for_widths(found: NDArray[np.float64], decoder: str) -> tuple[float, ...]:
    """They make objects of these widths round, and of a size that the network knows."""
    wanted = np.clip(found[-1], *DIAMETERS[len(found)][decoder])
    wanted = min(wanted, _MOST_FACTOR * found[-1])
    return tuple(np.clip(wanted / found, 1 / 64, 16).round(3).tolist())


def _busy_place(frame: Frame) -> NDArray[np.float64]:
    """Where the image varies most, as shares of its sides. Much of a slide is empty."""
    count, parts = len(frame.shape), 4
    side = round(_SAMPLES ** (1 / count))
    sample = frame.read(tuple(slice(0, n, max(n // side, 1)) for n in frame.shape)).mean(-1)
    blocks = [sample]
    for axis in range(count):
        blocks = [part for block in blocks for part in np.array_split(block, parts, axis)]
    best = int(np.argmax([block.std() if block.size else 0 for block in blocks]))
    return (np.array(np.unravel_index(best, [parts] * count)) + 0.5) / parts


def _trials(frame: Frame) -> Iterator[NDArray[np.float64]]:
    count, depths = len(frame.shape), list(_DEPTHS_IF_UNKNOWN)
    if count == 2 or frame.pixel_size:
        depths = [frame.pixel_size[0] / frame.pixel_size[-1] if frame.pixel_size else 1]
    for factor in _FACTORS[count]:
        if factor == 1 or max(frame.shape) * factor >= _LEAST_SIDE[count]:
            yield from (factor * np.array([min(depth, 16), 1, 1][-count:]) for depth in depths)


class _Look(NamedTuple):
    factors: NDArray[np.float64]
    pieces: list[Piece]
    evidence: float


def _look(network: Network, frame: Frame, factors: Any, place: NDArray[np.float64]) -> _Look:
    """At a window. The evidence is how much of it the model covers with sure objects."""
    shape = resampled_shape(frame.shape, factors)
    sides = np.minimum(shape, _WINDOW[len(shape)])
    low = np.clip(place * shape - sides // 2, 0, shape - sides).astype(int)
    box = tuple(map(slice, low.tolist(), (low + sides).tolist()))
    image, decoder = resample_box(frame.read, frame.shape, shape, box), network.layout.decoders[-1]
    pieces = network.pieces(network.arrays(image, decoder), tuple(sides), decoder, _SURE)
    cover = sum(each.size * (each.score - _SURE) ** 6 for each in pieces) / sides.prod()
    # From far enough, any cluster looks like one object.
    return _Look(np.array(factors), pieces, cover / (1 + (_FEW / max(len(pieces), 1)) ** 2))


def fit_to(
    network: Network, frame: Frame, diameter: float | None
) -> tuple[tuple[float, ...], float | None, str]:
    """The factors to resample by, the objects' diameter if there are any, and the decoder."""
    count, place, trials = len(frame.shape), _busy_place(frame), list(_trials(frame))
    if diameter:
        factor = factors_for_widths(np.full(count, diameter), "stardist")[-1]
        trials = [each * factor for each in trials if each[-1] == 1]
    looks = [_look(network, frame, each, place) for each in trials]
    best = max(looks, key=lambda each: each.evidence)
    if not best.pieces:
        return tuple(trials[0].tolist()), diameter, "stardist"

    good = [piece for each in looks if 2 * each.evidence > best.evidence for piece in each.pieces]
    # In volumes, the base model's flows are better than its stars even for round objects.
    decoder = decoder_for(good, [1, 1]) if count == 2 else "cellpose"

    def judge(look: _Look) -> tuple[tuple[float, ...], float, str]:
        found = widths(look.pieces) / look.factors
        found *= (diameter or found[-1]) / found[-1]
        return factors_for_widths(found, decoder), float(found[-1]), decoder

    # The objects are measured again at about the size that they will have.
    closer = _look(network, frame, judge(best)[0], place)
    return judge(closer if closer.pieces else best)


def size_ratio(network: Network, frame: Frame, factors: Any, expected: float) -> float:
    """For a trained model: how many times as large as it expects the objects are, or 1 if near.

    `expected` is their diameter after resampling by the factors. Two labelled images seldom show
    all sizes that a folder has.
    """
    place, ratio = _busy_place(frame), 1.0
    for _ in range(2):  # Far from its own size, a network misjudges them.
        pieces = _look(network, frame, np.divide(factors, ratio), place).pieces
        if len(pieces) < _FEWEST_TO_FOLLOW:
            return 1
        ratio = float(np.clip(ratio * widths(pieces)[-1] / expected, 1 / 6, 6))
        if 1 / _TOLERATED < ratio < _TOLERATED:
            return 1
    return ratio
