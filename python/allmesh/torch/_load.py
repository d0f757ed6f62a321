"""Finds the adapter, and makes backends with it."""

import atexit
import ctypes
import functools
import importlib.util
import multiprocessing.util
import os
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist

from allmesh.torch._build import HERE, build, file_name

_WORDS = {"1": True, "true": True, "yes": True, "on": True}
_WORDS |= {"0": False, "false": False, "no": False, "off": False}


def switch(name: str, default: bool) -> bool:
    word = os.environ.get(name, "").strip().lower()
    if word and word not in _WORDS:
        raise ValueError(f'{name} is "{os.environ[name]}", but must be 1 or 0')
    return _WORDS.get(word, default)


def _cache() -> Path:
    own, shared = (os.environ.get(name, "").strip() for name in ("ALLMESH_CACHE", "XDG_CACHE_HOME"))
    return Path(own or Path(shared or "~/.cache", "allmesh")).expanduser()


def adapter_path() -> Path:
    """The adapter for this PyTorch. If the wheel has none, this compiles it, or finds it cached."""
    include = HERE.parent / "include"
    carried = HERE / "built" / file_name(include)
    try:
        return carried if carried.exists() else build(include, _cache())
    except OSError as error:
        advice = "set ALLMESH_CACHE to a folder that can be written"
        raise RuntimeError(f"allmesh cannot keep its PyTorch adapter: {error}; {advice}") from error


@functools.cache
def _adapter() -> ModuleType:
    # The adapter does not name the library, so that a cached one suits any installation.
    ctypes.CDLL(str(HERE.parent / "lib/liballmesh.so.0"), ctypes.RTLD_GLOBAL)
    spec = importlib.util.spec_from_file_location(f"{__package__}._adapter", adapter_path())
    assert spec is not None
    assert spec.loader is not None
    adapter = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(adapter)
    atexit.register(adapter.close_all)
    return adapter


def is_backend(candidate: object) -> bool:
    return _adapter.cache_info().currsize > 0 and isinstance(candidate, _adapter().Backend)


def world_backend() -> Any:
    """That of the default group, or None unless it is allmesh's."""
    cpu = torch.device("cpu")
    if not dist.is_initialized() or cpu not in dist.group.WORLD._device_types:
        return None
    backend = dist.group.WORLD._get_backend(cpu)
    backend = getattr(backend, "wrapped_pg", backend)  # under TORCH_DISTRIBUTED_DEBUG
    return backend if is_backend(backend) else None


def make_backend(
    name: str,
    store: dist.Store,
    rank: int,
    size: int,
    timeout: timedelta,
    *,
    interface: str = "",
    reconfigurable: bool = False,
    job_ranks: Sequence[int] = (),
    description: str = "",
) -> Any:
    passes_nan = switch("ALLMESH_PASS_NAN", name == "gloo")
    has_timeout_setting = bool(os.environ.get("ALLMESH_TIMEOUT", "").strip())
    # A rank that multiprocessing has forked exits without running atexit's functions.
    multiprocessing.util.Finalize(None, _adapter().close_all, exitpriority=-1)
    traits = (name, interface, passes_nan, has_timeout_setting)
    if os.environ.get("ALLMESH_TRACE", "").strip():
        _adapter().watch_termination()
    lineage = (world_backend() if job_ranks else None, list(job_ranks), description)
    return _adapter().join(store, rank, size, timeout, *traits, reconfigurable, *lineage)


def make_group_backend(name: str, given: Any, interface: str = "") -> Any:
    """For what PyTorch tells a plugin about a new process group."""
    description = getattr(given, "group_desc", "undefined")
    backend = make_backend(
        name,
        given.store,
        given.group_rank,
        given.group_size,
        given.timeout,
        interface=interface,
        reconfigurable=getattr(given, "enable_reconfigure", False),
        job_ranks=given.global_ranks_in_group,
        description=given.group_id if description == "undefined" else description,
    )
    if hasattr(backend.options, "global_ranks_in_group"):
        backend.options.global_ranks_in_group = given.global_ranks_in_group
        backend.options.group_name = given.group_id
    return backend


def spare_flight_recorder(name: str) -> None:
    """It takes a third of a small call, and allmesh explains hangs itself."""
    if not any(each.startswith(("TORCH_FR_", "TORCH_NCCL_TRACE_")) for each in os.environ):
        getattr(dist.distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", set[str]()).add(name)
