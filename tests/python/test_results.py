"""Calls that return objects, new arrays and scalars."""

import threading

import allmesh
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from ranks import on_ranks, on_threads


def report(rank):
    return {"rank": rank, "text": "é" * 40_000 * rank}


def explode():
    raise TypeError("it cannot be rebuilt")


class Fragile:
    def __reduce__(self):
        return explode, ()


@on_ranks(3)
def test_objects_go_through_every_collective(comm):
    rank, objects, reports = comm.rank, comm.objects, [report(each) for each in range(3)]
    assert objects.all_gather(report(rank)) == reports
    assert objects.gather(report(rank), root=1) == (reports if rank == 1 else None)
    assert objects.broadcast(report(rank), root=2) == reports[2]
    assert objects.scatter(reports if rank == 1 else None, root=1) == reports[rank]
    received = objects.all_to_all([(rank, report(to)) for to in range(3)])
    assert received == [(source, reports[rank]) for source in range(3)]


@on_ranks(3)
def test_objects_are_sent(comm):
    if comm.rank:
        comm.objects.send(report(comm.rank), 0, tag=comm.rank)
        return
    assert comm.objects.recv(2, tag=2) == report(2)
    message = comm.probe(tag=allmesh.ANY_TAG, claim=True)
    assert comm.objects.recv(message=message) == report(message.source)
    assert comm.objects.recv(allmesh.NULL_PEER) is None


@on_ranks(2)
def test_what_cannot_be_pickled_fails_on_every_rank(comm):
    with pytest.raises(TypeError, match="rebuilt"):
        comm.objects.all_gather(Fragile() if comm.rank else 1)
    with pytest.raises(TypeError):
        comm.objects.all_gather(lambda: 0)
    with pytest.raises(ValueError, match="2 objects are needed"):
        comm.objects.all_to_all([1])
    assert comm.objects.all_gather(comm.rank) == [0, 1]
    with pytest.raises((TypeError, allmesh.ArgumentError), match="pickle"):
        comm.objects.all_gather(threading.Lock() if comm.rank else 1)


@on_ranks(3)
def test_scalars_come_back_as_scalars(comm):
    new = comm.new
    for given, total in (
        (1, 3),
        (0.5, 1.5),
        (1j, 3j),
        (True, True),
        (np.float32(2), np.float32(6)),
    ):
        result = new.all_reduce(given)
        assert (result, type(result)) == (total, type(total))
    assert new.reduce(comm.rank, op="max", root=1) == (2 if comm.rank == 1 else None)
    assert new.all_gather(comm.rank).tolist() == [0, 1, 2]
    assert new.broadcast(2.5 if comm.rank == 0 else None) == 2.5
    assert new.scatter([7, 8, 9] if comm.rank == 0 else None, stack=True) == 7 + comm.rank
    assert np.isnan(new.all_reduce(np.nan if comm.rank == 1 else 1.0, op="maximum"))


@on_ranks(2)
def test_new_arrays_have_the_right_shapes(comm):
    rank, new = comm.rank, comm.new
    grids = [np.arange(12, dtype="f4").reshape(3, 4) + 100 * each for each in range(2)]
    own = grids[rank]
    assert_array_equal(new.all_reduce(own.T), sum(grids).T, strict=True)
    assert_array_equal(new.all_gather(own, dim=1), np.hstack(grids), strict=True)
    assert_array_equal(new.all_gather(own, dim=-1, stack=True), np.stack(grids, -1), strict=True)
    uneven = np.vstack([grids[0][:1], grids[1][:2]])
    assert_array_equal(new.all_gather(own[: rank + 1], counts=[1, 2]), uneven, strict=True)
    assert_array_equal(new.gather(own, stack=True), None if rank else np.stack(grids))
    assert_array_equal(new.reduce_scatter(own), np.array_split(sum(grids), 2)[rank], strict=True)
    assert_array_equal(new.broadcast(own if rank else None, root=1), grids[1], strict=True)
    columns = slice(2 * rank, 2 * rank + 2)
    assert_array_equal(new.scatter(None if rank else own, dim=1), grids[0][:, columns], strict=True)
    assert_array_equal(new.all_to_all(own, dim=1), np.hstack([each[:, columns] for each in grids]))
    with pytest.raises(ValueError, match="dim cannot be 2"):
        new.all_gather(own, dim=2)
    comm.send(own, 1 - rank)
    comm.send(bytes([rank, 63]), 1 - rank, dtype="bf16")
    assert_array_equal(new.recv(), grids[1 - rank].ravel(), strict=True)
    assert new.recv().tobytes() == bytes([1 - rank, 63])


@pytest.mark.parametrize("kind", ["new", "objects"])
def test_a_call_with_the_wrong_signature_is_not_replaced_by_the_next(kind):
    def gather(comm):
        calls = getattr(comm, kind)
        with pytest.raises(TypeError if comm.rank else allmesh.ArgumentError, match="positional"):
            calls.gather(1, *[0] * comm.rank)

    on_threads(2, gather)


@on_ranks(1)
def test_an_empty_vector_of_records_is_received(comm):
    comm.send(np.zeros(0, "c8"), 0)
    assert comm.new.recv().dtype.itemsize == 8
