"""The workloads. Each is one entry of WORKLOADS, and `./run bench speed` measures them all."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

SCALE, SHIFT, SIGMA = (0.6, 2), (-0.2, 0.2), (0, 0.02)
ZOOM, POINTS, AMOUNT = (0.8, 1.25), 5, 10

FLIPS = {"flip_rot90": {"axes": "YX"}}
INTENSITY = {"intensity": {"scale": SCALE, "shift": SHIFT}}
NOISE = {"noise": {"sigma": SIGMA}}
ROTATE = {"rotate": {"degrees": [0, 360]}}
WARPS = [ROTATE, {"scale": {"factor": ZOOM}}, {"elastic": {"points": POINTS, "amount": AMOUNT}}]


@dataclass(frozen=True)
class Workload:
    """All fields but the name are keys of the config."""

    name: str
    augment: list[Any]
    batch_size: int = 4
    patch_size: tuple[int, ...] = (256, 256)
    n_rays: int = 32
    grid: tuple[int, ...] = (2, 2)
    anisotropy: tuple[float, ...] | None = None
    foreground_prob: float = 0.9

    @property
    def dimensions(self) -> int:
        return len(self.patch_size)

    @property
    def warps(self) -> bool:
        return ROTATE in self.augment

    def config(self, folder: Path) -> dict[str, Any]:
        data = {"images": folder / "images", "masks": folder / "masks"}
        return {"data": data} | {k: v for k, v in vars(self).items() if k != "name"}


_3D = Workload("3d", [FLIPS, INTENSITY], 2, (48, 96, 96), 96, (1, 2, 2), (2, 1, 1))

WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("2d", [FLIPS, INTENSITY, NOISE]),
        Workload("2d-full", [FLIPS, INTENSITY, NOISE], grid=(1, 1)),
        _3D,
        Workload("2d-warp", [FLIPS, *WARPS, INTENSITY, NOISE]),
        replace(_3D, name="3d-warp", augment=[FLIPS, *WARPS, INTENSITY]),
    ]
}
