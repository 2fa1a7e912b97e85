"""This host's devices, as the `starfeed` program sees them, and which of them train."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from starfeed._daemon import find_binary
from starfeed._errors import DeviceError
from starfeed._pin_record import allocated_environment, pinned_ids
from starfeed._settings import assignments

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


def list_devices(training: DeviceIds | None) -> list[Device]:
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
    return [Device("cpu", f"CPU ({cpu['simd']})", "cpu", cpu["memory_bytes"])] + [
        Device(f"opencl:{row['index']}", **{k: v for k, v in row.items() if k in known})
        for row in report["devices"]
    ]


def devices() -> list[Device]:
    """The CPU, then every GPU and OpenCL device. No driver is loaded into this process."""
    return list_devices(pinned_ids())


def _boot_id() -> str | None:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return None


class TrainingDevices:
    """What a client tells a daemon: the GPUs given, else those pinned, else the first visible."""

    def __init__(self, given: DeviceIds | None, first_by_default: bool) -> None:
        self._given = None if given is None else as_list(given)
        self._first_by_default = first_by_default
        self._resolved: tuple[object, list[str]] | None = None

    def ids_for(self, gpu_host: str) -> list[str]:
        """`gpu_host` is the daemon's. Another host's GPUs are no concern of this one."""
        if not gpu_host or gpu_host != _boot_id():
            return []
        if self._given is None and (pinned := pinned_ids()) is not None:
            return pinned
        if self._given == [] or (self._given is None and not self._first_by_default):
            return []
        visible = [os.environ.get(f"{api}_VISIBLE_DEVICES") for api in ("CUDA", "HIP")]
        if self._resolved is None or self._resolved[0] != visible:
            self._resolved = (
                visible,
                [d.id for d in list_devices(self._given) if d.training and d.id],
            )
        return self._resolved[1]
