"""A real Ray cluster of several nodes, in a network namespace of its own."""

import json
import os
import re
import tempfile

import pytest

from support.data import ROOT
from support.fleets import Authority
from support.gpus import uuid
from support.manual import block
from support.network import Network
from support.processes import output_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

CLUSTER = """
        import psutil, pytest, ray
        from ray.cluster_utils import Cluster
        from support.fleets import Reader
        from support.processes import eventually

        def daemons():
            found = psutil.process_iter(["cmdline"])  # Only this namespace's are in sight.
            children = (p for p in found if "--child" in (p.info["cmdline"] or ()))
            return [p for p in children if "--private" not in p.info["cmdline"]]

        small = {"object_store_memory": 80 << 20}
        nodes = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})
"""


@pytest.fixture
def within(monkeypatch):
    """Ray listens on all interfaces. Its processes end with the namespace's first."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    # Ray keeps a token and results in the home folder, and sockets, whose paths must be short.
    with Network() as network, tempfile.TemporaryDirectory(prefix="r", dir="/tmp") as home:
        monkeypatch.setenv("HOME", home)
        monkeypatch.setenv("RAY_TMPDIR", home)
        host = network.host()
        host.run("ip route add default dev eth0")  # Ray finds its address by the default route.
        yield [*host.within, "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_the_manuals_cluster(config, within):
    """With less of everything."""
    code = block("docs/scaling.md", "ray.cluster").replace("=8, cpus=4", "=1, cpus=1")
    code = code.replace("(12)", "(2)").replace("...", "print(feed.size, feed.batch(3).index)")
    script = f"""
        nodes.add_node(num_cpus=2, **small)
        ray.init(nodes.address)
        os.chdir(os.path.dirname(sys.argv[1]))
        exec({code!r})
    """
    assert output_of(CLUSTER + script, config, within=within, timeout=300).endswith("2 3\n")


def test_a_cluster_that_loses_a_daemon_and_a_node_and_is_resized(config, within):
    script = """
        workers = [nodes.add_node(num_cpus=cpus, **small) for cpus in (1, 1)]
        ray.init(nodes.address)
        with pytest.raises(starfeed.ConfigError, match="n_rays"):
            starfeed.ray.cluster(sys.argv[1], n_rays=0)
        with pytest.raises(starfeed.Unavailable, match="no place for a daemon with 9 CPUs"):
            starfeed.ray.cluster(sys.argv[1], cpus=9, timeout=1)

        with starfeed.ray.cluster(sys.argv[1], daemons=2, timeout=120) as feed:
            reader = Reader(feed.stream(), starfeed.local(sys.argv[1]))

            def all_serve(count, since=()):
                reader.until(lambda: len(feed.addresses) == count and feed.addresses != since)
                reader.until_served_by(*feed.addresses)
                return feed.addresses

            known = all_serve(2)
            with pytest.raises(starfeed.ConfigError, match="needs a token"):
                starfeed.connect(known[0])
            with pytest.raises(starfeed.ConfigError, match="not trusted"):
                starfeed.connect(known[0], token=feed._pool.credentials.token)
            daemons()[0].kill()
            known = all_serve(2, since=known)

            ray.kill(feed._actors.registry, no_restart=False)
            nodes.remove_node(workers[0], allow_graceful=False)
            reader.until(lambda: len(feed.addresses) == 1)
            nodes.add_node(num_cpus=2, **small)
            all_serve(2)
            feed.resize(3)
            all_serve(3)
            feed.resize(1)
            reader.until(lambda: len(daemons()) == 1)
            all_serve(1)

            @ray.remote(num_cpus=1)
            def work(connect):
                return connect().batch(7).dist.tobytes()

            assert ray.get(work.remote(feed.connector())) == feed.batch(7).dist.tobytes()
        eventually(lambda: not daemons())
        print("done")
    """
    # Ray may report the lost node after that line.
    assert "done\n" in output_of(CLUSTER + script, config, within=within, timeout=500)


def test_daemons_stay_on_the_gpus_that_ray_gives_them(config, within, host):
    script = """
        nodes.add_node(num_cpus=4, num_gpus=3, **small)
        ray.init(nodes.address)

        @ray.remote(num_gpus=1)
        class Trainer:
            def gpu(self):
                return os.environ["CUDA_VISIBLE_DEVICES"]

        trainer = Trainer.remote()
        print(ray.get(trainer.gpu.remote()))
        with starfeed.ray.cluster(sys.argv[1], daemons=2, gpus=1, timeout=120) as feed:
            eventually(lambda: len(feed.addresses) == 2)
            print(*(server.status.device for server in feed._pool.serving.values()))
        with pytest.raises(starfeed.DeviceError):
            starfeed.ray.cluster(sys.argv[1], data_gen_device="opencl")
    """
    host()
    output = output_of(CLUSTER + script, config, within=within, timeout=500)
    training = int(re.search(r"^\d$", output, re.MULTILINE)[0])
    assert [uuid(gpu) in output for gpu in range(3)] == [gpu != training for gpu in range(3)]


def test_tls_and_a_tasks_own_daemon(config, within, tmp_path):
    script = """
        import json
        ray.init(num_cpus=3, include_dashboard=False, object_store_memory=80 << 20)
        tls, client_tls = json.loads(sys.argv[2])
        with starfeed.ray.cluster(sys.argv[1], insecure=True, timeout=120) as feed:
            with pytest.raises(starfeed.ConfigError, match="does not use TLS"):
                starfeed.connect(feed.addresses, token=feed._pool.credentials.token)
            assert feed.batch(1).index == 1
        with pytest.raises(starfeed.ConfigError, match="give both"):
            starfeed.ray.cluster(sys.argv[1], tls=tls)
        with starfeed.ray.cluster(sys.argv[1], tls=tls, client_tls=client_tls, timeout=120) as feed:
            with pytest.raises(starfeed.Error, match="TLS|tls"):
                starfeed.connect(feed.addresses, token=feed._pool.credentials.token, timeout=3)

            @ray.remote(num_cpus=1)
            def work(connect, config):
                with starfeed.local(config) as own:
                    variables = open(f"/proc/{own.pid}/environ").read().split(chr(0))
                    same = own.batch(7).dist.tobytes() == connect().batch(7).dist.tobytes()
                return same, "STARFEED_CPUS=1" in variables

            print(ray.get(work.remote(feed.connector(), sys.argv[1])))
    """
    authority = Authority(tmp_path)
    files = [authority.identity("fleet"), authority.identity("trainer") | {"server_name": "fleet"}]
    script = "\n        import pytest, ray" + script
    output = output_of(script, config, json.dumps(files), within=within, timeout=500)
    assert "(True, True)" in output


def test_ray_train(within):
    script = """
        import ray, runpy
        os.environ["PYTHONPATH"] += os.pathsep + sys.argv[1]
        sys.path.insert(0, sys.argv[1])
        ray.init(num_cpus=5, include_dashboard=False, object_store_memory=80 << 20)
        sys.argv = [f"{sys.argv[1]}/ray_train.py", "--steps=60"]
        runpy.run_path(sys.argv[0], run_name="__main__")
        time.sleep(2)  # The workers' output is on its way.
    """
    environment = os.environ | {"RAY_DEDUP_LOGS": "0"}
    output = output_of(script, ROOT / "examples", within=within, timeout=500, env=environment)
    first, last = (re.findall(rf"epoch {n}: loss (\S+)", output) for n in (1, 3))
    assert len(set(first)) == 2, "each worker has batches of its own"
    assert max(map(float, last)) < 0.8 * min(map(float, first))
