"""Images that the base model segments, from the generator."""

import numpy as np

import starfeed

PLAIN = {
    "looks": ["fluorescence"],
    "elongation": [1.1, 1.5],
    "cover": [0.15, 0.25],
    "contrast": [15, 50],
    "noise": [0.02, 0.05],
    "black": [200],
    "white": [2000],
}


def nuclei(shape, count=1, diameter=20, anisotropy=None, **cells):
    """Pairs of a uint16 image and its mask, none of them empty."""
    synthetic = PLAIN | {"diameter": [diameter, diameter]} | cells
    config = {"patch_size": shape, "batch_size": 1, "targets": [], "synthetic": synthetic}
    pairs = []
    with starfeed.local(config, seed=7, anisotropy=anisotropy, log_level="error") as feed:
        for batch in feed.stream(count=2 * count + 2):
            if batch.labels.any():
                mask = np.unique(batch.labels[0], return_inverse=True)[1].reshape(shape)
                pairs.append((batch.image[0].clip(0).squeeze().astype("u2"), mask.astype("u2")))
    return pairs[:count]


def f1(mask, labels):
    from starfeed._evaluation.matching import match

    (found,) = match(mask, labels, [0.5])
    return 2 * len(found.hits) / (len(found.true) + len(found.predicted))
