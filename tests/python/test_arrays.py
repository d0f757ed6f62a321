"""Byte orders, complex numbers, DLPack's versions, stacking and shared allocation."""

import gc
import socket

import allmesh
import numpy as np
import pytest
from ranks import PATIENCE, OnlyDLPack, on_ranks, on_threads, start_rank


class Old(OnlyDLPack):
    """A test double of an array from before DLPack 1.0."""

    def __dlpack__(self):
        return self.array.__dlpack__()


class Dates(np.ndarray):
    """A test double of an array that has the buffer protocol, but no format for its type."""

    def __dlpack__(self, **options):
        return np.asarray(self).view("i8").__dlpack__(**options)


@pytest.mark.parametrize("kind", ["c8", "i4", "f8", "U2", [("a", "i2"), ("b", "f8")]])
@pytest.mark.parametrize("swapped_rank", [0, 1])
def test_byte_orders_may_differ(kind, swapped_rank):
    def move(comm):
        dtype = np.dtype(kind).newbyteorder(">" if comm.rank == swapped_rank else "=")
        values = (np.array([1, 25]) * (comm.rank == 0)).astype(kind).astype(dtype)
        comm.post.broadcast(values).wait()
        return values

    for values in on_threads(2, move):
        np.testing.assert_array_equal(values.astype(kind), np.array([1, 25]).astype(kind))


@on_ranks(2)
def test_swapped_numbers_are_reduced_and_checked(comm):
    values = np.array([1.5, comm.rank], ">f4")
    comm.all_reduce(values)
    assert values.tolist() == [3, 1]
    with pytest.raises(allmesh.MismatchError, match="i32"):
        comm.broadcast(np.zeros(2, ">i4" if comm.rank else ">f4"))


@pytest.mark.parametrize("dtype", ["c8", "c16", ">c8"])
@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
def test_complex_numbers_are_summed(dtype, wrap):
    wrap = np.asarray if dtype[0] == ">" else wrap
    base = (np.arange(12).reshape(3, 4) * (1 + 2j)).astype(dtype)

    def reduce(comm):
        values, column = base.copy(), np.zeros((3, 2), dtype)
        comm.reduce_scatter(wrap(values), wrap(column), dim=-1, op="mean")
        np.testing.assert_array_equal(column, base[:, 2 * comm.rank : 2 * comm.rank + 2])
        comm.all_reduce(wrap(values.T[::2]))
        np.testing.assert_array_equal(values, base * [2, 1, 2, 1])
        comm.all_reduce(np.broadcast_to(base[0, 1], (3, 2)), column)
        assert (column == 2 + 4j).all()

    on_threads(2, reduce)


@on_ranks(2)
def test_dlpack_of_any_age_is_read(comm):
    fixed, out = np.ones(3), np.zeros(3)
    fixed.flags.writeable = False
    comm.all_reduce(foreign := OnlyDLPack(fixed), Old(out))
    assert out.tolist() == [2, 2, 2]
    assert foreign.asked == [{"stream": None, "max_version": (1, 0)}]
    with pytest.raises(allmesh.ArgumentError, match="read-only"):
        comm.all_reduce(OnlyDLPack(fixed))
    days = np.array([3], "m8[D]")
    comm.all_reduce(days.view(Dates))
    assert days[0] == np.timedelta64(6, "D")


@on_ranks(2)
def test_pieces_are_stacked(comm):
    own, both = np.arange(3) + 10 * comm.rank, np.array([[0, 1, 2], [10, 11, 12]])
    for dim, expected in ((0, both), (-1, both.T)):
        comm.all_gather(own, out := np.zeros(expected.shape, int), dim=dim)
        np.testing.assert_array_equal(out, expected)
    comm.reduce_scatter(both, piece := np.zeros(3, int))
    np.testing.assert_array_equal(piece, 2 * own)
    comm.scatter(None if comm.rank else both, piece, stack=True)
    np.testing.assert_array_equal(piece, own)
    out = None if comm.rank else np.zeros_like(both)
    comm.gather(own, out, stack=True)
    assert comm.rank or (out == both).all()
    with pytest.raises(allmesh.ArgumentError, match="all ranks must pass stack=True"):
        comm.gather(own, out)


def test_shared_memory_is_read_in_place_and_outlasts_its_communicator():
    source = """
        import ctypes, numpy as np
        with allmesh.join(**place) as comm:
            values = np.frombuffer(comm.alloc(4 << 20), "f4")
            values += rank + 1
            comm.all_reduce(values)
            receive = comm.post.recv(bytearray(1))
            print(comm.last_stats.zero_copy, values[-1])
            other = comm.split(0)
            kept = other.alloc(8)
        print(values.sum())
        if rank:
            try:
                other.barrier()
            except allmesh.Error as error:
                print(error.status)
        else:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))  # so that Python never frees it
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ranks = [start_rank(rank, 2, port, source) for rank in range(2)]
    results = [rank.communicate(timeout=PATIENCE) for rank in ranks]
    both = f"True 3.0\n{np.float32(3 << 20)!s}\n"
    assert results == [(both, ""), (both + "AM_ERR_LEFT\n", "")]


@on_ranks(2)
def test_a_closed_rank_leaves_with_its_last_allocation(comm):
    with pytest.raises(ValueError, match="cannot be -1"):
        comm.alloc(-1)
    assert len(comm.alloc(0)) == 0
    memory = comm.alloc(100 + comm.rank)
    assert memory.tobytes() == bytes(100 + comm.rank)
    if comm.rank:
        comm.close()
        memory[0] = 1
        del memory
        gc.collect()
    else:
        with pytest.raises(allmesh.LostRankError, match="destroyed"):
            comm.barrier()
