"""The greeter under a real Slurm, on two nodes."""

import shlex
import shutil
import tempfile
from pathlib import Path

import pytest
from hosts import TOOLS, can_make_hosts, make_hosts
from launching import ALLMESH, GREETER, ON_ONE_HOST, ON_TWO_HOSTS, errors_of, lines_of, start, tool
from slurm import PROGRAMS, make_cluster

SECRET = {"ALLMESH_SECRET": "open sesame"}
BOTH_NODES = ["srun", "--nodes=2", "--ntasks-per-node=2"]


@pytest.fixture(scope="module")
def login():
    """The words that run a command on the first node."""
    if not all(shutil.which(program, path=TOOLS["PATH"]) for program in PROGRAMS):
        pytest.skip("Slurm and MUNGE are not installed")
    if not can_make_hosts():
        pytest.skip("network namespaces need root and iproute2")
    # pytest's own folders have names too long for the daemons' sockets.
    with (
        tempfile.TemporaryDirectory() as folder,
        make_hosts(2) as hosts,
        make_cluster(hosts, Path(folder)) as cluster,
    ):
        yield cluster.on(0)


def test_one_node_needs_no_settings_and_two_steps_never_meet(login):
    command = ["srun", "--nodelist=node1", "--nodes=1", "--ntasks=3", GREETER]
    jobs = [start(*login, *command) for _ in range(2)]
    assert [lines_of(job) for job in jobs] == [ON_ONE_HOST] * 2


def test_two_nodes_need_only_the_secret(login):
    assert errors_of(start(*login, *BOTH_NODES, GREETER)).count("set ALLMESH_SECRET") == 4
    assert lines_of(start(*login, *BOTH_NODES, GREETER, **SECRET)) == ON_TWO_HOSTS


def test_ranks_dealt_to_the_nodes_in_turn(login):
    job = start(*login, *BOTH_NODES, "--distribution=cyclic", GREETER, **SECRET)
    assert lines_of(job)[2] == "rank 2 of 4: sum 6, memory to the first, tcp to the last"


def test_a_batch_script_runs_alone_and_its_steps_together(login, tmp_path):
    script = f"{shlex.quote(str(GREETER))} && srun {shlex.quote(str(GREETER))}; echo done"
    command = ["sbatch", "--wait", *BOTH_NODES[1:], f"--output={tmp_path}/out", "--wrap", script]
    lines_of(start(*login, *command, **SECRET))
    alone, *step, _ = (tmp_path / "out").read_text().splitlines()
    assert alone.startswith("rank 0 of 1:")
    assert sorted(step) == ON_TWO_HOSTS


def test_a_loopback_address_means_the_first_node(login):
    job = start(
        *login, *BOTH_NODES, GREETER, MASTER_ADDR="localhost", MASTER_PORT="29500", **SECRET
    )
    assert lines_of(job) == ON_TWO_HOSTS


def test_rank_0_on_the_second_node(login, tmp_path):
    (tmp_path / "nodes").write_text("node1\nnode1\nnode0\nnode0\n")
    command = [*login, "srun", "--ntasks=4", "--distribution=arbitrary", GREETER]
    settings = {"SLURM_HOSTFILE": f"{tmp_path}/nodes", **SECRET}
    errors = errors_of(start(*command, **settings))
    assert errors.count("rank 0 is not on the Slurm step's first node, node0") == 4
    assert lines_of(start(*command, ALLMESH_ADDR="node1:7000", **settings)) == ON_TWO_HOSTS


def test_inherited_variables_are_refused(login):
    job = start(*login, *BOTH_NODES, GREETER, RANK="0", WORLD_SIZE="1", **SECRET)
    assert errors_of(job).count("WORLD_SIZE=1, but SLURM_STEP_NUM_TASKS=4") == 4


def test_srun_inside_allmesh_run_is_refused(login):
    job = start(*login, ALLMESH, "run", "-n", 1, *BOTH_NODES, GREETER)
    assert errors_of(job).count("ALLMESH_SIZE=1, but SLURM_STEP_NUM_TASKS=4") == 4


def test_allmesh_run_on_each_node(login):
    script = 'exec "$0" run --nodes 2 --node-rank $SLURM_NODEID --addr node0:7000 -n 2 "$1"'
    job = start(*login, "srun", "--nodes=2", "sh", "-c", script, ALLMESH, GREETER, **SECRET)
    assert lines_of(job) == ON_TWO_HOSTS


def test_torchrun_on_each_node(login):
    script = 'exec "$0" --nnodes 2 --node-rank $SLURM_NODEID --master-addr node0 "$@"'
    inner = [tool("torchrun"), "--nproc-per-node", 2, "--no-python", GREETER]
    job = start(*login, "srun", "--nodes=2", "sh", "-c", script, *inner, **SECRET)
    assert lines_of(job) == ON_TWO_HOSTS
