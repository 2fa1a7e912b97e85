"""What a client tells a daemon on its host about the GPUs that it trains on."""

import os
import subprocess
import sys
from pathlib import Path

from starfeed._base.errors import DeviceError, Unavailable
from starfeed._devices.inventory import DeviceIds, as_list, list_devices
from starfeed._process.visible_devices import pinned_ids
from starfeed.v1 import starfeed_pb2 as pb

_SELECTORS = (
    *(f"{api}_VISIBLE_DEVICES" for api in ("CUDA", "HIP", "ROCR")),
    *("CUDA_DEVICE_ORDER", "ONEAPI_DEVICE_SELECTOR", "ZE_AFFINITY_MASK"),
)
# Starting CUDA here would break later forks and pins.
_PRINT_FIRST_GPU = """
import ctypes
cuda, gpu, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(32)
if cuda.cuInit(0) == 0 and cuda.cuDeviceGet(ctypes.byref(gpu), 0) == 0:
    cuda.cuDeviceGetPCIBusId(address, len(address), gpu)
    print(address.value.decode())
"""


def boot_id() -> str | None:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return None


def _identify(given: DeviceIds | None) -> list[str]:
    try:
        return [str(device.id) for device in list_devices(given)[1]]
    except Unavailable:  # The client is installed without the program, as in a trainer's container.
        if given is not None:
            return [str(id) for id in as_list(given)]
    asked = subprocess.run([sys.executable, "-c", _PRINT_FIRST_GPU], capture_output=True, text=True)
    if asked.returncode != 0 and os.path.exists("/dev/kfd"):
        raise DeviceError("the AMD GPU that trains is unknown: give connect() training_devices.")
    return asked.stdout.split()


class TrainingDevices:
    """The GPUs given, else those pinned, else, if `first_by_default`, the first visible one."""

    def __init__(self, given: DeviceIds | None, first_by_default: bool) -> None:
        self._given = None if given is None or as_list(given) == ["auto"] else as_list(given)
        self._first_by_default = first_by_default
        self._resolved: tuple[object, list[str]] | None = None

    def ids_for(self, daemon: pb.GetStatusResponse) -> list[str]:
        """Another host's GPUs are no concern of this one."""
        if not daemon.uses_gpu or daemon.boot_id != boot_id():
            return []
        if self._given is None and (pinned := pinned_ids()) is not None:
            return pinned
        if self._given == [] or (self._given is None and not self._first_by_default):
            return []
        visible = [os.environ.get(name) for name in _SELECTORS]
        if self._resolved is None or self._resolved[0] != visible:
            self._resolved = visible, _identify(self._given)
        return self._resolved[1]
