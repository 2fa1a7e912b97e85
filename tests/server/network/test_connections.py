"""Connections that do nothing, descriptors that run out, and clients that leave."""

import contextlib
import json
import resource
import socket
import ssl

import numpy as np
import psutil
import pytest

import starfeed
from starfeed._rpc.certificates import stored_certificate_file
from starfeed._rpc.endpoint import split_address
from support.data import write_pairs
from support.fleets import TOKEN, Reader, metrics_url, scrape
from support.processes import PATIENCE, client, eventually, serving, status_of

# What an HTTP/2 client sends first, with empty settings.
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\4\0\0\0\0\0"


@contextlib.contextmanager
def idle_connections(address, count, greeting=b""):
    with contextlib.ExitStack() as opened:
        connections = []
        for _ in range(count):
            is_unix = address.startswith("unix:")
            connection = opened.enter_context(
                socket.socket(socket.AF_UNIX if is_unix else socket.AF_INET)
            )
            connection.settimeout(PATIENCE)
            connection.connect(address.removeprefix("unix:") if is_unix else split_address(address))
            connection.sendall(greeting)
            connections.append(connection)
        yield connections


def test_a_daemon_that_ran_out_of_descriptors_accepts_again(serve, tmp_path):
    daemon = serve(listen=f"unix:{tmp_path}/s", within=["prlimit", "--nofile=40"])
    with idle_connections(daemon.address, 60, PREFACE):
        assert any("raise the limit on open files" in line for line in daemon.stderr)
    with starfeed.connect(daemon.address) as feed:
        assert feed.batch(0).index == 0


def test_tcp_accepts_again_too(serve):
    daemon = serve()
    before = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, before[1]))
    with idle_connections(daemon.address, 5):
        assert any("Too many open files" in line for line in daemon.stderr)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, before)
    assert status_of(daemon.address)["state"] == "serving"


@pytest.mark.parametrize("greeting", [b"", PREFACE], ids=["silent", "HTTP/2"])
def test_strangers_cannot_keep_a_client_out(serve, feed, monkeypatch, caplog, greeting):
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN)
    is_clear = greeting == PREFACE  # TLS would refuse it at once.
    daemon = serve(f"insecure={is_clear}".lower(), within=["prlimit", "--nofile=40"])
    with starfeed.connect(daemon.address, insecure=is_clear) as early:
        reader = Reader(early.stream(transport="grpc"), feed)
        with (
            idle_connections(daemon.address, 60, greeting),
            starfeed.connect(daemon.address, insecure=is_clear) as late,
        ):
            Reader(late.stream(transport="grpc"), feed).take(3)
            assert psutil.Process(daemon.pid).num_fds() < 35
            reader.take(20)
    assert "lost the daemon" not in caplog.text


def test_only_a_connection_that_shows_the_token_lasts(serve, feed, monkeypatch, caplog):
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN)
    hosts = ["127.0.0.1"]
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        hosts.append("[::1]")
    daemons = [serve(listen=f"'{host}:0'") for host in hosts]
    readers = [Reader(starfeed.connect(daemon.address).stream(), feed) for daemon in daemons]
    context = ssl.create_default_context(cafile=stored_certificate_file())
    context.set_alpn_protocols(["h2"])
    with (
        idle_connections(daemons[0].address, 1) as (plain,),
        context.wrap_socket(plain, server_hostname="starfeed") as stranger,
    ):
        stranger.sendall(PREFACE)
        while stranger.recv(1000):
            pass
    for reader in readers:
        reader.take(20)
    assert "lost the daemon" not in caplog.text


def test_a_daemon_that_ends_makes_grpc_print_nothing(config):
    script = """
        for listen in ({}, {"listen": "127.0.0.1:0"}):
            with starfeed.local(sys.argv[1], log_level="error", **listen) as feed:
                next(stream := feed.stream(transport="grpc"))
                other = feed.connector()()
                next(still_open := other.stream())
            time.sleep(0.2)
            other.close()
    """
    with client(script, config) as process:
        lines = process.communicate(timeout=PATIENCE)[1].splitlines()
    assert (process.returncode, lines) == (0, [])


@pytest.mark.parametrize("leaves_by", ["close", "death"])
@pytest.mark.parametrize(
    ("fill", "recipe"),
    [
        (0, {"n_rays": 4, "augment": [{"blur": {"sigma": 64}}] * 60}),
        (1, {"n_rays": 1000, "grid": [2, 2, 2], "patch_size": [160, 160, 160]}),
    ],
    ids=["filters", "rays"],
)
def test_an_abandoned_patch_is_not_finished(tmp_path, leaves_by, fill, recipe):
    write_pairs(tmp_path, [np.full((20, 20, 20), fill, "u1")])
    (config := tmp_path / "c.yaml").write_text(
        "data: {images: images, masks: masks}\npatch_size: [256, 256, 256]\nbatch_size: 1\n"
        "threads: 1\ngrid: [8, 8, 8]\nmetrics: 127.0.0.1:0"
    )
    script = """
        import json
        feed = starfeed.connect(sys.argv[1])
        stream = feed.stream(transport="grpc", prefetch=1, **json.loads(sys.argv[2]))
        print("asked")
        sys.stdin.readline()
        stream.close()
        sys.stdin.readline()
    """
    with (
        serving(config, flags=["--log-format=json"]) as daemon,
        client(script, daemon.address, json.dumps(recipe)) as process,
    ):
        url = metrics_url(daemon)
        assert process.stdout.readline() == "asked\n", process.stderr.read()
        busy = sum(psutil.Process(daemon.pid).cpu_times()[:2])
        eventually(lambda: sum(psutil.Process(daemon.pid).cpu_times()[:2]) > busy + 0.7)
        print(file=process.stdin, flush=True) if leaves_by == "close" else process.kill()
        eventually(lambda: scrape(url)["stream_memory_bytes"] == 0)
        assert scrape(url)["stage_seconds_total:distances"] == 0
        with starfeed.connect(daemon.address) as feed:
            assert feed.batch(0, patch_size=[8, 8, 8]).index == 0
