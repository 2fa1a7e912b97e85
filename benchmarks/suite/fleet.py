"""What a patch costs over gRPC, with and without TLS, a second daemon, and a 1 Gbit/s link.

Each daemon has one thread, but for the one behind the link. Only root can make that link, between
two network namespaces. The second daemon and the link are measured on the workload 3d.
"""

import http.client
import math
import os
import re
import secrets
import socket
import subprocess
import time
from functools import partial

import psutil

import starfeed
from benchmarks.harness import Bench, Config, Way, Ways, daemons, options

OPTIONS = [options.data(), options.only(), options.seconds(3), options.rounds(5)]

LINK_BITS = 10**9
NEAR, FAR = "10.99.0.1", "10.99.0.2"


def turn_on_tls() -> None:
    """For the daemons and feeds that follow in this worker."""
    os.environ["STARFEED_TOKEN"] = secrets.token_hex(32)


def sent_over_grpc(metrics: str) -> dict[str, float]:
    connection = http.client.HTTPConnection(metrics)
    connection.request("GET", "/metrics")
    page = connection.getresponse().read().decode()
    found = re.findall(r'^starfeed_(\w+)_total{transport="grpc"} (\S+)', page, re.MULTILINE)
    return {name: float(value) for name, value in found}


def cost_of_a_patch(config: Config, seconds: float, insecure: bool) -> Way:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        metrics = f"127.0.0.1:{probe.getsockname()[1]}"
    pid, address = daemons.serve({**config, "threads": 1, "metrics": metrics, "insecure": insecure})
    feed = starfeed.connect(address, insecure=insecure)

    def totals() -> dict[str, float]:
        time.sleep(0.5)  # For the batches in flight.
        sent = sent_over_grpc(metrics)
        return {
            "patches": sent["patches"],
            "ms of the daemon's CPU": 1e3 * sum(psutil.Process(pid).cpu_times()[:2]),
            "MB sent": sent["sent_bytes"] / 1e6,
            "ms of the client's CPU": 1e3 * time.process_time(),
        }

    def measure() -> dict[str, float]:
        with daemons.warm_up(daemons.open_stream(feed, transport="grpc")) as stream:
            before = totals()
            daemons.stream_rate(stream, seconds)
            spent = {unit: total - before[unit] for unit, total in totals().items()}
        patches = spent.pop("patches")
        return {unit: amount / patches for unit, amount in spent.items()}

    return measure


def costs(config: Config, seconds: float) -> Ways:
    turn_on_tls()
    return {
        "clear text": cost_of_a_patch(config, seconds, insecure=True),
        "TLS": cost_of_a_patch(config, seconds, insecure=False),
    }


def second_daemon(config: Config, seconds: float) -> Ways:
    addresses = [daemons.serve({**config, "threads": 1})[1] for _ in range(2)]
    return {
        name: partial(daemons.rate, starfeed.connect(listed), seconds, transport="shm")
        for name, listed in [("one daemon", addresses[:1]), ("two daemons", addresses)]
    }


def slow_link(config: Config, seconds: float) -> Ways:
    """This worker has a network namespace of its own, and gives the daemon another."""
    turn_on_tls()
    pid, address = daemons.serve({**config, "listen": "0.0.0.0:0"}, within=["unshare", "--net"])
    there = f"nsenter --target={pid} --net"
    for command in [
        f"ip link add name near type veth peer name far netns {pid}",
        f"ip address add {NEAR}/24 dev near",
        "ip link set dev near up",
        f"{there} ip address add {FAR}/24 dev far",
        f"{there} ip link set dev far gso_max_segs 44 up",
        f"{there} tc qdisc add dev far root tbf rate {LINK_BITS}bit burst 256kb latency 20ms",
    ]:
        subprocess.check_call(command.split())
    feed = starfeed.connect(f"{FAR}:{address.rpartition(':')[2]}")
    with feed.stream(count=0) as stream:
        values = sum(map(math.prod, stream.shapes.values())) / config["batch_size"]
    return {
        "dense arrays at best": lambda: LINK_BITS / (32 * values),
        "Starfeed": partial(daemons.rate, feed, seconds, transport="grpc"),
    }


def run(bench: Bench) -> None:
    os.environ["STARFEED_TLS_DIR"] = str(bench.scratch)
    for workload, folder in bench.workloads(["2d", "2d-full", "3d"]):
        job = workload.config(folder), bench.options.seconds
        title = f"{workload.name} on {folder}"
        bench.compare(f"A patch of {title}", partial(costs, *job), reference="clear text")
        if workload.name != "3d":
            continue
        ours = partial(second_daemon, *job)
        bench.compare(f"A second daemon for {title}", ours, reference="one daemon")
        if os.geteuid() != 0:
            print("\nThe link is left out: only root can make its network namespaces.")
            continue
        bench.compare(
            f"1 Gbit/s for {title}",
            partial(slow_link, *job),
            reference="dense arrays at best",
            within=["unshare", "--net"],
        )
