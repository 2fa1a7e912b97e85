"""What the tests of object storage share."""

import numpy as np
import zarr

ZARR_2 = {"zarr_format": 2}


def write_zarr(path, values, chunks, **options):
    array = zarr.create_array(
        path, shape=values.shape, dtype=values.dtype, chunks=chunks, **options
    )
    array[...] = values
    return array


def at(place, data):
    """The `data` section with its paths below that folder or address."""
    files = ("images", "masks", "classes", "manifest", "unlabelled")
    return {key: f"{place}/{value}" if key in files else value for key, value in data.items()}


def assert_same_batches(first, second, count=3, **recipe):
    streams = [feed.stream(count=count, with_labels=True, **recipe) for feed in (first, second)]
    assert streams[0].fingerprint == streams[1].fingerprint
    objects = 0
    for one, other in zip(*streams, strict=True):
        assert one.arrays.keys() == other.arrays.keys()
        for name in one.arrays:
            assert np.array_equal(one.arrays[name], other.arrays[name]), name
        objects += (one.labels > 0).sum()
    assert objects > 0
