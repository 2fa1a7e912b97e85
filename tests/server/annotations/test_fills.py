"""Outlines give the pixels that the tool which drew them fills."""

import json
import shutil
import xml.etree.ElementTree as ET
import zipfile
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image
import pycocotools.mask
import pytest
import scipy.io

from support.data import blobs, public
from support.outlines import (
    box,
    feature,
    filled_by_imagej,
    filled_by_java,
    java,
    loaded,
    noise,
    report,
    save,
)


def assert_fills(expected, names):
    for each, pixels, name in zip(loaded(), expected, names, strict=True):
        np.testing.assert_array_equal(each.mask > 0, pixels, str(name))


def stars(count, side):
    """Concave, with whole and fractional vertices, and some over the edge."""
    random = np.random.default_rng(0)
    for i in range(count):
        angles = np.sort(random.uniform(0, 2 * np.pi, 12))
        ring = np.c_[np.cos(angles), np.sin(angles)] * random.uniform(5, 16, (12, 1))
        yield (ring + random.uniform(4, side - 4, 2)).round([0, 1, 2][i % 3])


def test_random_rois_of_every_kind_are_imagejs():
    java("draw", ".", 200)
    files = sorted(Path().glob("*.roi"))
    for file in files:
        save(file.with_suffix(".tif"), noise(64, 64))
    assert_fills(filled_by_imagej(64, files), files)


def test_public_rois_are_imagejs():
    files = sorted(public("rois_imagej").glob("*.roi"), key=lambda file: file.stem + ".tif")
    for file in files:
        save(Path(shutil.copy(file, ".")).with_suffix(".tif"), noise(600, 600))
    expected = filled_by_imagej(600, files)
    assert_fills(expected, files)
    assert report()["data"]["skipped_outlines"] == (~expected.any(axis=(1, 2))).sum() == 6


def test_public_archives_are_imagejs_and_near_their_authors_label_images():
    root = public("rois_usiigaci")
    images = loaded(images=f"{root}/*/raw.tif", masks=f"{root}/*/*.zip")
    for each, folder in zip(images, sorted(root.glob("set*")), strict=True):
        theirs = np.asarray(PIL.Image.open(folder / "labeled.png"))
        zipfile.ZipFile(next(folder.glob("*.zip"))).extractall(folder.name)
        layers = filled_by_imagej(1024, sorted(Path(folder.name).iterdir()))[:, :1022].sum(axis=0)
        np.testing.assert_array_equal(each.mask > 0, layers > 0)
        # An older ImageJ made theirs, and filled the rims otherwise than today's does.
        assert ((each.mask != theirs) & (layers < 2)).sum() < 0.02 * (theirs > 0).sum()


def test_geojson_is_java2ds():
    shapes = [[ring, ring.mean(0) + (ring - ring.mean(0)) / 3] for ring in stars(90, 48)]
    for i, rings in enumerate(shapes):
        save(f"{i:02}.tif", noise(48, 48))
        save(f"{i:02}.geojson", feature(*(ring.tolist() for ring in rings)))
    ours, theirs = np.array([each.mask > 0 for each in loaded()]), filled_by_java(48, shapes)
    assert (ours != theirs).sum() <= 0.001 * theirs.sum()


def test_public_xml_is_java2ds():
    root = public("xml_monuseg")
    for each, file in zip(loaded(images=root, masks=root), sorted(root.glob("*.xml")), strict=True):
        regions = ET.parse(file).iter("Region")
        shapes = [[[(v.get("X"), v.get("Y")) for v in r.iter("Vertex")]] for r in regions]
        theirs = filled_by_java(1000, shapes).any(axis=0)
        assert ((each.mask > 0) != theirs).sum() <= 0.001 * theirs.sum()


def test_public_geojson_is_java2ds():
    features = json.loads((public("geojson_qupath") / "test_cells.json").read_text())
    for each in features:
        ring = np.array(each["geometry"]["coordinates"][0]) - [47000, 113000]
        each["geometry"]["coordinates"] = [ring.tolist()]
    save("a.json", features)
    save("a.tif", noise(1000, 1000))
    theirs = filled_by_java(1000, [each["geometry"]["coordinates"] for each in features])
    assert ((loaded()[0].mask > 0) != theirs.any(axis=0)).sum() <= 0.001 * theirs.sum()


def coco_mask(shape, height, width):
    if isinstance(shape, list):
        shape = pycocotools.mask.merge(pycocotools.mask.frPyObjects(shape, height, width))
    elif isinstance(shape["counts"], list):
        shape = pycocotools.mask.frPyObjects(shape, height, width)
    return pycocotools.mask.decode(shape) > 0


