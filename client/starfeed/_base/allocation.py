"""What a launcher means this process to be and to have, which it need not enforce."""

import math
import os
import re
import sys


def _number_in(variable: str) -> int:
    """The one that it starts with, as Slurm writes "4(x2)"; or 0."""
    found = re.match("[0-9]{1,9}", os.environ.get(variable, ""))
    return int(found[0]) if found else 0


def launched_rank() -> int:
    """Among the processes that torchrun, Slurm or Open MPI has started."""
    variables = ("RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK")
    return next((_number_in(name) for name in variables if name in os.environ), 0)


def _ranks_on_host() -> int:
    """Of DDP. Only torchrun and Ray Train state that, so otherwise each GPU has one."""
    if ranks := _number_in("LOCAL_WORLD_SIZE"):
        return ranks
    if (torch := sys.modules.get("torch")) is None:
        return 1
    world = _number_in("WORLD_SIZE") if "LOCAL_RANK" in os.environ else 1
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        world = torch.distributed.get_world_size()
    if world <= max(_number_in("SLURM_STEP_NUM_TASKS"), _number_in("OMPI_COMM_WORLD_SIZE"), 1):
        return 1  # Each rank is a task, and those are counted below.
    return int(min(world, torch.cuda.device_count() or world))


def allocated_cpus() -> int | None:
    """By Slurm, by Ray, and as its share among the ranks on this host."""
    of_task = _number_in("SLURM_CPUS_PER_TASK") or math.inf
    counts = [of_task]
    tasks = max(*map(_number_in, ("SLURM_STEP_TASKS_PER_NODE", "OMPI_COMM_WORLD_LOCAL_SIZE")), 1)
    if (ranks := max(_ranks_on_host(), tasks)) > 1:
        import loky

        # A task may have cores of its own, which only the ranks within it share.
        counts += [min(loky.cpu_count(), of_task) * tasks / ranks, (os.cpu_count() or 1) / ranks]
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        context = ray.get_runtime_context()
        if context.worker.mode == ray.WORKER_MODE:
            counts.append(context.get_assigned_resources().get("CPU", 0))
    return min((math.ceil(count) for count in counts if 0 < count < math.inf), default=None)


def usable_cpus() -> int:
    import loky  # It knows affinity and containers' limits.

    return int(min(loky.cpu_count(), allocated_cpus() or math.inf))
