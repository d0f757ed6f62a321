"""ALLMESH_TRACE, and what `allmesh report` makes of the file."""

import json
import os
import random
import resource
import subprocess
from functools import partial
from itertools import permutations
from pathlib import Path

import pytest
from program import allmesh, json_output, output
from traces import DELAY, HOSTILE, TRACED_JOB, trace

VERSION_1 = Path(__file__).parent / "trace-version-1.json"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


def complaint(*arguments):
    done = allmesh("report", *arguments)
    assert done.returncode in (1, 2), done
    return done.stderr


def check_blame(report, rank, layer, verb="lost"):
    assert (report["slowest_rank"], report["slowest_layer"]["index"]) == (rank, layer)
    blames = [each["waited_for_s"] for each in report["ranks"]]
    assert blames[rank] > 0.6 * DELAY * (len(blames) - 1)
    assert f"for rank {rank}, which {verb} most time" in report["verdict"]


@pytest.mark.parametrize(
    ("form", "link", "rank", "layer"),
    [
        ("marked", "memory", 0, 4),
        ("marked", "memory", 2, 1),  # a layer with no call, so the others wait in the next
        ("marked", "tcp", 1, 5),
        ("threads", "memory", 1, 3),
        ("pipeline", "memory", 0, 1),  # rank 2 waits for rank 1, which only waits itself
        ("pipeline", "tcp", 1, 2),
    ],
)
def test_a_planted_delay_is_blamed_on_its_rank_and_layer(path, form, link, rank, layer):
    report = json_output("report", trace(path, form, rank, layer, ALLMESH_LINK=link))
    check_blame(report, rank, layer, "spent" if form == "pipeline" else "lost")
    assert f"in layer block [{layer}]." in report["verdict"]
    assert os.listdir(path.parent) == [path.name]


def test_a_probe_passes_blame_on_and_a_cancelled_receive_has_no_bytes(path):
    check_blame(json_output("report", trace(path, "probing", 0, 1)), 0, 1, "spent")
    events = json.loads(path.read_text())["traceEvents"]
    receives = [event["args"] for event in events if event["name"] == "recv"]
    outcomes = {(args.get("status"), args["bytes_received"]) for args in receives}
    assert outcomes == {(None, 20), ("AM_ERR_CANCELLED", 0)}


def test_without_marks_each_call_stands_as_a_layer(path):
    report = json_output("report", trace(path, "unmarked", 2, 3))
    check_blame(report, 2, 3)
    assert "before all_reduce: block #3." in report["verdict"]
    assert (report["layers"], report["remote_layers"], report["collectives"]) == (4, 1, 3)
    assert report["peak_items"] is None


def test_without_marks_an_exact_sum_counts_as_a_collective(path):
    assert json_output("report", trace(path, "exact"))["collectives"] == 4


@pytest.mark.parametrize(
    ("form", "place"), [("steps", "in layer block [5]"), ("calls", "before each all_to_all")]
)
def test_a_late_start_does_not_hide_a_rank_that_is_slow_in_each_step(path, form, place):
    report = json_output("report", trace(path, form, 2, 5))
    assert report["slowest_rank"] == 2
    assert report["slowest_layer"]["runs"] == 10
    assert f"{place}. Apart from that, they waited" in report["verdict"]
    assert report["verdict"].endswith("for rank 0 to start.")
    assert report["ranks"][0]["waited_for_at_start_s"] > 3 * DELAY


def test_calls_that_are_slow_though_all_ranks_are_in_them_blame_the_links(path):
    """Each call of a real trace is made to last 0.2 s on every rank, with 1 ms between calls."""
    whole = json.loads(trace(path, "unmarked").read_text())
    whole["traceEvents"] = [each for each in whole["traceEvents"] if each.get("cat") != "wait"]
    for call in (each for each in whole["traceEvents"] if each.get("cat") == "call"):
        call |= {"ts": 201_000 * call["args"]["number"], "dur": 200_000 - call["pid"]}
        call["args"]["waiting_us"] = call["dur"]
    path.write_text(json.dumps(whole))
    report = json_output("report", path)
    assert (report["slow_link"], report["slowest_rank"]) == (True, None)
    assert report["verdict"].startswith("The links set the pace")


