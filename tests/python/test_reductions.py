"""Reductions over parts, scans, arg-max, and results of another type."""

import allmesh
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from ranks import on_ranks, on_threads

SCALES = 10.0 ** np.arange(7).reshape(7, 1, 1)
PARTS = (np.random.default_rng(1).normal(size=(7, 6, 50)) * SCALES).astype("f4")


def tree(parts):
    half = 1 << (len(parts) - 1).bit_length() >> 1
    return parts[0] if len(parts) == 1 else tree(parts[:half]) + tree(parts[half:])


@pytest.mark.parametrize("size", [1, 2, 3, 5, 8])
def test_parts_give_the_same_bits_on_any_number_of_ranks(size):
    def add(comm):
        own = allmesh.share(7, comm.size, comm.rank)
        return comm.new.all_reduce(PARTS[own.start : own.stop], parts=7)

    assert not np.array_equal(tree(PARTS), sum(PARTS))
    for result in on_threads(size, add):
        assert_array_equal(result, tree(PARTS))


@on_ranks(3)
def test_parts_may_be_strided_and_cut_anywhere(comm):
    first, end = [(2, 7), (7, 7), (0, 2)][comm.rank]
    stack, wanted = np.asfortranarray(PARTS)[first:end, :, ::-1], tree(PARTS)[:, ::-1]
    out, place = np.empty((6, 50), "f4"), {"parts": 7, "first_part": first}
    comm.post.all_reduce(stack, out, **place).wait()
    assert_array_equal(out, wanted)
    assert_array_equal(comm.new.reduce_scatter(stack, **place), wanted[2 * comm.rank :][:2])
    result = comm.new.reduce(stack, root=1, out_dtype="f16", op="max", **place)
    if comm.rank == 1:
        with np.errstate(over="ignore"):
            assert_array_equal(result, PARTS.max(0)[:, ::-1].astype("f2"))
    numbers = np.arange(first, end) * (1 + 2j)
    assert comm.new.all_reduce(numbers, **place) == 21 + 42j
    assert comm.new.all_reduce(np.ones(end - first), op="scaled_sum", factor=2, **place) == 14


@on_ranks(2)
def test_a_gap_between_parts_is_a_mismatch(comm):
    with pytest.raises(ValueError, match="needs an out"):
        comm.all_reduce(PARTS[:1].copy(), parts=2)
    with pytest.raises(allmesh.MismatchError, match="no rank holds part 1 of 4"):
        comm.new.all_reduce(PARTS[: 1 + comm.rank], parts=4)


@on_ranks(2)
def test_a_result_of_another_type_is_rounded_once(comm):
    bits = np.zeros(1, "u2")
    comm.all_reduce(np.float32([[257, 0.5][comm.rank]]), bits, out_dtype="bf16")
    assert (bits.astype("u4") << 16).view("f4") == 258
    wide = np.zeros(1, "f4")
    comm.all_reduce(np.float16([[2048, 1][comm.rank]]), wide)
    assert wide == 2049


@on_ranks(4)
def test_scans(comm):
    rank = comm.rank
    assert comm.new.exclusive_scan(rank + 1) == [0, 1, 3, 6][rank]
    assert comm.new.scan(rank + 1, op="prod") == [1, 2, 6, 24][rank]
    values = PARTS[rank].copy()
    comm.post.scan(values).wait()
    assert_array_equal(values, tree(PARTS[: rank + 1]))


@on_ranks(3)
def test_arg_max_is_numpys_over_the_whole_rows(comm):
    logits = np.float32([[1, 5, 2, 5, 0], [3, 1, np.nan, 9, np.nan], [0, -0.0, 0, -1, -1]])
    first, end = [(0, 2), (2, 2), (2, 5)][comm.rank]
    values, indices = comm.new.arg_max(logits[:, first:end], first)
    assert_array_equal(values, logits.max(1))
    assert_array_equal(indices, logits.argmax(1))
    assert comm.new.arg_min(logits[2, first:end], first) == (-1, 3)
    with pytest.raises(ValueError, match="cannot hold"):
        comm.new.arg_max([2**60], comm.rank)


@on_ranks(2)
def test_arg_max_refuses_an_index_that_it_cannot_give(comm):
    with pytest.raises(ValueError, match="first_index is too large"):
        comm.new.arg_max([0.0, 1.0], 2**63 - 1)
    with pytest.raises(TypeError, match="integer"):
        comm.new.arg_max([0.0, 1.0], 1.5)
    with pytest.raises(allmesh.ArgumentError, match="complex"):
        comm.new.all_reduce(np.ones(2, "c16"), op="arg_max")
    assert comm.new.arg_max([0.0, 1.0], np.uint64(2**62)) == (1, 2**62 + 1)


@on_ranks(2)
def test_options_of_reductions_are_not_ignored(comm):
    stack, out = np.ones((2, 3)), np.empty(6)
    with pytest.raises(allmesh.ArgumentError, match="first_part needs parts"):
        comm.all_reduce(stack, first_part=2 * comm.rank)
    with pytest.raises(allmesh.ArgumentError, match="all_gather takes no parts"):
        comm.all_gather(stack, out, parts=4)
    with pytest.raises(allmesh.ArgumentError, match="all_gather takes no out_dtype"):
        comm.all_gather(stack[0], out, out_dtype="f64")
    comm.barrier()
