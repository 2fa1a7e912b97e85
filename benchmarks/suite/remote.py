# /// script
# dependencies = ["zarr>=3"]
# ///
"""The start and the rate on large Zarr volumes, from an S3 server beside a local folder.

rclone is the server, behind a proxy that delays each request. Both run on the daemon's cores. The
images' chunks of 64x256x256 are not compressed, and are links to one file, so they need no room.

  few regions   three boxes of 64x256x256 have labels, and the other chunks of the mask are missing
  all labelled  the whole volume has labels, so the pixels are fetched as the patches need them
"""

import contextlib
import itertools
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import zarr

from benchmarks.harness import Bench, Config, Ways, daemons, options, stores
from benchmarks.suite.large_data import nuclei
from benchmarks.workloads import WORKLOADS

OPTIONS = [
    options.seconds(2),
    options.rounds(3),
    options.number("--gigabytes", 10.0, "of the image with few regions", least=0.2),
    options.number("--labelled-gigabytes", 1.0, "of the image that is all labelled", least=0.2),
    options.number("--delay", 30, "of each request, in ms", least=0),
]

CHUNK = (64, 256, 256)


def write_pair(folder: Path, gigabytes: float, is_all_labelled: bool) -> None:
    side = round((gigabytes * 1e9 / 2 / np.prod(CHUNK)) ** (1 / 3))
    counts = round(gigabytes * 1e9 / 2 / np.prod(CHUNK) / side**2), side, side
    keys = {"shape": np.multiply(counts, CHUNK).tolist(), "chunks": CHUNK, "zarr_format": 2}
    image = zarr.create_array(folder / "image.zarr", dtype="u2", compressors=None, **keys)
    mask = zarr.create_array(folder / "mask.zarr", dtype="u4", **keys)
    labels = nuclei(CHUNK).astype("u4")
    labels += (labels > 0) * (np.arange(CHUNK[0], dtype="u4")[:, None, None] // 16 * 64)
    noise = np.random.default_rng(0).integers(0, 300, CHUNK, np.uint16)
    image.blocks[0, 0, 0] = noise + np.uint16(500) * (labels > 0)
    places = list(itertools.product(*map(range, counts)))
    for place in places[1:]:
        os.link(folder / "image.zarr/0.0.0", folder / "image.zarr" / ".".join(map(str, place)))
    for number, place in enumerate(places if is_all_labelled else places[:: len(places) // 3][:3]):
        mask.blocks[place] = labels + (labels > 0) * np.uint32(256 * number)


def start_and_stream(config: Config, scratch: Path, seconds: float) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=scratch) as cache:
        os.sync()
        feed, first = daemons.time_start(config, cache_dir=cache)
        with feed:
            for _ in daemons.open_stream(feed, count=300):  # This fills the cache.
                pass
            os.sync()
            warm = daemons.rate(feed, seconds)
        feed, second = daemons.time_start(config, cache_dir=cache)
        feed.close()
    return {"s, first start": first, "s, second start": second, "patches/s, warm": warm}


def ways(configs: dict[str, Config], scratch: Path, seconds: float) -> Ways:
    os.environ.update(stores.KEYS)
    return {way: partial(start_and_stream, each, scratch, seconds) for way, each in configs.items()}


def run(bench: Bench) -> None:
    given, bucket = bench.options, bench.scratch / "store/cells"
    if not stores.RCLONE.exists():
        raise SystemExit("rclone is missing: install micromamba, and run this again.")
    sizes = {"few regions": given.gigabytes, "all labelled": given.labelled_gigabytes}
    for name, gigabytes in sizes.items():
        write_pair(bucket / name, gigabytes, name == "all labelled")
    with (
        # A real store knows its ETags. rclone would read each file for them.
        contextlib.closing(stores.s3_server(bucket.parent, "--etag-hash=")) as server,
        stores.proxy_for(server.port, given.delay / 1000) as proxy,
    ):
        for name, gigabytes in sizes.items():
            configs: dict[str, Config] = {
                way: WORKLOADS["3d"].config(bucket)
                | {"data": {"images": f"{place}/image.zarr", "masks": f"{place}/mask.zarr"}}
                | {"s3": {"endpoint": proxy.url}}
                for way, place in (("local", bucket / name), ("S3", f"s3://cells/{name}"))
            }
            ours = partial(ways, configs, bench.scratch, given.seconds)
            bench.compare(f"{gigabytes} GB, {name}", ours, reference="local")
