"""Confines a framework to its GPUs. Starfeed never moves a network anywhere itself."""

import os

from starfeed._base.errors import DeviceError
from starfeed._devices import frameworks
from starfeed._devices.inventory import DeviceIds, list_devices
from starfeed._process.visible_devices import pinned_ids, record_pin


def pin_training_device(ids: DeviceIds) -> None:
    """Confines this process's framework to these GPUs; call it before the framework uses one.

    TensorFlow is also told to grow its memory as needed. A daemon from `local` stays off these
    GPUs, and can still use the others that were visible before.

    Args:
        ids: Indices of `starfeed devices`, UUIDs or PCI addresses.

    Raises:
        DeviceError: One is unknown or not visible, or a framework has already listed the GPUs.
    """
    found, chosen = list_devices(ids)
    for device in chosen:
        if not device.visible:
            raise DeviceError(
                f"{device.name} ({device.id}) is {device.obstacle}, so it may be another job's: "
                "choose one that starfeed.devices() shows as visible."
            )
        if device.selector is None:
            raise DeviceError(
                f"{device.name} ({device.id}) cannot be selected through CUDA or HIP: "
                "list it in training_devices instead."
            )
    chosen_ids = [str(device.id) for device in chosen]
    if chosen_ids == pinned_ids():
        return  # A notebook's cell was run again.
    if who := frameworks.who_has_listed_gpus():
        raise DeviceError(
            f"it is too late to pin: {who} has already listed the GPUs. Call pin_training_device "
            "first, right after the imports; in a notebook, restart the kernel."
        )

    def selectors(vendor: str) -> str:
        return ",".join(str(device.selector) for device in chosen if device.vendor == vendor)

    variables = {"CUDA_VISIBLE_DEVICES": selectors("nvidia")}
    if any(device.vendor == "amd" for device in found):
        variables["HIP_VISIBLE_DEVICES"] = selectors("amd") or "-1"
        if not any(device.vendor == "nvidia" for device in found):
            variables["CUDA_VISIBLE_DEVICES"] = variables["HIP_VISIBLE_DEVICES"]  # HIP reads both.
    record_pin(chosen_ids, variables)
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
