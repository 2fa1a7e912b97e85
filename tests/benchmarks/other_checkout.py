"""Another checkout's daemon and client, in a process that is told when to run."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from benchmarks.measure import Run, ways_in
from benchmarks.workloads import WORKLOADS


def environment_of(checkout):
    """It must be built, in its own build/."""
    paths = Path(checkout, "client").resolve(), Path(__file__).parents[1]
    binary = Path(checkout, "build/bin/starfeed").resolve()
    return os.environ | {"PYTHONPATH": ":".join(map(str, paths)), "STARFEED_BINARY": str(binary)}


class OtherCheckout:
    def __init__(self, checkout, name, folder):
        self._worker = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.other_checkout", name, str(folder)],
            env=environment_of(checkout),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._worker.stdout.readline()

    def rate(self, way, seconds):
        print(seconds, way, file=self._worker.stdin, flush=True)
        return float(self._worker.stdout.readline())

    def close(self):
        self._worker.communicate()


def _work(name, folder):
    with closing(Run(WORKLOADS[name].config(Path(folder)))) as run:
        ways = ways_in(run, WORKLOADS[name])
        print(flush=True)
        for line in sys.stdin:
            seconds, way = line.strip().split(" ", 1)
            print(ways[way](float(seconds)), flush=True)


if __name__ == "__main__":
    _work(*sys.argv[1:])
