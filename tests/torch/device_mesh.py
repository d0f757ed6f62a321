"""One rank of a 2 x 2 DeviceMesh: sums along both axes, and a matrix product of DTensors."""

from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

dist.init_process_group("allmesh", timeout=timedelta(seconds=120))
mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
rank = dist.get_rank()

# Calls of one size on both axes at once, so that data which strays between groups would fit.
for length in (1, 100_000):
    sums = {axis: torch.full((length,), 10.0**rank) for axis in ("dp", "tp")}
    works = [
        dist.all_reduce(sums[axis], group=mesh.get_group(axis), async_op=True) for axis in sums
    ]
    for work in works:
        work.wait()
    assert (sums["dp"] == 10 ** (rank % 2) * 101).all()
    assert (sums["tp"] == 100 ** (rank // 2) * 11).all()

torch.manual_seed(0)
inputs, weights = torch.randint(9, (6, 8)).float(), torch.randint(9, (8, 4)).float()
product = distribute_tensor(inputs, mesh, [Shard(0), Shard(1)]) @ distribute_tensor(
    weights, mesh, [Replicate(), Shard(0)]
)
assert torch.equal(product.full_tensor(), inputs @ weights)
dist.destroy_process_group()
print("right")
