"""Encodings and quotes in a table."""

import pytest

import starfeed
from support.data import blobs, write_pairs

# The last row starts in line 5, and names a class that cannot be.
TABLE = '\ufeffimage;label;class;note\r\n0;1;1; "a;""b""\r\nc"\r\r0;2;\u00a0"🔬 ""x""";'


@pytest.fixture
def read(start, tmp_path):
    data = write_pairs(tmp_path, [blobs((20, 20), 0)]) | {"classes": tmp_path / "c.csv"}

    def read(content):
        data["classes"].write_bytes(content)
        start(data, [8, 8], n_classes=2)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_an_error_has_the_line_and_the_cell(read, encoding):
    with pytest.raises(starfeed.DataError, match=r'c\.csv:5: .* has the class "🔬 "x""'):
        read(TABLE.encode(encoding))


@pytest.mark.parametrize("end", [b"a", b"\x3d\xd8"], ids=["half a unit", "half a pair"])
def test_utf_16_that_is_cut_short(read, end):
    with pytest.raises(starfeed.DataError, match="cannot be read as UTF-16"):
        read(TABLE.encode("utf-16-le") + end)
