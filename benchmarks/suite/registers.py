"""The registers and the local memory of each OpenCL kernel on an NVIDIA GPU, without one.

clang compiles the kernels with libclc's built-in functions, and CUDA's ptxas assembles them.
NVIDIA's driver has a compiler of its own, so its figures may differ.
"""

import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

from benchmarks import ROOT
from benchmarks.harness import Bench, Ways, options

OPTIONS = [options.number("--architecture", 80, "as in sm_80")]
LIBRARY = Path("/usr/lib/clc/nvptx64--nvidiacl.bc")
REPORT = r"entry function '(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill.*?Used (\d+) reg"


def run(bench: Bench) -> None:
    if not (shutil.which("clang-15") and shutil.which("ptxas") and LIBRARY.exists()):
        raise SystemExit("Install Debian's clang-15 and libclc-15, and put CUDA's ptxas in PATH.")
    embedded = (ROOT / "build/kernels/opencl/opencl_source.h").read_text()
    source = embedded.partition('R"opencl(')[2].rpartition(')opencl"')[0]
    target, ptx = f"sm_{bench.options.architecture}", bench.scratch / "kernels.ptx"
    flags = ["-O3", "-S", "-x", "cl", "-cl-std=CL1.2", "-D__OPENCL_VERSION__=120"]
    flags += [
        "--target=nvptx64--nvidiacl",
        "-Xclang",
        "-mlink-builtin-bitcode",
        "-Xclang",
        str(LIBRARY),
        "-w",
    ]
    subprocess.run(["clang-15", *flags, "-", "-o", ptx], input=source, text=True, check=True)
    command = ["ptxas", "-v", f"-arch={target}", str(ptx), "-o", str(ptx.with_suffix(".bin"))]
    report = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    units = "bytes of stack", "bytes spilled", "registers"
    ways: Ways = {
        kernel: partial(dict, list(zip(units, map(int, figures), strict=True)))
        for kernel, *figures in re.findall(REPORT, report, re.S)
    }
    bench.compare(target, dict, peers=ways, rounds=1)
