"""Measures a PyTorch U-Net's steps a second, from a resident batch and by each way in."""

import argparse
import itertools
import json
import os
import sys
import tempfile
import time
import traceback
from contextlib import closing
from pathlib import Path

import torch
from nuclei import generate_nuclei

import starfeed
from benchmarks.baseline import make_augmenter
from benchmarks.step.loader import HAS_STARDIST, loader_batches
from benchmarks.step.network import Network, loss_of
from benchmarks.workloads import WORKLOADS, workloads_for

GENERATED = {"2d": (512, 512), "3d": (64, 128, 128)}
ENDLESS = 10**9


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./run bench-step", description=__doc__)
    parser.add_argument("data_dirs", nargs="*", metavar="DIR", help="default: generated nuclei")
    parser.add_argument("--only", choices=GENERATED, help="one workload")
    parser.add_argument("--seconds", type=float, default=4, help="per measurement (default 4)")
    parser.add_argument("--cores", type=int, default=2, help="to run on (default 2)")
    parser.add_argument("--out", type=Path, default="bench-step.jsonl", help="gets each result")
    return parser.parse_args()


def opencl_keys():
    """A GPU that does not train, or else the one that does, or else any OpenCL device."""
    usable = [each for each in starfeed.devices() if each.spec.startswith("opencl")]
    if not usable:
        return None
    best = min(usable, key=lambda each: (each.type != "gpu", each.training))
    return {"data_gen_device": best.spec, "share_training_device": best.training}


def moved(batches, device):
    for batch in batches:
        yield {k: t.to(device).contiguous() for k, t in batch.items() if k != "index"}


def ways_in(feed, workload, device):
    """Each makes an iterator of batches."""

    def dataset(**options):
        return iter(starfeed.torch.Dataset(feed, ENDLESS, **options))

    own = {"augment": [], "augmenter": make_augmenter(workload), "device": device}
    return {
        "device=": lambda: dataset(device=device),
        "device=, over gRPC": lambda: dataset(device=device, transport="grpc"),
        "device=, an augmenter": lambda: dataset(**own),
        "device=, an augmenter's workers": lambda: dataset(**own, workers="auto"),
        "views and .to()": lambda: moved(dataset(), device),
    }


def check_delivery(feed, device):
    """The device's own operations must give the daemon's values."""
    sides = (starfeed.torch.Dataset(feed, 4, device=place) for place in (device, None))
    for delivered, views in zip(*sides, strict=True):
        for name in delivered.keys() - {"index"}:
            if not torch.equal(delivered[name].cpu(), views[name]):
                raise ValueError(f"{name} differs on {device}")


class Trainer:
    def __init__(self, workload, device, seconds):
        self._network = Network(workload.grid, workload.n_rays).to(device)
        self._optimizer = torch.optim.Adam(self._network.parameters(), 3e-4)
        self._seconds = seconds

    def _train(self, batches, seconds):
        """Returns steps a second. Like most loops, it reads the loss after each step."""
        started = time.perf_counter()
        for steps, batch in enumerate(batches, 1):
            loss = loss_of(*self._network(batch["image"]), batch)
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
            loss.item()
            if (elapsed := time.perf_counter() - started) > seconds:
                return steps / elapsed
        raise ValueError("the batches have ended")

    def rate(self, batches):
        """After long enough to use up what was made ahead."""
        with closing(batches):
            self._train(itertools.chain([next(batches)], batches), self._seconds / 3)
            return self._train(batches, self._seconds)


class Report:
    def __init__(self, path, **context):
        self.has_failed = False
        self._path, self._context, self._limit = path, context, None

    def measure(self, way, work):
        """A way that fails does not stop the others. The first with a rate is the limit."""
        result = self._context | {"way": way}
        try:
            if rate := work():
                self._limit = self._limit or rate
                result |= {"steps_per_second": rate, "share": rate / self._limit}
                print(f"  {way:<46}{rate:9.2f} steps/s {result['share']:5.0%}", flush=True)
        except Exception as error:
            traceback.print_exc()
            self.has_failed, result["error"] = True, repr(error)
        with self._path.open("a") as file:
            print(json.dumps(result), file=file)


def compare(name, folder, device, arguments):
    workload = WORKLOADS[name]
    trainer = Trainer(workload, device, arguments.seconds)
    where = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    report = Report(arguments.out, workload=name, trainer=where, cores=arguments.cores)
    print(f"\n{name} on {where}, from {arguments.cores} cores", flush=True)

    def feed_with(keys):
        return starfeed.local(workload.config(folder), log_level="error", **keys)

    def measure_ways(label, keys):
        with feed_with(keys) as feed:
            report.measure(f"{label}, the same values", lambda: check_delivery(feed, device))
            for way, make in ways_in(feed, workload, device).items():
                report.measure(f"{label}, {way}", lambda make=make: trainer.rate(make()))

    with feed_with({}) as feed, feed.stream(count=0) as stream:
        (resident,) = moved(starfeed.torch.Dataset(feed, 1), device)
    report.measure("a resident batch", lambda: trainer.rate(resident for _ in itertools.count()))
    report.measure("cpu", lambda: measure_ways("cpu", {}))
    report.measure(
        f"DataLoader, {'StarDist' if HAS_STARDIST else 'a stand-in for StarDist'}",
        lambda: trainer.rate(
            loader_batches(workload, folder, stream.rays, device, arguments.cores)
        ),
    )
    if keys := opencl_keys():
        report.measure("opencl", lambda: measure_ways(keys["data_gen_device"], keys))
    else:
        print("  There is no OpenCL device.")
    return report.has_failed


def main():
    arguments = parse_arguments()
    cores = sorted(os.sched_getaffinity(0))[: arguments.cores]
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)
    arguments.cores = len(cores)
    torch.set_num_threads(len(cores))
    torch.backends.cudnn.benchmark = True
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with tempfile.TemporaryDirectory() as scratch:
        jobs = [job for data_dir in arguments.data_dirs for job in workloads_for(data_dir)]
        for name, shape in () if jobs else GENERATED.items():
            generate_nuclei(Path(scratch, name), shape, images=4)
            jobs.append((name, Path(scratch, name)))
        wanted = [arguments.only] if arguments.only else GENERATED
        failures = [compare(*job, device, arguments) for job in jobs if job[0] in wanted]
    print(f"\nThe results are in {arguments.out}.")
    sys.exit(any(failures))


if __name__ == "__main__":
    main()
