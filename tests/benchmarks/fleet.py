"""Measures the gain of a second daemon, a 1 Gbit/s link, and the costs of a patch and of TLS."""

import argparse
import contextlib
import json
import math
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

import starfeed
from benchmarks.workloads import WORKLOADS, workloads_for
from support.fleets import metrics_url, scrape
from support.network import Network
from support.processes import serving

LINK_BITS = 1e9
WARM_UP_BATCHES = 16
# The steps of a fast GPU, as in bench-wait.
STEP_SECONDS = {"2d": 0.02, "2d-full": 0.02, "3d": 0.15}
HEADROOM = 1.25


def warm_stream(feed, transport):
    stream = feed.stream(secrets.randbelow(10**12), transport=transport)
    for _ in range(WARM_UP_BATCHES):
        next(stream)
    return stream


def rate_of(stream, seconds):
    stream.stats(reset=True)
    while stream.stats().seconds < seconds:
        next(stream)
    return stream.stats().patches_per_second


def spread(values, digits):
    return f"{min(values):.{digits}f} to {max(values):.{digits}f}"


def second_daemon(config, seconds, repeats):
    with serving(config, "threads=1") as first, serving(config, "threads=1") as second:
        rounds = []
        for _ in range(repeats):
            rounds.append([])
            for listed in ([first.address], [first.address, second.address]):
                with starfeed.connect(listed) as feed, warm_stream(feed, "shm") as stream:
                    rounds[-1].append(rate_of(stream, seconds))
    ratios = [two / one for one, two in rounds]
    rates = " and ".join(f"{median(own):.0f}" for own in zip(*rounds, strict=True))
    print(f"  two daemons give {median(ratios):.2f} times one ({spread(ratios, 2)}): {rates} /s")


def read_from_afar(address, seconds, repeats):
    """Runs on the link's other end."""
    with starfeed.connect(address) as feed, warm_stream(feed, "grpc") as stream:
        values = sum(map(math.prod, stream.shapes.values())) / stream.recipe["batch_size"]
        dense = LINK_BITS / (32 * values)
        ratios = [rate_of(stream, seconds) / dense for _ in range(repeats)]
    print(
        f"  over 1 Gbit/s, {median(ratios) * dense:.1f} patches/s: {median(ratios):.1f} times as "
        f"fast as dense arrays could ({spread(ratios, 1)})"
    )


def slow_link(config, seconds, repeats):
    variables = os.environ | {"STARFEED_TOKEN": secrets.token_hex(32)}
    with Network() as network:
        near, far = network.host(), network.host()
        far.run("ip link set dev eth0 gso_max_segs 44")
        far.run(f"tc qdisc add dev eth0 root tbf rate {LINK_BITS:.0f}bit burst 256kb latency 20ms")
        with serving(config, listen=f"{far.ip}:0", within=far.within, env=variables) as daemon:
            call = f"read_from_afar({daemon.address!r}, {seconds}, {repeats})"
            script = f"from benchmarks.fleet import read_from_afar; {call}"
            subprocess.check_call([*near.within, sys.executable, "-c", script], env=variables)


def costs(config, seconds):
    """Per patch over gRPC: the daemon's seconds of CPU, the bytes, and the client's seconds."""
    keys, token = ("threads=1", "metrics=127.0.0.1:0"), secrets.token_hex(32)
    variables = os.environ | {"STARFEED_TOKEN": token}  # With TLS, as in a fleet.
    with serving(config, *keys, flags=["--log-format=json"], env=variables) as daemon:
        url, process = metrics_url(daemon), psutil.Process(daemon.pid)

        def totals():
            time.sleep(0.5)  # For the batches in flight.
            sent = scrape(url)
            used = sum(process.cpu_times()[:2]), sent["sent_bytes_total:grpc"], time.process_time()
            return sent["patches_total:grpc"], *used

        with (
            starfeed.connect(daemon.address, token=token) as feed,
            warm_stream(feed, "grpc") as stream,
        ):
            before = totals()
            rate_of(stream, seconds)
            patches, *spent = (b - a for a, b in zip(before, totals(), strict=True))
    return [amount / patches for amount in spent]


