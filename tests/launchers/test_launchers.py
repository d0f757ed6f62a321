"""One C program under the real torchrun, Open MPI and MPICH, and under `allmesh run --nodes`."""

import shlex
import socket
from array import array
from pathlib import Path

import pytest
from launching import (
    ALLMESH,
    BUILD,
    GREETER,
    ON_ONE_HOST,
    ON_TWO_HOSTS,
    PATIENCE,
    errors_of,
    lines_of,
    start,
    tool,
)

ROOT = Path(__file__).resolve().parents[2]
OPEN_MPI = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
ACROSS_HOSTS = {"ALLMESH_SECRET": "open sesame", "ALLMESH_ADDR": "10.77.0.1:7000"}


@pytest.fixture(params=["openmpi", "mpich"])
def mpi(request):
    return request.param


def mpirun(mpi):
    local = OPEN_MPI if mpi == "openmpi" else ["-localhost", "127.0.0.1"]
    return [tool(f"mpirun.{mpi}"), *local]


def mpirun_on(hosts, mpi, folder):
    """With a test double for ssh, which enters the namespace that has the given address."""
    cases = "".join(
        f"{host.address}) shift; exec unshare --uts {shlex.join(host.enter)} "
        f'sh -c "hostname node{i}; $*";;\n'
        for i, host in enumerate(hosts)
    )
    ssh = folder / "fake-ssh"
    ssh.write_text(f'#!/bin/sh\nwhile [ $# -gt 0 ]; do case "$1" in\n{cases}esac; shift; done\n')
    ssh.chmod(0o755)
    slots = ",".join(f"{host.address}:2" for host in hosts)
    options = {
        "openmpi": [*OPEN_MPI, "--mca", "plm_rsh_agent", ssh, "--host", slots],
        "mpich": ["-launcher-exec", ssh, "-localhost", hosts[0].address, "-hosts", slots],
    }
    return [*hosts[0].enter, tool(f"mpirun.{mpi}"), *options[mpi], "-n", 4]


def build_example(mpi, folder):
    library = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lallmesh"]
    source, program = ROOT / "examples/mpi_join.c", folder / "mpi_join"
    flags = ["-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include"]
    lines_of(start(tool(f"mpicc.{mpi}"), *flags, source, *library, "-o", program))
    return program


def test_mpirun_needs_no_settings_and_two_jobs_never_meet(mpi):
    jobs = [start(*mpirun(mpi), "-n", 3, GREETER) for _ in range(2)]
    assert [lines_of(job) for job in jobs] == [ON_ONE_HOST] * 2


def test_mpirun_with_a_wrapper_script(mpi):
    wrapper = ["sh", "-c", f"{GREETER}; exit $?"]
    assert lines_of(start(*mpirun(mpi), "-n", 3, *wrapper, ALLMESH_TIMEOUT="10")) == ON_ONE_HOST


def test_mpirun_on_two_hosts(hosts, mpi, tmp_path):
    settings = [f"{name}={value}" for name, value in ACROSS_HOSTS.items()]
    job = start(*mpirun_on(hosts, mpi, tmp_path), "env", *settings, GREETER)
    assert lines_of(job) == ON_TWO_HOSTS


def test_mpirun_on_two_hosts_says_what_to_set(hosts, mpi, tmp_path):
    job = start(*mpirun_on(hosts, mpi, tmp_path), GREETER)
    assert "set ALLMESH_ADDR" in job.communicate(timeout=PATIENCE)[1]
    assert job.returncode != 0


def test_mpirun_on_two_hosts_with_a_loopback_address(hosts, tmp_path):
    settings = ["ALLMESH_SECRET=open sesame", "ALLMESH_ADDR=localhost:7000"]
    job = start(*mpirun_on(hosts, "openmpi", tmp_path), "env", *settings, GREETER)
    assert "localhost is a loopback address here" in errors_of(job)


def test_mpirun_inside_allmesh_run_makes_jobs_of_its_own(mpi):
    job = start(ALLMESH, "run", "-n", 2, "--bind", "none", *mpirun(mpi), "-n", 3, GREETER)
    assert lines_of(job) == sorted(ON_ONE_HOST * 2)


def test_mpirun_overrules_inherited_variables(mpi):
    job = start(*mpirun(mpi), "-n", 3, GREETER, RANK="0", WORLD_SIZE="1")
    assert lines_of(job) == ON_ONE_HOST


