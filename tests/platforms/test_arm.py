"""The daemon that `./run test-arm` cross-builds, under QEMU with NEON."""

import os
import shlex
import subprocess
import sys

import numpy as np
import pytest

from support.data import ROOT, batch_bytes, blobs, write_pairs
from support.manual import step_names

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

BUILD = ROOT / "build/arm/build"
QEMU = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", str(ROOT / "build/arm/root")]
BY_OPENCV = {"blur", "defocus", "hue_saturation", "low_resolution", "psf", "sharpen", "stain"}
PARITY = ["tests/kernels/targets", "tests/server/augment"]
PARITY += ["tests/compatibility/test_stored.py"]


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    """A value for STARFEED_BINARY."""
    if not (BUILD / "bin/starfeed").exists():
        pytest.skip("./run test-arm builds it")
    script = tmp_path_factory.mktemp("arm") / "starfeed"
    script.write_text(f'#!/bin/sh\nexec {shlex.join([*QEMU, f"{BUILD}/bin/starfeed"])} "$@"\n')
    script.chmod(0o755)
    assert "NEON" in subprocess.check_output([script, "--version"], text=True)
    return str(script)


@pytest.mark.usefixtures("arm")
def test_the_kernels():
    subprocess.check_call([*QEMU, BUILD / "bin/kernel_tests", "--gtest_brief=1"])


def test_parity_with_the_references(arm):
    command = [sys.executable, "-m", "pytest", "-q", "-n2", "-k", "not opencl", *PARITY]
    subprocess.check_call(command, cwd=ROOT, env=os.environ | {"STARFEED_BINARY": arm})


@pytest.mark.parametrize("shape", [(70, 90), (12, 30, 40)])
def test_its_batches_beside_x86s(arm, start, tmp_path, monkeypatch, shape):
    image = np.random.default_rng(0).integers(0, 255, (*shape, 3), "u1")
    data = write_pairs(tmp_path, [blobs(shape, 0, ignored=True)], [image])
    data |= {"axes": "ZYXC"[-image.ndim :], "normalize": {"divide_by": 255}}
    targets = ["stardist", "cellpose", "unet"] + ["hover"] * (len(shape) == 2)
    feeds = [start(data, [n - 2 for n in shape], targets=targets, batch_size=2)]
    monkeypatch.setenv("STARFEED_BINARY", arm)
    feeds.append(start(data, [n - 2 for n in shape], targets=targets, batch_size=2))
    only_3d = {"depth_attenuation", "drop_planes"} if len(shape) == 2 else set()
    differing = set()
    for step in sorted(set(step_names()) - only_3d - {"one_of"}):
        streams = [feed.stream(count=2, augment=[step], with_labels=True) for feed in feeds]
        for ours, theirs in zip(*streams, strict=True):
            np.testing.assert_allclose(theirs.image, ours.image, atol=1e-5)
            np.testing.assert_equal(theirs.arrays | {"image": 0}, ours.arrays | {"image": 0})
            if batch_bytes(ours) != batch_bytes(theirs):
                differing.add(step)
        assert streams[0].fingerprint != streams[1].fingerprint
    assert differing <= BY_OPENCV
