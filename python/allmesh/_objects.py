"""Calls on any objects that can be pickled."""

from __future__ import annotations

import array
import itertools
import pickle
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from allmesh._calls import Message
from allmesh._guard import preparing, starts_with

if TYPE_CHECKING:
    from allmesh._comm import Communicator

_LABEL = "objects"


def _pickled(value: object) -> bytes:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError) as error:  # the second is for local classes
        raise TypeError(str(error)) from error


def _unpickled(data: bytearray, lengths: Sequence[int]) -> list[Any]:
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [pickle.loads(memoryview(data)[start:end]) for start, end in bounds]


def _lengths(pickles: Sequence[bytes]) -> array.array[int]:
    return array.array("q", map(len, pickles))


class Objects:
    """Unpickling can run any code, so use these only among ranks that you trust.

    Each collective is two calls: one for the lengths, and one for the pickles.
    """

    def __init__(self, comm: Communicator) -> None:
        self._comm = comm

    def _room_for_lengths(self) -> array.array[int]:
        return array.array("q", [0]) * self._comm.size

    def _one_for_each(self, values: Sequence[object] | None) -> list[bytes]:
        if values is None or len(values) != self._comm.size:
            raise ValueError(f"{self._comm.size} objects are needed, one for each rank")
        return [_pickled(value) for value in values]

    def _gather_lengths(self, value: object) -> tuple[bytes, array.array[int]]:
        with preparing(self._comm, "all_gather"):
            own = _pickled(value)
        lengths = self._room_for_lengths()
        self._comm.all_gather(_lengths([own]), lengths, label=_LABEL)
        return own, lengths

    @starts_with("all_gather")
    def all_gather(self, value: object) -> list[Any]:
        """Gives every rank's object, in rank order."""
        own, lengths = self._gather_lengths(value)
        out = bytearray(sum(lengths))
        self._comm.all_gather(own, out, counts=lengths, label=_LABEL)
        return _unpickled(out, lengths)

    @starts_with("all_gather")
    def gather(self, value: object, *, root: int = 0) -> list[Any] | None:
        """The same on the root, and None on the other ranks."""
        own, lengths = self._gather_lengths(value)
        out = bytearray(sum(lengths)) if self._comm.rank == root else None
        self._comm.gather(own, out, root=root, counts=lengths, label=_LABEL)
        return None if out is None else _unpickled(out, lengths)

    @starts_with("broadcast")
    def broadcast(self, value: object = None, *, root: int = 0) -> Any:
        """Gives the root its own object, and the other ranks a copy."""
        is_root = self._comm.rank == root
        with preparing(self._comm, "broadcast"):
            own = _pickled(value) if is_root else b""
        length = _lengths([own])
        self._comm.broadcast(length, root=root, label=_LABEL)
        data = own if is_root else bytearray(length[0])
        self._comm.broadcast(data, root=root, label=_LABEL)
        return value if is_root else pickle.loads(data)

    @starts_with("broadcast")
    def scatter(self, values: Sequence[object] | None = None, *, root: int = 0) -> Any:
        """Gives rank r a copy of the root's values[r]."""
        is_root = self._comm.rank == root
        with preparing(self._comm, "broadcast"):
            pickles = self._one_for_each(values) if is_root else []
        lengths = _lengths(pickles) if is_root else self._room_for_lengths()
        self._comm.broadcast(lengths, root=root, label=_LABEL)
        out = bytearray(lengths[self._comm.rank])
        data = b"".join(pickles) if is_root else None
        self._comm.scatter(data, out, root=root, counts=lengths, label=_LABEL)
        return pickle.loads(out)

    @starts_with("all_to_all")
    def all_to_all(self, values: Sequence[object]) -> list[Any]:
        """Sends values[r] to rank r, and gives what each rank has sent to this one."""
        with preparing(self._comm, "all_to_all"):
            pickles = self._one_for_each(values)
        sent, received = _lengths(pickles), self._room_for_lengths()
        self._comm.all_to_all(sent, received, label=_LABEL)
        out = bytearray(sum(received))
        self._comm.exchange(b"".join(pickles), out, sent, label=_LABEL)
        return _unpickled(out, received)

    @starts_with("send")
    def send(self, value: object, peer: int, *, tag: int = 0) -> None:
        with preparing(self._comm, "send"):
            own = _pickled(value)
        self._comm.send(own, peer, tag=tag, label=_LABEL)

    @starts_with("recv")
    def recv(self, peer: int | None = None, *, tag: int = 0, message: Message | None = None) -> Any:
        """A probe that claims the `message` tells its source and tag. NULL_PEER gives None."""
        message = message or self._comm.probe(peer, tag=tag, claim=True)
        out = bytearray(message.nbytes)
        self._comm.recv(out, message=message, label=_LABEL)
        return pickle.loads(out) if out else None
