"""NIfTI, MRC and SVS; grey beside colour; and what `python -m starfeed.convert` saves."""

import os
import re
import shlex
import struct
import subprocess
import sys
from pathlib import Path

import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile

import starfeed
from support.data import blobs, public
from support.outlines import loaded, noise, report, save
from support.processes import starfeed_command


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_reads(file, expected, dimensions=3, channels=False):
    np.save("m.npy", np.zeros(expected.shape[: -1 if channels else None], "u1"))
    images = loaded(dimensions, images=Path(file).absolute(), masks=Path("m.npy").absolute())
    ours = np.reshape([each.image for each in images], expected.shape)
    np.testing.assert_allclose(ours, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "name", "dtype"),
    [(nibabel.Nifti1Image, "a.nii", ">i2"), (nibabel.Nifti2Image, "a.nii.gz", "<f8")],
)
def test_nifti(kind, name, dtype):
    header = kind.header_class(endianness=dtype[0])
    image = kind(noise(9, 8, 7, 2) / 7, np.diag([0.5, 0.5, 2, 1]), header, dtype=dtype)
    image.header.set_xyzt_units("micron")
    nibabel.save(image, name)
    assert_reads(name, nibabel.load(name).get_fdata().T)
    assert report(images=name, masks="m.npy")["data"]["voxel_size_um"] == [0.5, 0.5]
    Path(name).write_bytes(Path(name).read_bytes()[:-40])
    assert "cut short" in report(images=name, masks="m.npy")["errors"][0]


