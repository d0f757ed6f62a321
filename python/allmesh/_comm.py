"""Communicators."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self, Unpack, overload

from allmesh import _core, _guard
from allmesh._calls import Array, Calls, Message, Options, Receipt, receipt_of
from allmesh._errors import Error, make_error
from allmesh._guard import guarded
from allmesh._new import NewArrays
from allmesh._objects import Objects
from allmesh._request import Poster, Request
from allmesh._trace import Tracer


class Stats(NamedTuple):
    name: str
    algorithm: str
    link: str
    number: int
    participants: int
    steps: int
    bytes_sent: int
    bytes_received: int
    zero_copy: bool


class Progress(NamedTuple):
    """The first `elements` are in place on this rank, and `restored` of them did not move."""

    elements: int
    total_elements: int
    chunks: int
    total_chunks: int
    restored: int


def _copy_of(array: Any) -> Array:
    if isinstance(array, memoryview):
        cast: Any = memoryview(bytearray(array)).cast
        try:
            return cast(array.format)
        except ValueError:  # a format that memoryview cannot make, such as f16 or complex
            import numpy

            return numpy.array(array)
    return copy.deepcopy(array)  # a shallow copy of a tensor shares its memory


def _close(handle: _core.Handle, pending: dict[Request, None]) -> None:
    for request in list(pending):
        request._close()
    _core.close(handle)
    pending.clear()


class Communicator(Calls[Receipt]):
    """One rank of a group, from `join`, `threads` or `split`. Any threads may use it at once."""

    def __init__(self, info: _core.CommInfo) -> None:
        self._info = info
        self._handle, self.rank, self.size = info
        self._pending: dict[Request, None] = {}
        # This runs at exit too, so that a script that just ends is not taken for dead.
        self._close = weakref.finalize(self, _close, self._handle, self._pending)

    def __repr__(self) -> str:
        return f"<allmesh.Communicator: rank {self.rank} of {self.size}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        is_clean = error is None or (isinstance(error, SystemExit) and not error.code)
        if not is_clean and not isinstance(error, Error):
            self.abort(repr(error))
        self.close()

    def _call(self, kind: str, data: Array, out: Array, fields: dict[str, object]) -> Receipt:
        return receipt_of(_core.run(self._handle, kind, data, out, fields))

    @property
    def post(self) -> Poster:
        """The same calls without waiting: `request = comm.post.all_reduce(x)`."""
        return Poster(self._info, self._pending, self)

    @property
    def objects(self) -> Objects:
        """Calls on pickled objects: `settings = comm.objects.broadcast(settings)`."""
        return Objects(self)

    @property
    def new(self) -> NewArrays:
        """Calls that return their results: `total = comm.new.all_reduce(loss)`. Needs NumPy."""
        return NewArrays(self)

    @property
    def tracer(self) -> Tracer:
        return Tracer(self._handle)

    @property
    def last_stats(self) -> Stats:
        """Of the last call that succeeded."""
        return Stats(*_core.last_stats(self._handle))

    @_guard.starts_with("send")
    def send_recv(
        self,
        data: Array,
        to: int,
        out: Array,
        source: int | None = None,
        *,
        tag: int = 0,
        **options: Unpack[Options],
    ) -> Receipt:
        """Cannot deadlock in a ring of ranks. `out` may be `data`, but not otherwise overlap it."""
        with _guard.preparing(self, "send"):
            data = _copy_of(data) if data is out else data
        send = self.post.send(data, to, tag=tag, **options)
        receipt = self.recv(out, source, tag=tag, **options)
        send.wait()
        return receipt

    @overload
    def probe(
        self,
        peer: int | None = ...,
        *,
        tag: int = ...,
        claim: bool = ...,
        wait: Literal[True] = ...,
    ) -> Message: ...
    @overload
    def probe(
        self, peer: int | None = ..., *, tag: int = ..., claim: bool = ..., wait: bool
    ) -> Message | None: ...
    def probe(
        self, peer: int | None = None, *, tag: int = 0, claim: bool = False, wait: bool = True
    ) -> Message | None:
        """Describes the message that a receive would get. Without `wait`, None if there is none.

        With `claim`, only `recv(out, message=message)` can receive it, so threads do not race.
        """
        found = _core.probe(self._handle, -1 if peer is None else peer, tag, wait, claim)
        return None if found is None else Message(*found, self._handle if claim else None)

    @guarded
    def alloc(self, size: int) -> memoryview:
        """Collective. Gives so many zeroed bytes, which the ranks of this host read in place.

        They last as long as anything views them. Until then `close` leaves the rank in its group.
        """
        return _core.alloc(self._handle, size)

    @guarded
    def broadcast_chunked(
        self,
        data: Array,
        *,
        root: int = 0,
        budget: int = 4 << 20,
        resume: int = 0,
        verify: bool = False,
        on_progress: Callable[[Progress], object] | None = None,
        timeout: float = 0,
    ) -> None:
        """Broadcasts a contiguous array in chunks of at most `budget` bytes.

        It skips the first `resume` elements, or with `verify` each chunk that a rank already has.
        An exception in `on_progress` ends it on all ranks, and leaves the communicator usable.
        """

        def report(*counts: int) -> None:
            if on_progress:
                on_progress(Progress(*counts))

        try:
            _core.broadcast_chunked(
                self._handle, data, (root, budget, resume, verify, timeout), report
            )
        except BaseException as error:
            _guard.mark_reported(error)
            raise

    @guarded
    def exact_sum(self, array: Array, *, timeout: float = 0, label: str | None = None) -> float:
        """Collective. The true sum of all ranks' elements, rounded once to their type, f32 or f64.

        It does not depend on their order, or on how many each rank has.
        """
        return self._exact_sum((timeout, label), array)

    @guarded
    def exact_dot(
        self, a: Array, b: Array, *, timeout: float = 0, label: str | None = None
    ) -> float:
        """Collective. As `exact_sum`, for the unrounded products of two arrays of one shape."""
        return self._exact_sum((timeout, label), a, b)

    def _exact_sum(self, options: tuple[float, str | None], *arrays: Array) -> float:
        try:
            return _core.exact_sum(self._handle, options, *arrays)
        except BaseException as error:
            _guard.mark_reported(error)
            raise

    @guarded
    def split(self, color: int | None, key: int = 0) -> Communicator | None:
        """Collective. Ranks of one color form a group, ordered by key; None joins none."""
        info = _core.split(self._handle, -1 if color is None else color, key)
        return Communicator(info) if info else None

    @guarded
    def bind_cuda(self, index: int) -> str:
        """Collective. Tells what then carries CUDA arrays: "nccl", "peer" or "staging"."""
        return _core.bind(self._handle, index)

    def shrink(self, timeout: float = 0) -> tuple[Communicator, list[int]]:
        """Collective among survivors. Gives their communicator, and each one's former rank."""
        info, former_ranks = _core.shrink(self._handle, timeout)
        return Communicator(info), former_ranks

    def failed_ranks(self) -> list[int]:
        return _core.failed_ranks(self._handle)

    def check(self) -> None:
        """Raises the failure that has stuck to the communicator, if any. Never waits."""
        _core.check(self._handle)

    def abort(self, reason: str = "") -> None:
        """Fails the calls in progress, and all later ones, on every rank."""
        _guard.abort(self._handle, reason)

    def close(self) -> None:
        """Local. If calls other than unmatched receives are unfinished, it aborts first."""
        self._close()


def join(
    *,
    rank: int | None = None,
    size: int | None = None,
    address: str | None = None,
    secret: str | None = None,
    link: str | None = None,
    timeout: float = 0,
    all_gather: Callable[[bytes], Sequence[bytes]] | None = None,
    encrypt: bool = False,
) -> Communicator:
    """Joins this process to its job. What is not given comes from the launcher or the settings."""
    if (rank is None) != (size is None) or size == 0 or (all_gather and size is None):
        raise make_error("AM_ERR_ARGUMENT", "give rank and size together; all_gather needs them")
    return Communicator(
        _core.join(rank or 0, size or 0, address, secret, link, timeout, all_gather, encrypt)
    )


def threads(size: int, *, timeout: float = 0) -> list[Communicator]:
    """Makes all ranks of a group at once, for threads of this process."""
    return [Communicator(info) for info in _core.threads(size, timeout)]