def check_totals(report):
    totals = ("layers", "local_layers", "collectives", "rows_exchanged", "peak_items")
    assert [report[key] for key in totals] == [6, 5, 3, 30, 750]
    assert [rank["rows_sent"] for rank in report["ranks"]] == [[5, 5, 5]] * 3
    assert report["ranks"][1]["bytes_sent"] == [80, 20, 80]
    assert {layer["imbalance"] for layer in report["costliest_layers"]} == {1.8}


def test_totals_are_exact(path):
    check_totals(json_output("report", trace(path)))
    text = output("report", "--top", "2", path)
    assert "layers: 5 local, 1 remote\ncollectives: 3\nrows exchanged: 30\npeak items: 750" in text
    assert len(text.partition("over ranks)\n")[2].splitlines()) == 2


def test_a_layer_on_one_rank_does_not_split_the_later_ones(path):
    report = json_output("report", trace(path, "uneven"))
    assert (report["layers"], report["collectives"], report["peak_items"]) == (7, 3, 750)


def test_one_rank_waits_for_nobody(path):
    report = json_output("report", trace(path, ranks=1))
    assert (report["slowest_rank"], report["layers"]) == (None, 6)


def test_the_file_has_what_trace_viewers_need(path):
    events = json.loads(trace(path, "marked", 1, 2).read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert {span["cat"] for span in spans} == {"layer", "call", "wait"}
    assert all(span.keys() >= {"name", "pid", "tid", "ts", "dur"} for span in spans)
    assert len({span["tid"] for span in spans} - {0, 1, 2}) == 6
    names = [event["args"]["name"] for event in events if event["name"] == "process_name"]
    assert sorted(names) == ["rank 0", "rank 1", "rank 2"]


def test_clocks_are_aligned(path):
    if subprocess.run(["unshare", "--time", "true"], capture_output=True, check=False).returncode:
        pytest.skip("giving a rank a clock of its own needs root and time namespaces")
    skew = ["sh", "-c", 'exec unshare --time --fork --monotonic $((RANK * 1000)) "$@"', "sh"]
    trace(path, "marked", 1, 2, prefix=skew, ALLMESH_LINK="tcp")
    calls = [e for e in json.loads(path.read_text())["traceEvents"] if e["name"] == "all_to_all"]
    slack = 0.1e6
    assert max(c["ts"] for c in calls) < min(c["ts"] + c["dur"] for c in calls) + slack
    check_blame(json_output("report", path), 1, 2)


def test_dropped_calls_are_counted(path):
    report = json_output("report", trace(path, "long", ranks=1))
    assert report["dropped_calls"] == 66004 - 65536
    assert "dropped: the oldest 468 calls" in output("report", path)
    report = json_output("report", trace(path, "long", 1, 2, ranks=2))
    assert report["explained_share"] < 1
    # On a busy machine the barriers outweigh the delay.
    opening = "The links set the pace" if report["slow_link"] else "In the latest calls, which hold"
    assert report["verdict"].startswith(opening)


@pytest.mark.parametrize(("form", "cause"), [("killed", "rank 1 (pid"), ("stopped", "for rank 1")])
def test_survivors_explain_a_failure(path, form, cause):
    trace(path)  # an earlier job's, which must not be mixed in
    report = json_output("report", trace(path, form, 1, 3, ALLMESH_TIMEOUT="0.5"))
    assert report["slowest_rank"] == 1
    assert [rank["traced"] for rank in report["ranks"]] == [True, False, True]
    for survivor in report["ranks"][::2]:
        assert cause in survivor["failure"]
        assert survivor["last_call"] == 'all_reduce #3 "block"'
    assert "Rank 2 failed: all_reduce #3" in output("report", path)
    moved = path.with_suffix(".json.rank2").rename(path.parent / "from another host")
    assert json_output("report", path, moved) == report
    assert json_output("report", VERSION_1, path, moved) == report  # an earlier job's is left out


def test_a_killed_rank_is_told_from_one_that_only_left_no_trace(path):
    path.touch()  # as mktemp leaves it
    report = json_output("report", trace(path, "busy", 2, 3))
    assert [rank["traced"] for rank in report["ranks"]] == [False, True, False]
    assert report["slowest_rank"] == 2
    assert report["verdict"].startswith("Rank 2 was lost.")
    assert "would overwrite" in complaint(path, "--html", f"{path}.rank1")


def test_a_fork_and_an_undestroyed_rank_spoil_no_part(path):
    report = json_output("report", trace(path, "forking", ranks=1))
    assert [rank["traced"] for rank in report["ranks"]] == [True, True]
    assert sorted(os.listdir(path.parent)) == [path.name, f"{path.name}.rank1"]


def test_labels_stay_text(path):
    trace(path, "marked", 1, 2, HOSTILE)
    assert json_output("report", path)["slowest_layer"]["name"] == HOSTILE
    assert HOSTILE.replace("\x1b", "?") in output("report", path)
    trace(path, "marked", 1, 2, b"caf\xe9")
    assert json_output("report", path)["slowest_layer"]["name"] == "caf?"


def test_an_unwritable_file_fails_the_job_at_its_start(tmp_path):
    settings = {**os.environ, "ALLMESH_TRACE": str(tmp_path / "absent/trace.json")}
    done = allmesh("run", "-n", "2", TRACED_JOB, "marked", "0", "0", env=settings)
    assert done.stderr.count("(ALLMESH_TRACE): No such file or directory") == 2


def test_version_1_opens_however_it_was_saved(path):
    report = json_output("report", VERSION_1)
    check_totals(report)
    check_blame(report, 2, 1)
    spaced = json.dumps(json.loads(VERSION_1.read_text()), indent=2, sort_keys=True)
    path.write_text(spaced, encoding="utf-8-sig", newline="\r\n")
    assert json_output("report", path) == report
    assert json_output("report", "/dev/stdin", input=spaced) == report


def test_a_truncated_file(path):
    whole = VERSION_1.read_bytes().rstrip()
    for length in [*range(20, len(whole), 997), len(whole) - 1]:
        path.write_bytes(whole[:length])
        assert "is cut short" in complaint(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is no allmesh trace"),
        ("\x7fELF\0", "is no allmesh trace"),
        ('{"traceEvents": []}', "is no allmesh trace"),
        ('{"allmesh": {"version": 2}}', "of version 2, and this release reads 1"),
        (VERSION_1.read_text().replace('"pid":2', '"pid":3'), "is damaged"),
        (VERSION_1.read_text().replace('"dur":', '"dur":-'), "is damaged"),
    ],
    ids=range(6),
)
def test_a_foreign_or_damaged_file(path, content, cause):
    path.write_text(content)
    assert cause in complaint(path)


