"""Messages, futures, groups and failures."""

import gc
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

SOON = timedelta(seconds=0.3)


def unattended(future):
    """Waits without asking the backend anything."""
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    assert done.wait(120)
    return future.value()


@pytest.mark.parametrize("length", [1, 300_000])
def test_tags_do_not_block_each_other(rank, size, length):
    after, before = (rank + 1) % size, (rank - 1) % size
    for tag in (1, 2):
        dist.isend(torch.full((length, 2), 10.0 * rank + tag), after, tag=tag)  # and forgotten
    gc.collect()
    for tag in (2, 1):
        out = torch.zeros(2, length).T
        dist.recv(out, before, tag=tag)
        assert (out == 10 * before + tag).all()
    operations = [
        dist.P2POp(dist.isend, out * 0 + rank, before),
        dist.P2POp(dist.irecv, out, after),
    ]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    assert (out == after).all()


def test_a_receive_holds_its_memory(rank, size):
    tensor = torch.zeros(10_000_000)
    work = dist.irecv(tensor, (rank - 1) % size)
    tensor.data = torch.zeros(1)
    dist.barrier()
    dist.send(torch.ones(10_000_000), (rank + 1) % size)
    assert work.wait()


def test_any_source(rank, size):
    if rank:
        dist.send(torch.tensor([rank]), 0)
    else:
        out = torch.tensor([0])
        pairs = [(dist.recv(out), out.item()) for _ in range(1, size)]
        assert sorted(pairs) == [(each, each) for each in range(1, size)]


def test_futures_complete_unattended(rank, size):
    futures = [
        dist.all_reduce(torch.tensor([step]), async_op=True).get_future() for step in range(50)
    ]
    receive = dist.irecv(torch.tensor([-1]), (rank - 1) % size).get_future()
    dist.barrier()
    dist.send(torch.tensor([rank]), (rank + 1) % size)
    assert [unattended(each)[0].item() for each in futures] == [size * step for step in range(50)]
    assert unattended(receive)[0] == (rank - 1) % size


def test_futures_of_messages_share_a_few_threads(rank, size, group):
    before = len(os.listdir("/proc/self/task"))
    futures = [
        dist.irecv(torch.zeros(1), (rank - 1) % size, group, tag).get_future() for tag in range(200)
    ]
    started = len(os.listdir("/proc/self/task")) - before
    dist.barrier()
    for tag in range(200):
        dist.send(torch.tensor([1.0 * tag]), (rank + 1) % size, group, tag)
    assert [unattended(each)[0].item() for each in futures] == list(range(200))
    assert started <= 2


def test_a_receive_is_written_back_unattended(rank, size):
    out = torch.zeros(2, 3).T
    dist.irecv(out, (rank - 1) % size)
    dist.send(torch.ones(6), (rank + 1) % size)
    deadline = time.monotonic() + 30
    while not out.all():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_unwaited_collectives_keep_their_order(rank, size):
    """Some work on copies, and some make several calls. None waits for rank 0 as it is issued."""
    dense, sparse, out = torch.ones(size, size), torch.ones(3).to_sparse(), torch.zeros(size, size)
    if rank == 0:
        for source in range(1, size):
            dist.recv(torch.zeros(1), source)
    for tensor in (dense, dense, dense.T, dense, sparse, sparse, dense.T, dense.T):
        dist.all_reduce(tensor, async_op=True)
    dist.all_to_all_single(out, dense, async_op=True)
    dist.all_reduce(out, async_op=True)
    dist.all_reduce(out.T, async_op=True)
    if rank:
        dist.send(torch.zeros(1), 0)
    dist.barrier()
    assert (out == size**8).all()
    assert (sparse.to_dense() == size**2).all()


def test_threads_may_wait_for_one_work(rank, size):
    works = [dist.irecv(torch.zeros(1), (rank - 1) % size)]
    if rank:
        works.append(dist.barrier(async_op=True))
    with ThreadPoolExecutor(6) as threads:
        waits = [threads.submit(work.wait) for work in works * 3]
        time.sleep(0.2)
        if rank == 0:
            dist.barrier()
        dist.send(torch.ones(1), (rank + 1) % size)
        assert all(wait.result() for wait in waits)


def test_a_callback_may_destroy_its_group(rank):
    made = dist.new_group()
    if rank:
        dist.barrier()
    future = dist.barrier(made, async_op=True).get_future()
    destroyed = future.then(lambda _: dist.destroy_process_group(made))
    if rank == 0:
        dist.barrier()
    unattended(destroyed)


