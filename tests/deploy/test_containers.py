"""The container files, without an engine: real linters, and the image's steps in a bare Debian."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
import yaml

from support import roots
from support.data import ROOT
from support.fleets import TOKEN
from support.network import Network
from support.processes import eventually, output_of, running

pytestmark = pytest.mark.slow

DOCKER = ROOT / "docker"
DOCKERFILE = (DOCKER / "Dockerfile").read_text().replace("\\\n", "")
TOOLS = Path(sysconfig.get_path("scripts"))


def manifest(name):
    return yaml.safe_load((DOCKER / f"kubernetes/{name}.yaml").read_text())


def test_the_dockerfile():
    subprocess.check_call([TOOLS / "hadolint", "--failure-threshold=style", DOCKER / "Dockerfile"])
    sent = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    needed = re.findall(r"add_subdirectory\(([\w/]+)", (ROOT / "CMakeLists.txt").read_text())
    assert set(needed) - set(sent) == {"tests"}
    assert all((ROOT / name).exists() for name in sent)


def test_the_compose_file(tmp_path):
    roots.require("docker-compose")
    command = ["docker-compose", "-f", DOCKER / "compose.yaml", "config"]
    environment = os.environ | {"STARFEED_DATA": str(tmp_path), "STARFEED_TOKEN": TOKEN}
    service = yaml.safe_load(subprocess.check_output(command, env=environment))["services"]
    assert not {"ports", "container_name"} & set(service["starfeed"]), "it would not scale"
    assert subprocess.run(command, env=environment | {"STARFEED_TOKEN": ""}).returncode != 0


def test_the_kubernetes_manifests():
    files = sorted((DOCKER / "kubernetes").iterdir())
    subprocess.check_call([TOOLS / "kubernetes-validate", "--strict", *files])
    deployment = manifest("deployment")
    pod = deployment["spec"]["template"]
    assert manifest("service")["spec"]["selector"] == pod["metadata"]["labels"]
    assert (
        manifest("autoscaler")["spec"]["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    )


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The runtime stage, from this checkout's build."""
    base, folder = roots.cached(roots.debian), tmp_path_factory.mktemp("image")
    subprocess.check_call(["cp", "-a", base, root := folder / "root"])
    subprocess.check_call([DOCKER / "scripts/build", ROOT, ROOT / "build", root])
    shutil.copy("/etc/resolv.conf", root / "etc")
    shutil.copy("/etc/hosts", root / "etc")
    roots.run_in(root, folder, re.findall(r"^RUN (.+)", DOCKERFILE, re.MULTILINE)[-1])
    yield root
    shutil.rmtree(root)


def inside(image, host, volume, variables, *command):
    """As the image's user, on a root that is read-only but for the cache and the volume.

    `volume` is a folder, and its place in the image.
    """
    script = """
        mount --bind "$1" "$1"; mount -o remount,bind,ro "$1"
        mount --rbind /dev "$1/dev"; mount --rbind /proc "$1/proc"
        mount -t tmpfs -o uid=10001 none "$1/var/cache/starfeed"
        mount --bind "$3" "$1$4"
        root=$1 user=$2; shift 4
        exec chroot --userspec="$user" "$root" "$@"
    """
    user = re.search(r"^USER (.+)", DOCKERFILE, re.MULTILINE)[1]
    built_in = shlex.split(re.search(r"^ENV (.+)", DOCKERFILE, re.MULTILINE)[1])
    variables = [*built_in, "PATH=/usr/sbin:/usr/bin:/sbin:/bin", *variables]
    isolated = ["env", "-i", *variables, "unshare", "--mount", "sh", "-ec", script, "sh"]
    return [*host.within, *isolated, image, user, *volume, *command]


def secret_of_the_deployment(folder):
    """Made by the commands in the file's head, with the modes that Kubernetes mounts it with."""
    head = re.findall(
        r"^#   (.+)", (DOCKER / "kubernetes/deployment.yaml").read_text(), re.MULTILINE
    )
    subprocess.check_call(["bash", "-ec", "\n".join(head[:-1])], cwd=folder)
    subprocess.check_call(["chmod", "-R", "a+rX", folder / "secrets"])
    return folder / "secrets"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("started_by", ["docker", "kubernetes"])
def test_the_image_serves_and_is_healthy_and_drains(image, config, feed, tmp_path, started_by):
    entry, arguments, health = (
        json.loads(re.search(rf"^{word} (\[.+)", DOCKERFILE, re.MULTILINE)[1])
        for word in ("ENTRYPOINT", "CMD", "HEALTHCHECK .* CMD")
    )
    if started_by == "kubernetes":
        (container,) = manifest("deployment")["spec"]["template"]["spec"]["containers"]
        arguments = container["args"]
        probes = [
            container[f"{p}Probe"]["exec"]["command"] for p in ("startup", "readiness", "liveness")
        ]
        variables = [f"{each['name']}={each['value']}" for each in container["env"]]
        volume = secret_of_the_deployment(tmp_path), "/secrets"
        (image / "secrets").mkdir()
        token = (volume[0] / "token").read_text()
    else:
        probes, token, variables = [health], TOKEN, [f"STARFEED_TOKEN={TOKEN}"]
        volume = tmp_path / "tls", "/tls"
        subprocess.check_call(["cp", "-a", image / "tls", volume[0]])  # As Docker fills a volume.
    subprocess.check_call(["cp", "-rT", "--no-preserve=mode", config.parent, image / "data"])
    (image / "data").chmod(0o755)
    with Network() as network:
        host, trainer = network.host(), network.host()

        def in_container(*command):
            return inside(image, host, volume, variables, *command)

        def results():
            return {
                subprocess.run(in_container(*probe), capture_output=True).returncode == 0
                for probe in probes
            }

        assert results() == {False}
        with running(in_container(*entry, *arguments)) as daemon:
            assert daemon.stdout.readline() == "listening on 0.0.0.0:50051\n", daemon.stderr.read()
            eventually(lambda: results() == {True})
            script = "print(starfeed.connect(sys.argv[1], token=sys.argv[2]).batch(3).dist.sum())"
            own = os.environ | {"STARFEED_TLS_DIR": str(volume[0])}
            found = output_of(script, f"{host.ip}:50051", token, within=trainer.within, env=own)
            assert found == f"{feed.batch(3).dist.sum()!s}\n"
            daemon.terminate()
            assert daemon.wait() == 0
        report = subprocess.check_output(in_container(*entry, "devices"), text=True)
        assert "cpu" in report
        libraries = in_container("sh", "-c", "ldd /usr/local/lib/starfeed/*")
        assert "not found" not in subprocess.check_output(libraries, text=True)
