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


def test_the_chart_shows_the_medians_and_marks_a_loss() -> None:
    source = """
from chart import chart
print(chart({"a < b": {"8 B": [1, 2, 9], "4 MiB": [0.5, 0.5, 0.7]}}))
"""
    drawing = ElementTree.fromstring(run_python("-c", source).stdout)
    titles = [each.text for each in drawing.iterfind(".//*[@class='title']")]
    assert titles == ["a < b: 1.0", "2.0", "0.5"]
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
