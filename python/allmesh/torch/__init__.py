"""Importing this registers the backend "allmesh" with torch.distributed.

With ALLMESH_REPLACE_GLOO=1 it also puts allmesh in Gloo's place.
"""

from typing import Any

import torch
import torch.distributed as dist

if not dist.is_available():
    raise RuntimeError("allmesh needs torch.distributed, which this build of PyTorch lacks")

from allmesh.torch._gloo import replace_gloo
from allmesh.torch._layers import mark_layers
from allmesh.torch._load import adapter_path, make_group_backend, spare_flight_recorder, switch

__all__ = ["adapter_path", "mark_layers", "register"]


def _create(given: Any, _options: object) -> Any:
    return make_group_backend("allmesh", given)


def register() -> None:
    """What PyTorch's entry point for backends calls."""
    # PyTorch takes a group's devices for present. Counting them leaves CUDA fit for a fork.
    devices = ["cpu", "cuda"] if torch.cuda.device_count() else ["cpu"]
    dist.Backend.register_backend("allmesh", _create, extended_api=True, devices=devices)
    spare_flight_recorder("allmesh")


register()
if switch("ALLMESH_REPLACE_GLOO", False):
    replace_gloo()
