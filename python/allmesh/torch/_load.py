"""Finds the adapter, and makes backends with it."""

import atexit
import ctypes
import functools
import importlib.util
import multiprocessing.util
import os
from datetime import timedelta
from pathlib import Path
from types import ModuleType
from typing import Any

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


def is_backend(candidate: object, name: str) -> bool:
    is_loaded = _adapter.cache_info().currsize > 0
    return is_loaded and isinstance(candidate, _adapter().Backend) and candidate.name() == name


def make_backend(
    name: str,
    store: dist.Store,
    rank: int,
    size: int,
    timeout: timedelta,
    *,
    interface: str = "",
    reconfigurable: bool = False,
) -> Any:
    passes_nan = switch("ALLMESH_PASS_NAN", name == "gloo")
    has_timeout_setting = bool(os.environ.get("ALLMESH_TIMEOUT", "").strip())
    # A rank that multiprocessing has forked exits without running atexit's functions.
    multiprocessing.util.Finalize(None, _adapter().close_all, exitpriority=-1)
    traits = (name, interface, passes_nan, has_timeout_setting)
    return _adapter().join(store, rank, size, timeout, *traits, reconfigurable)


def spare_flight_recorder(name: str) -> None:
    """It takes a third of a small call, and allmesh explains hangs itself."""
    if not any(each.startswith(("TORCH_FR_", "TORCH_NCCL_TRACE_")) for each in os.environ):
        getattr(dist.distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", set[str]()).add(name)
