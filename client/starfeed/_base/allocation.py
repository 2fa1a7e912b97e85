"""The cores that Slurm or Ray has given this process, which neither need enforce."""

import math
import os
import sys


def allocated_cpus() -> int | None:
    counts = [float(n) for n in [os.environ.get("SLURM_CPUS_PER_TASK", "")] if n.isdecimal()]
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        context = ray.get_runtime_context()
        if context.worker.mode == ray.WORKER_MODE:
            counts.append(context.get_assigned_resources().get("CPU", 0))
    return min((math.ceil(count) for count in counts if count > 0), default=None)
