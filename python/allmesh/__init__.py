"""Exact, checked collectives on any buffer or DLPack array. For PyTorch, see allmesh.torch."""

from allmesh._calls import Message, Options, Receipt
from allmesh._comm import Communicator, Progress, Stats, join, threads
from allmesh._core import AM_ANY_TAG as ANY_TAG
from allmesh._core import AM_NULL_PEER as NULL_PEER
from allmesh._core import version as __version__
from allmesh._errors import (
    AbortedError,
    ArgumentError,
    CancelledError,
    CapacityError,
    ClosedError,
    DeadlineError,
    DeviceError,
    Error,
    LostRankError,
    MismatchError,
)
from allmesh._mesh import Coords, Mesh, Place, share
from allmesh._new import NewArrays
from allmesh._objects import Objects
from allmesh._request import Request, wait_all, wait_any
from allmesh._trace import Layer, OpenLayer, Row, Trace, Tracer

__all__ = [
    "ANY_TAG",
    "NULL_PEER",
    "AbortedError",
    "ArgumentError",
    "CancelledError",
    "CapacityError",
    "ClosedError",
    "Communicator",
    "Coords",
    "DeadlineError",
    "DeviceError",
    "Error",
    "Layer",
    "LostRankError",
    "Mesh",
    "Message",
    "MismatchError",
    "NewArrays",
    "Objects",
    "OpenLayer",
    "Options",
    "Place",
    "Progress",
    "Receipt",
    "Request",
    "Row",
    "Stats",
    "Trace",
    "Tracer",
    "__version__",
    "join",
    "share",
    "threads",
    "wait_all",
    "wait_any",
]
