"""The device mesh, and cutting lengths into shares."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from allmesh import _core
from allmesh._comm import Communicator
from allmesh._errors import Error, make_error

Axis = Literal["tp", "pp", "dp"]


def share(
    length: int, parts: int, index: int, *, granule: int = 1, weights: Sequence[int] | None = None
) -> range:
    """One share of a length, by the rule that the collectives use."""
    return range(*_core.split_range(length, parts, index, granule, weights))


class Coords(NamedTuple):
    tp: int = 0
    pp: int = 0
    dp: int = 0


@dataclass(frozen=True)
class Mesh:
    """Tensor-parallel ranks, by pipeline stages, by data-parallel replicas."""

    tp: int = 1
    pp: int = 1
    dp: int = 1

    def __post_init__(self) -> None:
        if min(self._shape) < 1:
            raise make_error("AM_ERR_ARGUMENT", f"{self} needs 1 or more along each axis")
        self.coords(0)  # refuses one that is too large

    @property
    def _shape(self) -> tuple[int, int, int]:
        return self.tp, self.pp, self.dp

    @property
    def size(self) -> int:
        return self.tp * self.pp * self.dp

    def rank(self, tp: int = 0, pp: int = 0, dp: int = 0) -> int:
        return _core.mesh_rank(self._shape, (tp, pp, dp))

    def coords(self, rank: int) -> Coords:
        return Coords(*_core.mesh_coords(self._shape, rank))

    def members(self, rank: int, axis: Axis) -> list[int]:
        """The ranks whose other coordinates equal this rank's, in order."""
        if axis not in Coords._fields:
            raise make_error("AM_ERR_ARGUMENT", f"the axis is {axis!r}, but must be tp, pp or dp")
        own = self.coords(rank)._asdict()
        return [self.rank(**own | {axis: i}) for i in range(getattr(self, axis))]

    def layers(self, rank: int, count: int, *, weights: Sequence[int] | None = None) -> range:
        """Those of the rank's stage."""
        return share(count, self.pp, self.coords(rank).pp, weights=weights)

    def place(self, world: Communicator) -> "Place":
        """Collective. Gives this rank's coordinates, and a communicator along each axis."""
        try:
            return self._place(world)
        except BaseException as error:
            if not isinstance(error, Error):  # the other ranks may be at any of its calls
                world.abort(repr(error))
            raise

    def _place(self, world: Communicator) -> "Place":
        shapes = array("q", [0, 0, 0] * world.size)
        world.all_gather(array("q", self._shape), shapes, label="mesh")
        for rank in range(world.size):
            theirs, first = Mesh(*shapes[3 * rank : 3 * rank + 3]), Mesh(*shapes[:3])
            if theirs != first:
                raise make_error("AM_ERR_MISMATCH", f"rank {rank} has {theirs}, rank 0 {first}")
        if world.size != self.size:
            raise make_error("AM_ERR_ARGUMENT", f"{self} does not fit {world.size} ranks")
        axes: list[Axis] = ["tp", "pp", "dp"]
        groups = [world.split(self.members(world.rank, axis)[0]) for axis in axes]
        return Place(self, world.rank, self.coords(world.rank), *filter(None, groups))


@dataclass(frozen=True)
class Place:
    """A rank's state in a mesh. Its rank in each group is that coordinate."""

    mesh: Mesh
    rank: int
    coords: Coords
    tp: Communicator
    pp: Communicator
    dp: Communicator

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *outcome: object) -> None:
        self.close()

    def close(self) -> None:
        for group in (self.tp, self.pp, self.dp):
            group.close()
