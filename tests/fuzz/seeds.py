"""Writes a folder of seeds for each target of parsers.cc into the folder that it is given."""

import base64
import io
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import imagecodecs
import mrcfile
import nibabel
import numpy as np
import roifile
import tifffile
import zarr

MARK = b"<<>>"
VALUES = np.arange(120, dtype=np.uint8).reshape(6, 4, 5) // 7
DESCRIBED = [
    {"imagej": True, "metadata": {"axes": "ZCYX", "unit": "um", "spacing": 2}},
    {"ome": True, "metadata": {"axes": "TZYX", "PhysicalSizeX": 0.5}},
    {"metadata": {"axes": "CZYX"}},
]


def tiff(array, **options):
    tifffile.imwrite(file := io.BytesIO(), array, photometric="minisblack", **options)
    return file.getvalue()


def pairs():
    stack = VALUES.reshape(2, 3, 4, 5)
    files = [tiff(stack, **options) for options in DESCRIBED]
    files += [tiff(VALUES, tile=(16, 16), compression="zlib"), tiff(VALUES[0], bitspersample=5)]
    files += [tiff(VALUES.astype(">f2"), truncate=True), imagecodecs.jpeg8_encode(VALUES[0])]
    files += [imagecodecs.png_encode(each) for each in (VALUES[0], np.dstack(VALUES[:4]))]
    files += [imagecodecs.numpy_encode(each) for each in (VALUES, np.asfortranarray(VALUES, "f8"))]
    files += [imagecodecs.bmp_encode(each) for each in (VALUES[0], np.dstack(VALUES[:3]))]
    yield from (file + MARK for file in files)  # Without a mask.
    for padding in (b"", b"\0"):  # The length picks the dimensions.
        yield from (file + MARK + file + padding for file in files)


def descriptions():
    for options in DESCRIBED:
        with tifffile.TiffFile(io.BytesIO(tiff(VALUES.reshape(2, 3, 4, 5), **options))) as file:
            yield file.pages[0].description


def stores():
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 2]}]}
    attributes = {"multiscales": [{"axes": axes, "datasets": [level]}]}
    for options in [
        {"zarr_format": 2, "compressors": None, "order": "F"},
        {"zarr_format": 2, "compressors": {"id": "blosc"}},
        {"compressors": zarr.codecs.GzipCodec()},
        {"shards": (4, 6), "chunks": (2, 3)},
    ]:
        with tempfile.TemporaryDirectory() as folder:
            zarr.create_array(folder, data=VALUES[0].astype("f4"), **options)
            old = "zarr_format" in options
            group = attributes if old else {"zarr_format": 3, "attributes": {"ome": attributes}}
            names = (".zarray", "0.0") if old else ("zarr.json", "c/0/0")
            parts = [Path(folder, name).read_bytes() for name in names]
            yield MARK.join([json.dumps(group).encode(), *parts])


def volumes():
    for kind in (nibabel.Nifti1Image, nibabel.Nifti2Image):
        yield kind(VALUES, np.eye(4)).to_bytes()
    with tempfile.TemporaryDirectory() as folder:
        mrcfile.write(file := Path(folder, "a.mrc"), VALUES)
        yield file.read_bytes()


def archives():
    for save in (np.savez, np.savez_compressed):
        save(file := io.BytesIO(), X=VALUES, y=VALUES[0].T, names=["a"])
        yield file.getvalue()


def rois():
    make, kinds = roifile.ImagejRoi, roifile.ROI_TYPE
    box = {"right": 20, "bottom": 9, "rounded_rect_arc_size": 4, "name": "R"}
    path = np.float32([0, 1, 1, 1, 9, 1, 3, 9, 5, 7, 9, 1, 9, 4])
    smooth = make.frompoints([[1.5, 1], [9, 2], [7, 9]], z=1)
    smooth.options |= roifile.ROI_OPTIONS.SPLINE_FIT
    shapes = [smooth, make.frompoints([[1, 1], [9, 2], [7, 9]], name="0001-0005-0005")]
    shapes += [make(roitype=kind, **box) for kind in (kinds.RECT, kinds.OVAL)]
    shapes.append(make(roitype=kinds.RECT, multi_coordinates=path, shape_roi_size=len(path)))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for number, shape in enumerate(shapes):
            archive.writestr(f"{number}.roi", shape.tobytes())
    encoded = [shape.tobytes() for shape in shapes]
    return [file.getvalue(), *encoded, tiff(VALUES[0], imagej=True, metadata={"Overlays": encoded})]


