"""The device that trains, and the other processes that torchrun has started."""

import contextlib
import os
from collections.abc import Iterator

import torch
from torch import distributed

from starfeed._base.allocation import usable_cpus
from starfeed._base.errors import ConfigError
from starfeed._deliver.to_torch import checked_device
from starfeed._devices.gpu_check import check_training_device


def training_device(name: str) -> torch.device:
    if name == "auto":
        check_training_device("torch")  # It warns of a GPU that this PyTorch cannot use.
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    device = checked_device(name)
    if device.type not in ("cpu", "cuda"):
        raise ConfigError(f'device is "{name}", which cannot be used here: use "auto".')
    return device


def gpus_in_use(device: torch.device) -> list[str]:
    """Those that the ranks on this host train on, as `training_devices` names them."""
    if device.type != "cuda":
        return []
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    numbers = range(min(ranks, torch.cuda.device_count())) if ranks > 1 else [device.index or 0]
    found = [torch.cuda.get_device_properties(number) for number in numbers]
    return [f"{p.pci_domain_id:04x}:{p.pci_bus_id:02x}:{p.pci_device_id:02x}.0" for p in found]


@contextlib.contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Joins the other ranks, and keeps to this process's cores and random numbers."""
    is_launched = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in os.environ
    with contextlib.ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        if is_launched and not distributed.is_initialized():
            distributed.init_process_group(distributed.get_default_backend_for_device(device))
            stack.callback(distributed.destroy_process_group)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(min(torch.get_num_threads(), usable_cpus()))
        stack.enter_context(torch.random.fork_rng([]))
        stack.enter_context(torch.enable_grad())
        torch.default_generator.manual_seed(0)
        yield
