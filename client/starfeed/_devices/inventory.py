"""This host's devices, as the `starfeed` program sees them, and which of them train."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from starfeed._base.config_json import assignments
from starfeed._base.errors import DeviceError
from starfeed._process.local_daemon import find_binary
from starfeed._process.visible_devices import allocated_environment, pinned_ids

DeviceIds = int | str | Sequence[int | str]


@dataclass(frozen=True)
class Device:
    """One row of `starfeed devices`."""

    spec: str
    """As `data_gen_device` names it: "cpu" or "opencl:1"."""
    name: str
    type: str
    """"gpu", "cpu" or "accelerator"."""
    memory_bytes: int
    index: int | None = None
    id: str | None = None
    """Its UUID, else its PCI address, else its index."""
    vendor: str = "other"
    uuid: str | None = None
    pci: str | None = None
    opencl_platform: str | None = None
    visible: bool = True
    """Under CUDA_VISIBLE_DEVICES and its like, as they were before any pinning."""
    ordinal: int | None = None
    """A visible GPU's number in CUDA or HIP, before any pinning."""
    selector: str | None = None
    """Its entry for CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES."""
    training: bool = False
    obstacle: str | None = None
    """Why it may not make batches."""


def as_list(ids: Any) -> list[Any]:
    return [ids] if isinstance(ids, str) or not hasattr(ids, "__iter__") else list(ids)


def list_devices(training: DeviceIds | None) -> tuple[list[Device], list[Device]]:
    """All devices, and the training ones in the order given."""
    settings = {} if training is None else {"training_devices": as_list(training)}
    result = subprocess.run(
        [find_binary(), "devices", "--json", *assignments(settings)],
        env=allocated_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode != 0:
        message = result.stderr.strip().rpartition("error: ")[2]
        raise DeviceError(message or f"`starfeed devices` ended with status {result.returncode}.")
    report = json.loads(result.stdout)
    cpu = report["cpu"]
    known = {field.name for field in fields(Device)}
    listed = [
        Device(f"opencl:{row['index']}", **{k: v for k, v in row.items() if k in known})
        for row in report["devices"]
    ]
    host = Device("cpu", f"CPU ({cpu['simd']})", "cpu", cpu["memory_bytes"])
    return [host, *listed], [listed[index] for index in report["training"]]


def devices() -> list[Device]:
    """Returns this host's CPU, then every GPU and OpenCL device. This process loads no driver.

    Raises:
        Unavailable: The `starfeed` program is missing.
        DeviceError: It could not list them.
    """
    return list_devices(pinned_ids())[0]
