"""Finds how large an image's objects are, by trying the base model at several sizes."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from starfeed._inference.frames import Frame
from starfeed._inference.network import Network
from starfeed._inference.pieces import Piece
from starfeed._inference.shapes import decoder_for, widths
from starfeed._preparation.resampling import resample_box, resampled_shape

# The diameters, in its own pixels, at which the base model is best.
DIAMETERS = {2: (16.0, 36.0), 3: (15.0, 19.0)}
_WINDOW = {2: 512, 3: 80}
_FACTORS = {2: (1, 1 / 2, 1 / 4, 1 / 8, 2), 3: (1, 1 / 2, 1 / 4)}
_DEPTHS_IF_UNKNOWN = 1, 2.5, 6
_LEAST_SIDE = {2: 24, 3: 8}
_MOST_FACTOR = 3
_SAMPLES = 1 << 18


def factors_for_widths(found: NDArray[np.float64]) -> tuple[float, ...]:
    """They make objects of these widths round, and of a size that the network knows."""
    wanted = np.clip(found[-1], *DIAMETERS[len(found)])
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


def _look(
    network: Network, frame: Frame, factors: Sequence[float], place: NDArray[np.float64]
) -> tuple[list[Piece], list[Piece], int]:
    """The stars and the flows' objects in a window, and its number of pixels."""
    shape = resampled_shape(frame.shape, factors)
    sides = np.minimum(shape, _WINDOW[len(shape)])
    low = np.clip(place * shape - sides // 2, 0, shape - sides).astype(int)
    box = tuple(map(slice, low.tolist(), (low + sides).tolist()))
    output = network.output(resample_box(frame.read, frame.shape, shape, box))
    stars, flows = (
        network.pieces(output, tuple(sides), decoder, 0.5) for decoder in ("stardist", "cellpose")
    )
    return stars, flows, int(sides.prod())


def _evidence(stars: list[Piece], flows: list[Piece], pixels: int) -> float:
    return sum(each.size * (each.score - 0.5) ** 3 for each in flows) / pixels


def fit_to(
    network: Network, frame: Frame, diameter: float | None
) -> tuple[tuple[float, ...], float | None, str]:
    """The factors to resample by, the objects' diameter if there are any, and the decoder."""
    count, place = len(frame.shape), _busy_place(frame)
    trials = list(_trials(frame))
    if diameter:
        factor = factors_for_widths(np.full(count, diameter))[-1]
        trials = [each * factor for each in trials if each[-1] == 1]
    looks = [_look(network, frame, tuple(each), place) for each in trials]
    best = int(np.argmax([_evidence(*each) for each in looks]))
    if not (pieces := looks[best][1]):
        return tuple(trials[0].tolist()), diameter, "stardist"
    found = widths(pieces) / trials[best]
    decoder = decoder_for(pieces, [1] * count)
    if diameter:
        found *= diameter / found[-1]
    return factors_for_widths(found), float(found[-1]), decoder
