"""What each framework says about GPUs. None is imported until it is asked about."""

import ctypes
import importlib.metadata
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

NAMES = ("tensorflow", "torch", "jax")


class Gpu(NamedTuple):
    name: str
    memory_bytes: int | None


class FrameworkGpus(NamedTuple):
    version: str
    built_for_gpu: bool
    gpus: list[Gpu]


def _ask_tensorflow(tf: Any) -> FrameworkGpus:
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    gpus = [Gpu(detail.get("device_name", "GPU"), None) for detail in details]
    return FrameworkGpus(tf.__version__, bool(tf.test.is_built_with_gpu_support() or gpus), gpus)


def _ask_torch(torch: Any) -> FrameworkGpus:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    found = map(torch.cuda.get_device_properties, range(count))
    gpus = [Gpu(gpu.name, gpu.total_memory) for gpu in found]
    return FrameworkGpus(torch.__version__, bool(torch.version.cuda or torch.version.hip), gpus)


def _ask_jax(jax: Any) -> FrameworkGpus:
    gpus = [Gpu(d.device_kind, None) for d in jax.local_devices() if d.platform == "gpu"]
    # JAX gets its GPU support from plug-ins.
    plugins = [plugin.name for plugin in importlib.metadata.entry_points(group="jax_plugins")]
    has_plugin = any("cuda" in name or "rocm" in name for name in plugins)
    return FrameworkGpus(jax.__version__, bool(gpus) or has_plugin, gpus)


def ask(framework: str) -> FrameworkGpus:
    asker = {"tensorflow": _ask_tensorflow, "torch": _ask_torch, "jax": _ask_jax}[framework]
    return asker(importlib.import_module(framework))


def _cuda_has_started() -> bool:
    not_initialized = 3
    try:
        cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(cuda.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != not_initialized)


def who_has_listed_gpus() -> str | None:
    """Whoever has already read the *_VISIBLE_DEVICES variables, which is done only once."""
    # The frameworks offer no public way to ask without causing it.
    eager = sys.modules.get("tensorflow.python.eager.context")
    if getattr(getattr(eager, "_context", None), "_physical_devices", None) is not None:
        return "TensorFlow"
    if getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None):
        return "JAX"
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return "PyTorch"
    if any(os.path.realpath(file) == "/dev/kfd" for file in Path("/proc/self/fd").iterdir()):
        return "ROCm"
    return "CUDA" if _cuda_has_started() else None
