"""Daemons on other hosts: names, partitions and packet loss."""

import contextlib
import os
import time

import pytest

from starfeed._process.local_daemon import find_binary
from support.data import ROOT
from support.fleets import TOKEN
from support.network import Network
from support.processes import client

# Runs the lines that it is sent, in a host's namespaces.
TRAINER = """
    from support.fleets import Reader
    from support.processes import eventually
    feed = starfeed.connect(sys.argv[2])
    reader = Reader(feed.stream(), starfeed.local(sys.argv[1], log_level="error"))
    for line in sys.stdin:
        print(repr(eval(line)))
"""


@pytest.fixture
def network(monkeypatch):
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    with Network() as network:
        yield network


@pytest.fixture
def daemon_on(serve):
    def start(host, **options):
        serve(listen="0.0.0.0:50051", within=host.within, **options)
        return f"{host.ip}:50051"

    return start


@contextlib.contextmanager
def trainer_on(host, config, addresses):
    def do(expression):
        print(expression, file=process.stdin, flush=True)
        answer = process.stdout.readline()
        assert answer, process.stderr.read()
        return answer.rstrip()

    with client(TRAINER, config, addresses, within=host.within) as process:
        yield do


def test_a_partition(network, daemon_on, config):
    near, far, trainers_host = network.host(), network.host(), network.host()
    stays, lost = daemon_on(near), daemon_on(far)
    with trainer_on(trainers_host, config, f"{stays},{lost}") as do:
        do(f"reader.until_served_by({stays!r}, {lost!r})")
        assert do("reader.stream.transport") == "'grpc'"
        far.lose(100)
        parted = time.monotonic()
        do(f"reader.until(lambda: feed.addresses == [{stays!r}])")
        assert time.monotonic() - parted < 5
        near.lose(100)
        do("eventually(lambda: not feed.addresses)")
        far.lose(0)
        do(f"reader.until_served_by({lost!r})")


@pytest.mark.parametrize("count", [150, pytest.param(1500, marks=pytest.mark.slow)])
def test_packet_loss(network, daemon_on, config, count):
    *hosts, trainers_host = (network.host() for _ in range(3))
    with trainer_on(trainers_host, config, ",".join(map(daemon_on, hosts))) as do:
        do("reader.take()")
        for host, percent in zip((*hosts, trainers_host), (2, 20, 5), strict=True):
            host.lose(percent)
        do(f"reader.take({count})")
        assert do("reader.stream.stats().batches") == str(count + 1)


def test_a_name_whose_records_change(network, daemon_on, config, tmp_path):
    *hosts, trainers_host = (network.host() for _ in range(4))
    first, second, third = map(daemon_on, hosts)

    def publish(*listed):
        with open(tmp_path / "hosts", "r+") as file:
            file.write("".join(f"{host.ip} daemons.test\n" for host in listed))

    (tmp_path / "hosts").touch()
    publish(*hosts[:2])
    trainers_host.resolve(tmp_path / "hosts")
    with trainer_on(trainers_host, config, "daemons.test:50051") as do:
        do(f"reader.until_served_by({first!r}, {second!r})")
        status = f"os.popen({find_binary() + ' status daemons.test:50051'!r}).read()"
        assert "2 of 2 serving" in do(status)
        publish(*hosts[1:])
        do(f"reader.until_served_by({third!r})")
        assert do("feed.addresses") == repr([second, third])


def test_a_daemon_on_all_interfaces_announces_its_hosts_name(network, daemon_on, tmp_path):
    first, second = network.host(), network.host()
    first.run("hostname node7")
    daemon_on(first, flags=[f"--announce={tmp_path}/list"])
    daemon_on(second, flags=[f"--announce={tmp_path}/list", "--advertise=node8-ib"])
    assert (tmp_path / "list").read_text() == "node7:50051\nnode8-ib:50051\n"
