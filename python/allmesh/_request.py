"""Posted calls."""

from __future__ import annotations

import contextlib
import math
import threading
import time

from allmesh import _core
from allmesh._calls import Array, Calls, Receipt, receipt_of
from allmesh._errors import Error

_UNREAPED = 64  # requests that may be pending before those that nobody asks about are looked at


class Request:
    """A posted call. It advances in the background, and holds its arrays until it has finished."""

    def __init__(self, posted: _core.Posted, pending: dict[Request, None], owner: object) -> None:
        self._posted, self._pending, self._owner = posted, pending, owner
        self._lock = threading.Lock()
        self._result: Receipt | Exception | None = None
        pending[self] = None

    def _wait_up_to(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        if not self._lock.acquire(timeout=min(seconds, threading.TIMEOUT_MAX)):
            return
        try:
            if self._result is None:
                result = _core.wait(self._posted, max(0, end - time.monotonic()))
                self._result = None if result is NotImplemented else receipt_of(result)
        except Error as error:
            self._result = error
        finally:
            self._lock.release()
        if self._result is not None:
            self._pending.pop(self, None)

    def done(self) -> bool:
        """Whether it has finished, well or not. Never waits."""
        self._wait_up_to(0)
        return self._result is not None

    def wait(self, seconds: float = math.inf) -> Receipt:
        """Raises the call's failure, or after `seconds` a TimeoutError, which harms nothing."""
        self._wait_up_to(max(0, seconds))
        if self._result is None:
            raise TimeoutError(f"the call has not finished after {seconds} s")
        if isinstance(self._result, Exception):
            raise self._result
        return self._result


class Poster(Calls[Request]):
    """A communicator's calls, which return at once with a request."""

    def __init__(self, info: _core.CommInfo, pending: dict[Request, None], owner: object) -> None:
        self._handle, self.rank, self.size = info
        self._pending, self._owner = pending, owner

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
        return Request(posted, self._pending, self._owner)
