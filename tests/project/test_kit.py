"""The device kit runs from anywhere, on its own libraries."""

import json
import os
import shutil
import subprocess

import pytest

from support.data import ROOT
from support.gpus import build_folder, built


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    subprocess.check_call([ROOT / "device-kit/assemble", build_folder(), folder / "made"])
    return (folder / "made").rename(folder / "moved here")


def test_it_is_small(kit):
    assert sum(file.stat().st_size for file in kit.rglob("*")) < 50 << 20


def test_it_lists_tests_and_times_the_devices(kit):
    environment = {name: os.environ[name] for name in ("PATH", "XDG_CACHE_HOME")}
    output = subprocess.check_output([kit / "run", "0.01"], env=environment, cwd="/", text=True)
    assert "not a GPU) works." in output
    assert output.count("For this config,") == 2


def test_it_needs_no_library_of_the_host(kit, tmp_path):
    isolated = ["unshare", "--user", "--map-root-user", "--mount", "--pid", "--fork"]
    isolated += ["--mount-proc", f"--root={tmp_path}"]
    (tmp_path / "proc").mkdir()
    shutil.copytree(kit, tmp_path / "kit")
    command = ["/kit/bin/ld.so", "--library-path", "/kit/lib/runtime:/kit/lib", "/kit/bin/starfeed"]
    result = subprocess.run([*isolated, *command, "devices"], capture_output=True, text=True)
    if result.stderr.startswith("unshare:") and "not permitted" in result.stderr:
        pytest.skip("user namespaces are not allowed here")
    assert "there is no OpenCL platform" in result.stdout, result.stderr


def test_it_brings_nvidias_vendor_file(kit, host, monkeypatch, tmp_path):
    (host().folder / "libnvidia-opencl.so.1").symlink_to(built("libfake_drivers.so"))
    monkeypatch.delenv("OCL_ICD_VENDORS")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    report = json.loads(subprocess.check_output([kit / "starfeed", "devices", "--json"]))
    platforms = [device["opencl_platform"] for device in report["devices"]]
    assert platforms == ["NVIDIA CUDA"] * 3 + ["Portable Computing Language"]
