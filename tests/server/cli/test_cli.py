"""The `starfeed` program."""

import os
import re
import signal
import socket

import pytest

import starfeed
from support.processes import PATIENCE, free_address, serving, starfeed_command, status_of


def test_version():
    name, cpu, opencl = starfeed_command("--version").stdout.splitlines()
    assert name == f"starfeed {starfeed.__version__}"
    assert cpu.startswith("cpu: ")
    assert opencl.startswith("opencl: 1.2 kernels")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_serve_announces_its_port_and_stops_cleanly_in_mid_stream(config, stop):
    with serving(config) as daemon, starfeed.connect(daemon.address) as feed:
        assert re.fullmatch(r"127\.0\.0\.1:[1-9]\d*", daemon.address)
        streams = [feed.stream(transport=transport) for transport in ("shm", "grpc")]
        assert [next(stream).index for stream in streams] == [0, 0]
        daemon.send_signal(stop)
        output, log = daemon.communicate(timeout=PATIENCE)
    assert (daemon.returncode, output) == (0, "")
    assert "loading the data" in log
    assert "loaded 7 images for training and 3 for validation" in log


def test_a_private_daemon_stops_by_itself_after_large_writes(config):
    # A write that had to wait leaves gRPC a poller, which must not hold up the exit.
    with starfeed.local(config) as feed:
        list(feed.stream(count=3, transport="grpc", patch_size=[1024, 1024]))
    assert feed._pool.local.how_it_ended().startswith("the private daemon exited with status 0")


def test_status(config):
    with starfeed.local(config, threads=3) as feed:
        list(feed.stream(count=5))
        stream = feed.stream(rank=2, world_size=3, transport="grpc", prefetch=1)
        next(stream)
        report = status_of(feed.address)
        text = starfeed_command("status", feed.address).stdout
    assert report["state"] == "serving"
    assert report["data"]["train_images"] == 7
    assert report["batches_served"] in (6, 7)
    assert report["streams"][-1]["patches_per_second"] > 0
    assert re.search(r"device +cpu \(\w+, 3 threads\)", text)
    assert "train, 2 x 32x48, 12 rays, grpc" in text
    host = os.uname().nodename
    assert report["streams"][-1]["client"] == {"host": host, "process": os.getpid(), "rank": 2}
    assert f"for process {os.getpid()} on {host}, rank 2" in text


def test_auto_threads_follow_the_affinity(config):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        feed = starfeed.local(config)
    finally:
        os.sched_setaffinity(0, cores)
    with feed:
        assert ", 1 thread)" in feed.device


def test_status_of_no_daemon():
    result = starfeed_command("status", address := free_address())
    assert result.returncode == 1
    assert f"no Starfeed daemon answers at {address}" in result.stderr


def test_a_bad_config_is_status_2_with_its_line(tmp_path):
    (tmp_path / "c.yaml").write_text("patch_size: [8, 8]\n\ndata_gen_devise: cpu\n")
    result = starfeed_command("serve", "c.yaml", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == (
        'error: c.yaml:3: unknown key "data_gen_devise"; did you mean "data_gen_device"?\n'
    )
    with pytest.raises(starfeed.ConfigError, match=r"c\.yaml:3: unknown key"):
        starfeed.local(tmp_path / "c.yaml")


@pytest.mark.parametrize("name", ["missing.yaml", "."])
def test_an_unreadable_config(tmp_path, name):
    with pytest.raises(starfeed.ConfigError, match="cannot read this config"):
        starfeed.local(tmp_path / name)


@pytest.mark.parametrize("arguments", [[], ["frobnicate"], ["serve"], ["serve", "--set", "seed"]])
def test_bad_usage_is_status_2(arguments):
    result = starfeed_command(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_config_saved_on_another_system(config, feed, encoding, newline):
    copy = config.with_name(f"{encoding}.yaml")
    copy.write_text(config.read_text(), encoding, newline=newline)
    with starfeed.local(copy) as other:
        assert other.stream(count=0).fingerprint == feed.stream(count=0).fingerprint


def test_a_used_port(config):
    with serving(config) as first:
        result = starfeed_command("serve", config, "--set", f"listen={first.address}")
        assert result.returncode == 2
        assert f"listen: {first.address} is already in use" in result.stderr
        with pytest.raises(starfeed.ConfigError, match="already in use"):
            starfeed.local(config, listen=first.address.replace("127.0.0.1", "localhost"))


def test_a_unix_socket_is_never_taken_over_but_a_stale_one_is_reused(config, tmp_path):
    address = f"unix:{tmp_path}/s"

    def refusal():
        return starfeed_command("serve", config, "--set", f"listen={address}").stderr

    (tmp_path / "s").write_text("precious")
    assert "is not a socket" in refusal()
    (tmp_path / "s").unlink()
    with socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX):
        assert "already in use" in refusal()
    with serving(config, listen=address) as daemon:
        assert "already in use" in refusal()
        assert status_of(address)["state"] == "serving"
        daemon.terminate()
        assert daemon.wait(PATIENCE) == 0
    assert list(tmp_path.iterdir()) == []
