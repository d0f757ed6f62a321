"""Whole jobs, under the real torchrun where they can be."""

import importlib.util
import os
import re
import sys

import pytest
from hosts import can_make_hosts, make_hosts
from jobs import HERE, PATIENCE, TORCHRUN, output_of, start, torchrun

EXAMPLE = HERE.parents[1] / "examples/torch/generate.py"


def test_the_tests_on_ranks():
    options = ["-q", "-x", "-p", "no:cacheprovider", "--disable-warnings", "--tb=short"]
    out = output_of(torchrun(3, "-m", "pytest", *options, HERE / "on_ranks"))
    assert len(re.findall(r"\d+ passed", out)) == 3


def test_the_example_writes_what_one_process_does():
    if not importlib.util.find_spec("transformers"):
        pytest.skip("transformers is not installed")
    alone = output_of(start(sys.executable, EXAMPLE, "--tokens", 24))
    assert len(alone.split()) > 20
    assert output_of(torchrun(2, EXAMPLE, "--tokens", 24)) == alone


def test_ddp_on_two_hosts_names_a_killed_rank():
    if not can_make_hosts():
        pytest.skip("network namespaces need root and iproute2")
    with make_hosts(2) as hosts:
        command = [*TORCHRUN, "--nnodes", 2, "--master-addr", hosts[0].address]
        survivor, victim = (
            start(*host.enter, *command, "--node-rank", i, HERE / "train_until_killed.py")
            for i, host in enumerate(hosts)
        )
        assert victim.communicate(timeout=PATIENCE)[0] == "alike\n"
        out, errors = survivor.communicate(timeout=PATIENCE)
    assert re.match(r"alike\n.*rank 1 \(pid \d+ on \S+\) exited", out, re.S), out + errors


def test_a_device_mesh_on_four_hosts_with_encryption():
    if not can_make_hosts():
        pytest.skip("network namespaces need root and iproute2")
    with make_hosts(4) as hosts:
        job = {"MASTER_ADDR": hosts[0].address, "MASTER_PORT": 7000, "WORLD_SIZE": 4}
        job |= {"ALLMESH_ENCRYPT": 1, "ALLMESH_SECRET": "open sesame"}
        ranks = [
            start(*host.enter, sys.executable, HERE / "device_mesh.py", RANK=rank, **job)
            for rank, host in enumerate(hosts)
        ]
        assert [output_of(rank) for rank in ranks] == ["right\n"] * 4


@pytest.mark.parametrize("crashed", [0, 1])
def test_a_restart_ignores_what_a_crash_left_in_the_store(crashed):
    script = """
import multiprocessing, sys, time, torch, torch.distributed as dist, allmesh.torch
from datetime import timedelta
crashed, fork = int(sys.argv[1]), multiprocessing.get_context("fork")
store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)

def run(rank):
    own = dist.TCPStore("127.0.0.1", store.port)
    dist.init_process_group("allmesh", store=own, rank=rank, world_size=2, timeout=timedelta(0, 60))
    total = torch.ones(1)
    dist.all_reduce(total)
    assert total == 2

def start_joining(rank):
    keys, process = store.num_keys(), fork.Process(target=run, args=[rank])
    process.start()
    while store.num_keys() == keys and process.is_alive():
        time.sleep(0.01)
    return process

victim = start_joining(crashed)
victim.kill()
victim.join()
early = start_joining(1 - crashed)
time.sleep(0.5)  # in which it finds only stale keys
late = fork.Process(target=run, args=[crashed])
late.start()
for process in (early, late):
    process.join()
    print(process.exitcode)
"""
    assert output_of(start(sys.executable, "-c", script, crashed)).split() == ["0", "0"]


def test_groups_come_and_go_on_one_store():
    script = """
import os, sys, time, torch, torch.distributed as dist, allmesh.torch
from datetime import timedelta
store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
keys = store.num_keys()

def run(rank, port):
    own = dist.TCPStore("127.0.0.1", port)
    for turn in range(20):
        dist.init_process_group("ALLMESH", store=own, rank=rank, world_size=2)
        total = torch.ones(1)
        dist.all_reduce(total)
        assert total == 2
        dist.destroy_process_group()
    dist.init_process_group("allmesh", store=own, rank=rank, world_size=2)
    dist.irecv(total).get_future()
    dist.all_reduce(total, async_op=True).get_future().then(lambda done: os.write(1, b"ended "))

torch.multiprocessing.start_processes(run, [store.port], 2, start_method="fork")
print(store.num_keys() - keys)
try:
    dist.init_process_group("allmesh", store=store, rank=0, world_size=3, timeout=timedelta(0, 0.2))
except RuntimeError as error:
    print(error)
"""
    assert output_of(start(sys.executable, "-c", script)).splitlines() == [
        "ended ended 0",
        "allmesh: joining as rank 0 of 3: waited 0.2 s for rank 1, rank 2",
    ]


@pytest.mark.parametrize(
    ("ranks", "threads", "started"), [(1, 2, "0 1"), (1, 1, "0 0"), (2, 2, "0 0")]
)
def test_only_a_waiting_caller_with_free_cpus_uses_pytorchs_threads(ranks, threads, started):
    """Counts the threads that a large call starts, in the background and then in the foreground."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it needs two CPUs")
    script = """
import os, random, sys, time
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
import torch, torch.distributed as dist, allmesh.torch
ranks, threads = map(int, sys.argv[1:])
store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)

def threads_started(group, length, in_background):
    data, out = bytearray(random.randbytes(length)), bytearray(length)
    tensors = [torch.frombuffer(buffer, dtype=torch.uint8) for buffer in (out, data)]
    before = len(os.listdir("/proc/self/task"))
    work = dist.all_gather_into_tensor(*tensors, group=group, async_op=in_background)
    while work and not work.is_completed():
        time.sleep(0.001)
    assert out == data
    return len(os.listdir("/proc/self/task")) - before

def run(rank, port):
    torch.set_num_threads(threads)
    own = dist.TCPStore("127.0.0.1", port)
    dist.init_process_group("allmesh", store=own, rank=rank, world_size=ranks)
    alone = dist.new_group([0])
    if rank == 0:
        threads_started(alone, 8, True)
        print(*(threads_started(alone, 5_000_001, way) for way in (True, False)), flush=True)
    dist.barrier()

torch.multiprocessing.start_processes(run, [store.port], ranks, start_method="fork")
"""
    assert output_of(start(sys.executable, "-c", script, ranks, threads)).strip() == started
