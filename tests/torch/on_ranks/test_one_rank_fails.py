"""An exception on one rank never leaves another to match that rank's next call."""

import contextlib
import itertools

import pytest
import torch
import torch.distributed as dist
from torch.utils._python_dispatch import TorchDispatchMode


class FailingOperator(TorchDispatchMode):
    """Injects a failure into PyTorch's operator number `index`, counted from 0."""

    def __init__(self, index):
        super().__init__()
        self.left = index

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.left -= 1
        if self.left == -1:
            raise RuntimeError("injected")
        return operator(*arguments, **(options or {}))


def gather_coalesced(group, outputs):
    with dist._coalescing_manager(group):
        for output in outputs:
            dist.all_gather_into_tensor(output, torch.ones(1), group)


def scatter_coalesced(group, inputs):
    with dist._coalescing_manager(group):
        for whole in inputs:
            dist.reduce_scatter_tensor(torch.ones(1), whole, group=group)


@pytest.mark.parametrize("call", [gather_coalesced, scatter_coalesced])
def test_a_bad_later_tensor(rank, size, group, call):
    with pytest.raises(dist.DistBackendError, match=f"not {size} times 1"):
        call(group, [torch.ones(size), torch.ones(size + 1)])
    call(group, [torch.ones(size)])  # all ranks made that mistake
    with pytest.raises(dist.DistBackendError, match=f"not {size} times 1"):
        call(group, [torch.ones(size), torch.ones(size + (rank == 1))])
    with pytest.raises(dist.DistBackendError):
        call(group, [torch.ones(size)])


@pytest.mark.parametrize("call", [gather_coalesced, scatter_coalesced])
def test_a_missing_tensor(rank, size, group, call):
    with pytest.raises(dist.DistBackendError, match="rank 1"):
        call(group, [torch.ones(size) for _ in range(2 + (rank != 1))])


def test_an_output_that_cannot_be_written(rank, group):
    tensor = torch.ones(1).expand(2) if rank == 1 else torch.ones(2)
    with pytest.raises(dist.DistBackendError, match="single memory location"):
        dist.broadcast(tensor, 0, group)


@pytest.mark.parametrize("culprit", [0, 1], ids=["send", "recv"])
def test_a_bad_message_is_not_replaced_by_the_next(rank, group, culprit):
    def transfer(tensors):
        (group.recv if rank else group.send)([torch.ones(1_000_000)] * tensors, 1 - rank, 0).wait()

    if rank == culprit:
        with pytest.raises(RuntimeError, match="one tensor"):
            transfer(2)
    if rank < 2:
        with pytest.raises(RuntimeError, match=f"rank {culprit} aborted: a rank passes one tensor"):
            transfer(1)


def blocking(options):
    options.asyncOp = False  # so that it runs on this thread, which has the dispatch mode
    return options


def strided(dtype=torch.float32):
    return torch.ones(2, 3, dtype=dtype).T


# Each gives a call of the backend's own, which goes around the dispatcher, and its outputs.
def coalesced(backend):
    parts = [strided(), strided(torch.int32)]
    options = blocking(dist.AllreduceCoalescedOptions())
    return lambda: backend.allreduce_coalesced(parts, options), parts


def sparse(backend):
    parts = [strided().to_sparse()]
    return lambda: backend.allreduce(parts, blocking(dist.AllreduceOptions())), parts


@pytest.mark.parametrize("prepare", [coalesced, sparse])
def test_pytorch_raises_at_any_point_in_the_adapter(rank, size, prepare):
    for index in itertools.count():
        group = dist.new_group()
        call, outputs = prepare(group._get_backend(torch.device("cpu")))
        mode, right = FailingOperator(index), True
        with contextlib.suppress(RuntimeError):
            with mode if rank == 1 else contextlib.nullcontext():
                call()
            right = all((output.to_dense() == size).all() for output in outputs)
        went_on = torch.zeros(1)
        with contextlib.suppress(dist.DistBackendError):
            dist.all_reduce(torch.zeros(3, 2, dtype=torch.int32), group=group)
            went_on += 1
        injected = torch.tensor([mode.left < 0])
        dist.broadcast(injected, 1)
        dist.destroy_process_group(group)
        assert right
        assert went_on != injected
        if not injected:
            break
    assert index > 5
