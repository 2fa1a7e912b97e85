# /// script
# dependencies = ["gputools"]
# ///
"""The time of StarDist's own OpenCL kernel beside ours, on the same device and the same patches.

Its arrays are on the device already. Starfeed's time is that of its packing and its distances.
"""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import starfeed
from benchmarks.harness import Array, Bench, Config, Way, Ways, daemons, options
from benchmarks.workloads import Workload

OPTIONS = [
    options.data(),
    options.only(),
    options.seconds(0.5),
    options.rounds(3),
    options.DEVICE,
]

BATCHES = 4


def gputools_on(name: str) -> Any:
    """gputools opens its device when it is imported."""
    import pyopencl

    for p, platform in enumerate(pyopencl.get_platforms()):
        for d, device in enumerate(platform.get_devices()):
            if device.name.strip() == name:
                is_gpu = bool(device.type & pyopencl.device_type.GPU)
                choice = {"id_platform": p, "id_device": d, "use_gpu": int(is_gpu)}
                os.environ |= {f"gputools_{key}": str(value) for key, value in choice.items()}
    import gputools

    assert gputools.get_device().device.name.strip() == name
    return gputools


def stardists_kernel(gputools: Any, workload: Workload, patches: list[Array]) -> Way:
    import stardist

    grid, count = workload.grid, workload.n_rays
    shape = tuple(size // step for size, step in zip(workload.patch_size, grid, strict=True))
    out = gputools.OCLArray.empty((*shape, count), np.float32)
    images = [gputools.OCLImage.from_array(patch) for patch in patches]
    source = stardist.utils.path_absolute(f"kernels/stardist{workload.dimensions}d.cl")
    program = gputools.OCLProgram(source, build_options=["-D", f"N_RAYS={count}"])
    launches: list[tuple[Any, ...]]
    if workload.dimensions == 2:
        launches = [("star_dist", shape[::-1], None, out.data, image) for image in images]
    else:
        rays = stardist.Rays_GoldenSpiral(count, workload.anisotropy)
        vertices = gputools.OCLArray.from_array(rays.vertices.astype(np.float32)).data
        launches = [("stardist3d", shape[::-1], None, each, vertices, out.data) for each in images]

    def launch_all() -> None:
        for launch in launches:
            program.run_kernel(*launch, *map(np.int32, grid))
        gputools.get_device().queue.finish()

    launch_all()
    return lambda: 1e3 * daemons.seconds_of(launch_all) / len(patches)


def ways(config: Config, device: str, seconds: float) -> Ways:
    def milliseconds() -> float:
        stages = daemons.time_stages(config, device, seconds)["seconds_per_patch"]
        return float(1e3 * (stages["packing"] + stages["distances"]))

    return {"Starfeed": milliseconds}


def run(bench: Bench) -> None:
    for workload, folder in bench.workloads(["2d", "3d"]):
        config = workload.config(folder)
        with daemons.local(config) as feed:
            batches = list(feed.stream(count=BATCHES, with_labels=True))
        # As whole images, so that both sides get just these patches.
        images = [image for batch in batches for image in batch.image]
        patches = [patch.astype("u2") for batch in batches for patch in batch.arrays["labels"]]
        root = Path(tempfile.mkdtemp(dir=bench.scratch))
        data = starfeed.write_dataset(root / "patches", images, patches)
        config |= {"data": {**data, "fill_holes": False}, "batch_size": len(patches)}
        spec = daemons.time_stages(config, bench.options.device, bench.options.seconds)["device"]
        (device,) = (each.name for each in starfeed.devices() if each.spec == spec)
        bench.compare(
            f"{workload.name} on {folder}, with {device}",
            partial(ways, config, spec, bench.options.seconds),
            unit="ms a patch",
            peers={"StarDist": stardists_kernel(gputools_on(device), workload, patches)},
            reference="Starfeed",
        )
