"""Each fault is an error that names the file and the remedy, and never an empty mask."""

import gzip
import io
import re
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support.outlines import box, feature, loaded, noise, report, save

CELL = feature(box(2, 2, 5), kind="Tumor")
XML = (
    '<Annotations><Annotation><Regions><Region><Vertices><Vertex X="{0}" Y="1"/>'
    '<Vertex X="9" Y="1"/><Vertex X="9" Y="9"/></Vertices></Region></Regions></Annotation>'
    "</Annotations>"
)


def coco(shape, **image):
    entry = {"id": 1, "file_name": "a.png", "height": 32, "width": 32} | image
    return {"images": [entry], "annotations": [{"image_id": 1, "segmentation": shape}]}


def zipped(content, claimed=None):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.roi", content)
        archive.getinfo("x.roi").file_size = claimed or len(content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "keys", "message"),
    [
        ("a.geojson", [CELL, feature(box(47000, 9, 5))], {}, r"outline 2 .* outside .*whole slide"),
        ("a.geojson", [CELL], {"class_names": ["Tumour"]}, r"has Tumour, but no .*\[Tumor\]"),
        ("a.geojson", [CELL], {"regions": "Train"}, r"no annotation .* Train.*\[Tumor\]"),
        ("a.geojson", [CELL, feature(box(2, 2, 5), plane={"z": 4})], {}, "on plane 5, which"),
        ("a.geojson", [feature(box(1e300, 2, 5))], {}, "which is in no image"),
        ("a.geojson", [feature([[0, 0], [9, 1e6]] * 70)], {}, "pixels long in all"),
        ("a.geojson", [feature([[0, 0], [9, 0], [9, 1.6e7]])], {}, "which is in no image"),
        ("a.geojson", [feature([["1", 2]])], {}, "is not GeoJSON"),
        ("a.geojson", "[" * 100_000, {}, "nested too deeply"),
        ("a.geojson", '[{"type": "Polygon", "coordinates": [[', {}, "not valid JSON"),
        ("a.geojson.gz", gzip.compress(b"[]" * 999)[:-9], {}, "cut short"),
        ("a.json", coco([[1, 1, 9, 1, 9, 9]], height=64), {}, "drawn on an image of 64x32"),
        ("a.json", coco([]), {}, "COCO's boxes do not count"),
        ("a.json", coco([[41, 1, 49, 1, 49, 9]]), {}, "outside a.png"),
        ("a.json", coco([[1, 1, 9, 1, 9, 9]], file_name="b.png"), {}, "has none of them"),
        ("a.json", coco({"size": [32, 32], "counts": [5, 5]}), {}, "do not add up"),
        ("a.json", coco({"size": [32, 32], "counts": "o" * 99}), {}, "do not add up"),
        ("a.xml", XML.format(1)[:-9], {}, "is not ImageScope's XML"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY x "1">]>' + XML.format("&x;"), {}, 'X is "&x;"'),
        ("a.zip", zipped(b"Iout\0\xe3"), {}, "x.roi is not one of ImageJ's"),
        ("a.zip", zipped(bytes(99), 1 << 30), {}, "when unzipped"),
        ("a.zip", zipped(bytes(1 << 20), 64), {}, "cannot be unzipped"),
        ("a.zip", zipped(bytes(99))[:-30], {}, "does not open as a zip"),
        ("a.roi", b"Iout" + struct.pack(">hh8xhi42x", 227, 0, 0, 2**31 - 1), {}, "is damaged"),
        (
            "a.labeling",
            {"interval": {"max": [9, 9]}, "labels": {"a": [[1, 1]]}},
            {},
            "image of 10x10",
        ),
        ("a.mat", b"MATLAB 5.0" + bytes(200), {}, "not MATLAB's"),
        ("a_masks.tif", np.eye(32, dtype="u1"), {"regions": "R"}, "is a label image"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_it_is_refused(name, content, keys, message):
    save("a.tif", noise(32, 32))
    save(name, content)
    error = report(**keys)["errors"][0]
    assert re.search(message, error)
    assert name in error


def test_an_external_entity_is_not_read():
    save("a.tif", noise(32, 32))
    save("secret.txt", "told")
    entity = f'<!DOCTYPE a [<!ENTITY x SYSTEM "file://{Path.cwd()}/secret.txt">]>'
    save("a.xml", entity + XML.format(1).replace("<Annotation>", '<Annotation Name="&x;">'))
    assert report()["data"]["outlines"] == {"&x;": 1}


def test_outlines_without_a_plane_on_a_stack():
    save("a.tif", noise(9, 32, 32))
    save("a.xml", XML.format(1))
    assert "names no plane" in report()["errors"][0]
    assert loaded(axes="CYX")[0].image.shape == (32, 32, 9)


def test_what_may_be_a_region_must_be_named():
    save("a.tif", noise(64, 64))
    cells = [feature(box(5 * i + 1, 9, 3)) for i in range(12)]
    save("a.geojson", [feature(box(0, 0, 63), name="here"), *cells])
    assert "set data.regions: here" in report()["errors"][0]
    assert report(regions="here")["errors"] == report(class_names="here")["errors"] == []


def test_too_many_vertices_are_refused_before_they_are_parsed():
    save("a.tif", noise(32, 32))
    save("a.geojson.gz", gzip.compress(b"[" + b"[1,1]," * (2**25 + 1), 1))
    assert "has over 33554432 vertices" in report()["errors"][0]  # It is not valid JSON either.
