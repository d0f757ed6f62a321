"""The collectives, on the arrays that people have."""

import array
import gc
import weakref

import allmesh
import numpy as np
import pytest
from ranks import OnlyDLPack, on_ranks, on_threads


def grid(rank, rows=4, columns=6):
    return np.arange(rows * columns, dtype="f4").reshape(rows, columns) + 100 * rank


@pytest.mark.parametrize("dtype", [*"efdbhilqBHILQ"])
@pytest.mark.parametrize("wrap", [np.asarray, memoryview, OnlyDLPack])
def test_each_number_type_is_reduced_in_place(dtype, wrap):
    def reduce(comm):
        values = np.array([1, comm.rank, -comm.rank]).astype(dtype)
        comm.all_reduce(wrap(values), op=" MAX ")
        return values

    expected = np.array([[1, rank, -rank] for rank in range(3)]).astype(dtype).max(axis=0)
    np.testing.assert_array_equal(on_threads(3, reduce), [expected] * 3)


@on_ranks(5)
def test_the_tree_fixes_the_bits(comm):
    out = array.array("f", [0])
    comm.all_reduce(array.array("f", [[1e8, 1, -1e8, 1, 1][comm.rank]]), out)
    assert out[0] == 1


@on_ranks(4)
def test_dtype_names_what_numpy_lacks(comm):
    raw = np.array([256 if comm.rank == 0 else 1], "f4").tobytes()[2:]
    for values in (bytearray(raw), np.frombuffer(raw, "u2").copy()):
        comm.all_reduce(values, dtype="bf16")
        assert np.frombuffer(b"\0\0" + bytes(values), "f4") == 260


@on_ranks(2)
def test_views_are_used_where_they_lie(comm):
    whole = grid(comm.rank)
    comm.all_reduce(whole.T[::-2])
    expected = grid(comm.rank)
    expected[:, 1::2] = (grid(0) + grid(1))[:, 1::2]
    np.testing.assert_array_equal(whole, expected)
    out = np.zeros(3)
    comm.all_reduce(np.broadcast_to(np.float64(comm.rank + 1), 3), out)
    assert out.tolist() == [3, 3, 3]


@on_ranks(2)
def test_a_large_array_is_not_copied(comm):
    comm.all_reduce(OnlyDLPack(np.ones(1 << 20, "f4")), op="scaled_sum", factor=0.5)
    stats = comm.last_stats
    assert (stats.name, stats.number, stats.zero_copy) == ("all_reduce", 1, True)


@on_ranks(3)
def test_shares_along_a_dimension(comm):
    counts, rank = [1, 0, 5], comm.rank
    own = slice(sum(counts[:rank]), sum(counts[: rank + 1]))
    out = np.zeros((4, counts[rank]), "f4")
    comm.reduce_scatter(grid(rank), out, dim=-1, counts=counts, op="mean")
    np.testing.assert_array_equal(out, grid(1)[:, own])
    comm.scatter(grid(7) if rank == 2 else None, out, root=2, dim=1, counts=np.array(counts))
    whole = np.zeros((4, 6), "f4")
    comm.all_gather(out, whole, dim=1, counts=counts)
    np.testing.assert_array_equal(whole, grid(7))
    comm.gather(out + 100, None if rank else whole, dim=1, counts=counts)
    np.testing.assert_array_equal(whole, grid(7 if rank else 8))
    comm.reduce(whole, root=1, op="max")
    np.testing.assert_array_equal(whole, grid(7 if rank == 2 else 8))

    columns = np.zeros((12, 2), "f4")
    comm.all_to_all(grid(rank), columns, dim=1, concat_dim=0)
    stacked = np.vstack([grid(each) for each in range(3)])
    np.testing.assert_array_equal(columns, stacked[:, 2 * rank : 2 * rank + 2])


@on_ranks(2)
def test_any_plain_data_moves(comm):
    for dtype in ("c16", ">i4", "S5", "?", [("Order", "i2"), ("x", "f8")]):
        values = np.full(3, comm.rank).astype(dtype)
        comm.broadcast(values, root=1)
        np.testing.assert_array_equal(values, np.ones(3, int).astype(dtype))
    text = bytearray(5) if comm.rank else b"hello"
    comm.broadcast(text)
    assert text == b"hello"


@on_ranks(3)
def test_a_ragged_call_tells_counts_even_if_it_lacks_room(comm):
    rows = np.full(3 * comm.rank, comm.rank)
    with pytest.raises(allmesh.CapacityError) as short:
        comm.exchange(rows, np.zeros(0, int), [comm.rank] * 3)
    out = np.zeros(sum(short.value.counts), int)
    assert comm.exchange(rows, out, [comm.rank] * 3).counts == [0, 1, 2]
    assert out.tolist() == [1, 2, 2]
    assert comm.all_gather(rows, np.zeros(20, int), ragged=True).counts == [0, 3, 6]


