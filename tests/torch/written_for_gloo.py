"""A job of 3 ranks that knows only Gloo. Each rank prints what it has found, as JSON."""

import json
import os
from datetime import timedelta

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import _dump_fr_trace_json
from torch.distributed.distributed_c10d import PrefixStore, ProcessGroup, ProcessGroupGloo

CPU = torch.device("cpu")


def total(group, value):
    tensor = torch.tensor([value])
    group.allreduce([tensor]).wait()
    return tensor.item()


def built_by_hand(store, rank):
    """As inference engines make groups that PyTorch's global state does not know."""
    options = ProcessGroupGloo._Options()
    options._timeout, options._threads = timedelta(seconds=77), 2
    options._devices = [ProcessGroupGloo.create_device(interface="lo")]
    backend = ProcessGroupGloo(PrefixStore("own", store), rank, 3, options)
    group = ProcessGroup(store, rank, 3)
    group._set_default_backend(ProcessGroup.BackendType.GLOO)
    group._register_backend(CPU, ProcessGroup.BackendType.GLOO, backend)
    group._set_group_name("by hand")
    torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1), process_group=group)
    return [total(group, rank), backend.options._timeout.seconds]


def reconfigured(store, rank):
    """Rank 1 is left out of the second configuration, and the others change places."""
    backend = ProcessGroupGloo(PrefixStore("changing", store), rank, 3, enable_reconfigure=True)
    dist.all_gather_object(handles := [None] * 3, backend.get_reconfigure_handle())
    found = []
    for uuid, members in enumerate([set(handles), [handles[2], handles[0]]]):
        if handles[rank] in members:
            options = dist.distributed_c10d.ReconfigureOptions()
            options.uuid, options.handles = uuid, members
            backend.reconfigure(options).wait()
            found += [backend.rank(), backend.size(), total(backend, 10**rank)]
        dist.barrier()
    return found


def main():
    dist.init_process_group("gloo")
    rank, store = dist.get_rank(), dist.distributed_c10d._get_default_store()
    backend = dist.group.WORLD._get_backend(CPU)
    pair = dist.new_group([0, 2], backend="cpu:gloo")
    largest = torch.tensor(torch.nan if rank == 1 else 1.0)
    dist.all_reduce(largest, dist.ReduceOp.MAX)
    dist.monitored_barrier()
    found = {
        "names": [dist.get_backend(), backend.name(), dist.group.WORLD.name()],
        "is_gloo": isinstance(backend, dist.ProcessGroupGloo),
        "module": type(backend).__module__,
        "largest": str(largest.item()),
        "pair": None if rank == 1 else total(pair, rank),
        "split": total(dist.split_group(split_ranks=[[0], [1, 2]]), rank),
        "by_hand": built_by_hand(store, rank),
        "reconfigured": reconfigured(store, rank),
    }
    receive = dist.irecv(torch.ones(1), (rank - 1) % 3)
    dist.all_reduce(largest, async_op=True).get_future().wait()
    dist.barrier()
    entries = json.loads(_dump_fr_trace_json(backend="gloo"))["entries"]
    found["recorded"] = [[each["profiling_name"], each["retired"]] for each in entries[-3:-1]]
    dist.barrier()
    dist.send(torch.ones(1), (rank + 1) % 3)
    receive.wait()
    os.write(1, f"{json.dumps([rank, found])}\n".encode())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
