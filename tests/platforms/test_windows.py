"""The Windows wheel in a Windows Python under Wine, with Linux daemons on loopback."""

import io
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from starfeed._process.local_daemon import find_binary
from support import roots, stand_in_wsl
from support.data import ROOT
from support.processes import serving

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

HOME = roots.CACHE / "windows"
TESTS = [
    "tests/platforms/on_windows.py",
    "tests/client/api",
    "tests/client/data",
    "tests/compatibility/test_stored.py",
]
# Pip reads markers for this host, so it would leave out colorama.
PACKAGES = ["colorama", "h5py", "imagecodecs", "pytest", "pytest-timeout", "roifile"]
PACKAGES += ["liffile", "nd2", "pylibCZIrw", "scipy", "tifffile"]


def install(*packages):
    target = ["--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:"]
    target += ["--no-compile", "--upgrade", f"--target={HOME}/python/Lib/site-packages"]
    subprocess.check_call([sys.executable, "-m", "pip", "install", "-q", *target, *packages])


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """python(*arguments, **variables) runs it."""
    for program in ("micromamba", "wine", "x86_64-w64-mingw32-g++-posix"):
        roots.require(program)
    if not (HOME / "python/python.exe").exists():
        roots.conda_environment(HOME / "python", "--platform=win-64", "python=3.11")
    dist = tmp_path_factory.mktemp("dist")
    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    command = [ROOT / "packaging/windows-wheel", roots.client_wheel(dist), dist]
    subprocess.check_call(command, env=os.environ | path)
    install(*dist.glob("*-win_amd64.whl"), *PACKAGES)
    stand_in_wsl.add_random_source(HOME / "python")
    # Wine's own C runtime lacks functions that NumPy calls.
    wine = {"WINEPREFIX": str(HOME / "wine"), "WINEDEBUG": "-all"}
    wine["WINEDLLOVERRIDES"] = "ucrtbase=n,b;mscoree,mshtml="
    # Wine's pipes behave as those of Windows 10, but by default it claims to be Windows 7.
    subprocess.check_call(["wine", "winecfg", "-v", "win10"], env=os.environ | wine)

    def run(*arguments, **variables):
        result = subprocess.run(
            ["wine", HOME / "python/python.exe", *map(str, arguments)],
            cwd=ROOT,
            env=os.environ | wine | variables,
            input="",
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    yield run
    subprocess.run(["wineserver", "-k"], env=os.environ | wine)


@pytest.fixture
def wsl_on_path(tmp_path):
    """The variable with which Windows finds a wsl.exe, made as pip makes a script's program."""
    from pip._vendor import distlib

    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        files.write(stand_in_wsl.__file__, "__main__.py")
    launcher = Path(distlib.__file__).with_name("t64.exe").read_bytes()
    first_line = f'#!"{windows_path(HOME)}\\python\\python.exe"\n'.encode()
    (tmp_path / "wsl.exe").write_bytes(launcher + first_line + archive.getvalue())
    return {"WINEPATH": windows_path(tmp_path)}


def test_the_clients_tests(python, wsl_on_path, config, tmp_path):
    (drives := tmp_path / "mnt").mkdir()
    (drives / "c").symlink_to(HOME / "wine/drive_c")
    (drives / "z").symlink_to("/")
    (wslpath := tmp_path / "wslpath").write_text(f"#!/bin/sh\necho {drives}/c/\n")
    wslpath.chmod(0o755)
    path = f"{tmp_path}:{os.path.dirname(shutil.which(find_binary()))}:/usr/bin:/bin"
    with stand_in_wsl.linux_half(drives, path) as half, serving(config) as daemon:
        variables = wsl_on_path | {"STAND_IN_WSL": half, "LINUX_DAEMON": daemon.address}
        options = ["-q", "--tb=short", "--timeout=60", "-p", "no:cacheprovider"]
        output = python("-m", "pytest", *options, *TESTS, **variables)
    print(output)
    assert int(re.search(r"(\d+) passed", output)[1]) > 50


def test_without_wsl_the_error_says_how_to_set_it_up(python, wsl_on_path):
    script = """if True:
        import starfeed
        try:
            starfeed.local("config.yaml")
        except starfeed.Unavailable as error:
            print(error)
    """
    for variables in ({}, wsl_on_path):
        _, first, second = python("-c", script, **variables).splitlines()
        assert (first, second.split()[-2:]) == (
            "  wsl --install",
            ["install", 'PATH_TO_LINUX_WHEEL"'],
        )
