# /// script
# dependencies = ["cellpose", "threadpoolctl", "torch"]
# ///
"""The time from a network's predictions to a label image, beside StarDist's and Cellpose's own.

A small U-Net is trained on the folder, and predicts its first volume, or a mosaic of 1024x1024
pixels from its images. The peers have one thread. Cellpose's check of the flows is off, since
Starfeed has none. The agreement is the F1 between the two sides' objects.
"""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import starfeed
from benchmarks.harness import Array, Bench, Ways, daemons, data, options

OPTIONS = [
    options.data(),
    options.rounds(3),
    options.number("--steps", 1000, "of training"),
]

Maps = dict[str, Array]
GRID = 1, 2, 2
RAYS, ANISOTROPY = 96, (2, 1, 1)


def predictions(folder: Path, steps: int) -> Maps:
    import torch

    from benchmarks.peers import small_unet

    source = data.training_folder(folder)
    is_flat = data.read(source / "masks" / data.names_in(source)[0]).ndim == 2
    recipe = small_unet.FLAT if is_flat else small_unet.VOLUME
    recipe = recipe | ({} if is_flat else {"n_rays": RAYS, "anisotropy": ANISOTROPY})
    torch.manual_seed(0)
    model = small_unet.UNet(2) if is_flat else small_unet.UNet(3, RAYS)
    keys: dict[str, Any] = {"targets": ["stardist", "cellpose"], "augment": "auto"}
    with daemons.local(recipe, data=data.folders(source), **keys) as feed:
        small_unet.train(model, feed, steps, 0.005)
        images = [whole.image for whole in feed.whole_images("train")]
        rays = feed.stream(count=0).rays
    if is_flat:
        tiles = (image[:256, :256] for image in itertools.cycle(images))
        images[0] = np.vstack([np.hstack(list(itertools.islice(tiles, 4))) for _ in range(4)])
    return small_unet.predict(model, images[0]) | {"rays": rays}


def our_stars(maps: Maps, threads: int | None) -> Array:
    grid, rays = GRID[4 - maps["dist"].ndim :], maps["rays"]
    return starfeed.decode.stardist(
        maps["prob"], maps["dist"], grid, rays=rays, threads=threads
    ).labels


def our_flows(maps: Maps, threads: int | None) -> Array:
    return starfeed.decode.cellpose(maps["flows"], maps["foreground"], threads=threads).labels


def their_stars(maps: Maps) -> Any:
    import stardist

    prob, dist, shape = maps["prob"][..., 0], maps["dist"], maps["flows"].shape[:-1]
    keys = {"grid": GRID[-prob.ndim :], "prob_thresh": 0.5, "nms_thresh": 0.3}
    if prob.ndim == 2:
        points, prob, dist = stardist.non_maximum_suppression(dist, prob, **keys)
        return stardist.polygons_to_label(dist, points, shape, prob)
    rays = stardist.Rays_GoldenSpiral(RAYS, ANISOTROPY)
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
        maps = predictions(folder, bench.options.steps)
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
