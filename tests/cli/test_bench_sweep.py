import json
import os
import re
import subprocess
from collections import defaultdict
from typing import Any

import pytest
from hosts import can_make_hosts, make_hosts
from program import ALLMESH, PATIENCE, json_output, output

COLLECTIVES = "all_reduce reduce all_gather gather reduce_scatter scatter all_to_all broadcast"


def sweep(*arguments: str, **options: Any) -> Any:
    return json_output("bench", "--sweep", "--time", "0", *arguments, **options)


def cases(report: Any) -> dict[tuple[str, int], list[Any]]:
    rows = defaultdict(list)
    for row in report["results"]:
        rows[row["collective"], row["bytes"]].append(row)
    return rows


def forced(rows: list[Any]) -> set[str]:
    return {row["algorithm"] for row in rows if row["forced"]}


def test_each_collective_runs_under_the_algorithms_that_can_run_it() -> None:
    found = cases(sweep("-n3", "-s12,1200000,1200012"))
    sizes = (12, 1200000, 1200012)
    assert set(found) == {("barrier", 0)} | {(c, s) for c in COLLECTIVES.split() for s in sizes}
    assert forced(found["all_reduce", 12]) >= {"one-shot", "two-shot", "halving"}
    for size in sizes[1:]:
        assert forced(found["all_gather", size]) >= {"direct", "ring"}
        assert not forced(found["all_reduce", size]) & {"one-shot", "ring", "doubling"}
    for automatic, *others in found.values():
        assert not automatic["forced"]
        assert len(forced(others)) == len(others), "a declined algorithm would repeat another"
        assert automatic["algorithm"] in forced(others)


def test_a_row_is_marked_if_another_algorithm_is_over_a_tenth_faster() -> None:
    for automatic, *others in cases(sweep("-n2", "-s8..256K", "-f8")).values():
        for row in others:
            assert row["speedup"] == pytest.approx(automatic["time_us"] / row["time_us"], rel=1e-4)
            if row["speedup"] != pytest.approx(1.1, rel=1e-4):
                other = row["algorithm"] != automatic["algorithm"]
                assert row["beats_auto"] == (other and row["speedup"] > 1.1)


def test_it_starts_a_rank_for_each_usable_cpu_and_describes_the_whole_machine() -> None:
    report, info = sweep("barrier"), json_output("info")
    assert (report["ranks"], report["version"]) == (info["usable_cpus"], info["version"])
    assert report["machine"]["processor"] == info["processor"]
    assert report["machine"]["cpus"] >= len(os.sched_getaffinity(0))


def test_the_default_sizes_include_odd_ones() -> None:
    sizes = [size for _, size in cases(sweep("-n1", "broadcast"))]
    assert (sizes[0], sizes[-1]) == (8, 64 << 20)
    assert sum(size // 4 % 2 for size in sizes) >= 7


def test_a_forced_algorithm_in_the_environment_does_not_replace_the_automatic_choice() -> None:
    report = sweep("-n2", "-s8", "all_reduce", env=os.environ | {"ALLMESH_ALGORITHM": "halving"})
    assert report["results"][0]["algorithm"] == "one-shot"


def test_described_domains_are_reported_and_bring_their_algorithms() -> None:
    report = sweep("-n4", "-s16", "all_reduce", env=os.environ | {"ALLMESH_DOMAIN_RANKS": "2"})
    assert report["domain_ranks"] == "2"
    assert forced(report["results"]) >= {"tree", "hierarchical"}


def test_sizes_that_are_too_large_or_round_to_the_same_are_left_out() -> None:
    report = sweep("-n3", "-s4,8,1024G,24", "all_gather")
    assert list(cases(report)) == [("all_gather", 12), ("all_gather", 24)]
    assert report["sizes_left_out"] == [1 << 40]


def test_the_table() -> None:
    text = output("bench", "--sweep", "-n2", "-t0", "-s8,1K,1024G", "-dbf16")
    assert re.search(r"^# packages \d+, NUMA nodes \d+, cores \d+", text, re.M)
    assert "\n# ranks 2, peers over memory 1; bf16 sum\n# left out, " in text
    assert re.search(r"^all_gather +1024 +forced +ring +[\d.]+ ", text, re.M)
    lost = {tuple(line.split()[:2]) for line in text.splitlines() if line.endswith("beats auto")}
    assert text.endswith(f"loses in {len(lost)} of 17 cases\n# results verified\n")


@pytest.mark.skipif(not can_make_hosts(), reason="network namespaces need root")
def test_on_two_hosts() -> None:
    program = [ALLMESH, "bench", "--sweep", "-t0", "-s16,400000", "--json"]
    settings = os.environ | {"ALLMESH_SECRET": "open sesame"}
    with make_hosts(2) as hosts:
        run = [ALLMESH, "run", "-n2", "--nodes=2", f"--addr={hosts[0].address}:7000"]
        first, second = (
            [*host.enter, *run, f"--node-rank={i}", *program] for i, host in enumerate(hosts)
        )
        with subprocess.Popen(second, env=settings) as other:
            report = json.loads(subprocess.check_output(first, env=settings, timeout=PATIENCE))
    assert other.returncode == 0
    assert (report["ranks"], report["peers_by_link"]) == (4, {"memory": 1, "tcp": 2})
    assert forced(cases(report)["all_reduce", 16]) >= {"doubling", "halving"}
    assert forced(cases(report)["broadcast", 400000]) >= {"direct", "relay"}
