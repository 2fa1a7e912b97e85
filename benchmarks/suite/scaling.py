"""How a patch's cost follows the source's size, the ids and the foreground, on generated balls."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import starfeed
from benchmarks.harness import Array, Bench, Config, Ways, daemons, options
from benchmarks.workloads import WORKLOADS

OPTIONS = [options.only(), options.seconds(0.5), options.rounds(3)]

SIDES = {"2d": [512, 2048, 8192], "3d": [128, 256, 512]}
RADIUS = 12
USUAL = "the usual source"


def balls(dimensions: int, side: int, share: float) -> Array:
    """A lattice of balls that cover about `share`, each with its own id. Z is half as fine."""
    unit_ball = np.pi if dimensions == 2 else 4.19
    pitch = max(2 * RADIUS + 1, round(RADIUS * (unit_ball / share) ** (1 / dimensions)))
    axes = [np.arange(0, side, 2), np.arange(side), np.arange(side)][-dimensions:]
    squares: Array = np.float32(0)
    ids: Array = np.int32(0)
    for axis in np.ix_(*axes):
        squares = squares + ((axis % pitch - pitch // 2) ** 2).astype(np.float32)
        ids = ids * (side // pitch + 1) + (axis // pitch).astype(np.int32)
    return np.where(squares < RADIUS**2, ids + 1, 0)


def cases(dimensions: int, small: int, *larger: int) -> Iterator[tuple[str, Array]]:
    yield USUAL, (mask := balls(dimensions, small, 0.2))
    for side in larger:
        yield f"{side // small} times as wide", balls(dimensions, side, 0.2)
    yield "ids from 2^62", np.where(mask > 0, mask + np.int64(1 << 62), 0)
    for share in (0.05, 0.6):
        other = balls(dimensions, 2 * small, share)
        yield f"{np.mean(other > 0):.0%} foreground, not {np.mean(mask > 0):.0%}", other


def ways(configs: dict[str, Config], seconds: float) -> Ways:
    def milliseconds(config: Config) -> float:
        return float(1e3 / daemons.time_stages(config, "cpu", seconds)["patches_per_second"])

    return {name: partial(milliseconds, config) for name, config in configs.items()}


def run(bench: Bench) -> None:
    for name in bench.chosen(SIDES):
        configs: dict[str, Config] = {}
        for case, mask in cases(WORKLOADS[name].dimensions, *SIDES[name]):
            image = np.random.default_rng(0).integers(0, 256, mask.shape, np.uint8)
            folder = bench.scratch / f"{name}-{len(configs)}"
            data = {**starfeed.write_dataset(folder, [image], [mask]), "fill_holes": False}
            configs[case] = WORKLOADS[name].config(folder) | {"data": data}
        ours = partial(ways, configs, bench.options.seconds)
        bench.compare(name, ours, unit="ms a patch", reference=USUAL)
