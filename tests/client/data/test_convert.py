"""What `python -m starfeed.convert` saves."""

import os
import re
import shlex
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from support.data import blobs, public
from support.outlines import loaded, noise, report, save
from support.processes import starfeed_command


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_saved(expected):
    """From each file's name to its axes and values."""
    assert {file.name for file in Path().glob("*.tif")} == {f"{n}.ome.tif" for n in expected}
    for name, (axes, values) in expected.items():
        with tifffile.TiffFile(f"{name}.ome.tif") as file:
            assert file.series[0].axes == axes
            np.testing.assert_array_equal(file.asarray(), values, strict=True)


def pixel_size(name, axis):
    found = re.search(f'PhysicalSize{axis}="(.*?)"', tifffile.tiffcomment(f"{name}.ome.tif"))
    return found and float(found[1])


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
    assert convert(folder, "-o", folder).stdout.startswith("kept")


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


def lif_image(number, shape, channels, steps):
    """`channels` are (tag, offset), and `shape` and `steps` are along X, Y and Z."""
    described = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="{tag}" Resolution="8" Min="0" Max="255" BytesInc="{offset}" BitInc="0" Unit="" NameOfMeasuredQuantity="" LUTName="Gray" IsLUTInverted="0"/>'  # noqa: E501
        for tag, offset in channels
    )
    axes = "".join(
        f'<DimensionDescription DimID="{axis + 1}" NumberOfElements="{size}" Origin="0" Length="{(size - 1) * 5e-7}" Unit="m" BytesInc="{step}" BitInc="0"/>'  # noqa: E501
        for axis, (size, step) in enumerate(zip(shape, steps, strict=True))
    )
    return (
        f'<Element Name="s{number}"><Data><Image><ImageDescription><Channels>{described}</Channels>'
        f"<Dimensions>{axes}</Dimensions></ImageDescription></Image></Data>"
        f'<Memory Size="{shape[-1] * steps[-1]}" MemoryBlockID="{number}"/></Element>'
    )


def write_lif(*images):
    """Each is its bytes, and the arguments of `lif_image`."""
    elements = "".join(lif_image(number, *each[1:]) for number, each in enumerate(images))
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="a"><Data/>'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    file = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    for number, (data, *_) in enumerate(images):
        file += struct.pack("<IIBQBI", 0x70, 16, 0x2A, len(data), 0x2A, 1)
        file += str(number).encode("utf-16-le") + data
    save("a.lif", file)


def test_lif():
    values = noise(3, 2, 20, 30)
    write_lif((values.tobytes(), (30, 20, 3), [(0, 0), (0, 600)], (1, 30, 1200)))
    assert convert("a.lif", "-o", ".").stderr == ""
    assert_saved({"a": ("ZCYX", values)})
    assert pixel_size("a", "Z") == pytest.approx(0.5)


def test_lif_in_either_order_of_colours_and_after_a_series_that_is_cut_short():
    rgb = noise(20, 30, 3)
    red_first, blue_first = [(1, 0), (2, 1), (3, 2)], [(3, 0), (2, 1), (1, 2)]
    write_lif(
        (rgb.tobytes()[:900], (30, 20), red_first, (3, 90)),
        (rgb.tobytes(), (30, 20), red_first, (3, 90)),
        (rgb[..., ::-1].tobytes(), (30, 20), blue_first, (3, 90)),
    )
    result = convert("a.lif", "-o", ".")
    assert result.returncode == 2
    assert "a.lif cannot be converted to a_series0.ome.tif" in result.stderr
    assert_saved({"a_series1": ("YXS", rgb), "a_series2": ("YXS", rgb)})


def write_czi(planes):
    """From (scene, T, Z, C) to a plane."""
    from pylibCZIrw import czi

    with czi.create_czi("a.czi") as file:
        for (scene, *place), plane in planes.items():
            file.write(plane, (100 * scene, 0), dict(zip("TZC", place, strict=True)), scene=scene)
        file.write_metadata(scale_x=0.5e-6, scale_y=0.5e-6, scale_z=2e-6)


