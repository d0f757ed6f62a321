"""The conjugate-gradient solver, against the equation that it solves."""

from array import array

import pytest
from programs import BIN, ROOT, complaint_of, on_processes, report_of, run


def cg(ranks, *arguments):
    return run(*on_processes(ranks), BIN / "cg", *arguments)


@pytest.mark.parametrize(
    ("ranks", "link", "n"),
    [(1, "auto", 31), (2, "auto", 31), (3, "auto", 31), (3, "auto", 3), (3, "tcp", 31)],
)
def test_the_solution_satisfies_the_equation(ranks, link, n, tmp_path, monkeypatch):
    monkeypatch.setenv("ALLMESH_LINK", link)
    report = report_of(cg(ranks, n, 2, tmp_path / "u"))
    assert 0 < int(report["iterations"]) < 3 * n
    values = array("d", (tmp_path / "u").read_bytes())
    assert len(values) == n * n

    def u(y, x):
        return values[y * n + x] if 0 <= y < n and 0 <= x < n else 0

    for y in range(n):
        for x in range(n):
            stencil = 4 * u(y, x) - u(y - 1, x) - u(y + 1, x) - u(y, x - 1) - u(y, x + 1)
            assert stencil * (n + 1) ** 2 == pytest.approx(1, abs=1e-7)


def test_every_iteration_has_the_same_bits_on_any_number_of_ranks(tmp_path):
    def outcome(ranks, n):
        report = report_of(cg(ranks, n, 1, tmp_path / "u"))
        return report["digest"], report["iterations"], (tmp_path / "u").read_bytes()

    alone = outcome(1, 37)
    assert [ranks for ranks in range(2, 8) if outcome(ranks, 37) != alone] == []
    assert outcome(1, 36)[0] != alone[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([8], "usage: cg N SOLVES"),
        (["8x", 1], "whole numbers"),
        ([8, 0], "whole numbers"),
        ([1, 1], "at least the number of ranks"),
        ([8, 1, "/dev/full"], "cannot write FILE"),
    ],
)
def test_bad_arguments(arguments, cause):
    assert cause in complaint_of(cg(2, *arguments))


def test_it_is_no_longer_than_its_mpi_twin():
    ours, twin = ((ROOT / name).read_text() for name in ("examples/cg.c", "bench/cg_mpi.c"))
    assert ours.count("\n") <= twin.count("\n")
