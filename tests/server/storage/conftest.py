import contextlib
import os

import pytest

from benchmarks.harness import stores


@pytest.fixture(autouse=True)
def _own_surroundings(monkeypatch, tmp_path):
    """No test may reach the user's keys, proxy or cache, or a real service."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{stores.free_port()}")


@pytest.fixture
def bucket(tmp_path):
    """The folder that is served as s3://cells, and over HTTP."""
    (folder := tmp_path / "store/cells").mkdir(parents=True)
    return folder


@pytest.fixture
def behind_proxy():
    """behind_proxy(make_server) gives the proxy, with its `server`."""
    if not stores.RCLONE.exists():
        pytest.skip("rclone is missing: install micromamba, and `./run test` installs it")
    with contextlib.ExitStack() as stack:

        def start(make_server):
            server = stack.enter_context(contextlib.closing(make_server()))
            proxy = stack.enter_context(stores.proxy_for(server.port))
            proxy.server = server
            return proxy

        yield start


@pytest.fixture
def s3(behind_proxy, bucket, monkeypatch):
    proxy = behind_proxy(lambda: stores.s3_server(bucket.parent))
    for name, value in (stores.KEYS | {"AWS_ENDPOINT_URL": proxy.url}).items():
        monkeypatch.setenv(name, value)
    proxy.place = "s3://cells"
    return proxy


@pytest.fixture
def web(behind_proxy, bucket):
    proxy = behind_proxy(lambda: stores.Server("http", bucket.parent))
    proxy.place = f"{proxy.url}/cells"
    return proxy


@pytest.fixture(params=["s3", "web"])
def store(request):
    return request.getfixturevalue(request.param)
