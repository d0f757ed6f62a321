"""A 2 x 2 mesh in which rank 1 starts late, and one module of rank 2 is slow in each step.

The argument is "forward" or "backward". With "ended", rank 3 also dies while the others compute.
"""

import copy
import os
import sys
import time

import allmesh.torch
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh

STEPS = 10


class Block(nn.Module):
    def __init__(self, group):
        super().__init__()
        self.up, self.down, self.group = nn.Linear(8, 8), nn.Linear(8, 8), group

    def forward(self, x):
        x = self.down(self.up(x).relu_())
        dist.all_reduce(x.detach(), group=self.group)
        return x


def main(where):
    dist.init_process_group("allmesh")
    rank = dist.get_rank()
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    model = nn.Sequential(*(Block(mesh.get_group("tp")) for _ in range(3)))
    if rank == 2 and where == "forward":
        model[1].up.register_forward_pre_hook(lambda *_: time.sleep(0.05))
    elif rank == 2:
        model[1].up.weight.register_hook(lambda _: time.sleep(0.05))
    allmesh.torch.mark_layers(model)
    copy.deepcopy(model[0].up)(torch.ones(8))
    time.sleep(2 * (rank == 1))
    for _ in range(STEPS):
        model(torch.ones(1, 8)).sum().backward()
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad, group=mesh.get_group("dp"))
    dist.barrier()
    if where == "ended":
        time.sleep(1 if rank == 3 else 600)
        os._exit(1)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