@on_ranks(2)
def test_posted_calls_cross_and_tell_their_source(comm):
    out = np.zeros(100_000)
    receive = comm.post.recv(out, tag=7)
    with pytest.raises(TimeoutError):
        receive.wait(0.01)
    assert not receive.done()
    comm.barrier()
    comm.post.send(np.full(100_000, comm.rank + 1.0), 1 - comm.rank, tag=7)
    gc.collect()
    assert receive.wait().source == receive.wait().source == 1 - comm.rank
    assert (out == 2 - comm.rank).all()
    comm.barrier()


@on_ranks(2)
def test_requests_that_nobody_asks_about_do_not_pile_up(comm):
    held = []
    for _ in range(500):
        values = np.ones(1)
        held.append(weakref.ref(values))
        comm.post.all_reduce(values)
        comm.barrier()
    assert sum(each() is not None for each in held) < 100


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ([1, 2], {}, "neither a buffer nor a DLPack array"),
        (b"fixed", {}, "read-only"),
        (np.array([None]), {}, "Python objects"),
        (np.zeros([1] * 9), {}, "8 dimensions"),
        (np.zeros(2, "S4"), {}, "opaque"),
        (np.zeros(2, "c8"), {"op": "max"}, "opaque"),
        (np.zeros(2), {"op": "plus"}, "plus"),
        (np.zeros(2), {"op": 3}, "op cannot be 3"),
        (np.zeros(2), {"root": None}, "root cannot be None"),
        (None, {}, "array cannot be None"),
        (np.zeros(2), {"timeuot": 1}, "timeuot"),
        (bytearray(3), {"dtype": "f32"}, "whole elements"),
    ],
)
def test_a_bad_argument_fails_on_every_rank(data, options, words):
    def refuse(comm):
        with pytest.raises(allmesh.ArgumentError, match=words):
            comm.all_reduce(data, **options)
        comm.barrier()
        with pytest.raises(allmesh.ArgumentError, match=words):
            comm.all_reduce(data, **options) if comm.rank else comm.all_reduce(np.zeros(2))

    on_threads(2, refuse)


@on_ranks(2)
def test_a_mismatch_has_the_librarys_words(comm):
    request = comm.post.all_reduce(np.zeros(3 + comm.rank, "f4"), label="layer 7")
    for ask in (request.wait, request.wait, comm.check):
        with pytest.raises(allmesh.MismatchError, match=r"rank 1 passed 4 x f32") as caught:
            ask()
        assert caught.value.status == "AM_ERR_MISMATCH"


class Interrupting:
    def __dlpack__(self, **options):
        raise KeyboardInterrupt


# For each, a right call and one that raises in Python, before it reaches the library.
MISTAKES = {
    "no output": (
        lambda comm: comm.all_gather(np.zeros(1), np.zeros(2)),
        lambda comm: comm.all_gather(np.zeros(1)),
    ),
    "posted": (
        lambda comm: comm.post.all_reduce(np.zeros(1)).wait(),
        lambda comm: comm.post.all_reduce(np.zeros(1), None, "sum"),
    ),
    "an array as root": (
        lambda comm: comm.reduce(np.zeros(1)),
        lambda comm: comm.reduce(np.zeros(1), root=np.zeros(2)),
    ),
    "a color": (lambda comm: comm.split(0), lambda comm: comm.split("red")),
    "a budget": (
        lambda comm: comm.broadcast_chunked(bytearray(9)),
        lambda comm: comm.broadcast_chunked(bytearray(9), budget=1e6),
    ),
    "a misspelt option": (
        lambda comm: comm.broadcast_chunked(bytearray(9)),
        lambda comm: comm.broadcast_chunked(bytearray(9), buget=4),
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_what_python_refuses_fails_on_every_rank(mistake):
    right, wrong = MISTAKES[mistake]

    def run(comm):
        with pytest.raises((TypeError, ValueError)):
            wrong(comm)
        right(comm)  # as all ranks made the mistake
        with pytest.raises((TypeError, ValueError) if comm.rank else allmesh.ArgumentError):
            (wrong if comm.rank else right)(comm)
        if comm.rank and mistake != "a budget":  # which leaves the communicator usable
            with pytest.raises(allmesh.ArgumentError):
                right(comm)

    on_threads(2, run)


@on_ranks(2)
def test_any_other_exception_in_a_call_aborts(comm):
    if comm.rank:
        with pytest.raises(KeyboardInterrupt):
            comm.all_reduce(Interrupting())
    with pytest.raises(allmesh.AbortedError, match="rank 1 aborted: KeyboardInterrupt"):
        comm.all_reduce(np.zeros(1))
