#!/usr/bin/env python3
"""Measures how the time of `allmesh report` grows with the records."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import median

from programs import exit_on_failure, output_of


def report_seconds(allmesh: Path, trace: Path) -> float:
    start = time.monotonic()
    output_of([allmesh, "report", trace, "--html", trace.with_suffix(".html")])
    return time.monotonic() - start


def measure_report(allmesh: Path, work: Path) -> None:
    command = [str(allmesh), "bench", "barrier", "-n", "4", "--time", "1"]
    output_of(command, {"ALLMESH_TRACE": f"{work}/whole.json"})
    trace = json.loads((work / "whole.json").read_text())
    events = trace["traceEvents"]
    times = sorted(event["ts"] for event in events if "ts" in event)
    for tenths in (1, 10):
        since = times[len(times) * (10 - tenths) // 10]
        kept = [event for event in events if event.get("ts", since) >= since]
        (work / "part.json").write_text(json.dumps({**trace, "traceEvents": kept}))
        seconds = median(report_seconds(allmesh, work / "part.json") for _ in range(3))
        print(f"report on {len(kept):,} events: {seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--allmesh", type=Path, default="build/bin/allmesh")
    options = parser.parse_args()
    with exit_on_failure("report.py"), tempfile.TemporaryDirectory() as work:
        measure_report(options.allmesh, Path(work))


if __name__ == "__main__":
    main()
