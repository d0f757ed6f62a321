"""bench/compare.py, as far as it goes without an MPI."""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from xml.etree import ElementTree

from program import ALLMESH, PATIENCE

BENCH = Path(__file__).resolve().parents[2] / "bench"


def run_python(*arguments: str, **settings: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-B", *arguments],
        cwd=BENCH,
        env={**os.environ, **settings},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )


def test_the_table_follows_from_the_raw_times(tmp_path: Path) -> None:
    raw = tmp_path / "raw.json"
    options = ["--allmesh", ALLMESH, "--raw", str(raw), "-r3", "-t0", "-s8,1K"]
    done = run_python("compare.py", "half", *options)
    assert done.returncode == 0, done.stderr
    rounds = json.loads(raw.read_text())["half"]
    assert len({next(iter(each)) for each in rounds}) == 3, "each contender runs first once"
    ratio = median(each["allmesh, f32"]["8"] / each["allmesh, bf16"]["8"] for each in rounds)
    assert "| microseconds | 8 B | 1 KiB | geometric mean |" in done.stdout
    assert f"| allmesh, f32 / allmesh, bf16 | **{ratio:.2f}** (" in done.stdout


def test_ratios_are_taken_round_by_round_against_the_best_peer() -> None:
    source = """
from scenarios import ALL_REDUCE
from tables import table
names = [contender.name for contender in ALL_REDUCE.contenders]
times = [(2, 9, 9, 9, 1), (90, 30, 90, 90, 10), (900, 900, 800, 900, 100)]
names[3:-1] = ["Intel MPI"]  # which is left out on some CPUs
rounds = [{n: {8: t, 4 << 20: 12345} for n, t in zip(names, each)} for each in times]
print(table(ALL_REDUCE, rounds))
"""
    assert run_python("-c", source).stdout.splitlines()[-2:] == [
        "| allmesh | 10.0 | 12,300 |  |",
        "| best peer / allmesh | **3.00** (2.00-8.00) | **1.00** (1.00-1.00) | **1.73** |",
    ]


def test_a_target_gets_the_worst_size_and_the_mean_and_a_link_its_share() -> None:
    source = """
from scenarios import SCENARIOS
from tables import table
times = {"Open MPI": {8: 80, 1000000: 4000}, "allmesh": {8: 10, 1000000: 8000}}
print(table(SCENARIOS["2x2-all-gather"], [times]))
"""
    assert run_python("-c", source).stdout.splitlines()[-3:] == [
        "| 1,000,000 B | 4,000 | 8,000 | **0.50** (0.50-0.50) | 100% | 50% |",
        "",
        "Worst size: 1,000,000 B, **0.50** (target 1: missed). "
        "Geometric mean: **2.00** (target 1.3: met).",
    ]


def test_the_worst_size_is_the_one_furthest_behind_its_own_target() -> None:
    source = """
from scenarios import SCENARIOS
from tables import targets_table
def rounds(name, ratios):
    scenario = SCENARIOS[name]
    own = {scenario.subjects[0].name: dict.fromkeys(ratios, 1)}
    return [{each.name: ratios for each in scenario.references} | own]
ratios = {8: 0.81, 1020: 0.82, 1024: 0.89, 16384: 1.5}
print(targets_table({name: rounds(name, ratios) for name in ("gather", "barrier", "run")}))
"""
    assert run_python("-c", source).stdout.splitlines()[-2:] == [
        "| gather | 1 KiB, **0.89** (target 0.9: missed) | **0.97** | 1 of 4 |",
        "| run | 8 B, **0.81** (target 0.833: missed) | **0.97** | 2 of 4 |",
    ]


def test_a_headline_counts_the_sizes_that_have_no_column() -> None:
    source = """
from tables import headline_table
print(headline_table({"a": {"8 B": [1], "1 KiB": [4]}, "b": {"8 B": [2], "60 B": [0.5]}}))
"""
    last = run_python("-c", source).stdout.splitlines()[-1]
    assert last == "| b | **2.00** (2.00-2.00) |  | **1.00** | **0.50** at 60 B |"


def test_the_general_call_is_compared_with_the_flat_one() -> None:
    options = ["--allmesh", ALLMESH, "-r1", "-t0", "-s8"]
    done = run_python("compare.py", "run", "run-progress", "post", *options)
    assert done.returncode == 0, done.stderr
    rows = done.stdout.splitlines()[-3:]
    assert [row.split()[1] for row in rows] == ["run", "run-progress", "post"]


def test_a_sweeps_chart_has_a_bar_for_each_size_and_six_labels() -> None:
    source = """
from chart import chart
from scenarios import SHORT_SWEEP_SIZES
print(chart({"halo": dict.fromkeys(SHORT_SWEEP_SIZES.split(","), [2])}))
"""
    drawing = ElementTree.fromstring(run_python("-c", source).stdout)
    assert len(drawing.findall(".//*[@class='win']")) == 16
    labels = [each.text for each in drawing.iterfind(".//*[@y='163']")]
    assert labels == ["8", "1K", "16K", "256K", "4M", "64M"]


def test_the_chart_shows_the_medians_and_marks_a_loss() -> None:
    source = """
from chart import chart
print(chart({"a < b": {"8 B": [1, 2, 9], "4 MiB": [0.5, 0.5, 0.7]}}))
"""
    drawing = ElementTree.fromstring(run_python("-c", source).stdout)
    titles = [each.text for each in drawing.iterfind(".//*[@class='title']")]
    assert titles == ["a < b", "2.0", "0.5"]
    assert "mean 1.00, worst 0.50" in drawing.itertext()
    win, loss = (drawing.find(f".//*[@class='{kind}']") for kind in ("win", "loss"))
    assert win.get("height") == loss.get("height")
    assert float(win.get("y")) + float(win.get("height")) == float(loss.get("y"))


def test_an_unknown_scenario() -> None:
    done = run_python("compare.py", "everything")
    assert done.returncode == 1
    assert 'unknown scenario "everything"' in done.stderr


def test_absent_peers_need_micromamba(tmp_path: Path) -> None:
    done = run_python("compare.py", "tcp", "--peers", str(tmp_path), PATH=str(tmp_path))
    assert done.returncode == 1
    assert "micromamba is not on the PATH" in done.stderr
