"""Keeps an exception on one rank from leaving its peers to match that rank's next call."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast

from allmesh import _core
from allmesh._errors import Error

_REPORTED = "_allmesh_reported"
_BAD_ARGUMENT = (TypeError, ValueError, OverflowError)
_NOT_KINDS = ("split", "bind_cuda", "broadcast_chunked", "alloc", "exact_sum", "exact_dot")


class Rank(Protocol):
    _handle: _core.Handle

    def _call(self, kind: str, data: object, out: object, fields: dict[str, object]) -> object: ...


Owner = TypeVar("Owner", bound=Rank)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., object])


def abort(handle: _core.Handle, reason: str) -> None:
    _core.abort(handle, reason.replace("\0", " ").encode(errors="replace"))


def mark_reported(error: BaseException) -> None:
    """Notes that the other ranks know that the call has failed."""
    vars(error)[_REPORTED] = True


def _report(rank: Rank, name: str, error: BaseException) -> None:
    # The library has told the other ranks of its own errors.
    if isinstance(error, Error) or vars(error).pop(_REPORTED, False):
        return
    if not isinstance(error, _BAD_ARGUMENT):
        abort(rank._handle, repr(error))
        return
    # A refused call takes the place of this one. If all ranks refuse, they may go on.
    is_kind = name not in _NOT_KINDS
    fields: dict[str, object] = {"_refusal": str(error), "label": None if is_kind else name}
    with contextlib.suppress(Error):
        rank._call(name if is_kind else "barrier", None, None, fields)


@contextlib.contextmanager
def preparing(rank: Rank, name: str) -> Iterator[None]:
    """For what comes before a call of that name, in a method that goes on after it."""
    try:
        yield
    except BaseException as error:
        _report(rank, name, error)
        raise


def starts_with(name: str) -> Callable[[Method], Method]:
    """Covers the signature of a method that makes several calls, of which `name` is the first."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def guard(self: Any, /, *arguments: object, **options: object) -> object:
            try:
                return method(self, *arguments, **options)
            except TypeError as error:
                if error.__traceback__ and not error.__traceback__.tb_next:  # it never began
                    _report(getattr(self, "_comm", self), name, error)
                raise

        return cast(Method, guard)

    return decorate


def guarded(
    method: Callable[Concatenate[Owner, Arguments], Result],
) -> Callable[Concatenate[Owner, Arguments], Result]:
    """For every method that makes one call with other ranks. It covers the signature too."""

    @functools.wraps(method)
    def guard(self: Owner, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return method(self, *arguments, **options)
        except BaseException as error:
            _report(self, method.__name__, error)
            raise

    return guard
