"""Annotation files, the tools that fill them, and what the daemon makes of them."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import roifile
import tifffile

import starfeed
from support.data import RAW
from support.processes import starfeed_command

IMAGEJ = Path("/usr/share/java/ij.jar")


def java(*words, lines=()):
    if not IMAGEJ.exists() or not shutil.which("javac"):
        pytest.skip("ImageJ is absent: install libij-java and default-jdk-headless")
    source = Path(__file__).with_name("Oracle.java")
    command = ["java", "-Djava.awt.headless=true", "-cp", IMAGEJ, source, *map(str, words)]
    return subprocess.check_output(command, input="\n".join(lines).encode())


def filled_by_imagej(side, files):
    return np.frombuffer(java("imagej", side, *files), "u1").reshape(-1, side, side) > 0


def filled_by_java(side, shapes):
    lines = [";".join(" ".join(map(str, np.ravel(ring))) for ring in rings) for rings in shapes]
    return np.frombuffer(java("java2d", side, lines=lines), "u1").reshape(-1, side, side) > 0


def box(left, top, width, height=None):
    right, bottom = left + width, top + (height or width)
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def feature(*rings, kind=None, plane=None, **properties):
    geometry = {"type": "Polygon", "coordinates": rings} | ({"plane": plane} if plane else {})
    properties |= {"classification": {"name": kind}} if kind else {}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def save(file, content, **options):
    (file := Path(file)).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        tifffile.imwrite(file, content, **options)
    elif isinstance(content, bytes):
        file.write_bytes(content)
    else:
        file.write_text(content if isinstance(content, str) else json.dumps(content))


def painted(shape, *boxes, fill=0):
    mask = np.full(shape, fill)
    for label, left, top, side in boxes:
        mask[top : top + side, left : left + side] = label
    return mask


def roi(left, top, side, **fields):
    return roifile.ImagejRoi(
        roitype=roifile.ROI_TYPE.RECT,
        version=228,
        left=left,
        top=top,
        right=left + side,
        bottom=top + side,
        **fields,
    ).tobytes()


def save_rois(file, rois):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for i, content in enumerate(rois):
            archive.writestr(f"0000-{i:04}.roi", content)
        archive.writestr("__MACOSX/._0000-0000.roi", "no ROI")


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def loaded(dimensions=2, memory_limit=None, **data):
    """The training images of the working folder, unless `data` says otherwise."""
    here = {"images": os.getcwd(), "masks": os.getcwd()}
    config = {"data": here | RAW | data, "patch_size": [8] * dimensions}
    with starfeed.local(config, memory_limit=memory_limit) as feed:
        return list(feed.whole_images("train", with_classes=True))


def report(**data):
    settings = json.dumps({"images": ".", "masks": "."} | data)
    command = ("check", "--json", f"--set=data={settings}", "--set=patch_size=[32, 32]")
    return json.loads(starfeed_command(*command).stdout)
