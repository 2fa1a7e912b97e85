"""A command that cannot write its result says so, and spoils nothing."""

import resource
import subprocess

import pytest
import yaml

from starfeed._process.local_daemon import find_binary
from support.data import blobs, write_pairs
from support.processes import PATIENCE, starfeed_command


@pytest.mark.parametrize(
    "command",
    [
        "init . -o -",
        "check config.yaml --json",
        "check config.yaml",
        "cache --json",
        "schema",
        "--version",
    ],
)
def test_a_full_disk_is_a_failure(config, command):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [find_binary(), *command.split()],
            cwd=config.parent,
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            timeout=PATIENCE,
        )
    assert result.returncode == 1
    assert "error: " in result.stderr


def test_a_failed_preview_leaves_the_picture_before(config, tmp_path):
    (link := tmp_path / "link.png").symlink_to("real.png")
    (tmp_path / "real.png").touch(0o640)
    assert starfeed_command("preview", config, "-o", link).returncode == 0
    before = (tmp_path / "real.png").read_bytes()
    assert before.startswith(b"\x89PNG")
    assert link.stat().st_mode & 0o777 == 0o640

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    result = starfeed_command("preview", config, "-o", link, "--start=9", preexec_fn=limit)
    assert result.returncode == 1
    assert "link.png cannot be written (File too large)" in result.stderr
    assert link.read_bytes() == before
    assert len(list(tmp_path.iterdir())) == 2


def test_a_folder_named_like_home(tmp_path, monkeypatch):
    write_pairs(tmp_path / "~", [blobs((40, 40), 0)])
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert starfeed_command("init", "./~", cwd=tmp_path).returncode == 0
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["data"]["masks"] == "./~/masks"
    assert starfeed_command("check", tmp_path / "config.yaml").returncode == 0
