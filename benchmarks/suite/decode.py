# /// script
# dependencies = ["cellpose", "threadpoolctl", "torch"]
# ///
"""The time from a network's predictions to a label image, beside StarDist's and Cellpose's own.

The base model predicts the folder's first volume, or a mosaic of 1024x1024 pixels from its images,
at their own size. The peers have one thread. Cellpose's check of the flows is off, since Starfeed
has none. The agreement is the F1 between the two sides' objects.
"""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import starfeed
from benchmarks.harness import Array, Bench, Ways, daemons, data, options
from starfeed._inference.model import segmenter_of
from starfeed._inference.outputs import GRID

OPTIONS = [options.data(), options.rounds(3)]

Maps = dict[str, Array]


def predictions(folder: Path) -> Maps:
    source = data.training_folder(folder)
    count = data.read(source / "masks" / data.names_in(source)[0]).ndim
    with daemons.local({"data": data.folders(source), "patch_size": [8] * count}) as feed:
        images = [whole.image for whole in feed.whole_images("train")]
    if count == 2:
        tiles = (image[:256, :256] for image in itertools.cycle(images))
        images[0] = np.vstack([np.hstack(list(itertools.islice(tiles, 4))) for _ in range(4)])
    network = segmenter_of(starfeed.load_model("base"), count).network
    image = images[0].reshape(*images[0].shape[:count], -1)
    maps = network.arrays(image, "stardist") | network.arrays(image, "cellpose")
    maps["dist"] = maps["dist"].clip(1e-3)  # As StarDist's `predict` does.
    return {name: np.ascontiguousarray(each) for name, each in maps.items()} | {
        "rays": network.rays
    }


def our_stars(maps: Maps, threads: int | None) -> Array:
    keys = {"rays": maps["rays"], "threads": threads}
    return starfeed.decode.stardist(maps["prob"], maps["dist"], GRID, **keys).labels


def our_flows(maps: Maps, threads: int | None) -> Array:
    return starfeed.decode.cellpose(maps["flows"], maps["foreground"], threads=threads).labels


def their_stars(maps: Maps) -> Any:
    import stardist

    prob, dist, shape = maps["prob"][..., 0], maps["dist"], maps["flows"].shape[:-1]
    keys = {"grid": (GRID,) * prob.ndim, "prob_thresh": 0.5, "nms_thresh": 0.3}
    if prob.ndim == 2:
        points, prob, dist = stardist.non_maximum_suppression(dist, prob, **keys)
        return stardist.polygons_to_label(dist, points, shape, prob)
    rays = stardist.Rays_GoldenSpiral(dist.shape[-1])
    points, prob, dist = stardist.non_maximum_suppression_3d(dist, prob, rays, **keys)
    return stardist.polyhedron_to_label(dist, points, rays, shape, prob, verbose=False)


def their_flows(maps: Maps) -> Any:
    from cellpose import dynamics

    flows, foreground = 5 * np.moveaxis(maps["flows"], -1, 0), maps["foreground"][..., 0]
    return dynamics.compute_masks(flows, foreground - 0.5, flow_threshold=0, min_size=15)


def milliseconds(work: Callable[..., Any], *arguments: Any) -> float:
    return 1e3 * daemons.seconds_of(lambda: work(*arguments))


def ways(decode: Callable[..., Array], maps: Maps) -> Ways:
    decode(maps, None)  # For its imports.
    threads = {"Starfeed": 1, "Starfeed on all cores": None}
    return {name: partial(milliseconds, decode, maps, count) for name, count in threads.items()}


def run(bench: Bench) -> None:
    from stardist.matching import matching
    from threadpoolctl import threadpool_limits

    for folder in bench.options.data:
        maps = predictions(folder)
        for peer, ours, theirs in (
            ("StarDist", our_stars, their_stars),
            ("Cellpose", our_flows, their_flows),
        ):
            same, alike = matching(theirs(maps), ours(maps, None), thresh=(0.9, 0.5))
            with threadpool_limits(1):
                bench.compare(
                    f"{peer}'s {same.n_true} objects in {folder}, with an agreement of "
                    f"{same.f1:.3f} at IoU 0.9 and {alike.f1:.3f} at 0.5",
                    partial(ways, ours, maps),
                    unit="ms",
                    peers={peer: partial(milliseconds, theirs, maps)},
                    reference="Starfeed",
                )
