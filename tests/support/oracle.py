"""StarDist's own generator, as the definition of the targets."""

import warnings

import numpy as np
import pytest

from support.processes import IS_LINUX


def stardist_targets(labels, recipe, classes=None):
    """`classes` maps ids to classes, and is 1 for all by default."""
    if not IS_LINUX:
        pytest.skip("the oracle is installed on Linux only")
    from stardist import Rays_GoldenSpiral
    from stardist.models import StarDistData2D, StarDistData3D
    from stardist.rays3d import Rays_Explicit

    # StarDist's ids end at 16 bits, and the targets do not depend on them.
    ids = np.unique(np.append(labels[labels > 0], 0))
    small = np.where(labels < 0, -1, np.searchsorted(ids, labels)).astype(np.int32)
    # Negative labels count as background. StarDist fails on classes if all lie off the grid.
    on_grid = tuple(slice(None, None, step) for step in recipe["grid"])
    if not recipe["shape_completion"] and (small[on_grid] >= 0).all():
        small = np.maximum(small, 0)
    arguments = {
        "X": [np.zeros(labels.shape, np.float32)],
        "Y": [small],
        "batch_size": 1,
        "length": 1,
        "patch_size": labels.shape,
        "grid": tuple(recipe["grid"]),
    }
    if "n_classes" in recipe:
        own = {i + 1: classes[id_] if classes else 1 for i, id_ in enumerate(ids[1:])}
        arguments |= {"n_classes": recipe["n_classes"], "classes": [own]}
    if labels.ndim == 2:
        arguments |= {
            "shape_completion": recipe["shape_completion"],
            "b": recipe["completion_crop"],
        }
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
        return [array[0] for array in generator[0][1]]


def _zoom_is_sound(recipe):
    """Leaves out a last row, column or plane that SciPy's zoom takes from beyond the array."""
    crop = 2 * recipe["completion_crop"] * recipe["shape_completion"]
    sound = []
    for size, step in zip(np.subtract(recipe["patch_size"], crop), recipe["grid"], strict=True):
        last = size // step - 1
        sound.append(slice(last if last and last * ((size - 1) / last) > size - 1 else None))
    return tuple(sound)


def _with_reflections(classes, feed, index, recipe):
    """For each sample: `classes`, and those that another target gives the reflections' new ids."""
    batch = feed.batch(index, with_labels=True, **recipe | {"targets": ["unet"]})
    for labels, own in zip(batch.labels, batch.class_map, strict=True):
        found = zip(labels.ravel().tolist(), own.ravel().tolist(), strict=True)
        yield {id_: None if number < 0 else number for id_, number in found} | classes


def check_against_stardist(feed, count=1, classes=None, **recipe):
    """Checks `count` batches over both transports, and returns the longest distance in them.

    The oracle gets the batches' labels, so masks with holes need `data.fill_holes` to be set.
    """
    streams = [
        feed.stream(count=count, with_labels=True, transport=transport, **recipe)
        for transport in ("shm", "grpc")
    ]
    longest = 0
    for batches in zip(*streams, strict=True):
        known = classes and list(_with_reflections(classes, feed, batches[0].index, recipe))
        for i, labels in enumerate(batches[0].labels):
            prob, dist_and_mask, *prob_class = stardist_targets(
                labels, streams[0].recipe, known and known[i]
            )
            longest = max(longest, dist_and_mask.max())
            for batch in batches:
                np.testing.assert_array_equal(batch.labels[i], labels)
                assert batch.prob[i].shape == prob.shape
                assert batch.dist_and_mask[i].shape == dist_and_mask.shape
                assert np.abs(batch.prob[i] - prob).max() <= 1e-4
                assert np.abs(batch.dist_and_mask[i] - dist_and_mask).max() <= 1e-4
                assert (batch.prob_class is not None) == bool(prob_class)
                if prob_class:
                    sound = _zoom_is_sound(streams[0].recipe)
                    assert batch.prob_class[i].shape == prob_class[0].shape
                    np.testing.assert_array_equal(batch.prob_class[i][sound], prob_class[0][sound])
    return longest
