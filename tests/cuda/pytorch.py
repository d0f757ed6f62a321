"""One rank of gpu-check's step `pytorch`: blocking, async and captured calls on CUDA tensors."""

import os

import allmesh.torch  # noqa: F401
import torch
import torch.distributed as dist

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
dist.init_process_group("allmesh")
rank, size = dist.get_rank(), dist.get_world_size()

# The bits are the CPU's, on both sides of the largest one-shot.
for length in (1000, 5_000_000):
    on_cpu = torch.randn(length, generator=torch.Generator().manual_seed(rank)).bfloat16()
    blocking, in_background = on_cpu.cuda(), on_cpu.cuda()
    dist.all_reduce(on_cpu)
    dist.all_reduce(blocking)
    dist.all_reduce(in_background, async_op=True).wait()
    assert torch.equal(blocking.cpu(), on_cpu)
    assert torch.equal(in_background.cpu(), on_cpu)

# An async call holds up neither the host nor the stream, so the others can wait for rank 0.
store = dist.distributed_c10d._get_default_store()
ones = torch.ones(1000, device="cuda")
if rank:
    store.wait(["rank 0 went on"])
work = dist.all_reduce(ones, async_op=True)
if rank == 0:
    torch.cuda.current_stream().synchronize()
    store.set("rank 0 went on", "yes")
work.wait()
assert (ones == size).all()

torch.cuda._sleep(500_000_000)
dist.barrier()
assert torch.cuda.current_stream().query()

if torch.cuda.device_count() >= size:  # only NCCL's calls can be captured
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(ones)
        dist.all_reduce(ones, async_op=True).wait()
    graph.replay()
    graph.replay()
    assert (ones == size**5).all()
    del graph

dist.destroy_process_group()
