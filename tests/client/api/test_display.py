"""A feed and a batch in Jupyter."""

import base64
import re

import imagecodecs
import numpy as np
import pytest

from support.data import blobs, write_pairs


def pictures_in(page):
    return [imagecodecs.png_decode(base64.b64decode(d)) for d in re.findall('base64,(.*?)"', page)]


@pytest.mark.parametrize("shape", [(20, 30), (5, 20, 30)])
def test_a_table_and_a_picture_of_each_array(start, tmp_path, shape):
    data = write_pairs(tmp_path, [blobs(shape, 0, ignored=True)])
    for folder in data.values():
        (folder / "0.tif").rename(folder / "a&lt;.tif")
    feed = start(data, shape, targets=["stardist", "cellpose", "unet"], n_rays=4, batch_size=1)
    batch = feed.batch(0, with_labels=True)
    assert "<td>a&amp;lt;.tif</td>" in batch._repr_html_()
    assert "<td>1 for training</td>" in feed._repr_html_()
    np.testing.assert_equal(pictures_in(feed._repr_html_()), pictures_in(batch._repr_html_()))
    drawn = dict(zip(batch.arrays, pictures_in(batch._repr_html_()), strict=True))
    plane = (0, 2)[: len(shape) - 1]
    np.testing.assert_array_equal(drawn["labels"].any(axis=-1), batch.labels[plane] != 0)
    assert np.corrcoef(drawn["image"][..., 0].flat, batch.image[plane].flat)[0, 1] > 0.99
    feed.close()
    assert "closed" in feed._repr_html_()
