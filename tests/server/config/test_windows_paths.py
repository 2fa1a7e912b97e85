"""A daemon that a Windows client has started in WSL reads that client's paths."""

import pytest

import starfeed
from support.data import blobs, write_pairs


@pytest.fixture
def drive(tmp_path, monkeypatch):
    write_pairs(tmp_path / "d/my data", [blobs((20, 20), 0)])
    monkeypatch.setenv("STARFEED_WINDOWS_C", f"{tmp_path}/c/")
    monkeypatch.chdir(tmp_path / "d")
    return tmp_path / "d"


@pytest.mark.parametrize(
    "start",
    ["D:\\", "d:/", "\\\\?\\D:\\", ".\\", r"\\wsl$\Ubuntu{}/", "//wsl.localhost/Debian{}/", "{}/"],
)
def test_paths_in_a_config_and_in_a_manifest(drive, start):
    folder = start.format(drive) + "my data\\"
    (drive / "pairs.csv").write_text(f"image,mask\n{folder}images\\0.tif,{folder}masks\\0.tif")
    for data in (f"images: {folder}images\\*.tif\n  masks: {folder}masks", "manifest: pairs.csv"):
        (drive / "c.yaml").write_text(f"patch_size: [8, 8]\ndata:\n  {data}")
        with starfeed.local("D:\\c.yaml") as feed:
            assert feed.batch(0).sources[0].name.endswith("0.tif")


@pytest.mark.parametrize("place", [r"\\server\lab", r"\\?\UNC\server\lab", "Z:", r"\\wsl$\Other"])
def test_what_wsl_cannot_see_is_refused(drive, place, monkeypatch):
    monkeypatch.setenv("WSL_DISTRO_NAME", "Ubuntu")
    data = {"images": place + r"\images", "masks": "masks"}
    with pytest.raises(starfeed.ConfigError, match=r"data\.images is on a network share"):
        starfeed.local({"data": data, "patch_size": [8, 8]})
