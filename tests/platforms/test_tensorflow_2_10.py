"""The last TensorFlow with a GPU on Windows, with its Keras 2, protobuf 3.19 and NumPy 1."""

import os
import subprocess

import pytest

from starfeed._process.local_daemon import find_binary
from support import roots
from support.data import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

PACKAGES = ["tensorflow==2.10.*", "numpy<2", "stardist==0.9.*"]
FOR_TESTS = ["imagecodecs", "pytest", "pytest-timeout", "pyyaml"]
TESTS = [
    f"tests/client/frameworks/test_{name}.py"
    for name in ("stardist", "runs", "scores", "model_folder", "fair_scores")
]
TESTS += [f"tests/client/api/test_{name}.py" for name in ("evaluate", "stream")]
TESTS += ["tests/compatibility/test_stored.py"]


def test_the_client_installs_beside_it_and_trains(tmp_path):
    home = roots.CACHE / "tensorflow-2.10"
    if not (python := home / "bin/python").exists():
        roots.conda_environment(home, "python=3.10", "pip")

    def pip(*arguments):
        return subprocess.check_output([python, "-m", "pip", *arguments], text=True).splitlines()

    pip("install", "-q", *PACKAGES, *FOR_TESTS)
    pip("uninstall", "-qy", "starfeed")
    before = pip("list", "--format=freeze")
    pip("install", "-q", f"{roots.client_wheel(tmp_path)}[stardist]")
    pip("check")
    assert set(before) < set(pip("list", "--format=freeze"))
    assert [line for line in before if line.startswith("protobuf==3.19.")]
    command = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *TESTS]
    subprocess.check_call(command, cwd=ROOT, env=os.environ | {"STARFEED_BINARY": find_binary()})
