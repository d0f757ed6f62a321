"""The collectives, send and receive, written once for running and for posting."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeAlias, TypedDict, TypeVar, Unpack

from allmesh import _core
from allmesh._guard import guarded

Array: TypeAlias = object  # a buffer or a DLPack array
Counts: TypeAlias = Sequence[int] | None
Result = TypeVar("Result")


class Options(TypedDict, total=False):
    """What every call takes."""

    dtype: str  # reads the arrays' bytes as this type, such as "bf16"
    timeout: float  # seconds without progress; 0 is the communicator's, and -1 none
    label: str  # for messages
    factor: float  # this rank's, for the operation "scaled_sum"


class ScanOptions(Options, total=False):
    out_dtype: str  # reads out's bytes as this float type; in a reduce, all ranks give it


class ReductionOptions(ScanOptions, total=False):
    parts: int  # of the whole job; the data is then a stack of those that this rank holds
    first_part: int  # of that stack; by default, where a balanced split has it


class _Findings(NamedTuple):
    source: int | None = None  # of a receive
    counts: list[int] | None = None  # of a ragged call: how much came from each rank


class Receipt(_Findings):
    """What a call has learnt. As a tuple it is (source, counts)."""

    tag: int | None = None  # these two are of a receive
    elements: int | None = None


_NOTHING = Receipt()


def receipt_of(result: _core.Findings) -> Receipt:
    if result is None:
        return _NOTHING
    if isinstance(result, list):
        return Receipt(counts=result)
    receipt = Receipt(result[0])
    _, receipt.tag, receipt.elements = result
    return receipt


@dataclass(frozen=True)
class Message:
    """What a probe has found."""

    source: int
    tag: int
    elements: int
    dtype: str  # "f32"; "opaque" for records and complex numbers
    nbytes: int
    _width: int = field(repr=False, compare=False)
    _claim: object = field(repr=False, compare=False)
    _handle: object = field(repr=False, compare=False)


class Calls(ABC, Generic[Result]):
    """Shares along `dim` are balanced, unless `counts` gives each rank's length.

    With `stack`, `dim` is a dimension of length N that a rank's own piece lacks. All-gather and
    reduce-scatter see that from the arrays.
    """

    rank: int
    size: int
    _handle: _core.Handle

    @abstractmethod
    def _call(self, kind: str, data: Array, out: Array, fields: dict[str, object]) -> Result: ...

    @guarded
    def all_reduce(
        self,
        data: Array,
        out: Array = None,
        *,
        op: str = "sum",
        **options: Unpack[ReductionOptions],
    ) -> Result:
        """Gives every rank the reduction, in `out` or else in place."""
        return self._call("all_reduce", data, data if out is None else out, {"op": op, **options})

    @guarded
    def reduce(
        self,
        data: Array,
        out: Array = None,
        *,
        op: str = "sum",
        root: int = 0,
        **options: Unpack[ReductionOptions],
    ) -> Result:
        """Gives the root the reduction, in `out` or else in place."""
        out = None if root != self.rank else data if out is None else out
        return self._call("reduce", data, out, {"op": op, "root": root, **options})

    @guarded
    def scan(
        self, data: Array, out: Array = None, *, op: str = "sum", **options: Unpack[ScanOptions]
    ) -> Result:
        """Gives each rank the reduction of itself and all lower ranks, in `out` or in place."""
        return self._call("scan", data, data if out is None else out, {"op": op, **options})

    @guarded
    def exclusive_scan(
        self, data: Array, out: Array = None, *, op: str = "sum", **options: Unpack[ScanOptions]
    ) -> Result:
        """The same without the rank itself. Rank 0 gets the operation's identity."""
        fields = {"op": op, **options}
        return self._call("exclusive_scan", data, data if out is None else out, fields)

    @guarded
    def all_gather(
        self,
        data: Array,
        out: Array,
        *,
        dim: int = 0,
        counts: Counts = None,
        ragged: bool = False,
        **options: Unpack[Options],
    ) -> Result:
        """Joins all ranks' data. If `ragged`, lengths differ freely, and `out` is a capacity."""
        fields = {"dim": dim, "counts": counts, "ragged": ragged, **options}
        return self._call("all_gather", data, out, fields)

    @guarded
    def gather(
        self,
        data: Array,
        out: Array = None,
        *,
        root: int = 0,
        dim: int = 0,
        counts: Counts = None,
        ragged: bool = False,
        stack: bool = False,
        **options: Unpack[Options],
    ) -> Result:
        """As all_gather, but only the root needs an `out`."""
        fields = {"root": root, "dim": dim, "counts": counts, "ragged": ragged, **options}
        fields["stack"] = stack
        return self._call("gather", data, out, fields)

    @guarded
    def reduce_scatter(
        self,
        data: Array,
        out: Array,
        *,
        op: str = "sum",
        dim: int = 0,
        counts: Counts = None,
        **options: Unpack[ReductionOptions],
    ) -> Result:
        """Gives each rank its share of the reduction."""
        fields = {"op": op, "dim": dim, "counts": counts, **options}
        return self._call("reduce_scatter", data, out, fields)

    @guarded
    def scatter(
        self,
        data: Array,
        out: Array,
        *,
        root: int = 0,
        dim: int = 0,
        counts: Counts = None,
        stack: bool = False,
        **options: Unpack[Options],
    ) -> Result:
        """Gives each rank its share of the root's data. The others may pass None."""
        fields = {"root": root, "dim": dim, "counts": counts, "stack": stack, **options}
        return self._call("scatter", data, out, fields)

    @guarded
    def all_to_all(
        self,
        data: Array,
        out: Array,
        *,
        dim: int = 0,
        concat_dim: int | None = None,
        counts: Counts = None,
        concat_counts: Counts = None,
        **options: Unpack[Options],
    ) -> Result:
        """Gives each rank its share of all ranks' data, joined along `concat_dim` or `dim`."""
        fields = {"dim": dim, "concat_dim": dim if concat_dim is None else concat_dim, **options}
        splits = {"counts": counts, "concat_counts": concat_counts}
        return self._call("all_to_all", data, out, fields | splits)

    @guarded
    def exchange(
        self, data: Array, out: Array, send_counts: Sequence[int], **options: Unpack[Options]
    ) -> Result:
        """Sends the next send_counts[r] rows to each rank r. The receipt tells what has come."""
        return self._call("exchange", data, out, {"send_counts": send_counts, **options})

    @guarded
    def broadcast(self, data: Array, *, root: int = 0, **options: Unpack[Options]) -> Result:
        """Overwrites the other ranks' data with the root's."""
        source, out = (data, None) if root == self.rank else (None, data)
        return self._call("broadcast", source, out, {"root": root, **options})

    @guarded
    def barrier(self, **options: Unpack[Options]) -> Result:
        return self._call("barrier", None, None, {**options})

    @guarded
    def send(self, data: Array, peer: int, *, tag: int = 0, **options: Unpack[Options]) -> Result:
        """May block until its receive is posted."""
        return self._call("send", data, None, {"peer": peer, "tag": tag, **options})

    @guarded
    def recv(
        self,
        out: Array,
        peer: int | None = None,
        *,
        tag: int = 0,
        up_to: bool = False,
        message: Message | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """With no `peer`, takes any rank's message; with `up_to`, also one shorter than `out`.

        A `message` that a probe has claimed stands for the peer and the tag. The receipt tells the
        source, the tag and the number of elements.
        """
        fields = {"peer": -1 if peer is None else peer, "tag": tag, "up_to": up_to, **options}
        if message is not None:
            if message._handle is not self._handle:
                raise ValueError("the message was not claimed on this communicator")
            fields |= {"peer": message.source, "tag": message.tag, "_message": message._claim}
        return self._call("recv", None, out, fields)
