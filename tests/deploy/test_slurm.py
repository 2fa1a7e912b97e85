"""The job scripts under a real Slurm: a controller and three nodes, each a host of its own."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from starfeed._process.local_daemon import find_binary
from support.data import ROOT
from support.manual import block
from support.network import Network
from support.processes import eventually, running
from support.roots import require

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

SCRIPTS = ROOT / "docker/slurm"
SETTINGS = """\
ClusterName=test
SlurmctldHost=head
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/head.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
GresTypes=gpu
NodeName=gpu1 CPUs=8 RealMemory=64000 Gres=gpu:1
NodeName=cpu[1-2] CPUs=9 RealMemory=64000
PartitionName=gpu Nodes=gpu1 Default=YES
PartitionName=cpu Nodes=cpu[1-2]
"""
TRAINER = """\
import os, pathlib, sys, starfeed
from starfeed._rpc.tls_diagnosis import uses_tls
from support.fleets import Reader
feed = starfeed.connect(os.environ["STARFEED_ADDRESS"])
is_far = feed.address.startswith("file:")
assert {uses_tls(address) for address in feed.addresses} == {is_far}
reader = Reader(feed.stream(), starfeed.local(sys.argv[1]))
for count in map(int, sys.argv[2:]):
    reader.until(lambda: len(feed.addresses) == count)
    reader.until_served_by(*feed.addresses)
    with open("progress", "a") as progress:
        print(os.uname().nodename, count, reader.stream.transport, file=progress)
"""


class Slurm:
    def __init__(self, network, folder):
        self.folder = folder
        self.hosts = {name: network.host() for name in ("head", "gpu1", "cpu1", "cpu2")}
        (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder))
        (folder / "gres.conf").write_text("NodeName=gpu1 Name=gpu File=/dev/zero\n")
        (folder / "hosts").write_text("".join(f"{h.ip} {n}\n" for n, h in self.hosts.items()))
        (folder / "train.py").write_text(TRAINER)
        (folder / "progress").touch()
        for name, host in self.hosts.items():
            host.run(f"hostname {name}")
            host.resolve(folder / "hosts")
            # Jobs end with their node's first process.
            own = [*host.within, "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
            program = "slurmctld" if name == "head" else "slurmd"
            log = network.enter_context(open(folder / f"{name}.log", "w"))  # noqa: SIM115
            command = [*own, "sh", "-c", f"{program} -D; :"]
            host.node = network.enter_context(running(command, stdout=log, stderr=log))
        eventually(lambda: self.run("sinfo", "-hNo%t", check=False).split() == ["idle"] * 3)

    def run(self, *command, check=True):
        return subprocess.run(
            [*self.hosts["head"].within, "env", "-C", self.folder, *command],
            text=True,
            stdout=subprocess.PIPE,
            check=check,
        ).stdout

    def progress(self):
        return (self.folder / "progress").read_text().splitlines()

    def is_idle(self):
        return not self.run("squeue", "-h")


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    require("slurmctld")
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    monkeypatch.setenv("PATH", str(Path(find_binary()).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    with Network() as network:
        yield Slurm(network, tmp_path)


def test_a_daemon_beside_the_trainer(slurm, config):
    script = SCRIPTS / "beside.sbatch"
    slurm.run("sbatch", "--wait", script, config, sys.executable, "train.py", config, "1")
    assert slurm.progress() == ["gpu1 1 shm"]
    with pytest.raises(subprocess.CalledProcessError):
        slurm.run("sbatch", "--wait", "--output=refused", script, "absent.yaml", "touch", "ran")
    assert "absent.yaml" in (slurm.folder / "refused").read_text()
    assert not (slurm.folder / "ran").exists()


def test_the_manuals_commands(slurm, config, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    for file in (SCRIPTS.parent, *config.parent.iterdir()):
        (slurm.folder / file.name).symlink_to(file)
    commands = block("docs/scaling.md", "sbatch").replace("submit 4", "submit 2")
    for command, daemons in zip(commands.splitlines(), (1, 2), strict=True):
        slurm.run("bash", "-ec", f"{command} config.yaml {daemons}")
        eventually(slurm.is_idle)
    assert slurm.progress() == ["gpu1 1 shm", "gpu1 2 grpc"]


def test_cpu_nodes_feed_a_gpu_node_and_a_killed_daemon_is_requeued(slurm, config, monkeypatch):
    monkeypatch.setenv("FEEDER_OPTIONS", "--partition=cpu")
    command = [sys.executable, "train.py", config, "2", "1", "2"]
    slurm.run(SCRIPTS / "submit", "2", config, *command)
    eventually(lambda: len(slurm.progress()) == 1)
    on_node = psutil.Process(slurm.hosts["cpu2"].node.pid).children(recursive=True)
    next(process for process in on_node if process.name() == "starfeed").kill()

    def pending():
        return slurm.run("squeue", "-h", "--states=pending", "-o%i %r").splitlines()

    # Slurm would hold a requeued job back for two minutes.
    eventually(lambda: any("BeginTime" in line for line in pending()))
    eventually(lambda: len(slurm.progress()) == 2)
    (job,) = (line.split()[0] for line in pending() if "BeginTime" in line)
    # A start within the second of the kill would find the job's credential revoked.
    slurm.run("scontrol", "update", f"job={job}", "StartTime=now+3")
    eventually(slurm.is_idle)
    assert slurm.progress() == ["gpu1 2 grpc", "gpu1 1 grpc", "gpu1 2 grpc"]
    assert list(slurm.folder.glob("starfeed-fleet.*")) == []
