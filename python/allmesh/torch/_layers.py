"""Marks a model's modules as the layers of a trace."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from allmesh.torch._load import world_backend

_NAME_BYTES = 63
_Layer = tuple[str, int]
_NONE: _Layer = ("", 0)


def _shortened(name: str) -> str:
    """The library would keep the start, but the end says more."""
    return name.encode()[-_NAME_BYTES:].decode(errors="ignore")


class _Marker:
    """Layers do not nest, so a module's is interrupted while one of its children runs."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self._entered: list[_Layer] = []
        self._backward, self._pass = _NONE, -1  # the latest such layer, and its graph task

    def __reduce__(self) -> tuple[type["_Marker"], tuple[None]]:
        """A copy of the model, or a saved one, marks nothing."""
        return _Marker, (None,)

    def _switch(self, layer: _Layer) -> None:
        with contextlib.suppress(RuntimeError):  # the model may outlast its process group
            if self._backend is not None:
                self._backend.switch_layer(*layer)

    def enter(self, layer: _Layer, *_: object) -> None:
        self._entered.append(layer)
        self._switch(layer)

    def leave(self, backward: _Layer, _module: object, _inputs: object, output: object) -> None:
        """Hooks on the graph, unlike a module's backward hooks, leave its tensors as they are."""
        for tensor in tree_leaves(output):
            node = tensor.grad_fn if isinstance(tensor, torch.Tensor) else None
            if node is not None and not node.metadata.get("allmesh"):  # a child's comes first
                node.metadata["allmesh"] = True
                node.register_prehook(functools.partial(self._enter_backward, backward))
        del self._entered[-1:]
        # Activation checkpointing runs forward passes within a backward one.
        outer = self._backward if torch._C._current_graph_task_id() >= 0 else _NONE
        self._switch(self._entered[-1] if self._entered else outer)

    def _enter_backward(self, layer: _Layer, _gradients: object) -> None:
        if self._pass != (current := torch._C._current_graph_task_id()):
            end = functools.partial(self._switch, _NONE)
            torch.autograd.Variable._execution_engine.queue_callback(end)
        self._backward, self._pass = layer, current
        self._switch(layer)


def mark_layers(
    model: Any, only: Callable[[str, Any], bool] = lambda name, module: True
) -> Callable[[], None]:
    """Makes a layer of each module's forward pass, and one of its backward pass.

    `only` chooses modules by their qualified names and themselves. The result removes the marks.
    """
    backend = world_backend()
    if backend is None:
        raise RuntimeError("mark_layers needs a default process group that runs on allmesh")
    marker, hooks = _Marker(backend), contextlib.ExitStack()
    for index, (name, module) in enumerate(model.named_modules()):
        if only(name, module):
            title = name or type(module).__name__
            enter = functools.partial(marker.enter, (_shortened(title), index))
            leave = functools.partial(marker.leave, (_shortened(f"{title} backward"), index))
            hooks.enter_context(module.register_forward_pre_hook(enter, prepend=True))
            hooks.enter_context(module.register_forward_hook(leave, always_call=True))
    return hooks.close
