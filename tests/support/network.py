"""Hosts in network namespaces, on a bridge that leads nowhere else."""

import contextlib
import os
import subprocess

import pytest

from support.processes import running
from support.roots import require


class Host:
    """Its namespaces last as long as one process, so nothing is left behind."""

    def __init__(self, holder, ip=None):
        assert holder.stdout.readline() == "ready\n", holder.stderr.read()
        self.pid, self.ip = holder.pid, ip
        self.within = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", "--wd"]

    def run(self, command, script=None):
        subprocess.run([*self.within, *command.split()], input=script, text=True, check=True)

    def lose(self, percent):
        """Drops that share of the packets that arrive, silently."""
        rule = f"numgen random mod 100 <= {percent - 1} drop" if percent else ""
        chain = f"chain in {{ type filter hook input priority 0; {rule}\n}}"
        self.run("nft -f -", f"flush ruleset\ntable inet faults {{\n{chain}\n}}\n")

    def resolve(self, hosts_file):
        self.run(f"mount --bind {hosts_file} /etc/hosts")


class Network(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        require("nft")
        if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "true"]).returncode != 0:
            pytest.skip("only root can make these network namespaces")
        self._count = 0
        self._switch = self._isolated()
        self._switch.run("ip link add name lan up type bridge")

    def _isolated(self, ip=None):
        command = ["unshare", "--net", "--mount", "--uts", "sh", "-c", "echo ready; exec cat"]
        host = Host(self.enter_context(running(command)), ip)
        host.run("ip link set dev lo up")
        return host

    def host(self):
        self._count += 1
        host, port = self._isolated(f"10.99.0.{self._count}"), f"port{self._count}"
        self._switch.run(f"ip link add name {port} type veth peer name eth0 netns {host.pid}")
        self._switch.run(f"ip link set dev {port} master lan up")
        host.run(f"ip address add {host.ip}/24 dev eth0")
        # One packet at a time, as on a wire, so that a loss is of one.
        host.run("ip link set dev eth0 gso_max_segs 1 up")
        return host