def outlines():
    ring = [[1, 1], [9.5, 2], [7, 9]]
    polygon = {"type": "MultiPolygon", "coordinates": [[ring, ring[::-1], ring]], "plane": {"z": 0}}
    properties = {"name": "R", "classification": {"names": ["a"]}, "area": np.nan}
    cell = {"geometry": polygon, "nucleusGeometry": polygon, "properties": properties}
    shapes = [[[1, 1, 9, 2, 7, 9]], *({"size": [32, 32], "counts": c} for c in ([9, 1015], "0PP1"))]
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "height": 32, "width": 32}],
        "categories": [{"id": 1, "name": "R"}],
        "annotations": [{"image_id": 1, "category_id": 1, "segmentation": s} for s in shapes],
    }
    labels = {"background": [[1, 2, 0]], "R": [[3, 4, 0], [4, 4, 0]]}
    regions = "".join(
        f'<Region Type="{kind}" NegativeROA="{kind % 2}"><Vertices><Vertex X="1" Y="1"/>'
        f'<Vertex X="{9 * kind},5" Y="9"/></Vertices></Region>'
        for kind in range(3)
    )
    layer = f'<Annotation Name="R"><Regions>{regions}</Regions></Annotation>'
    picture = base64.b64encode(imagecodecs.png_encode(VALUES[0])).decode()
    drawn = [
        {"label": "R", "points": ring, "shape_type": kind, "group_id": 1, "mask": picture}
        for kind in ("polygon", "circle", "rectangle", "mask")
    ]
    corners = enumerate([(1, 1), (1, 9), (9.5, 9), (9, 1)])
    vertices = [
        f"{i},{kind},{k},0,{y},{x}"
        for k, (y, x) in corners
        for i, kind in enumerate(["polygon", "ellipse"])
    ]
    return {
        "labelme": [json.dumps({"shapes": drawn, "imageHeight": 32, "imageWidth": 32})],
        "yolo": ["0 0.1 0.1 0.5 0.1 0.3 0.6\r\n1 0.5 0.5 0.2 0.2\n"],
        "napari": ["\n".join(["index,shape-type,vertex-index,axis-0,axis-1,axis-2", *vertices])],
        "geojson": [json.dumps({"features": [cell]})],
        "imagej": rois(),
        "labkit": [json.dumps({"interval": {"max": [31, 31]}, "labels": labels})],
        "imagescope": [f"<Annotations>{layer}</Annotations>"],
        "coco": [json.dumps(coco)],
    }


def seeds():
    configs = [file.read_text() for file in (Path(__file__).parents[2] / "config").glob("*.yaml")]
    sources = "data: {sources: [{images: a, masks: b, weight: 2, axes: CYX}]}\npatch_size: [8, 8]"
    layers = "data: {images: a, masks: b, layers: {w: {files: w}}, only: [a], unlabelled: c}\n"
    return {
        "config": [*configs, sources, layers + "patch_size: [8, 8]\nviews: {strong: [noise]}"],
        "pair": pairs(),
        "tiff_description": descriptions(),
        "zarr": stores(),
        "volume": volumes(),
        "npz": archives(),
        **outlines(),
        "class_table": [
            'A title\nimage;label;class\r\n"a.tif";1;2.0\na;2;\n',
            "image\tlabel\tclass\na\t1\t1\n".encode("utf-16"),
            '{"a": {"1": 2, "2": null}}',
            '[{"image": "a", "label": 1, "class": 2}]',
        ],
        "manifest": ["image,mask,classes,weight,split\na,b,c,0.5,train\nd,e,,,val\n"],
        "names": ["01_GT/man_seg000", "a_img", "a.h5:/raw", "a.zarr/0", "opencl:0000:3b:00.0"],
        "request": [
            b"\x12\x0c\x0a\x0a\x08\x01\x10\x02\x1a\x04\x0a\x00\x1a\x00",
            b"\x0a\x02\x18\x01",
        ],
        "address_list": ["\ufeff# Nodes\r\nnode1:50051 # fast\n[::1]:2\nunix:/s\n"],
    }


if __name__ == "__main__":
    for target, inputs in seeds().items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(inputs):
            (folder / f"seed{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
