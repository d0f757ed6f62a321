import json
import subprocess
from typing import Any

import pytest
from program import ALLMESH, BUILD, PATIENCE, allmesh, json_output, output

# Bus over algorithm bandwidth at 4 ranks.
BUS_FACTORS = {
    "all_reduce": 1.5,
    "reduce": 1,
    "all_gather": 0.75,
    "gather": 0.75,
    "reduce_scatter": 0.75,
    "scatter": 0.75,
    "all_to_all": 0.75,
    "broadcast": 1,
    "ping_pong": 1,
    "halo": 1,
    "message_rate": 1,
}
MESSAGES = ["ping_pong", "halo", "message_rate"]
FLOATS = ["f16", "bf16", "f32", "f64", "f8_e4m3", "f8_e5m2"]
INTEGERS = [sign + width for sign in "iu" for width in ("8", "16", "32", "64")]
REDUCTIONS = [
    *((dtype, op) for dtype in FLOATS for op in ("sum", "mean", "prod", "min", "scaled_sum")),
    *((dtype, op) for dtype in INTEGERS for op in ("sum", "mean", "prod")),
    *((dtype, op) for dtype in ("i32", "bool") for op in ("min", "max", "and", "or", "xor")),
    ("bool", "sum"),
]


def bench(*arguments: str) -> Any:
    return json_output("bench", "--time", "0", *arguments)


def sizes(*arguments: str) -> list[int]:
    return [row["bytes"] for row in bench(*arguments)["results"]]


@pytest.mark.parametrize("collective", BUS_FACTORS)
def test_bandwidths_follow_from_the_time(collective: str) -> None:
    report = bench(collective, "-n", "4", "--sizes", "0,16,10000,300K")
    assert (report["collective"], report["ranks"]) == (collective, 4)
    assert [row["bytes"] for row in report["results"]] == [0, 16, 10000, 307200]
    for row in report["results"]:
        algbw = row["bytes"] / row["time_us"] / 1e3
        assert row["algbw_gb_s"] == pytest.approx(algbw, rel=1e-4)
        assert row["busbw_gb_s"] == pytest.approx(algbw * BUS_FACTORS[collective], rel=1e-4)
        assert row["algorithm"]


@pytest.mark.parametrize("collective", [name for name in BUS_FACTORS if name not in MESSAGES])
@pytest.mark.parametrize(
    "modes", ["in_place", "alloc end_to_end", "threads", "threads alloc in_place"]
)
def test_modes_pass_verification(collective: str, modes: str) -> None:
    flags = ["--" + mode.replace("_", "-") for mode in modes.split()]
    report = bench(collective, "-n", "3", "--sizes", "12,300K", *flags)
    assert {name for name, value in report.items() if value is True} == set(modes.split())
    assert len(report["results"]) == 2


@pytest.mark.parametrize("collective", [*BUS_FACTORS, "barrier"])
@pytest.mark.parametrize(("via", "progress_thread"), [("run", True), ("post", False)])
def test_each_way_to_call_passes_verification(
    collective: str, via: str, progress_thread: bool
) -> None:
    if via == "run" and collective in ("halo", "message_rate"):
        via = "flat"
    flags = ["--via", via.title(), *["--progress-thread"] * progress_thread]
    report = bench(collective, "-n", "4", "--sizes", "16,100K", *flags)
    assert (report["via"], report["progress_thread"]) == (via, progress_thread)
    assert all(row["algorithm"] for row in report["results"])


@pytest.mark.parametrize("via", ["flat", "run", "post"])
def test_the_general_call_has_a_label(via: str) -> None:
    script = f'exec "$0" bench --via {via} -t0 -s $((400 << RANK))'
    done = allmesh("run", "-n", "2", "sh", "-c", script, ALLMESH)
    assert done.returncode == 1
    assert ('"allmesh bench": rank' in done.stderr) == (via != "flat")


