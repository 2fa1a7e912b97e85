"""Root file systems and environments with Python and none of Starfeed's build dependencies."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.data import ROOT

CACHE = Path(os.environ.get("STARFEED_PACKAGE_CACHE", "~/.cache/starfeed-package")).expanduser()


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def conda_environment(folder, *arguments):
    require("micromamba")
    create = ["micromamba", "create", "-qy", "--no-pyc", "--override-channels", "-c", "conda-forge"]
    subprocess.check_call([*create, "-p", folder, *arguments])


def client_wheel(folder):
    build = ["wheel", "-q", "--no-deps", "-Cwheel.cmake=false", "-w", folder, ROOT]
    subprocess.check_call([sys.executable, "-m", "pip", *build])
    (wheel,) = folder.glob("*-any.whl")
    return wheel


def debian(root):
    require("debootstrap")
    subprocess.check_call(
        ["debootstrap", "--variant=minbase", "--include=python3-venv", "bookworm", root]
    )


def oldest(root):
    """The glibc that the wheel is built against, zlib, and Python 3.10 in a prefix of its own."""
    require("micromamba")
    sysroot = CACHE / "tools/x86_64-conda-linux-gnu/sysroot"
    for name in ("lib64", "etc"):
        shutil.copytree(sysroot / name, root / name, symlinks=True)
    place = [root / "opt/python", "--relocate-prefix", "/opt/python"]
    conda_environment(*place, "python=3.10", "libstdcxx")
    shutil.copy(root / "opt/python/lib/libz.so.1", root / "lib64")


def cached(make):
    if os.geteuid() != 0:
        pytest.skip("only root can enter another root file system")
    root = CACHE / "roots" / make.__name__
    if not (root / "complete").exists():
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        make(root)
        for name in ("dev", "mnt", "proc", "tmp"):
            (root / name).mkdir(exist_ok=True)
        (root / "complete").touch()
    return root


def run_in(root, folder, *command):
    """Runs the command in the root, with `folder` as /mnt. The mounts end with the command."""
    script = """
        mount --rbind /dev "$1/dev"; mount --rbind /proc "$1/proc"; mount --bind "$2" "$1/mnt"
        mount -t tmpfs none "$1/tmp"
        root=$1; shift 2
        exec chroot "$root" "$@"
    """
    return subprocess.check_output(
        ["unshare", "--mount", "sh", "-ec", script, "sh", root, folder, *command],
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin:/opt/python/bin", "HOME": "/tmp"},
        text=True,
    )
