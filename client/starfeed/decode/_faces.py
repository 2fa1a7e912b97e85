"""Joins the rays of a polyhedron into triangles."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._base.errors import ConfigError


def _unit(vectors: NDArray[Any]) -> NDArray[Any]:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)  # type: ignore[no-any-return]


def _hull(points: NDArray[Any]) -> list[tuple[int, int, int]]:
    """Of points on the unit sphere, by folding a plane over each edge in turn."""
    edges, done, faces = [(0, int(np.argmax(points[1:] @ points[0])) + 1)], set(), []
    while edges:
        if (edge := edges.pop()) in done:
            continue
        a, b = edge
        outward = _unit(points[a] + points[b])
        others = points - points[a]
        angles = np.arctan2(-others @ outward, others @ _unit(np.cross(points[a], points[b])))
        angles = (angles + np.pi / 2) % (2 * np.pi)
        angles[[a, b]] = np.inf
        faces.append((a, b, c := int(np.argmin(angles))))
        done |= {(a, b), (b, c), (c, a)}
        edges += [(b, a), (c, b), (a, c)]
    return faces


@functools.lru_cache(8)
def faces_of(rays: tuple[tuple[float, ...], ...]) -> NDArray[np.int32]:
    """StarDist joins them before it squeezes them by the anisotropy, so this undoes that."""
    points = np.array(rays)
    with np.errstate(all="ignore"):
        for _ in range(50):
            points = _unit(points / np.sqrt((points**2).mean(axis=0)))
        # No four may lie on one circle.
        points = _unit(points + np.random.default_rng(0).normal(0, 1e-7, points.shape))
        faces = np.array(_hull(points), np.int32)
        if len(faces) != 2 * len(rays) - 4 or not (np.linalg.det(points[faces]) > -1e-6).all():
            raise ConfigError("the rays do not point to all sides: pass the stream's `rays`.")
    return faces
