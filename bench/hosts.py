"""Hosts that are network namespaces, for benchmarks and tests.

They are joined by a bridge in a further namespace, so nothing reaches the machine's network. Each
is held by a process that ends with this one.
"""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache

TOOLS = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


@dataclass(frozen=True)
class Host:
    holder: int
    address: str = ""
    named: bool = False  # it has a host name of its own

    @property
    def enter(self) -> list[str]:
        """The words that run a command there."""
        kinds = ["net", "uts"] if self.named else ["net"]
        return ["nsenter", *(f"--{kind}=/proc/{self.holder}/ns/{kind}" for kind in kinds)]

    def shell(self, script: str) -> str:
        command = [*self.enter, "sh", "-ec", script]
        return subprocess.run(
            command, env=TOOLS, check=True, stdout=subprocess.PIPE
        ).stdout.decode()

    def bytes_sent(self, interface: str = "eth0") -> int:
        with open(f"/proc/{self.holder}/net/dev") as table:
            return next(int(line.split()[9]) for line in table if f" {interface}:" in line)


@cache
def can_make_hosts() -> bool:
    probe = "unshare --net ip link add one type veth peer name other"
    done = subprocess.run(["sh", "-c", probe], env=TOOLS, capture_output=True, check=False)
    return os.geteuid() == 0 and done.returncode == 0


def make_namespace(stack: ExitStack) -> int:
    command = ["unshare", "--net", "--uts", "sh", "-c", "echo; exec cat"]
    holder = subprocess.Popen(command, env=TOOLS, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    stack.enter_context(holder)
    if not (holder.stdout and holder.stdout.readline()):
        raise OSError("network namespaces need root")
    return holder.pid


@contextmanager
def make_hosts(count: int, mtu: int = 1500) -> Iterator[list[Host]]:
    with ExitStack() as stack:
        bridge = Host(make_namespace(stack))
        bridge.shell("ip link add br0 up type bridge")
        hosts = [Host(make_namespace(stack), f"10.77.0.{i + 1}") for i in range(count)]
        for i, host in enumerate(hosts):
            peer = f"eth0 mtu {mtu} netns {host.holder}"
            bridge.shell(f"ip link add p{i} up mtu {mtu} master br0 type veth peer {peer}")
            host.shell(f"ip address add {host.address}/24 dev eth0")
            host.shell("ip link set lo up; ip link set eth0 up")
        while "state disabled" in bridge.shell("ip -details link show master br0"):
            time.sleep(0.01)
        yield hosts