@pytest.mark.parametrize("dtype", ["i1", ">i2", "u2", "f2", ">f4"])
def test_mrc(dtype):
    mrcfile.write("a.mrc", values := (noise(7, 8, 9) // 2).astype(dtype), voxel_size=20)
    assert_reads("a.mrc", values)
    size = report(images="a.mrc", masks="m.npy")["data"]["voxel_size_um"]
    assert size == pytest.approx([0.002] * 2)


def test_public_volumes_and_slides():
    root = public("formats_microscopes")
    for file in root.glob("nifti/*.nii*"):
        assert_reads(file, nibabel.load(file).get_fdata().T)
    for file in root.glob("mrc/*.map*"):
        assert_reads(file, mrcfile.read(file))
    for file in (root / "svs/small.svs", root / "svs/boxes.tiff"):
        assert_reads(file, tifffile.imread(file, key=0), 2, channels=True)


@pytest.mark.parametrize("channels", ["grey", "rgb"])
def test_grey_beside_colour(start, channels):
    images = {"a": noise(20, 30), "b": noise(20, 30, 3)}
    for name, image in images.items():
        save(f"{name}.tif", image)
        save(f"{name}_masks.tif", blobs((20, 30), 0))
    assert "grey or rgb" in report()["errors"][0]
    alike = {
        "grey": [images["a"], images["b"].mean(-1)],
        "rgb": [np.dstack([images["a"]] * 3), images["b"]],
    }
    for each, expected in zip(loaded(channels=channels), alike[channels], strict=True):
        np.testing.assert_allclose(np.squeeze(each.image), expected, rtol=1e-6)
    feed = start({"images": os.getcwd(), "masks": os.getcwd(), "channels": channels}, [8, 8])
    for served, image in zip(feed.images("train")[0], images.values(), strict=True):
        np.testing.assert_array_equal(served, feed.prepare(image))
    save("b.tif", noise(2, 20, 30))
    assert "neither grey nor RGB" in report(channels=channels)["errors"][0]
    with pytest.raises(starfeed.DataError, match="2 channel"):
        feed.prepare(noise(20, 30, 2))


def convert(*words):
    command = [sys.executable, "-m", "starfeed.convert", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True)


def follow_the_remedy(error):
    command = re.search("`python(.*?)`", error)[1]
    subprocess.run(shlex.quote(sys.executable) + command, shell=True, check=True)


def test_cellposes_sessions_by_the_command_that_the_daemon_gives():
    save("it's $x/a.tif", noise(20, 30))
    session = {"masks": (mask := blobs((20, 30), 0)), "diameter": np.float32(9), "files": [None]}
    np.save("it's $x/a_seg.npy", session)
    follow_the_remedy(starfeed_command("init", "it's $x").stderr)
    folder = Path("it's $x").absolute()
    np.testing.assert_array_equal(loaded(images=folder, masks=folder)[0].mask, mask)
    assert "exists: remove it" in convert(folder, "-o", folder).stderr


def test_a_pickle_runs_no_code():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    np.save("a_seg.npy", {"masks": noise(9, 9), "other": Trap()})
    result = convert("a_seg.npy", "-o", ".")
    assert (result.returncode, os.listdir()) == (2, ["a_seg.npy"])
    assert "mkdir, which is never loaded" in result.stderr


def test_czi_with_scenes():
    from pylibCZIrw import czi

    values = noise(2, 3, 20, 30)
    with czi.create_czi("a.czi") as file:
        for scene, z in np.ndindex(2, 3):
            file.write(values[scene, z], (100 * scene, 0), {"Z": z}, scene=scene)
        file.write_metadata(scale_x=0.5e-6, scale_y=0.5e-6, scale_z=2e-6)
    save("a_series0_masks.tif", blobs((3, 20, 30), 0), photometric="minisblack")
    follow_the_remedy(report(images="*.czi")["errors"][0])
    np.testing.assert_array_equal(tifffile.imread("a_series1.ome.tif"), values[1])
    told = report(images="*0.ome.tif")
    assert told["data"]["voxel_size_um"] == pytest.approx([0.5, 0.5])
    assert not [warning for warning in told["warnings"] if "czi" in warning]


def test_lif():
    values = noise(3, 2, 20, 30)
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="8" Min="0" Max="255" BytesInc="{600 * c}" BitInc="0" Unit="" NameOfMeasuredQuantity="" LUTName="Gray" IsLUTInverted="0"/>'  # noqa: E501
        for c in range(2)
    )
    axes = "".join(
        f'<DimensionDescription DimID="{number}" NumberOfElements="{size}" Origin="0" Length="{(size - 1) * 5e-7}" Unit="m" BytesInc="{step}" BitInc="0"/>'  # noqa: E501
        for number, size, step in [(1, 30, 1), (2, 20, 30), (3, 3, 1200)]
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="a"><Data/><Children><Element Name="s">'
        f"<Data><Image><ImageDescription><Channels>{channels}</Channels><Dimensions>{axes}"
        '</Dimensions></ImageDescription></Image></Data><Memory Size="3600" MemoryBlockID="M"/>'
        "</Element></Children></Element></LMSDataContainerHeader>"
    )
    head = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, 3600, 0x2A, 1) + b"M\0" + values.tobytes()
    save("a.lif", head + block)
    assert convert("a.lif", "-o", ".").stderr == ""
    with tifffile.TiffFile("a.ome.tif") as file:
        np.testing.assert_array_equal(file.asarray(), values)
        assert file.series[0].axes == "ZCYX"
        assert float(re.search('PhysicalSizeZ="(.*?)"', file.ome_metadata)[1]) == pytest.approx(0.5)


def test_public_nd2_and_czi():
    import nd2

    root = public("formats_microscopes")
    assert convert(root / "nd2", root / "czi", "-o", "out").stderr == ""
    for name, axes in {"multichannel": "CYX", "timelapse": "TYX", "zstack": "ZYX"}.items():
        with tifffile.TiffFile(f"out/example-{name}.ome.tif") as file:
            np.testing.assert_array_equal(
                file.asarray(), nd2.imread(root / f"nd2/example-{name}.nd2")
            )
            assert file.series[0].axes == axes
            assert ('PhysicalSizeZ="6.0"' in file.ome_metadata) == (name == "zstack")
    assert tifffile.imread("out/tiles.ome.tif").shape == (2, 512, 510)
    assert tifffile.imread("out/RGB-multichannel_series6.ome.tif").shape == (81, 147, 3)
