"""Wildcards, probes, and the ways to end a request."""

import time
from concurrent.futures import ThreadPoolExecutor

import allmesh
import numpy as np
import pytest
from ranks import PATIENCE, OnlyDLPack, on_ranks, on_threads


@on_ranks(2)
def test_a_receipt_describes_a_shorter_message(comm):
    comm.send(np.arange(3.0), 1 - comm.rank, tag=5)
    out = np.full(5, -1.0)
    receipt = comm.recv(out, tag=allmesh.ANY_TAG, up_to=True)
    assert (receipt.tag, receipt.elements, out.tolist()) == (5, 3, [0, 1, 2, -1, -1])
    assert tuple(receipt) == (1 - comm.rank, None)


@on_ranks(2)
def test_a_claimed_message_is_received_once(comm):
    assert comm.probe(wait=False) is None
    comm.barrier()
    comm.send(np.ones(4, "i2"), 1 - comm.rank, tag=2)
    seen, message = comm.probe(tag=2), comm.probe(tag=2, claim=True)
    assert seen == message
    assert (seen.source, seen.elements, seen.dtype, seen.nbytes) == (1 - comm.rank, 4, "i16", 8)
    assert comm.probe(tag=2, wait=False) is None
    comm.recv(out := np.zeros(4, "i2"), message=message)
    assert out.tolist() == [1] * 4
    with pytest.raises(ValueError, match="not claimed"):
        (other := comm.split(comm.rank)).recv(out, message=message)
    other.close()
    comm.barrier()
    with pytest.raises(allmesh.ArgumentError, match="received already"):
        comm.recv(out, message=message)


@on_ranks(3)
def test_a_shift_along_a_line_of_ranks(comm):
    values = np.full(100_000, comm.rank)
    to = comm.rank + 1 if comm.rank < 2 else allmesh.NULL_PEER
    source = comm.rank - 1 if comm.rank else allmesh.NULL_PEER
    assert comm.send_recv(values, to, values, source).source == source
    assert (values == max(comm.rank - 1, 0)).all()


@on_ranks(2)
def test_waiting_for_any_and_cancelling(comm):
    outs = np.zeros((3, 1))
    requests = [comm.post.recv(out, tag=tag) for tag, out in enumerate(outs)]
    with pytest.raises(TimeoutError):
        allmesh.wait_any(requests, 0.01)
    comm.barrier()
    comm.send(np.ones(1), 1 - comm.rank, tag=1)
    assert allmesh.wait_any(requests) == 1
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(allmesh.wait_all, requests)
        for request in requests:
            request.cancel()
        assert isinstance(waiter.exception(PATIENCE), allmesh.CancelledError)
    assert requests[1].wait().tag == 1
    assert allmesh.wait_all([comm.post.barrier()]) == [allmesh.Receipt()]


@pytest.mark.parametrize("dtype", ["i8", "f2", "c8"])
@pytest.mark.parametrize("wrap", [OnlyDLPack, memoryview])
def test_any_array_is_swapped_in_place(wrap, dtype):
    def swap(comm):
        array = wrap(values := np.full(1 << 20, comm.rank, dtype))
        comm.send_recv(array, 1 - comm.rank, array, 1 - comm.rank)
        assert (values == 1 - comm.rank).all()

    on_threads(2, swap)


@on_ranks(2)
def test_closing_ends_a_receive_though_shared_memory_is_left(comm):
    memory, out = comm.alloc(8), np.zeros(1)
    other = comm.split(0)
    if comm.rank:
        request = comm.post.recv(out)
        comm.close()
    other.barrier()
    if comm.rank:
        other.barrier()
        time.sleep(0.05)
        with pytest.raises(allmesh.ClosedError):
            request.wait()
    else:
        comm.send(np.ones(1), 1)
        other.barrier()
    assert (out[0], memory[0]) == (0, 0)
