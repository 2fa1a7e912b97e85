"""What all benchmarks share: options, data, daemons, rounds and the table of results."""

from benchmarks.harness.bench import Bench
from benchmarks.harness.daemons import Config
from benchmarks.harness.data import Array
from benchmarks.harness.worker import Way, Ways

__all__ = ["Array", "Bench", "Config", "Way", "Ways"]
