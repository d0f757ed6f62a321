"""Calls that return their results, as new NumPy arrays or as scalars."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from allmesh import _core
from allmesh._calls import Counts, Message, Options, ReductionOptions, ScanOptions
from allmesh._guard import preparing, starts_with

if TYPE_CHECKING:
    from allmesh._comm import Communicator

_NUMBERS = {"bool": "?"} | {
    f"{kind}{8 * width}": f"{kind}{width}"
    for kind, widths in (("f", (2, 4, 8)), ("i", (1, 2, 4, 8)), ("u", (1, 2, 4, 8)))
    for width in widths
}


def _like(given: object, result: Any) -> Any:
    """A scalar, if one was given and the result is one."""
    if result is None or result.ndim:
        return result
    if not hasattr(given, "dtype"):
        return result.item()
    return result if isinstance(given, type(result)) else result[()]


class NewArrays:
    """The input is whatever numpy.asarray takes. The options are those of the calls with `out`."""

    def __init__(self, comm: Communicator) -> None:
        import numpy  # only those who ask for it need it

        self._comm, self._numpy = comm, numpy

    def _resized(self, array: Any, dim: int, length: int) -> Any:
        shape = list(array.shape)
        shape[self._axis(dim, array.ndim)] = length
        return self._numpy.empty(shape, array.dtype)

    @staticmethod
    def _axis(dim: int, ndim: int) -> int:
        if not -ndim <= dim < ndim:
            raise ValueError(f"dim cannot be {dim} with {ndim} dimensions")
        return dim % ndim

    def _joined(self, piece: Any, dim: int, counts: Counts, stack: bool) -> Any:
        if stack:
            piece = self._numpy.expand_dims(piece, dim)
        length = piece.shape[self._axis(dim, piece.ndim)] * self._comm.size
        return self._resized(piece, dim, length if counts is None else sum(counts))

    def _share(self, whole: Any, dim: int, counts: Counts, stack: bool) -> Any:
        comm, length = self._comm, whole.shape[self._axis(dim, whole.ndim)]
        if stack:
            return self._resized(whole, dim, 1).squeeze(dim)
        if counts is not None and len(counts) == comm.size:
            return self._resized(whole, dim, counts[comm.rank])
        start, end = _core.split_range(length, comm.size, comm.rank, 1, None)
        return self._resized(whole, dim, end - start)

    def _reduced(self, array: Any, options: Mapping[str, Any]) -> Any:
        """An array like the whole result of a reduction, which takes no memory."""
        name = options.get("out_dtype")
        if name is not None and name not in ("f16", "f32", "f64"):
            raise ValueError(f'a new array cannot have the out_dtype "{name}"; use f16, f32 or f64')
        element = self._numpy.empty((), _NUMBERS[name] if name else array.dtype)
        return self._numpy.broadcast_to(element, array.shape[options.get("parts") is not None :])

    def _result(self, array: Any, options: Mapping[str, Any]) -> Any:
        form = self._reduced(array, options)
        return self._numpy.empty(form.shape, form.dtype)

    def _from_root(self, data: object, root: int) -> tuple[Any, Any, bool]:
        """The root's array or None; one like it that takes no memory; whether it was a scalar."""
        with preparing(self._comm, "broadcast"):
            array = self._numpy.asarray(data) if self._comm.rank == root else None
        form = None if array is None else (array.shape, array.dtype, not hasattr(data, "dtype"))
        shape, dtype, is_plain = self._comm.objects.broadcast(form, root=root)
        return array, self._numpy.broadcast_to(self._numpy.empty((), dtype), shape), is_plain

    @starts_with("all_reduce")
    def all_reduce(
        self, data: object, *, op: str = "sum", **options: Unpack[ReductionOptions]
    ) -> Any:
        with preparing(self._comm, "all_reduce"):
            array = self._numpy.asarray(data)
            out = self._result(array, options)
        self._comm.all_reduce(array, out, op=op, **options)
        return _like(data, out)

    @starts_with("reduce")
    def reduce(
        self, data: object, *, op: str = "sum", root: int = 0, **options: Unpack[ReductionOptions]
    ) -> Any:
        """None, except on the root."""
        with preparing(self._comm, "reduce"):
            array = self._numpy.asarray(data)
            out = self._result(array, options) if self._comm.rank == root else None
        self._comm.reduce(array, out, op=op, root=root, **options)
        return _like(data, out)

    @starts_with("scan")
    def scan(self, data: object, *, op: str = "sum", **options: Unpack[ScanOptions]) -> Any:
        with preparing(self._comm, "scan"):
            array = self._numpy.asarray(data)
            out = self._result(array, options)
        self._comm.scan(array, out, op=op, **options)
        return _like(data, out)

    @starts_with("exclusive_scan")
    def exclusive_scan(
        self, data: object, *, op: str = "sum", **options: Unpack[ScanOptions]
    ) -> Any:
        with preparing(self._comm, "exclusive_scan"):
            array = self._numpy.asarray(data)
            out = self._result(array, options)
        self._comm.exclusive_scan(array, out, op=op, **options)
        return _like(data, out)

    def _search(self, op: str, share: object, first_index: int) -> tuple[Any, Any]:
        numpy = self._numpy
        with preparing(self._comm, "all_reduce"):
            array, first_index = numpy.asarray(share), operator.index(first_index)
            if not array.ndim or array.dtype.kind not in "fiu" or first_index < 0:
                raise ValueError(f"{op} needs rows of real numbers, and a first_index of 0 or more")
            if first_index + array.shape[-1] >= 2**63:
                raise ValueError("first_index is too large")
            winners = numpy.zeros(array.shape[:-1], [("value", "f8"), ("index", "i8")])
            winners["index"] = -1
            if array.shape[-1]:
                places = array.argmax(-1) if op == "arg_max" else array.argmin(-1)
                values = numpy.take_along_axis(array, numpy.expand_dims(places, -1), -1)[..., 0]
                if array.dtype.kind != "f" and (abs(values.astype("f8")) >= 2**53).any():
                    raise ValueError(f"{op} compares in f64, which cannot hold these integers")
                winners["value"], winners["index"] = values, places + first_index
        self._comm.all_reduce(winners, op=op)
        return _like(0, winners["value"].copy()), _like(0, winners["index"].copy())

    @starts_with("all_reduce")
    def arg_max(self, share: object, first_index: int) -> tuple[Any, Any]:
        """The greatest value and its index, for each row of an array that is split along its rows.

        This rank's share starts at `first_index`. A NaN wins, and of equal values the first.
        """
        return self._search("arg_max", share, first_index)

    @starts_with("all_reduce")
    def arg_min(self, share: object, first_index: int) -> tuple[Any, Any]:
        """As arg_max, for the least value."""
        return self._search("arg_min", share, first_index)

    @starts_with("all_gather")
    def all_gather(
        self,
        data: object,
        *,
        dim: int = 0,
        counts: Counts = None,
        stack: bool = False,
        **options: Unpack[Options],
    ) -> Any:
        """Scalars are always stacked."""
        with preparing(self._comm, "all_gather"):
            array = self._numpy.asarray(data)
            out = self._joined(array, dim, counts, stack or not array.ndim)
        self._comm.all_gather(array, out, dim=dim, counts=counts, **options)
        return out

    @starts_with("gather")
    def gather(
        self,
        data: object,
        *,
        root: int = 0,
        dim: int = 0,
        counts: Counts = None,
        stack: bool = False,
        **options: Unpack[Options],
    ) -> Any:
        """None, except on the root."""
        with preparing(self._comm, "gather"):
            array = self._numpy.asarray(data)
            stack = stack or not array.ndim
            out = self._joined(array, dim, counts, stack) if self._comm.rank == root else None
        self._comm.gather(array, out, root=root, dim=dim, counts=counts, stack=stack, **options)
        return out

    @starts_with("reduce_scatter")
    def reduce_scatter(
        self,
        data: object,
        *,
        op: str = "sum",
        dim: int = 0,
        counts: Counts = None,
        stack: bool = False,
        **options: Unpack[ReductionOptions],
    ) -> Any:
        with preparing(self._comm, "reduce_scatter"):
            array = self._numpy.asarray(data)
            out = self._share(self._reduced(array, options), dim, counts, stack)
        self._comm.reduce_scatter(array, out, op=op, dim=dim, counts=counts, **options)
        return _like(data, out)

    @starts_with("broadcast")
    def scatter(
        self,
        data: object = None,
        *,
        root: int = 0,
        dim: int = 0,
        counts: Counts = None,
        stack: bool = False,
        **options: Unpack[Options],
    ) -> Any:
        """The shape and the type come from the root, pickled."""
        array, whole, is_plain = self._from_root(data, root)
        with preparing(self._comm, "scatter"):
            out = self._share(whole, dim, counts, stack)
        self._comm.scatter(array, out, root=root, dim=dim, counts=counts, stack=stack, **options)
        return _like(0 if is_plain else out, out)

    @starts_with("broadcast")
    def broadcast(self, data: object = None, *, root: int = 0, **options: Unpack[Options]) -> Any:
        """The shape and the type come from the root, pickled."""
        array, form, is_plain = self._from_root(data, root)
        with preparing(self._comm, "broadcast"):
            out = self._numpy.empty(form.shape, form.dtype) if array is None else array.copy()
        self._comm.broadcast(out, root=root, **options)
        return _like(0 if is_plain else out, out)

    @starts_with("all_to_all")
    def all_to_all(self, data: object, *, dim: int = 0, **options: Unpack[Options]) -> Any:
        """Every rank's array has the same shape, with a multiple of N along `dim`."""
        with preparing(self._comm, "all_to_all"):
            array = self._numpy.asarray(data)
            out = self._numpy.empty(array.shape, array.dtype)
        self._comm.all_to_all(array, out, dim=dim, **options)
        return out

    @starts_with("recv")
    def recv(self, peer: int | None = None, *, tag: int = 0, message: Message | None = None) -> Any:
        """A vector. Elements of a type that NumPy lacks, or of an opaque one, are raw bytes."""
        message = message or self._comm.probe(peer, tag=tag, claim=True)
        width = message.nbytes // message.elements if message.elements else message._width or 1
        out = self._numpy.empty(message.elements, _NUMBERS.get(message.dtype, f"V{width}"))
        if message.dtype in (*_NUMBERS, "opaque", "packed", "invalid"):
            self._comm.recv(out, message=message)
        else:
            self._comm.recv(out, message=message, dtype=message.dtype)
        return out
