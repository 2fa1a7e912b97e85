import contextlib
import importlib.util
import sys
from pathlib import Path

import pytest

import starfeed

pytest.register_assert_rewrite("support.fleets", "support.oracle", "support.processes")

from support.data import blobs, write_pairs  # noqa: E402
from support.gpus import faults, host  # noqa: E402, F401
from support.processes import program, serving  # noqa: E402

CONFIG = """\
data:
  images: images
  masks: masks
  validation: 0.3
patch_size: [32, 48]
grid: [2, 2]
n_rays: 12
batch_size: 2
augment:
  - flip_rot90: {axes: YX}
  - intensity: {scale: [0.6, 2], shift: [-0.2, 0.2]}
  - noise: {sigma: [0, 0.02]}
"""


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Compiled kernels and the daemons' certificate are kept here, not in the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("STARFEED_TLS_DIR", str(tmp_path_factory.mktemp("tls")))
        yield


@pytest.fixture(autouse=True)
def _same_weights(request):
    """Or a tiny network may start dead in one run of many."""
    if "frameworks" in request.path.parts and importlib.util.find_spec("keras"):
        importlib.import_module("keras").utils.set_random_seed(0)


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    """A YAML file for seven training and three validation images."""
    folder = tmp_path_factory.mktemp("data")
    write_pairs(folder, [blobs((70 + i, 90), i, ignored=True) for i in range(10)])
    (folder / "config.yaml").write_text(CONFIG)
    return folder / "config.yaml"


@pytest.fixture(scope="module")
def feed(config):
    with starfeed.local(config) as feed:
        yield feed


@pytest.fixture
def start():
    """start(data, patch_size, **keys) gives a feed that ends with the test."""
    limits = {"batch_size": 4096, "n_rays": 4096}  # Statistical tests draw thousands at once.
    with contextlib.ExitStack() as feeds:
        yield lambda data, patch_size, **keys: feeds.enter_context(
            starfeed.local({"data": data, "patch_size": patch_size, "limits": limits}, **keys)
        )


@pytest.fixture
def serve(config):
    """serve(*assignments, **options) gives a daemon's process that ends with the test."""
    with contextlib.ExitStack() as daemons:
        yield lambda *assignments, **options: daemons.enter_context(
            serving(config, "threads=1", *assignments, **options)
        )


@pytest.fixture
def with_example_target(monkeypatch):
    """Daemons that are started from now on have the target "inside"."""
    beside = Path(program()).resolve().with_name("starfeed_with_example_target")
    monkeypatch.setenv("STARFEED_BINARY", str(beside))


@pytest.fixture(params=["shm", "grpc"])
def transport(request):
    if request.param == "shm" and sys.platform != "linux":
        pytest.skip("shared memory is for Linux")
    return request.param