@pytest.mark.parametrize("piped", [False, True], ids=["file", "pipe"])
@pytest.mark.parametrize("order", permutations(["allmesh", "traceEvents", "added"]), ids="-".join)
def test_keys_in_any_order(path, order, piped):
    whole = {**json.loads(VERSION_1.read_text()), "added": 1}
    whole["traceEvents"] = [dict(reversed(event.items())) for event in whole["traceEvents"]]
    text = json.dumps({key: whole[key] for key in order}, indent=1)
    path.write_text(text)
    report = json_output("report", "/dev/stdin" if piped else path, input=text)
    assert report == json_output("report", VERSION_1)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_file_size_limit_cuts_the_trace_short_and_spares_the_job(path, ranks):
    limit = 12_000_000 * ranks  # shared memory counts against it too
    trace(path, "long", prefix=["prlimit", f"--fsize={limit}"], ranks=ranks)
    assert path.stat().st_size == limit
    assert "is cut short" in complaint(path)


def test_a_file_size_limit_is_an_error_for_the_page(path):
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1000, 1000))
    done = allmesh("report", VERSION_1, "--html", path, preexec_fn=limit)
    assert (done.returncode, "File too large" in done.stderr) == (1, True)


def test_no_altered_number_crashes_it(path):
    dice = random.Random(1)
    whole = VERSION_1.read_text()
    places = [at + 1 for at, c in enumerate(whole) if c == ":" and whole[at + 1].isdigit()]
    for _ in range(60):
        at = dice.choice(places)
        insert = dice.choice(["-", "9" * 15, "1e30", "1e308,", "4"])
        path.write_text(whole[:at] + insert + whole[at:])
        done = allmesh("report", "--html", path.with_suffix(".html"), path)
        assert done.returncode == 0 or done.stderr.startswith(("allmesh: /", "allmesh: the trace"))


def test_bad_arguments(path):
    assert "needs a trace" in complaint()
    assert "No such file" in complaint(path)
    assert "Is a directory" in complaint(path.parent)
    assert "cannot write" in complaint(VERSION_1, "--html", path / "page")
    assert "would overwrite the trace" in complaint(trace(path), "--html", path)
