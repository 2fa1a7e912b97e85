"""Descriptions of pretended GPUs, for the drivers in tests/support/fake_drivers."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from starfeed._process.local_daemon import find_binary

NVIDIA_PLATFORM = {
    "name": "NVIDIA CUDA",
    "extensions": "cl_khr_device_uuid cl_nv_device_attribute_query",
    "obeys_cuda": False,
    "broken": False,
}


def build_folder():
    return Path(find_binary()).resolve().parents[1]


def built(name):
    path = build_folder() / "tests" / name
    assert path.exists(), f"{path} is missing: use ./run test"
    return path


def uuid(number):
    return f"GPU-{number}{number}abcdef-0123-4567-89ab-cdef01234567"


def nvidia(number, **changes):
    return {
        "name": f"Pretend {number}",
        "uuid": uuid(number),
        "vendor": 0x10DE,
        "domain": 0,
        "bus": 0x3A + number * 0x30,
        "memory": 16 << 30,
        "mig": None,
        "exclusive": False,
    } | changes


def amd(number):
    return nvidia(number, vendor=0x1002, uuid=uuid(9))  # Two cards of one model can share a UUID.


@pytest.fixture
def host(tmp_path, monkeypatch):
    """host(...) makes child processes see these GPUs; it returns a reader of the contexts made."""

    def pretend(gpus=None, platforms=None, libraries=("nvidia-ml", "cuda"), cuda_order=None):
        gpus = [nvidia(i) for i in range(3)] if gpus is None else gpus
        nvidias = [i for i, gpu in enumerate(gpus) if gpu["vendor"] == 0x10DE]
        defaults = NVIDIA_PLATFORM | {"gpus": nvidias[::-1]}
        (folder := tmp_path / "host").mkdir()
        (log := folder / "contexts").touch()
        description = {
            "gpus": gpus,
            "platforms": [defaults | p for p in ([{}] if platforms is None else platforms)],
            "cuda_order": nvidias if cuda_order is None else cuda_order,
            "context_log": str(log),
        }
        (folder / "host.json").write_text(json.dumps(description))
        if description["platforms"]:
            (folder / "fake.icd").write_text(f"{built('libfake_drivers.so')}\n")
        for name in ("nvidia-ml", "cuda"):
            # An empty file hides a real driver as well.
            library = folder / f"lib{name}.so.1"
            library.symlink_to(
                built("libfake_drivers.so")
            ) if name in libraries else library.touch()
        (folder / "nvidia-smi").write_text("#!/bin/sh\nexit 9\n")
        (folder / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("FAKE_HOST", str(folder / "host.json"))
        monkeypatch.setenv("OCL_ICD_VENDORS", str(folder))
        monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
        for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
            monkeypatch.delenv(name, raising=False)
        return SimpleNamespace(folder=folder, contexts=lambda: log.read_text().splitlines())

    return pretend


def watch_opencl(folder):
    """Its `environment` makes a daemon report its OpenCL calls, and fail in them on request."""
    folder.mkdir()
    names = "peak_bytes buffers launches uploaded downloaded compilations transfers"

    def report():
        numbers = map(int, (folder / "report").read_text().split())
        return SimpleNamespace(**dict(zip(names.split(), numbers, strict=True)))

    environment = {"FAULTS": str(folder), "LD_PRELOAD": str(built("libopencl_faults.so"))}
    return SimpleNamespace(
        environment=environment, report=report, cause=(folder / "fault").write_text
    )


@pytest.fixture
def faults(tmp_path, monkeypatch):
    """For the daemons that are started from now on."""
    watcher = watch_opencl(tmp_path / "faults")
    for name, value in watcher.environment.items():
        monkeypatch.setenv(name, value)
    return watcher