def test_callbacks_may_wait_for_later_collectives(size):
    def again(depth, tensor):
        future = dist.all_reduce(tensor, async_op=True).get_future()
        return (
            future.then(lambda done: again(depth - 1, done.value()[0]).wait()) if depth else future
        )

    assert unattended(again(4, torch.ones(1)))[0] == size**5


def test_a_receive_outlives_the_timeout_while_nobody_waits(rank, size, group):
    group.set_timeout(SOON)
    work = dist.irecv(torch.zeros(1), (rank - 1) % size, group=group)
    time.sleep(1)
    with pytest.raises(RuntimeError, match="timed out"):
        work.wait(SOON)
    assert not work.is_completed()
    group.set_timeout(timedelta(seconds=120))
    dist.barrier()
    dist.send(torch.ones(1), (rank + 1) % size, group=group)
    dist.barrier()
    assert work.wait()


def test_subgroups(rank, size):
    for made in (dist.new_group([0, size - 1]), dist.split_group(split_ranks=[[0, size - 1]])):
        if rank in (0, size - 1):
            tensor = torch.tensor([rank + 1])
            dist.all_reduce(tensor, group=made)
            assert tensor == size + 1
            dist.destroy_process_group(made)


def test_the_profiler_sees_the_calls():
    with torch.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(2, 3))
    ours = [event for event in profile.events() if event.name == "allmesh:all_reduce"]
    assert [event.input_shapes for event in ours] == [[[2, 3]]]


def test_a_mismatch_fails_everywhere(rank, group):
    work = dist.all_reduce(torch.zeros(4 + (rank == 1)), group=group, async_op=True)
    for wait in (lambda: unattended(work.get_future()), work.wait):
        with pytest.raises(RuntimeError, match="rank 1 passed 5 x f32"):
            wait()


def test_a_bad_argument_on_one_rank_fails_everywhere(rank, size, group):
    with pytest.raises(dist.DistBackendError, match=f"a list has 1 tensors for {size} ranks"):
        dist.all_gather([torch.zeros(1)] * (size if rank else 1), torch.zeros(1), group=group)


def test_what_all_ranks_get_wrong_leaves_the_group_usable(rank, size):
    one = torch.ones(1)
    mistakes = {
        "and": lambda: dist.all_reduce(one, dist.ReduceOp.BAND),
        "one tensor, or one list": lambda: dist.group.WORLD.reduce([one, one]).wait(),
        f"not {size} times 1": lambda: dist.all_gather_into_tensor(torch.ones(size + 1), one),
        "does not cut": lambda: dist.all_to_all_single(torch.ones(size + 1), torch.ones(size + 1)),
        "rank 0 sends 1 elements to rank 1, which expects 2": lambda: dist.all_to_all_single(
            torch.ones(size * (1 + (rank == 1))), torch.ones(size)
        ),
        r"rank 1 passed \[2\]": lambda: dist.all_reduce(torch.ones(1 + rank).to_sparse()),
    }
    for words, mistake in mistakes.items():
        with pytest.raises(RuntimeError, match=words):
            mistake()
    dist.all_reduce(one)
    assert one == size


@pytest.mark.parametrize("wait", ["barrier", "recv", "future"])
def test_a_timeout_names_the_absent_rank(rank, group, wait):
    group.set_timeout(SOON)
    waits = {
        "barrier": lambda: dist.monitored_barrier(group, SOON),
        "recv": lambda: dist.recv(torch.ones(1), 1, group),
        "future": lambda: unattended(dist.irecv(torch.ones(1), 1, group).get_future()),
    }
    if rank != 1:
        with pytest.raises(RuntimeError, match=r"waited 0\.3 s for rank 1"):
            waits[wait]()


def test_abort_releases_the_others(rank, group):
    if rank == 1:
        group.abort()
    with pytest.raises(RuntimeError, match="rank 1 aborted"):
        dist.recv(torch.ones(1), group=group)


def test_destroying_finishes_collectives_and_drops_receives(size):
    made, tensor = dist.new_group(), torch.ones(1_000_000)
    receive = dist.irecv(torch.ones(1), group=made).get_future()
    arrived = dist.irecv(torch.ones(1), group=made, tag=1)
    dist.send(torch.ones(1), (dist.get_rank() + 1) % size, group=made, tag=1)
    dist.all_reduce(tensor, group=made, async_op=True)
    dist.destroy_process_group(made)
    assert (tensor == size).all()
    assert arrived.wait()
    with pytest.raises(RuntimeError, match="destroyed"):
        unattended(receive)
