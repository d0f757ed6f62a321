"""The library's failures as exceptions."""


class Error(RuntimeError):
    """A failure, with the library's message. `status` is its name in C, as "AM_ERR_DEAD"."""

    status: str


class ArgumentError(Error, ValueError):
    """A bad argument or setting, on this rank or another."""


class MismatchError(Error):
    """Ranks disagree about a call."""


class LostRankError(Error):
    """A rank that the call needs has exited, has closed its communicator, or cannot be reached."""


class DeadlineError(Error):
    """No progress until the deadline."""


class AbortedError(Error):
    """A rank has aborted the communicator, or was interrupted."""


class CapacityError(Error):
    """A ragged call's output is too small on some rank. `counts` is what this rank was due."""

    counts: list[int]


class DeviceError(Error):
    """A GPU is missing, or has failed."""


class ClosedError(Error):
    """The communicator is closed, or belongs to the parent of a fork."""


class CancelledError(Error):
    """The receive was cancelled before a message matched it."""


_TYPES = {
    "AM_ERR_CANCELLED": CancelledError,
    "AM_ERR_ARGUMENT": ArgumentError,
    "AM_ERR_MISMATCH": MismatchError,
    "AM_ERR_DEAD": LostRankError,
    "AM_ERR_LEFT": LostRankError,
    "AM_ERR_UNREACHABLE": LostRankError,
    "AM_ERR_TIMEOUT": DeadlineError,
    "AM_ERR_ABORTED": AbortedError,
    "AM_ERR_CAPACITY": CapacityError,
    "AM_ERR_DEVICE": DeviceError,
    "AM_ERR_CLOSED": ClosedError,
}


def make_error(status: str, message: str) -> Error:
    error = _TYPES.get(status, Error)(message)
    error.status = status
    return error
