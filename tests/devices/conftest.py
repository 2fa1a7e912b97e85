"""Faults for the real back end."""

from types import SimpleNamespace

import pytest

from support.gpus import built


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
