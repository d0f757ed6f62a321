"""Importing this registers the backend "allmesh" with torch.distributed.

With ALLMESH_REPLACE_GLOO=1 it also puts allmesh in Gloo's place.
"""

import functools

import torch
import torch.distributed as dist

if not dist.is_available():
    raise RuntimeError("allmesh needs torch.distributed, which this build of PyTorch lacks")

from allmesh.torch._gloo import replace_gloo
from allmesh.torch._load import adapter_path, make_backend, spare_flight_recorder, switch

__all__ = ["adapter_path", "register"]


def register() -> None:
    """What PyTorch's entry point for backends calls."""
    # PyTorch takes a group's devices for present. Counting them leaves CUDA fit for a fork.
    devices = ["cpu", "cuda"] if torch.cuda.device_count() else ["cpu"]
    create = functools.partial(make_backend, "allmesh")
    dist.Backend.register_backend("allmesh", create, devices=devices)
    spare_flight_recorder("allmesh")


register()
if switch("ALLMESH_REPLACE_GLOO", False):
    replace_gloo()
