"""One rank of gloo.py: whole steps of a small transformer. Rank 0 prints the times as JSON."""

import functools
import json
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from gloo_rank import microseconds, repeatedly
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

WIDTH, HEAD, BLOCKS, BATCH, TOKENS = 256, 64, 4, 4, 64
Batch = Callable[[int], float]


class Block(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (
            torch.nn.Linear(WIDTH, WIDTH) for _ in range(4)
        )
        self.up, self.down = torch.nn.Linear(WIDTH, 4 * WIDTH), torch.nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Any) -> Any:
        normed = torch.nn.functional.layer_norm(x, [WIDTH])
        heads = [
            project(normed).unflatten(-1, (-1, HEAD)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        ]
        attended = torch.nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.down(self.up(torch.nn.functional.layer_norm(x, [WIDTH])).relu())


def transformer() -> Any:
    torch.manual_seed(0)
    return torch.nn.Sequential(*(Block() for _ in range(BLOCKS)))


def mesh_of(group: Any) -> Any:
    """DTensor's caches would take meshes without names for one."""
    return DeviceMesh.from_group(group, "cpu", mesh_dim_names=(dist.get_backend(group),))


def training(model: Any) -> Batch:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    inputs = torch.randn(BATCH, TOKENS, WIDTH)

    def step() -> None:
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()

    return functools.partial(repeatedly, step)


def with_ddp(group: Any) -> Batch:
    if dist.get_backend(group) == "fake":  # whose futures DDP cannot use
        return training(transformer())
    return training(torch.nn.parallel.DistributedDataParallel(transformer(), process_group=group))


def with_fsdp(group: Any) -> Batch:
    model, mesh = transformer(), mesh_of(group)
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return training(model)


def with_tensor_parallelism(group: Any) -> Batch:
    """Inference on one token."""
    model, mesh = transformer(), mesh_of(group)
    plan = {name: ColwiseParallel() for name in ("query", "key", "value", "up")}
    plan |= {name: RowwiseParallel() for name in ("out", "down")}
    for block in model:
        parallelize_module(block, mesh, plan)
    token = torch.randn(1, 1, WIDTH)
    return functools.partial(repeatedly, torch.no_grad()(lambda: model(token).sum().item()))


def main(first: str) -> None:
    dist.init_process_group("allmesh")
    backends = [*sorted(["gloo", "allmesh"], key=lambda name: name != first), "fake"]
    groups = {name: dist.new_group(backend=name) for name in backends}
    times: dict[str, list[float]] = {name: [] for name in backends}
    for parallelism in (with_ddp, with_fsdp, with_tensor_parallelism):
        for name, group in groups.items():
            times[name].append(microseconds(parallelism(group)))
    if dist.get_rank() == 0:
        print(json.dumps(times))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