@pytest.mark.filterwarnings("ignore:__array__")
def test_coco_is_pycocotools():
    rings = [ring.ravel().tolist() for ring in stars(90, 40)]
    shapes = [[ring] for ring in rings] + [rings[i : i + 3] for i in range(9)]
    for seed in range(10):
        mask = np.asfortranarray(blobs((40, 44), seed) > 0) | (seed == 9)
        packed = pycocotools.mask.encode(mask.astype("u1"))
        changes = np.flatnonzero(np.diff(np.r_[0, mask.ravel("F"), 2]))
        shapes.append(packed | {"counts": packed["counts"].decode()})
        shapes.append(packed | {"counts": np.diff(changes, prepend=0).tolist()})
    size, numbers = {"height": 40, "width": 44}, range(len(shapes))
    for i in numbers:
        save(f"{i:03}.tif", noise(40, 44))
    images = [{"id": i, "file_name": f"C:\\some\\where\\{i:03}.tif"} | size for i in numbers]
    entries = [{"image_id": i, "segmentation": shapes[i]} for i in numbers]
    save("coco.json", {"images": images[::-1], "annotations": entries})
    assert_fills([coco_mask(shape, 40, 44) for shape in shapes], numbers)


@pytest.mark.filterwarnings("ignore:__array__")
def test_public_coco_is_pycocotools():
    root = public("coco_ccagt")
    file = root / "out/CCAgT_COCO_OD.json"
    coco = json.loads(file.read_text())
    entries = sorted(coco["images"], key=lambda entry: entry["file_name"])
    for each, entry in zip(loaded(images=root / "images", masks=file), entries, strict=True):
        own = [a["segmentation"] for a in coco["annotations"] if a["image_id"] == entry["id"]]
        masks = [coco_mask([s] if np.isscalar(s[0]) else s, 1200, 1600) for s in own]
        expected = np.zeros((1200, 1600), int)
        for i in sorted(range(len(masks)), key=lambda i: -masks[i].sum()):
            expected[masks[i]] = i + 1
        np.testing.assert_array_equal(each.mask, expected)


def test_imagescopes_shapes_holes_and_layers():
    def region(points, kind=0, negative=0):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        start = f'<Region Type="{kind}" NegativeROA="{negative}">'
        return f"{start}<Vertices>{vertices}</Vertices></Region>"

    def layer(name, *regions):
        return f'<Annotation Name="{name}"><Regions>{"".join(regions)}</Regions></Annotation>'

    first = layer("a &amp; b", region(box(2, 2, 12)), region(box(5, 5, 3), negative=1))
    others = [region([(20, 2), ("30,0", 8)], 1), region([(2, 18), (22, 30)], 2)]
    second = layer("c", *others, region([(0, 0), (9, 9)], 4))
    save("a.xml", f"<Annotations>{first}{second}</Annotations>")
    save("a.tif", noise(32, 32))
    (each,) = loaded(class_names=["a & b", "c"])
    assert each.classes == {1: 1, 3: 2, 4: 2}
    assert [(each.mask == i).sum() for i in (1, 3)] == [12 * 12 - 9, 60]
    assert (each.mask == 4).sum() == pytest.approx(np.pi * 10 * 6, rel=0.03)
    assert report()["data"]["skipped_outlines"] == 1


def test_labkits_objects_and_scribbles():
    mask = blobs((30, 40), 0)
    save("a.tif", noise(30, 40))
    labels = {f"Label {i:02}": np.argwhere(mask == i)[:, ::-1].tolist() for i in range(1, 16)}
    interval = {"min": [0, 0], "max": [39, 29], "n": 2}
    save("a.tif.labeling", {"interval": interval, "labels": labels | {"background": []}})
    np.testing.assert_array_equal(loaded()[0].mask, mask)
    scribbles = {"background": [[0, 1]], "foreground": [[5, 2], [6, 2], [9, 9]]}
    save("a.tif.labeling", {"interval": interval, "labels": scribbles})
    expected = np.full((30, 40), -1)
    expected[1, 0], expected[2, 5:7], expected[9, 9] = 0, 1, 2
    np.testing.assert_array_equal(loaded(mask_kind="binary")[0].mask, expected)


@pytest.mark.parametrize("form", ["type_map", "inst_type", "lizard"])
def test_matlabs_labels_and_classes(form):
    mask = blobs((30, 40), 0) * 7
    ids = np.unique(mask)[1:]
    more = {
        "type_map": {"type_map": np.where(mask > 0, mask % 2 + 1, 0)},
        "inst_type": {"inst_type": ids[:, None] % 2 + 1},
        "lizard": {"id": ids[::-1, None], "class": ids[::-1, None] % 2 + 1},
    }[form]
    scipy.io.savemat(
        "a.mat", {"sem_map": mask > 0, "inst_map": mask * 1.0} | more, do_compression=True
    )
    save("a.tif", noise(30, 40))
    (each,) = loaded(class_names=["even", "odd"])
    np.testing.assert_array_equal(each.mask, mask)
    assert each.classes == loaded(classes=Path.cwd())[0].classes == {i: i % 2 + 1 for i in ids}
    np.testing.assert_array_equal(loaded(masks=f"{Path.cwd()}/*.mat:/sem_map")[0].mask, mask > 0)


def test_public_matlab_files():
    root = public("mat_cellseg")
    images = loaded(images=root / "imgs", masks=root / "masks", classes=root / "masks")
    for each, file in zip(images, sorted(root.glob("masks/*")), strict=True):
        theirs = scipy.io.loadmat(file)
        np.testing.assert_array_equal(each.mask, theirs["inst_map"])
        np.testing.assert_array_equal(
            each.image, imagecodecs.imread(root / f"imgs/{file.stem}.png")
        )
        assert [each.classes[i] for i in sorted(each.classes)] == list(theirs["inst_type"][:, 0])
