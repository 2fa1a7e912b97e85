"""The benchmark's workloads, and the data that each runs on."""

from dataclasses import dataclass, replace
from pathlib import Path

import tifffile

SCALE, SHIFT, SIGMA = (0.6, 2), (-0.2, 0.2), (0, 0.02)
FOREGROUND_PROB = 0.9
ZOOM, POINTS, AMOUNT = (0.8, 1.25), 5, 10
WARPS = [
    {"rotate": {"degrees": [0, 360]}},
    {"scale": {"factor": ZOOM}},
    {"elastic": {"points": POINTS, "amount": AMOUNT}},
]


@dataclass(frozen=True)
class Workload:
    batch_size: int
    patch_size: tuple
    n_rays: int
    grid: tuple
    anisotropy: tuple | None = None
    warps: bool = False

    def config(self, folder):
        augment = [{"flip_rot90": {"axes": "YX"}}, *(WARPS if self.warps else [])]
        augment.append({"intensity": {"scale": SCALE, "shift": SHIFT}})
        if len(self.patch_size) == 2:
            augment.append({"noise": {"sigma": SIGMA}})
        return {
            "data": {"images": folder / "images", "masks": folder / "masks"},
            "foreground_prob": FOREGROUND_PROB,
            "augment": augment,
            **{key: value for key, value in vars(self).items() if key != "warps"},
        }


WORKLOADS = {
    "2d": Workload(4, (256, 256), 32, (2, 2)),
    "2d-full": Workload(4, (256, 256), 32, (1, 1)),
    "3d": Workload(2, (48, 96, 96), 96, (1, 2, 2), (2, 1, 1)),
}
WORKLOADS |= {f"{name}-warp": replace(WORKLOADS[name], warps=True) for name in ("2d", "3d")}


def tiffs_in(folder):
    return sorted(folder.glob("[!.]*.tif*"))


def workloads_for(data_dir):
    """(name, folder) of each workload with as many dimensions as the folder's masks."""
    data_dir = Path(data_dir).resolve()
    folder = data_dir if (data_dir / "masks").is_dir() else data_dir / "train"
    masks = tiffs_in(folder / "masks")
    if not masks:
        raise SystemExit(
            f"{data_dir} has no masks/*.tif or train/masks/*.tif: name another folder."
        )
    dimensions = tifffile.imread(masks[0]).ndim
    return [(name, folder) for name, w in WORKLOADS.items() if len(w.patch_size) == dimensions]
