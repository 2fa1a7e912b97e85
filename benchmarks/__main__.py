"""Runs one benchmark."""

import argparse
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from benchmarks import suite
from benchmarks.harness import options
from benchmarks.harness.bench import Bench


def main() -> None:
    names = [module.name.replace("_", "-") for module in pkgutil.iter_modules(suite.__path__)]
    chooser = argparse.ArgumentParser(prog="./run bench")
    chooser.add_argument("name", choices=names)
    name = chooser.parse_args(sys.argv[1:2]).name
    benchmark = importlib.import_module(f"benchmarks.suite.{name.replace('-', '_')}")
    given = options.parse(name, benchmark.__doc__, benchmark.OPTIONS, sys.argv[2:])
    with tempfile.TemporaryDirectory(dir=given.scratch) as scratch:
        bench = Bench(given, Path(scratch))
        benchmark.run(bench)
    print(f"\nEach result is in {given.out}.")
    if bench.has_failed:
        sys.exit("Some measurements failed: see the messages above.")


if __name__ == "__main__":
    main()
