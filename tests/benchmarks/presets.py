"""Measures the workload `2d` with the preset that suits each folder, beside `2d-warp` on it."""

import argparse
from pathlib import Path
from statistics import median

import starfeed
from benchmarks.large_data import rate
from benchmarks.workloads import WORKLOADS


def main():
    parser = argparse.ArgumentParser(prog="./run bench-presets", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="2D, with train/")
    parser.add_argument("--seconds", type=float, default=1, help="per measurement (default 1)")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        config = WORKLOADS["2d-warp"].config(folder.resolve() / "train")
        with starfeed.local(config, log_level="error") as feed:
            ratios = [
                rate(feed, 10**6 * i, arguments.seconds, augment="auto")
                / rate(feed, 10**6 * i, arguments.seconds)
                for i in range(5)
            ]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"{folder.name}: {median(ratios):.2f} times the rate of 2d-warp ({spread})")


if __name__ == "__main__":
    main()