def test_allmesh_run_inside_mpirun_makes_jobs_of_its_own(mpi):
    job = start(*mpirun(mpi), "-n", 2, ALLMESH, "run", "-n", 1, GREETER)
    assert [line.split(":")[0] for line in lines_of(job)] == ["rank 0 of 1"] * 2


def test_mpiexec_with_a_pmi_port_is_refused(hosts):
    job = start(*hosts[0].enter, *mpirun("mpich"), "-pmi-port", "-n", 2, GREETER)
    assert "run mpiexec without -pmi-port" in errors_of(job)


def test_joining_through_mpi(mpi, tmp_path):
    job = start(*mpirun(mpi), "-n", 3, build_example(mpi, tmp_path))
    assert lines_of(job) == [f"rank {r} of 3: the ranks add up to 3" for r in range(3)]


def test_joining_through_mpi_on_two_hosts_needs_no_settings(hosts, mpi, tmp_path):
    job = start(*mpirun_on(hosts, mpi, tmp_path), build_example(mpi, tmp_path), UCX_TLS="tcp")
    assert lines_of(job) == [f"rank {r} of 4: the ranks add up to 6" for r in range(4)]


def test_the_solver_and_its_mpi_twin_find_one_solution(mpi, tmp_path):
    twin = tmp_path / "twin"
    build = [tool(f"mpicc.{mpi}"), "-O2", "-ffp-contract=off", ROOT / "bench/cg_mpi.c", "-o", twin]
    lines_of(start(*build))
    lines_of(start(*mpirun(mpi), "-n", 2, twin, 15, 1, tmp_path / "theirs"))
    lines_of(start(*mpirun(mpi), "-n", 2, BUILD / "bin/cg", 15, 1, tmp_path / "ours"))
    ours, theirs = (array("d", (tmp_path / name).read_bytes()) for name in ("ours", "theirs"))
    # Ours has exact dot products, so the last bits differ.
    assert len(ours) == 15 * 15
    assert ours.tolist() == pytest.approx(theirs.tolist(), rel=1e-10)


def test_torchrun_needs_no_settings():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        store = ["--master-addr", "127.0.0.1", "--master-port", probe.getsockname()[1]]
    job = start(tool("torchrun"), *store, "--nproc-per-node", 3, "--no-python", GREETER)
    assert lines_of(job) == ON_ONE_HOST


def test_torchrun_on_two_hosts_needs_only_the_secret(hosts):
    command = [tool("torchrun"), "--nnodes", 2, "--nproc-per-node", 2, "--no-python"]
    command += ["--master-addr", hosts[0].address, "--master-port", 29500]
    jobs = [
        start(*host.enter, *command, "--node-rank", i, GREETER, ALLMESH_SECRET="open sesame")
        for i, host in enumerate(hosts)
    ]
    assert lines_of(*jobs) == ON_TWO_HOSTS


def test_torchrun_inside_allmesh_run(hosts):
    inner = [tool("torchrun"), "--master-addr", "127.0.0.1", "--nproc-per-node", 3, "--no-python"]
    job = start(*hosts[0].enter, ALLMESH, "run", "-n", 1, *inner, GREETER)
    assert lines_of(job) == ON_ONE_HOST


def test_torchrun_whose_first_node_is_told_localhost(hosts):
    command = [tool("torchrun"), "--nnodes", 2, "--nproc-per-node", 2, "--no-python"]
    nodes = [
        ["--node-rank", i, "--master-addr", a] for i, a in enumerate(["localhost", "10.77.0.1"])
    ]
    jobs = [
        start(*host.enter, *command, *node, GREETER, ALLMESH_SECRET="open sesame")
        for host, node in zip(hosts, nodes, strict=True)
    ]
    assert lines_of(*jobs) == ON_TWO_HOSTS


def test_pasting_the_line_that_the_first_node_prints(hosts):
    options = ["--nodes", 2, "--addr", hosts[0].address, "-n", 2]
    first = start(*hosts[0].enter, ALLMESH, "run", *options, GREETER)
    first.stderr.readline()
    second = start(*hosts[1].enter, "sh", "-c", first.stderr.readline())
    assert lines_of(first, second) == ON_TWO_HOSTS
