"""Measures the OpenCL stages beside StarDist's own OpenCL kernel, on the same device."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

import starfeed
from benchmarks.workloads import WORKLOADS, workloads_for
from starfeed._process.local_daemon import find_binary

BATCHES = 4


def use_device(name):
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


def stardist_ways(gputools, workload, patches):
    """Functions that do all patches: the whole call, and its kernel alone on resident arrays."""
    import stardist

    grid, count = workload.grid, workload.n_rays
    shape = tuple(size // step for size, step in zip(workload.patch_size, grid, strict=True))
    out = gputools.OCLArray.empty((*shape, count), np.float32)
    images = [gputools.OCLImage.from_array(patch) for patch in patches]
    source = stardist.utils.path_absolute(f"kernels/stardist{len(grid)}d.cl")
    program = gputools.OCLProgram(source, build_options=["-D", f"N_RAYS={count}"])
    if len(grid) == 2:
        function, rays = stardist.star_dist, count
        launches = [("star_dist", shape[::-1], None, out.data, image) for image in images]
    else:
        function, rays = (
            stardist.star_dist3D,
            stardist.Rays_GoldenSpiral(count, workload.anisotropy),
        )
        vertices = gputools.OCLArray.from_array(rays.vertices.astype(np.float32))
        launches = [
            ("stardist3d", shape[::-1], None, image, vertices.data, out.data) for image in images
        ]

    def kernel():
        for launch in launches:
            program.run_kernel(*launch, *map(np.int32, grid))
        gputools.get_device().queue.finish()

    def call():
        for patch in patches:
            function(patch, rays, grid=grid, mode="opencl")

    return {"kernel": kernel, "call": call}


def seconds_of(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def compare(name, folder, arguments, scratch):
    workload = WORKLOADS[name]
    keys = workload.config(folder)
    with starfeed.local(keys, log_level="warning") as feed:
        batches = list(feed.stream(count=BATCHES, with_labels=True))
    # As whole images, so that both sides get just these patches.
    patches = [patch.astype(np.uint16) for batch in batches for patch in batch.labels]
    data = starfeed.write_dataset(scratch / name, [i for b in batches for i in b.image], patches)
    keys |= {"data": data | {"fill_holes": False}, "batch_size": len(patches)}
    (config := scratch / f"{name}.yaml").write_text(json.dumps(keys))
    command = [find_binary(), "bench", config, f"--device={arguments.device}", "--json"]
    command += [f"--seconds={arguments.seconds}", "--log-level=error"]

    def ours():
        return json.loads(subprocess.check_output(command))["devices"]

    spec = ours()[1]["device"]
    (device,) = (each.name for each in starfeed.devices() if each.spec == spec)
    ways = stardist_ways(use_device(device), workload, patches)
    for work in ways.values():
        work()
    rounds = [
        ({way: seconds_of(work) / len(patches) for way, work in ways.items()}, *ours())
        for _ in range(arguments.repeats)
    ]
    print(f"\n{name} on {device}, ms per patch{'cpu':>10}{spec:>10}")
    for stage in rounds[0][1]["seconds_per_patch"]:
        times = (
            median(each[side]["seconds_per_patch"][stage] for each in rounds) for side in (1, 2)
        )
        print(f"  {stage:<14}", *(f"{seconds * 1e3:9.2f}" for seconds in times))
    same_work = {"kernel": ["packing", "distances"]}
    same_work["call"] = ["upload", "packing", "distances", "download", "expansion"]
    for way, stages in same_work.items():
        ratios = [
            theirs[way] / sum(map(own["seconds_per_patch"].get, stages))
            for theirs, _, own in rounds
        ]
        print(
            f"  StarDist's {way}: {median(each[0][way] for each in rounds) * 1e3:.2f} ms, "
            f"{median(ratios):.2f} times as long as {' + '.join(stages)} "
            f"({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(prog="./run bench-opencl", description=__doc__)
    parser.add_argument("data_dirs", nargs="+", metavar="DATA_DIR", help="has images/ and masks/")
    parser.add_argument("--device", default="opencl", help="as data_gen_device (default opencl)")
    parser.add_argument("--seconds", type=float, default=0.5, help="per measurement (default 0.5)")
    parser.add_argument("--repeats", type=int, default=3, help="the median counts (default 3)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for data_dir in arguments.data_dirs:
            for name, folder in workloads_for(data_dir):
                if name in ("2d", "3d"):
                    compare(name, folder, arguments, Path(scratch))


main()
