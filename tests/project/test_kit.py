"""The device kit runs from anywhere, on its own libraries."""

import contextlib
import json
import os
import shutil
import subprocess
import venv
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from support.data import ROOT
from support.gpus import build_folder, built


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    subprocess.check_call(
        [ROOT / "benchmarks/device_kit/assemble", build_folder(), folder / "made"]
    )
    return (folder / "made").rename(folder / "moved here")


def test_it_is_small(kit):
    assert sum(file.stat().st_size for file in kit.rglob("*")) < 50 << 20


def test_it_lists_tests_and_times_the_devices(kit):
    environment = {name: os.environ[name] for name in ("PATH", "XDG_CACHE_HOME")}
    environment["PYTHON"] = "false"
    output = subprocess.check_output([kit / "run", "0.01"], env=environment, cwd="/", text=True)
    assert "not a GPU) works." in output
    assert output.count("For this config,") == 2
    assert "it needs a Python with PyTorch" in output


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_it_times_training_with_few_packages_and_no_compiler(kit, tmp_path):
    """That Python has PyTorch with what it needs, and nothing of Starfeed's or StarDist's."""
    venv.create(tmp_path / "python")
    (packages,) = tmp_path.glob("python/lib/*/site-packages")
    wanted = ["grpcio", "numpy", "protobuf", "tifffile", "torch"]
    for name in wanted:
        with contextlib.suppress(metadata.PackageNotFoundError):
            package = metadata.distribution(name)
            needs = (Requirement(text) for text in package.requires or ())
            wanted += {r.name for r in needs if not r.marker or r.marker.evaluate()} - set(wanted)
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                with contextlib.suppress(FileExistsError):
                    (packages / top).symlink_to(package.locate_file(top))
    (tmp_path / "bin").mkdir()
    for program in ("cp", "dirname", "find", "grep", "id", "mkdir", "rm"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    environment = {"PATH": tmp_path / "bin", "HOME": tmp_path, "OCL_ICD_VENDORS": tmp_path / "bin"}
    environment |= {"STARFEED_BINARY": kit / "bin/launcher", "PYTHONPATH": kit / "python"}
    command = [tmp_path / "python/bin/python", "-m", "benchmarks", "step", "--only=2d"]
    subprocess.check_call([*command, "--seconds=0.001"], env=environment, cwd=tmp_path)
    results = map(json.loads, (tmp_path / "bench-step.jsonl").read_text().splitlines())
    ways = [result["way"] for result in results if result["figures"]]
    assert (len(ways), ways[-1]) == (6, "cpu, views and .to()")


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
