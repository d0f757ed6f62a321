"""Exact sums and dot products, against rational arithmetic."""

import array
import math
from fractions import Fraction

import allmesh
import numpy as np
import pytest
from ranks import on_ranks, on_threads


def nearest(value, dtype):
    """Python rounds a fraction to the nearest integer, with ties to even."""
    info, size = np.finfo(dtype), abs(value)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    return float(round(value / unit) * unit)


def ill_conditioned(dtype, reach, seed):
    """Half of the terms cancel the other half, in the sum and in the dot product, all but a few."""
    rng = np.random.default_rng(seed)
    a, b = np.ldexp(rng.normal(size=(2, 700)), rng.integers(-reach, reach, (2, 700))).astype(dtype)
    few = rng.normal(size=(2, 5)).astype(dtype)
    order = rng.permutation(1405)
    return np.concatenate([a, -a, few[0]])[order], np.concatenate([b, b, few[1]])[order]


@pytest.mark.parametrize("size", [1, 2, 3, 5])
@pytest.mark.parametrize(
    ("dtype", "reach"), [(np.float32, 20), (np.float32, 120), (np.float64, 40), (np.float64, 1000)]
)
def test_any_cut_gives_the_nearest_to_the_true_result(dtype, reach, size):
    a, b = ill_conditioned(dtype, reach, size)
    cuts = [0, *sorted(np.random.default_rng(reach).integers(0, len(a), size - 1)), len(a)]

    def run(comm):
        own = slice(*cuts[comm.rank : comm.rank + 2])
        return comm.exact_sum(a[own]), comm.exact_dot(a[own], b[own])

    x, y = ([Fraction(value) for value in each.tolist()] for each in (a, b))
    dot = sum(p * q for p, q in zip(x, y, strict=True))
    assert on_threads(size, run) == [(nearest(sum(x), dtype), nearest(dot, dtype))] * size


@on_ranks(2)
def test_any_layout_of_array_serves(comm):
    grid = np.arange(24.0).reshape(4, 6)
    assert comm.exact_sum(grid.T[::-2]) == 2 * grid[:, 1::2].sum()
    assert comm.exact_dot(grid.T, grid.T.copy()) == 2 * (grid * grid).sum()
    assert comm.exact_dot(grid.astype(">f8"), np.broadcast_to(2.0, (4, 6))) == 4 * grid.sum()
    assert comm.exact_sum(array.array("d", [1e300, 1.5, -1e300] * comm.rank)) == 1.5
    assert comm.exact_sum(np.float32(0.25)) == 0.5
    assert comm.last_stats.name == "exact_sum"


@on_ranks(2)
def test_infinities_and_zeros(comm):
    assert comm.exact_sum(np.array([1e308])) == math.inf
    assert math.isnan(comm.exact_sum(np.array([math.inf if comm.rank else -math.inf])))
    assert math.copysign(1, comm.exact_sum(np.array([-0.0] * comm.rank))) == -1


@on_ranks(2)
def test_ranks_that_all_err_may_go_on(comm):
    with pytest.raises(allmesh.ArgumentError, match="needs f32 or f64, not i64"):
        comm.exact_sum(np.arange(3))
    with pytest.raises(allmesh.ArgumentError, match=r'"norm": .* is 2 x f64, but must be 3 x f64'):
        comm.exact_dot(np.ones(3), np.ones(2), label="norm")
    with pytest.raises(TypeError, match="neither a buffer"):
        comm.exact_dot(np.ones(3), None)
    with pytest.raises(TypeError, match="missing"):
        comm.exact_dot(np.ones(3))
    assert comm.exact_sum(np.ones(3)) == 6


@on_ranks(2)
def test_one_ranks_bad_argument_reaches_the_other(comm):
    with pytest.raises(TypeError if comm.rank else allmesh.ArgumentError, match="neither a buffer"):
        comm.exact_sum([1.0] if comm.rank else np.ones(1))


@on_ranks(2)
def test_ranks_must_agree_on_the_type(comm):
    with pytest.raises(allmesh.MismatchError, match=r"rank 1 called exact_sum\(f32\)"):
        comm.exact_sum(np.ones(1, np.float32 if comm.rank else np.float64))