def test_each_czi_scene_has_just_its_own_planes():
    random, planes, expected = np.random.default_rng(0), {}, {}
    for scene in range(12):
        sizes, first = random.integers(1, 4, 3).tolist(), random.integers(0, 3, 3)
        values = random.integers(1, 999, (*sizes, 8 + scene, 9), "u2")
        planes |= {(scene, *(first + at).tolist()): values[at] for at in np.ndindex(*sizes)}
        axes = "".join(axis for axis, size in zip("TZC", sizes, strict=True) if size > 1)
        expected[f"a_series{scene}"] = axes + "YX", values.squeeze()
    write_czi(planes)
    assert convert("a.czi", "-o", ".").stderr == ""
    assert_saved(expected)


def test_czi_scenes_with_gaps():
    values = noise(3, 3, 8, 9)
    stopped = {(0, t, z, 0): values[t, z] for t, z in list(np.ndindex(3, 3))[:-1]}
    one_plane_of_a_channel = {(1, 0, z, c): values[c, z] for z, c in [(0, 0), (1, 0), (1, 1)]}
    hole = {(2, t, z, 0): values[t, z] for t, z in list(np.ndindex(3, 3))[1:]}
    uneven = {(3, 0, z, 0): values[0, 0] for z in (0, 1, 3)}
    every_other = {(4, 0, 2 * z, 0): values[0, z] for z in range(3)}
    write_czi(stopped | one_plane_of_a_channel | hole | uneven | every_other)
    result = convert("a.czi", "-o", ".")
    assert result.stdout.count("without the last time point") == 1
    assert "a_series2.ome.tif (it lacks the plane {'T': 0, 'Z': 0, 'C': 0})" in result.stderr
    assert "a_series3.ome.tif (it lacks planes between" in result.stderr
    assert_saved(
        {
            "a_series0": ("TZYX", values[:2]),
            "a_series1-0": ("ZYX", values[0, :2]),
            "a_series1-1": ("YX", values[1, 1]),
            "a_series4": ("ZYX", values[0]),
        }
    )
    assert [pixel_size(f"a_series{n}", "Z") for n in (0, 4)] == pytest.approx([2, 4])


def test_czi_with_a_colour_channel_beside_a_grey_one():
    rgb, grey = noise(8, 9, 3), noise(8, 9)
    write_czi({(0, 0, 0, 0): rgb[..., ::-1].copy(), (0, 0, 0, 1): grey})
    assert convert("a.czi", "-o", ".").stderr == ""
    assert_saved({"a_series0": ("YXS", rgb), "a_series1": ("YX", grey)})


