"""How large objects are, and which decoder suits their shapes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from starfeed._inference.pieces import Piece

_MOST_MEASURED = 300
_LEAST_FILL = 0.8
_MOST_ELONGATION = 5
_SHARE_FOR_FLOWS = 0.15


def typical(values: NDArray[np.floating], weights: NDArray[np.floating]) -> float:
    """The weighted median."""
    order = np.argsort(values)
    return float(values[order][np.searchsorted(weights[order].cumsum(), weights.sum() / 2)])


def _spread(pieces: Sequence[Piece]) -> Sequence[Piece]:
    return pieces[:: math.ceil(len(pieces) / _MOST_MEASURED) or 1]


def ball_diameter(size: float, dimensions: int) -> float:
    return float((size * 2 * dimensions / math.pi) ** (1 / dimensions))


def ball_size(diameter: float, factors: Sequence[float]) -> float:
    """The pixels of an object of that width, which is round once it is resampled by the factors."""
    count = len(factors)
    return math.pi / (2 * count) * (diameter * factors[-1]) ** count / math.prod(factors)


def widths(pieces: Sequence[Piece]) -> NDArray[np.float64]:
    """Along each axis, of an ellipse or ellipsoid of a typical object's size and proportions.

    A large object counts for more, so that specks do not decide.
    """
    pieces = _spread(pieces)
    dimensions = len(pieces[0].shape)
    sizes = np.array([each.size for each in pieces], float)
    weights = sizes ** (1 / dimensions)
    flatness = np.array([each.shape[0] / np.mean(each.shape[1:]) for each in pieces])
    depth = 1 if dimensions == 2 else typical(flatness, weights)
    across = ball_diameter(typical(sizes, weights) / depth, dimensions)
    return np.array([depth * across, across, across][-dimensions:])


def _is_long_or_branched(piece: Piece, spacing: Sequence[float]) -> bool:
    """By the ellipse or ellipsoid with the same second moments."""
    pixels, count = piece.pixels, len(spacing)
    moments = np.atleast_2d(np.cov(pixels.T, bias=True)) + np.eye(count) / 12
    axes = 2 * np.sqrt((count + 2) * np.linalg.eigvalsh(moments * np.outer(spacing, spacing)))
    fill = ball_diameter(len(pixels) * math.prod(spacing), count) ** count / axes.prod()
    return bool(fill < _LEAST_FILL or axes[-1] > _MOST_ELONGATION * axes[0])


def decoder_for(pieces: Sequence[Piece], spacing: Sequence[float]) -> str:
    """Stars cannot outline a bent or branched object, and flows join more neighbours."""
    poor = [_is_long_or_branched(each, spacing) for each in _spread(pieces)]
    return "cellpose" if sum(poor) > _SHARE_FOR_FLOWS * len(poor) else "stardist"
