"""Whether a framework can train on this host's GPUs."""

import importlib
import importlib.util
import sys
import warnings
from dataclasses import dataclass

from starfeed._base.errors import ConfigError, Unavailable
from starfeed._devices import frameworks
from starfeed._devices.frameworks import Gpu
from starfeed._devices.inventory import Device, devices
from starfeed._process.visible_devices import pinned_ids

_GPU_BUILDS = {
    "tensorflow": "pip install 'tensorflow[and-cuda]'",
    "torch": "install a CUDA or ROCm build of PyTorch",
    "jax": "pip install 'jax[cuda12]'",
}


@dataclass(frozen=True)
class TrainingReport:
    framework: str
    version: str
    built_for_gpu: bool
    gpus: list[Gpu]
    """Those that the framework sees, each with `name` and `memory_bytes`."""
    problem: str | None
    """Why the framework cannot use this machine's GPU, with the remedy."""

    def __str__(self) -> str:
        seen = [
            gpu.name + (f" ({gpu.memory_bytes / 1e9:.1f} GB)" if gpu.memory_bytes else "")
            for gpu in self.gpus
        ]
        build = "with" if self.built_for_gpu else "without"
        return (
            f"{self.framework} {self.version}, built {build} GPU support, "
            f"sees {', '.join(seen) or 'no GPU'}. {self.problem or ''}"
        ).rstrip()


def _choose_framework(framework: str | None) -> str:
    if framework is None:
        candidates: list[str] = ["keras", *frameworks.NAMES]
        imported = [name for name in candidates if name in sys.modules]
        installed = [name for name in candidates if importlib.util.find_spec(name)]
        if not (imported or installed):
            raise ConfigError(
                "framework: none of TensorFlow, PyTorch and JAX is installed: install one."
            )
        framework = (imported or installed)[0]
    name = {"pytorch": "torch", "tf": "tensorflow"}.get(framework.lower(), framework.lower())
    if name in ("keras", *frameworks.NAMES) and not importlib.util.find_spec(name):
        raise ConfigError(f"framework is {framework!r}, which is not installed: install it.")
    if name == "keras":
        name = importlib.import_module("keras").backend.backend()
    if name not in frameworks.NAMES:
        raise ConfigError(
            f"framework must be tensorflow, torch, jax or keras on one, not {name!r}."
        )
    return name


def _explain(name: str, answer: frameworks.FrameworkGpus, present: list[Device]) -> str | None:
    if answer.gpus or not present or pinned_ids() == []:
        return None
    start = f"This machine has a GPU ({present[0].name}), but {name} will train on the CPU"
    if not answer.built_for_gpu:
        return f"{start}, as this build has no GPU support: {_GPU_BUILDS[name]}."
    if not any(device.visible for device in present):
        return f"{start}, as it is {present[0].obstacle}: unset or correct that variable."
    return f"{start}: check that its CUDA or ROCm libraries are installed and fit the driver."


def check_training_device(framework: str | None = None) -> TrainingReport:
    """Reports the GPUs that a framework can train on, and warns if it cannot use this machine's.

    Asking makes the framework list the GPUs, so call `pin_training_device` first.

    Args:
        framework: "tensorflow", "torch", "jax" or "keras". By default the one that is imported, or
            else installed.

    Returns:
        The report, which prints as a sentence.

    Raises:
        ConfigError: The framework is unknown or not installed.
    """
    name = _choose_framework(framework)
    answer = frameworks.ask(name)
    try:
        present = [d for d in devices() if d.type == "gpu" and d.vendor != "other"]
    except Unavailable as error:
        warnings.warn(f"this machine's GPUs cannot be listed: {error}", stacklevel=2)
        present = []
    # TensorFlow and JAX do not tell a GPU's size.
    sizes = {device.name: device.memory_bytes for device in present}
    gpus = [Gpu(gpu.name, gpu.memory_bytes or sizes.get(gpu.name)) for gpu in answer.gpus]
    if problem := _explain(name, answer, present):
        warnings.warn(problem, stacklevel=2)
    return TrainingReport(name, answer.version, answer.built_for_gpu, gpus, problem)
