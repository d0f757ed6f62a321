"""The parts of c10d's interface beyond single calls."""

from datetime import timedelta

import pytest
import torch
import torch.distributed as dist


def test_several_tensors_of_one_rank(rank, size):
    world = dist.group.WORLD
    tensors = [torch.full((2, 3), 1.0 + rank).t(), torch.full((3, 2), 10.0)]
    world.allreduce(tensors).wait()
    assert all(each.eq(10 * size + size * (size + 1) / 2).all() for each in tensors)

    options = dist.BroadcastOptions()
    options.rootRank, options.rootTensor = 1, 1
    tensors = [torch.tensor([10 * rank + index]) for index in range(3)]
    world.broadcast(tensors, options).wait()
    assert torch.cat(tensors).tolist() == [11] * 3

    outputs = [[torch.zeros(1, dtype=int) for _ in range(2 * size)] for _ in range(2)]
    world.allgather(outputs, [torch.tensor([2 * rank + index]) for index in range(2)]).wait()
    assert [torch.cat(each).tolist() for each in outputs] == [list(range(2 * size))] * 2


def test_calls_on_a_device_are_coalesced(rank, size):
    sent, received = torch.tensor([rank]), torch.tensor([-1])
    with dist._coalescing_manager(device=torch.device("cpu"), async_ops=True) as manager:
        dist.irecv(received, (rank - 1) % size)
        dist.isend(sent, (rank + 1) % size)
    manager.wait()
    assert received == (rank - 1) % size


def test_a_work_tells_its_number_and_its_outcome(rank, group):
    first, second = (dist.barrier(group, async_op=True) for _ in range(2))
    assert second._get_sequence_number() == first._get_sequence_number() + 1
    assert second.get_future_result().wait() == 0
    mismatch = dist.all_reduce(torch.ones(1 + rank), group=group, async_op=True)
    assert mismatch.get_future_result().wait() == 2


def test_the_backend_has_gloos_way_to_set_a_timeout(rank, group):
    group._get_backend(torch.device("cpu"))._set_default_timeout(timedelta(seconds=0.2))
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match=r"waited 0\.2 s"):
            dist.barrier(group)


def test_the_setting_is_the_timeout_of_a_group_that_has_none(rank, monkeypatch):
    monkeypatch.setenv("ALLMESH_TIMEOUT", "300 ms")
    collective, message = dist.new_group(), dist.new_group()
    own = dist.new_group(timeout=timedelta(seconds=60))
    if rank == 0:
        for call in (
            lambda: dist.barrier(collective),
            lambda: dist.recv(torch.ones(1), 1, message),
        ):
            with pytest.raises(dist.DistBackendError, match=r"waited 0\.3 s"):
                call()
    dist.barrier(own)
    for group in (collective, message, own):
        dist.destroy_process_group(group)


@pytest.mark.parametrize(("setting", "result"), [("", "1.0"), (" On ", "nan")])
def test_a_nan_is_passed_on_if_asked(rank, monkeypatch, setting, result):
    monkeypatch.setenv("ALLMESH_PASS_NAN", setting)
    group = dist.new_group()
    for op in (dist.ReduceOp.MIN, dist.ReduceOp.MAX):
        value = torch.tensor(torch.nan if rank == 1 else 1.0)
        dist.all_reduce(value, op, group)
        assert str(value.item()) == result
    dist.destroy_process_group(group)


def test_an_error_in_a_subgroup_speaks_of_the_whole_job(rank):
    group = dist.new_group([1, 2], group_desc="dp")
    if rank:
        with pytest.raises(
            dist.DistBackendError, match=r'rank 2 \(rank 1 of group "dp"\) passed 2'
        ):
            dist.all_reduce(torch.ones(rank), group=group)
        dist.destroy_process_group(group)


def test_so_does_an_error_of_the_adapter(rank):
    group = dist.new_group([1, 2], group_desc="dp")
    if rank == 1:
        words = r'waited 0.01 s for rank 2 \(rank 1 of group "dp"\)'
        with pytest.raises(dist.DistBackendError, match=words):
            dist.irecv(torch.ones(1), 2, group).wait(timedelta(seconds=0.01))
    dist.barrier()
    if rank:
        dist.destroy_process_group(group)


def test_it_claims_only_devices_that_exist():
    kinds = {device.type for device in dist.group.WORLD._device_types}
    assert kinds == ({"cpu", "cuda"} if torch.cuda.is_available() else {"cpu"})
