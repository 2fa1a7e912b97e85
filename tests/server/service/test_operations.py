"""Metrics and logs."""

import base64
import contextlib
import json
import re
import socket
import sys
from random import Random
from unittest import mock

import pytest

import starfeed
from starfeed._base.allocation import allocated_cpus
from starfeed._rpc.endpoint import split_address
from support.data import ROOT
from support.fleets import TOKEN, metrics_url, scrape
from support.network import Network
from support.processes import PATIENCE, eventually, output_of, starfeed_command

JSON = ["--log-format=json"]


def test_metrics(serve):
    daemon = serve("metrics=localhost:0", flags=JSON)
    url = metrics_url(daemon)
    with starfeed.connect(daemon.address) as feed:
        dense = list(feed.stream(count=3, transport="shm"))
        list(feed.stream(count=2, transport="grpc"))
        with pytest.raises(starfeed.ConfigError):
            feed.stream(n_rays=0)
    eventually(lambda: scrape(url)["streams"] == 0)
    found = scrape(url)
    assert (found["batches_total:shm"], found["patches_total:grpc"]) == (3, 4)
    sizes = (b.image.nbytes + b.prob.nbytes + b.dist_and_mask.nbytes for b in dense)
    assert found["sent_bytes_total:shm"] == sum(sizes) > found["sent_bytes_total:grpc"] > 0
    assert 0 < found["stage_seconds_total:distances"] < found["batch_seconds_total"]
    assert (found["errors_total:config"], found["errors_total:data"]) == (1, 0)
    assert (found["serving"], found["queued_batches"], found["data_bytes:cache"]) == (1, 0, 0)
    manual = (ROOT / "docs/fleets.md").read_text()
    ours = {name.split(":")[0] for name in found}
    assert {name for name in ours if f"`{name}`" not in manual} == set()


@pytest.mark.parametrize(
    ("insecure", "expected"),
    [("false", "403 403 403 403 200 401 401 401"), ("true", "200 401 401 401")],
)
def test_metrics_beyond_loopback_need_the_token_and_tls(serve, monkeypatch, insecure, expected):
    script = """
        import http.client, socket, ssl
        from starfeed._rpc.certificates import stored_certificate_file
        for uses_tls in [False] if sys.argv[2] == "true" else [False, True]:
            for header in sys.argv[3:]:
                page = http.client.HTTPConnection(sys.argv[1], 9464)
                page.connect()
                if uses_tls:
                    context = ssl.create_default_context(cafile=stored_certificate_file())
                    page.sock = context.wrap_socket(page.sock, server_hostname="starfeed")
                page.request("GET", "/metrics", headers={"Authorization": header})
                answer = page.getresponse()
                assert (b"starfeed_serving 1" in answer.read()) == (answer.status == 200)
                print(answer.status)
    """
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN)
    headers = [f"Basic {base64.b64encode(f'any:{t}'.encode()).decode()}" for t in (TOKEN, "x", "")]
    with Network() as network:
        host, scraper = network.host(), network.host()
        serve("metrics=0.0.0.0:9464", f"insecure={insecure}", within=host.within)
        codes = output_of(script, host.ip, insecure, *headers, "", within=scraper.within)
    assert codes.split() == expected.split()


def test_bad_and_silent_scrapes_keep_no_other_out(serve, monkeypatch):
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN)
    daemon = serve("metrics=127.0.0.1:0", flags=JSON)
    url, random = metrics_url(daemon), Random(0)
    starts = [b"", b"\x16\x03\x01", b"GET /metrics HTTP/1.1\r\nAuthorization: Basic "]
    with contextlib.ExitStack() as opened:
        for number in range(40):
            link = socket.create_connection(split_address(url.split("/")[2]))
            junk = random.randbytes(random.choice([0, 9, 20000])) + b"\r\n\r\n" * (number % 2)
            opened.enter_context(link).sendall(random.choice(starts) + junk)
        assert scrape(url)["serving"] == 1
        with pytest.raises(OSError, match="404"):
            scrape(url + "/other")
        daemon.terminate()
        assert daemon.wait(PATIENCE) == 0


def test_a_used_metrics_port(serve, config):
    result = starfeed_command(
        "serve", config, "--set=listen=127.0.0.1:0", f"--set=metrics={serve().address}"
    )
    assert result.returncode == 2
    assert "metrics: 127.0.0.1" in result.stderr


def test_json_logs_keep_users_text_as_text(serve, config):
    daemon = serve(flags=JSON)
    daemon.terminate()
    entries = list(map(json.loads, daemon.communicate(timeout=PATIENCE)[1].splitlines()))
    assert {tuple(entry) for entry in entries} == {("time", "level", "message")}
    assert entries[-1]["message"] == "stopping"
    (line,) = starfeed_command("serve", 'a"},\n{"b\\.yaml', *JSON).stderr.splitlines()
    assert json.loads(line)["level"] == "error"
    assert json.loads(line)["message"].startswith('a"},')


@pytest.mark.parametrize("name", ["SLURM_CPUS_PER_TASK", "STARFEED_CPUS"])
def test_threads_follow_a_schedulers_allocation(serve, monkeypatch, name):
    def threads(setting):
        return scrape(metrics_url(serve("metrics=localhost:0", setting, flags=JSON)))["threads"]

    most = threads("threads=auto")
    monkeypatch.setenv(name, "9999")
    assert threads("threads=auto") == most
    monkeypatch.setenv(name, "1")
    assert (threads("threads=auto"), threads("threads=3")) == (1, 3)


@pytest.mark.parametrize(
    ("variables", "affinity", "cores"),
    [
        ({}, 64, None),
        ({"LOCAL_WORLD_SIZE": "4"}, 64, 16),
        ({"LOCAL_WORLD_SIZE": "3"}, 8, 3),
        ({"LOCAL_WORLD_SIZE": "4", "SLURM_CPUS_PER_TASK": "12"}, 64, 3),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2)", "SLURM_CPUS_PER_TASK": "12"}, 12, 12),
        ({"SLURM_STEP_TASKS_PER_NODE": "4", "LOCAL_WORLD_SIZE": "4"}, 12, 12),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, 32, 8),
        ({"LOCAL_WORLD_SIZE": "many"}, 64, None),
        ({"LOCAL_RANK": "1", "WORLD_SIZE": "2"}, 64, 32),
        ({"LOCAL_RANK": "1", "WORLD_SIZE": "16"}, 64, 16),
        ({"LOCAL_RANK": "0", "WORLD_SIZE": "8", "SLURM_STEP_NUM_TASKS": "8"}, 64, None),
    ],
)
def test_ranks_share_a_host_of_64_cores_and_4_gpus(monkeypatch, variables, affinity, cores):
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("loky.cpu_count", lambda: affinity)
    torch = mock.Mock(**{"cuda.device_count": lambda: 4, "distributed.is_initialized": bool})
    monkeypatch.setitem(sys.modules, "torch", torch)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert allocated_cpus() == cores


def test_a_ranks_own_daemon_takes_its_share(config, monkeypatch, capfd):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1000")
    for keys, threads in (({}, 1), ({"threads": 3}, 3)):
        with starfeed.local(config, **keys):
            assert re.search(rf", {threads} threads?\) makes", capfd.readouterr().err)
