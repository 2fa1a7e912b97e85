"""`pip install` of the last commit gives a working daemon and client."""

import os
import subprocess
import sys

import pytest

from support.data import ROOT


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_pip_install_from_git(tmp_path, config):
    subprocess.check_call([sys.executable, "-m", "venv", tmp_path / "env"])
    scripts = tmp_path / "env/bin"
    subprocess.check_call([scripts / "pip", "install", "-q", f"git+file://{ROOT}"])
    assert subprocess.check_output([scripts / "starfeed", "--version"]).startswith(b"starfeed ")

    script = """if True:
        import os, sys, starfeed
        with starfeed.local(sys.argv[1], data_gen_device="opencl:cpu") as feed:
            print(feed.batch(0).dist.shape, os.readlink(f"/proc/{feed.pid}/exe"))
    """
    environment = {
        k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "STARFEED_BINARY")
    }
    output = subprocess.check_output(
        [scripts / "python", "-c", script, config], cwd="/", env=environment, text=True
    )
    assert output == f"(2, 16, 24, 12) {scripts / 'starfeed'}\n"