def test_the_message_rate_has_small_default_sizes() -> None:
    assert sizes("message_rate", "-n", "2") == [8, 1 << 10, 16 << 10, 256 << 10]


@pytest.mark.parametrize(("dtype", "op"), REDUCTIONS)
def test_reductions_pass_verification(dtype: str, op: str) -> None:
    report = bench("-n", "7", "--threads", "--sizes", "4K", "--type", dtype, "--op", op)
    assert (report["type"], report["op"]) == (dtype, op)


@pytest.mark.parametrize("collective", ["reduce", "reduce_scatter"])
def test_scaled_sums_of_other_shapes(collective: str) -> None:
    assert sizes(collective, "-n", "3", "--sizes", "12K", "--op", "scaled_sum") == [12288]


def test_a_barrier_has_one_row() -> None:
    assert sizes("barrier", "-n", "2") == [0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("4M,4MiB,4 mb, 4096 k ", [4 << 20] * 4),
        ("1.5K,8 B", [1536, 8]),
        ("8..64,1K .. 3K", [8, 16, 32, 64, 1024, 2048]),
    ],
)
def test_size_spellings(text: str, expected: list[int]) -> None:
    assert sizes("--sizes", text) == expected


def test_factor() -> None:
    assert sizes("--sizes", "16..4K", "--factor", "16") == [16, 256, 4096]


def test_sizes_round_up_to_whole_pieces() -> None:
    assert sizes("AllGather", "-n", "3", "--sizes", "1,13") == [12, 24]


def test_joins_the_job_that_started_it() -> None:
    report = json.loads(output("run", "-n", "3", ALLMESH, "bench", "-t0", "-s8", "--json"))
    assert report["ranks"] == 3


def test_the_table() -> None:
    title, _, row, verdict = output("bench", "-n2", "-t1ms", "-s1K", "-dbf16").splitlines()
    assert title == "# allmesh all_reduce, 2 processes, bf16 sum"
    assert row.split()[0] == "1024"
    assert verdict == "# results verified"


def test_ranks_that_disagree_fail_with_the_librarys_words() -> None:
    done = allmesh("run", "-n", "2", "sh", "-c", 'exec "$0" bench -t0 -s $((400 << RANK))', ALLMESH)
    assert done.returncode == 1
    assert "100 x f32" in done.stderr
    assert "200 x f32" in done.stderr


@pytest.mark.parametrize(
    ("fault", "collective", "element"),
    [
        ("flip", "all_reduce", 999),
        ("stale", "all_reduce", 0),
        ("flip", "halo", 999),
        ("stale", "halo", 0),
        ("flip", "message_rate", 15999),
    ],
)
def test_a_wrong_result_is_caught(fault: str, collective: str, element: int) -> None:
    done = subprocess.run(
        [BUILD / "bin/faulty_bench", fault, collective, "--sizes", "4000", "--time", "0"],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert done.returncode == 1
    assert f"wrong result on rank 0, first at element {element}\n" in done.stderr
    assert "verified" not in done.stdout


@pytest.mark.parametrize("mode", [[], ["--threads"]])
@pytest.mark.parametrize(
    ("collective", "forced", "ran"),
    [
        ("all_reduce", "auto", "one-shot"),
        ("all_reduce", "Two_Shot", "two-shot"),
        ("all_reduce", "halving", "halving"),
        ("all_gather", "ring", "ring"),
        ("all_reduce", "ring", "one-shot"),  # the ring cannot reduce
    ],
)
def test_the_column_shows_whether_a_forced_algorithm_ran(
    collective: str, forced: str, ran: str, mode: list[str]
) -> None:
    report = bench(collective, "-n", "3", "--sizes", "12,96", "--algorithm", forced, *mode)
    assert [row["algorithm"] for row in report["results"]] == [ran, ran]


def test_an_unknown_algorithm_is_refused_once() -> None:
    done = allmesh("bench", "-n", "3", "--algorithm", "spiral")
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert "--algorithm" in line
    assert "two-shot" in line
    assert '"spiral"' in line
