"""Descriptions of pretended GPUs, for the drivers in tests/devices/fakes."""

from pathlib import Path

from starfeed._daemon import find_binary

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
