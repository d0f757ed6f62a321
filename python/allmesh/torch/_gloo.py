"""Puts allmesh in Gloo's place.

Code that builds its own groups calls ProcessGroupGloo, and so do the versions of PyTorch in which
Gloo is no plugin. So that name is replaced too, by a class that makes allmesh's backend.
"""

import functools
import os
import sys
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from allmesh import __version__
from allmesh.torch._build import OLDEST
from allmesh.torch._load import is_backend, make_backend, make_group_backend, spare_flight_recorder

_GLOO: Any = getattr(dist, "ProcessGroupGloo", None)
# Gloo's devices do not tell their interfaces. Each is kept, so that its id stays its own.
_interfaces: dict[int, tuple[object, str]] = {}


@functools.cache
def _announce() -> None:
    print(f"allmesh {__version__} stands in for Gloo (ALLMESH_REPLACE_GLOO)", file=sys.stderr)


def _announce_on_rank_0(rank_in_group: int) -> None:
    if (dist.get_rank() if dist.is_initialized() else rank_in_group) == 0:
        _announce()


def _interface_of(options: Any) -> str:
    """Gloo may use several. allmesh takes the first, unless its own setting names one."""
    if os.environ.get("ALLMESH_INTERFACE", "").strip():
        return ""
    for device in getattr(options, "_devices", ()):
        if interface := _interfaces.get(id(device), (None, ""))[1]:
            return interface
    return os.environ.get("GLOO_SOCKET_IFNAME", "").split(",")[0].strip()


def _create(
    store: dist.Store,
    rank: int,
    size: int,
    timeout: Any = timedelta(minutes=30),
    enable_reconfigure: bool = False,
    *,
    options: Any = None,
) -> Any:
    if not isinstance(timeout, timedelta | int | float):  # the other overload
        options = timeout
    if options is not None:
        timeout = options._timeout
        enable_reconfigure = getattr(options, "enable_reconfigure", enable_reconfigure)
    _announce_on_rank_0(rank)
    interface = _interface_of(options)
    backend = make_backend(
        "gloo", store, rank, size, timeout, interface=interface, reconfigurable=enable_reconfigure
    )
    for name in ("global_ranks_in_group", "group_name"):
        if hasattr(options, name):
            setattr(backend.options, name, getattr(options, name))
    return backend


def _create_as_plugin(given: Any, _options: object) -> Any:
    """PyTorch tells a plugin, but not ProcessGroupGloo, where a group lies in its job."""
    _announce_on_rank_0(given.group_rank)
    return make_group_backend("gloo", given, _interface_of(None))


class _StandIn(type):
    """The adapter's class cannot be a base, as it is not loaded until a group is made."""

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        if cls is not ProcessGroupGloo:
            raise TypeError(
                f"allmesh cannot stand in for {cls.__name__}, a subclass of ProcessGroupGloo; "
                "unset ALLMESH_REPLACE_GLOO"
            )
        return _create(*arguments, **options)

    def __instancecheck__(cls, candidate: Any) -> bool:
        is_ours = is_backend(candidate) and candidate.name() == "gloo"
        is_gloo = is_ours or isinstance(candidate, _GLOO)
        return cls is ProcessGroupGloo and is_gloo

    def __getattr__(cls, name: str) -> Any:
        """Options, Device and the like stay Gloo's own."""
        return getattr(_GLOO, name)


class ProcessGroupGloo(metaclass=_StandIn):
    @staticmethod
    def create_device(hostname: str = "", interface: str = "", **options: Any) -> Any:
        device = _GLOO.create_device(hostname=hostname, interface=interface, **options)
        _interfaces[id(device)] = device, interface
        return device


def _hide_gloos_type() -> None:
    """PyTorch's C++ casts a backend of type GLOO to Gloo's class, as DDP's logger does.

    So groups get another type. A group has one backend of each, and CUSTOM may be an accelerator's;
    MPI's serves the CPU too, and so is free.
    """
    group = dist.ProcessGroup
    spare = group.BackendType.MPI
    group.GLOO = group.BackendType.GLOO = dist.Backend.backend_type_map["gloo"] = spare
    name_of_type = group.name

    def name(self: Any) -> Any:
        found = name_of_type(self)
        has_cpu = found == "mpi" and torch.device("cpu") in self._device_types
        return self._get_backend(torch.device("cpu")).name() if has_cpu else found

    group.name = group._get_backend_name = name


def replace_gloo() -> None:
    if _GLOO is None or torch.__version__ < OLDEST:
        raise RuntimeError(
            f"ALLMESH_REPLACE_GLOO needs PyTorch {OLDEST} or later, built with Gloo; "
            f"this is {torch.__version__}, {'with' if _GLOO else 'without'} it"
        )
    for module in (torch._C._distributed_c10d, dist.distributed_c10d, dist):
        module.ProcessGroupGloo = ProcessGroupGloo
    _hide_gloos_type()
    if hasattr(dist.distributed_c10d, "_register_builtin_gloo_backend"):
        devices, kind = dist.Backend.backend_capability["gloo"], dist.ProcessGroup.BackendType.GLOO
        dist.Backend.register_backend("gloo", _create_as_plugin, True, devices, _backend_type=kind)
    spare_flight_recorder("gloo")
