"""One trace for all process groups, and what the report makes of it."""

import json
import os
import sys
from pathlib import Path

from jobs import HERE, PATIENCE, output_of, start, torchrun


def report_on(trace):
    return json.loads(
        output_of(start(Path(sys.executable).parent / "allmesh", "report", "--json", trace))
    )


def test_a_slow_module_is_found_though_another_rank_starts_late(tmp_path):
    trace = tmp_path / "trace.json"
    output_of(torchrun(4, HERE / "slow_module.py", "forward", ALLMESH_TRACE=trace))
    assert os.listdir(tmp_path) == [trace.name]
    report = report_on(trace)
    assert (report["slowest_rank"], report["slowest_layer"]["name"]) == (2, "1.up")
    assert report["verdict"].endswith("for rank 1 to start.")


def test_ranks_that_torchrun_ends_leave_their_calls_and_backward_passes(tmp_path):
    trace = tmp_path / "trace.json"
    torchrun(4, HERE / "slow_module.py", "ended", ALLMESH_TRACE=trace).communicate(timeout=PATIENCE)
    report = report_on(trace)
    assert [rank["traced"] for rank in report["ranks"]] == [True, True, True, False]
    assert report["ranks"][0]["last_call"].startswith("barrier")
    slow = max(report["costliest_layers"], key=lambda layer: layer["compute_s"])
    assert (slow["name"], slow["busiest_rank"]) == ("1.up backward", 2)
