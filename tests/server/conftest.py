import numpy as np
import pytest

from support.data import RAW, folders


@pytest.fixture
def data(tmp_path):
    for folder in folders(tmp_path).values():
        folder.mkdir()
    return folders(tmp_path) | RAW


@pytest.fixture
def check(start, data):
    """The one pair in `data` loads as these arrays."""

    def check(image, mask, **keys):
        feed = start(data | keys, mask.shape, batch_size=1, n_rays=4)
        batch = feed.batch(0, with_labels=True)
        np.testing.assert_array_equal(batch.image[0], image.reshape(*mask.shape, -1).astype("f4"))
        np.testing.assert_array_equal(batch.labels[0], mask)
        assert feed.n_channels == image.size // mask.size

    return check
