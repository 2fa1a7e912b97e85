"""StarDist's own generator, as the definition of the targets."""

import warnings

import numpy as np


def stardist_targets(labels, recipe):
    from stardist import Rays_GoldenSpiral
    from stardist.models import StarDistData2D, StarDistData3D
    from stardist.rays3d import Rays_Explicit

    # StarDist's ids end at 16 bits, and the targets do not depend on them.
    ids = np.unique(np.append(labels[labels > 0], 0))
    small = np.where(labels < 0, -1, np.searchsorted(ids, labels)).astype(np.int32)
    arguments = {
        "X": [np.zeros(labels.shape, np.float32)],
        "Y": [small],
        "batch_size": 1,
        "length": 1,
        "patch_size": labels.shape,
        "grid": tuple(recipe["grid"]),
    }
    if labels.ndim == 2:
        generator = StarDistData2D(n_rays=recipe["n_rays"], **arguments)
    else:
        anisotropy = tuple(recipe["anisotropy"])
        if "rays" in recipe:
            rays = Rays_Explicit(np.array(recipe["rays"]), [[0, 0, 0]])
        else:
            rays = Rays_GoldenSpiral(recipe["n_rays"], anisotropy=anisotropy)
        generator = StarDistData3D(rays=rays, anisotropy=anisotropy, **arguments)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "EDT of constant label image")
        prob, dist_and_mask = generator[0][1]
    return prob[0], dist_and_mask[0]


def check_against_stardist(feed, count=1, **recipe):
    """Checks `count` batches over both transports, and returns the longest distance in them."""
    streams = [
        feed.stream(count=count, with_labels=True, transport=transport, **recipe)
        for transport in ("shm", "grpc")
    ]
    longest = 0
    for batches in zip(*streams, strict=True):
        for i, labels in enumerate(batches[0].labels):
            prob, dist_and_mask = stardist_targets(labels, streams[0].recipe)
            longest = max(longest, dist_and_mask.max())
            for batch in batches:
                np.testing.assert_array_equal(batch.labels[i], labels)
                assert batch.prob[i].shape == prob.shape
                assert batch.dist_and_mask[i].shape == dist_and_mask.shape
                assert np.abs(batch.prob[i] - prob).max() <= 1e-4
                assert np.abs(batch.dist_and_mask[i] - dist_and_mask).max() <= 1e-4
    return longest
