"""Pretended hosts for the real discovery code, and faults for the real back end."""

import json
import os
from types import SimpleNamespace

import pytest

from support.gpus import NVIDIA_PLATFORM, built, nvidia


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


@pytest.fixture
def faults(tmp_path, monkeypatch):
    """Watches, and on request breaks, the OpenCL calls of daemons that are started from now on."""
    (folder := tmp_path / "faults").mkdir()
    monkeypatch.setenv("FAULTS", str(folder))
    monkeypatch.setenv("LD_PRELOAD", str(built("libopencl_faults.so")))
    names = ("peak_bytes", "buffers", "launches", "uploaded", "downloaded", "compilations")

    def report():
        numbers = map(int, (folder / "report").read_text().split())
        return SimpleNamespace(**dict(zip(names, numbers, strict=True)))

    return SimpleNamespace(report=report, cause=(folder / "fault").write_text)