def cost_of_tls(config, seconds, repeats):
    """Two daemons that differ only in `insecure` take turns, over gRPC on loopback."""
    token = secrets.token_hex(32)
    rounds = {True: [], False: []}  # By `insecure`: seconds of a batch, by the clock and of CPU.
    with contextlib.ExitStack() as opened:
        daemons = {}
        for insecure in rounds:
            keys = "threads=1", f"insecure={json.dumps(insecure)}"
            variables = os.environ | {"STARFEED_TOKEN": token}
            daemons[insecure] = opened.enter_context(serving(config, *keys, env=variables))
        for turn in range(repeats):
            for insecure in sorted(rounds, reverse=turn % 2 == 1):
                daemon = daemons[insecure]
                with starfeed.connect(daemon.address, token=token, insecure=insecure) as feed:
                    rounds[insecure].append(seconds_of_a_batch(feed, daemon.pid, seconds))
    for column, what in enumerate(("the time", "the daemon's CPU time", "the client's CPU time")):
        clear, encrypted = ([each[column] for each in own] for own in rounds.values())
        ratios = [b / a for a, b in zip(clear, encrypted, strict=True)]
        print(
            f"  with TLS, a batch takes {median(ratios):.2f} times {what} ({spread(ratios, 2)}): "
            f"{median(clear) * 1e3:.1f} and {median(encrypted) * 1e3:.1f} ms"
        )


def seconds_of_a_batch(feed, daemon_pid, seconds):
    def clocks():
        daemon = sum(psutil.Process(daemon_pid).cpu_times()[:2])
        return time.perf_counter(), daemon, time.process_time()

    with warm_stream(feed, "grpc") as stream:
        before = clocks()
        rate_of(stream, seconds)
        return [(b - a) / stream.stats().batches for a, b in zip(before, clocks(), strict=True)]


def print_sizes(name, daemon_seconds, size, client_seconds):
    rate = WORKLOADS[name].batch_size / STEP_SECONDS[name]
    print(
        f"  a patch takes {daemon_seconds * 1e3:.2f} ms in the daemon, {size / 1e6:.2f} MB, and "
        f"{client_seconds * 1e3:.2f} ms in the client\n"
        f"  a GPU at {rate:.0f} patches/s takes {rate * size * 8e-9:.2f} Gbit/s and "
        f"{rate * client_seconds:.2f} cores in the client"
    )
    for gpus in (1, 4, 16, 64):
        cores = math.ceil(HEADROOM * gpus * rate * daemon_seconds)
        print(f"    {gpus:2} GPUs: {cores} daemon cores, {gpus * rate * size * 8e-9:.1f} Gbit/s")


def main():
    parser = argparse.ArgumentParser(prog="./run bench-fleet", description=__doc__)
    parser.add_argument("data_dirs", nargs="+", metavar="DIR")
    parser.add_argument("--seconds", type=float, default=3, help="per measurement (default 3)")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--tls-only", action="store_true", help="measure only what TLS costs")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch, "config.yaml")
        os.environ["STARFEED_TLS_DIR"] = scratch
        for name, folder in (pair for each in arguments.data_dirs for pair in workloads_for(each)):
            if name not in STEP_SECONDS:
                continue
            print(name)
            config.write_text(json.dumps(WORKLOADS[name].config(folder), default=str))
            cost_of_tls(config, arguments.seconds, arguments.repeats)
            if arguments.tls_only:
                continue
            print_sizes(name, *costs(config, arguments.seconds * arguments.repeats / 2))
            if name != "3d":
                continue
            second_daemon(config, arguments.seconds, arguments.repeats)
            if os.geteuid() == 0:
                slow_link(config, arguments.seconds, arguments.repeats)
            else:
                print("  only root can make the link's network namespaces")


if __name__ == "__main__":
    main()
