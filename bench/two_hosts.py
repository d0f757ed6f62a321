"""Running the compared programs on two network namespaces, joined by a link of limited rate."""

import json
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hosts import Host, make_hosts, make_namespace
from programs import SOURCE, BenchError, Programs, output_of, times_in
from scenarios import Library, Link, Scenario

MTU = 9000


def make_delayed_hosts(stack: ExitStack, delay_ms: int) -> list[Host]:
    hosts = [Host(make_namespace(stack), f"10.77.0.{i + 1}") for i in range(2)]
    middle = Host(make_namespace(stack))
    command = [*middle.enter, sys.executable, str(SOURCE / "delay_line.py"), str(delay_ms)]
    line = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    stack.enter_context(line)
    if not (line.stdout and line.stdout.readline()):
        raise BenchError("a link with a delay needs /dev/net/tun")
    for i, host in enumerate(hosts):
        middle.shell(f"ip link set end{i} netns {host.holder} name eth0")
        host.shell(f"ip address add {host.address}/24 dev eth0")
        host.shell(f"ip link set lo up; ip link set eth0 mtu {MTU} txqueuelen 10000 up")
    return hosts


def make_linked_hosts(stack: ExitStack, link: Link) -> list[Host]:
    if link.delay_ms:
        hosts = make_delayed_hosts(stack, link.delay_ms)
    else:
        hosts = stack.enter_context(make_hosts(2, MTU))
    hosts = [replace(host, named=True) for host in hosts]
    limit = f"tbf rate {link.megabits}mbit burst {link.burst} latency 20ms"
    for i, host in enumerate(hosts):
        # Open MPI names its files after the host, and runs may share /tmp.
        host.shell(f"hostname host{i}-{os.getpid()}; tc qdisc add dev eth0 root {limit}")
    return hosts


def write_remote_shell(path: Path, host: Host) -> None:
    """In place of ssh, for Open MPI to start its daemon with. The first argument names the host."""
    path.write_text(f'#!/bin/sh\nshift\nexec {shlex.join(host.enter)} sh -c "$*"\n')
    path.chmod(0o700)


@dataclass(frozen=True)
class TwoHosts:
    """The first half of the ranks is on the first host."""

    programs: Programs
    hosts: Sequence[Host]
    remote_shell: Path

    def placed(self, ranks: int) -> list[tuple[Host, list[str]]]:
        """By rank: its host, and the words that bind it."""
        return [
            (self.hosts[2 * rank // ranks], ["taskset", "--cpu-list", cpus])
            for rank, cpus in enumerate(self.programs.cpus_by_rank(ranks))
        ]

    def run_allmesh(self, ranks: int, arguments: Sequence[str]) -> str:
        job = {
            "ALLMESH_SIZE": str(ranks),
            "ALLMESH_ADDR": f"{self.hosts[0].address}:7000",
            "ALLMESH_SECRET": secrets.token_hex(),
            "ALLMESH_LINK": "auto",
            "ALLMESH_TIMEOUT": "60",
        }
        program = [str(self.programs.allmesh), "bench", *arguments]
        with ThreadPoolExecutor(ranks) as pool:
            running = [
                pool.submit(output_of, host.enter + bind + program, job | {"ALLMESH_RANK": str(i)})
                for i, (host, bind) in enumerate(self.placed(ranks))
            ]
            return "".join(each.result() for each in running)

    def run_open_mpi(self, ranks: int, arguments: Sequence[str]) -> str:
        settings = {"pml": "ob1", "btl": "self,sm,tcp", "btl_tcp_if_include": "eth0"}
        command = [*self.hosts[0].enter, str(self.programs.peers / "openmpi/bin/mpiexec")]
        command += self.programs.open_mpi_options(ranks, settings)
        command += ["--prtemca", "plm_ssh_agent", str(self.remote_shell)]
        program = [str(self.programs.build / "bench_openmpi"), *arguments]
        for host, bind in self.placed(ranks):
            command += ["-n", "1", "--host", f"{host.address}:{ranks // 2}", *bind, *program, ":"]
        return output_of(command[:-1])

    def run(self, library: Library, ranks: int, arguments: Sequence[str]) -> str:
        run = {Library.ALLMESH: self.run_allmesh, Library.OPEN_MPI: self.run_open_mpi}[library]
        return run(ranks, ["--json", *arguments])

    def measure(self, library: Library, ranks: int, arguments: Sequence[str]) -> dict[int, float]:
        return times_in(self.run(library, ranks, arguments))

    def bytes_sent(self, interface: str) -> int:
        return sum(host.bytes_sent(interface) for host in self.hosts)

    def confirm_paths(self, library: Library, scenario: Scenario) -> None:
        """The namespaces share their memory, so a library could go around the link. And TCP between
        ranks of one host, which the kernel counts on loopback, would be unfair to it."""
        link, loopback = self.bytes_sent("eth0"), self.bytes_sent("lo")
        output = self.run(library, scenario.ranks, [*scenario.arguments, "-s4M", "-t0"])
        link, loopback = self.bytes_sent("eth0") - link, self.bytes_sent("lo") - loopback
        (result,) = json.loads(output)["results"]
        least = 2 * scenario.crossing * result["bytes"] * result["batches"]
        counts = f"{library.value} sent {link:,} bytes over the link and {loopback:,} over loopback"
        if link < least:
            raise BenchError(f"{counts}, but at least {least:,.0f} must cross the link")
        if loopback > least / 4:  # a launcher's own messages take about 1 MB
            raise BenchError(f"{counts}, so it does not use shared memory within a host")
        print(counts, file=sys.stderr)


@contextmanager
def two_hosts(programs: Programs, link: Link) -> Iterator[TwoHosts]:
    with ExitStack() as stack:
        hosts = make_linked_hosts(stack, link)
        remote_shell = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "remote-shell"
        write_remote_shell(remote_shell, hosts[1])
        yield TwoHosts(programs, hosts, remote_shell)
