"""Posted calls."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Iterable

from allmesh import _core
from allmesh._calls import Array, Calls, Receipt, receipt_of
from allmesh._errors import Error

_UNREAPED = 64  # requests that may be pending before those that nobody asks about are looked at
_SLICE = 0.05  # seconds, after which a thread that waits sees that another has cancelled
_LONGEST_POLL = 0.001


class Request:
    """A posted call. It advances in the background, and holds its arrays until it has finished."""

    def __init__(self, posted: _core.Posted, poster: Poster) -> None:
        self._posted, self._poster, self._pending = posted, poster, poster._pending
        self._lock = threading.Lock()
        self._result: Receipt | Exception | None = None
        self._cancels = False
        self._pending[self] = None

    def _wait_up_to(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        if not self._lock.acquire(timeout=min(seconds, threading.TIMEOUT_MAX)):
            return
        try:
            while self._result is None:
                if self._cancels:
                    _core.cancel(self._posted)
                left = max(0, end - time.monotonic())
                result = _core.wait(self._posted, min(left, _SLICE))
                self._result = None if result is NotImplemented else receipt_of(result)
                if left <= _SLICE:
                    break
        except Error as error:
            self._result = error
        except BaseException:  # from a signal's handler, between two slices
            if seconds:
                _core.abort(self._poster._handle, b"it was interrupted")
            raise
        finally:
            self._lock.release()
        if self._result is not None:
            self._pending.pop(self, None)

    def _close(self) -> None:
        """One that has finished keeps its result. A receive ends now, as shared memory may keep the
        communicator for longer."""
        if not self.done() and self._lock.acquire(blocking=False):
            try:
                with contextlib.suppress(Error):
                    _core.cancel(self._posted)
            finally:
                self._lock.release()

    def done(self) -> bool:
        """Whether it has finished, well or not. Never waits."""
        self._wait_up_to(0)
        return self._result is not None

    def cancel(self) -> None:
        """Ends a receive that no message has matched; `wait` then raises CancelledError."""
        self._cancels = True
        self._wait_up_to(0)

    def wait(self, seconds: float = math.inf) -> Receipt:
        """Raises the call's failure, or after `seconds` a TimeoutError, which harms nothing."""
        self._wait_up_to(max(0, seconds))
        if self._result is None:
            raise TimeoutError(f"the call has not finished after {seconds} s")
        if isinstance(self._result, Exception):
            raise self._result
        return self._result


def wait_all(requests: Iterable[Request]) -> list[Receipt]:
    """Waits until all have finished, and then raises the first one's failure, if any."""
    requests = list(requests)
    for request in requests:
        request._wait_up_to(math.inf)
    return [request.wait() for request in requests]


def wait_any(requests: Iterable[Request], seconds: float = math.inf) -> int:
    """Gives the index of the first that has finished, well or not. Its `wait` tells which."""
    requests = list(requests)
    if not requests:
        raise ValueError("there is no request to wait for")
    start = time.monotonic()
    while True:
        for index, request in enumerate(requests):
            if request.done():
                return index
        waited = time.monotonic() - start
        if waited >= seconds:
            raise TimeoutError(f"no call has finished after {seconds} s")
        requests[0]._wait_up_to(min(waited / 8, _LONGEST_POLL))


class Poster(Calls[Request]):
    """A communicator's calls, which return at once with a request."""

    def __init__(self, info: _core.CommInfo, pending: dict[Request, None], owner: object) -> None:
        self._handle, self.rank, self.size = info
        self._pending = pending
        self._owner = owner  # so that a request keeps its communicator open

    def _reap(self) -> None:
        """Lets go of the oldest request if it has finished, and else makes it the newest."""
        with contextlib.suppress(RuntimeError, StopIteration, KeyError):  # another thread was first
            oldest = next(iter(self._pending))
            if not oldest.done():
                self._pending[oldest] = self._pending.pop(oldest)

    def _call(self, kind: str, data: Array, out: Array, fields: dict[str, object]) -> Request:
        for _ in range(2 if len(self._pending) > _UNREAPED else 0):
            self._reap()
        posted = _core.post(self._handle, kind, data, out, fields)
        return Request(posted, self)