def nd2_record(name, value):
    kind = {bool: 1, int: 3, float: 6, dict: 11}[type(value)]
    head = bytes([kind, len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    if not isinstance(value, dict):
        return head + struct.pack({1: "<?", 3: "<I", 6: "<d"}[kind], value)
    body = b"".join(nd2_record(*item) for item in value.items())
    size = struct.pack("<IQ", len(value), len(head) + 12 + len(body))
    return head + size + body + bytes(8 * len(value))


def write_nd2(frames, times=1, positions=1):
    """`frames` are [frame][y][x][channel][component], of as many as were taken."""
    count, height, width, channels, components = frames.shape
    sizes = {"uiWidth": width, "uiHeight": height, "uiWidthBytes": frames[0, 0].nbytes}
    sizes |= {"uiComp": channels * components, "uiSequenceCount": count}
    sizes |= {"uiBpcInMemory": 8, "uiBpcSignificant": 8}
    plane = {"uiCompCount": components, "pFluorescentProbe": {"m_uiColor": 0}}
    planes = {f"a{c}": plane for c in range(channels)}
    picture = {"bCalibrated": True, "dCalibration": 0.25}
    picture["sPicturePlanes"] = {"uiCount": channels, "sPlaneNew": planes}
    points = {f"i{p:010}": {"dPosX": 0.0, "dPosY": 0.0, "dPosZ": 0.0} for p in range(positions)}
    stage = {"eType": 2, "uLoopPars": {"uiCount": positions, "Points": points}}
    clock = {"uiCount": times, "dStart": 0.0, "dPeriod": 1.0, "dDuration": 0.0}
    loops = {"eType": 1, "uLoopPars": clock, "ppNextLevelEx": {"i0000000000": stage}}
    chunks = {
        "ImageAttributesLV!": nd2_record("SLxImageAttributes", sizes),
        "ImageMetadataSeqLV|0!": nd2_record("SLxPictureMetadata", picture),
        "ImageMetadataLV!": nd2_record("SLxExperiment", loops),
    }
    chunks |= {f"ImageDataSeq|{i}!": bytes(8) + each.tobytes() for i, each in enumerate(frames)}

    def chunk(name, data, room=4072):
        head = struct.pack("<IIQ", 0x0ABECEDA, room, len(data))
        return head + name.encode().ljust(room, b"\0") + data

    file, index = chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32), b""
    for name, data in chunks.items():
        index += name.encode() + struct.pack("<QQ", len(file), len(data))
        file += chunk(name, data)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(file))
    save("a.nd2", file + chunk("ND2 FILEMAP SIGNATURE NAME 0001!", index))


@pytest.mark.parametrize("channels", [1, 2])
def test_nd2_stores_blue_first(channels):
    rgb = noise(1, 8, 12, channels, 3)
    write_nd2(rgb[..., ::-1])
    assert convert("a.nd2", "-o", ".").stderr == ""
    names = ["a"] if channels == 1 else ["a_series0", "a_series1"]
    assert_saved({name: ("YXS", rgb[0, :, :, c]) for c, name in enumerate(names)})
    assert (pixel_size(names[0], "X"), pixel_size(names[0], "Z")) == (0.25, None)


@pytest.mark.parametrize("taken", [2, 7, 12])
def test_an_nd2_acquisition_that_was_stopped_gets_no_empty_frames(taken):
    frames = noise(taken, 8, 12, 3, 1)
    write_nd2(frames, times=4, positions=3)
    assert convert("a.nd2", "-o", ".").stderr == ""
    stacks = [np.moveaxis(frames[p::3, ..., 0], -1, 1).squeeze() for p in range(min(taken, 3))]
    assert_saved({f"a_series{p}": ("TCYX"[-v.ndim :], v) for p, v in enumerate(stacks)})


def test_a_second_run_writes_what_is_missing_and_overwrites_nothing():
    values = noise(4, 2, 8, 9)
    write_czi({(scene, 0, z, 0): values[scene, z] for scene, z in np.ndindex(4, 2)})
    convert("a.czi", "-o", ".")
    files = sorted(Path().glob("*.tif"))
    written = files[0].stat().st_mtime_ns
    files[3].rename(".a_series3.ome.tif.draft")  # As a kill leaves it.
    result = convert("a.czi", "-o", ".")
    assert (result.returncode, result.stderr, files[0].stat().st_mtime_ns) == (0, "", written)
    assert not list(Path().glob(".*"))
    assert_saved({f"a_series{scene}": ("ZYX", values[scene]) for scene in range(4)})

    files[0].write_bytes(other := files[1].read_bytes())
    files[1].write_bytes(other[:200])
    tifffile.imwrite(files[2], values[2, 0])
    files[3].unlink()
    result = convert("a.czi", "-o", ".")
    assert (result.returncode, result.stderr.count("exists, with other pixels")) == (2, 3)
    assert files[0].read_bytes() == other
    np.testing.assert_array_equal(tifffile.imread(files[3]), values[3])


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
