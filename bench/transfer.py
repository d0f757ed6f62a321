#!/usr/bin/env python3
"""Measures the time and memory of `allmesh sync`, beside `rsync -rc --fsync`. Needs root.

Each contender copies a folder to an empty DEST ("new"), copies it again ("unchanged"), and then
copies a folder in which every file has other bytes ("changed"). All lie under TMPDIR.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from hosts import Host, make_hosts
from programs import exit_on_failure
from two_hosts import make_delayed_hosts

MIB = 1 << 20
RSYNC_PORT = 8730
FOLDER_FILES = 1000


@dataclass(frozen=True)
class Case:
    files: int
    size: int
    receivers: int = 1
    delay_ms: int = 0  # each way


CASES = {
    "far": Case(300, 1024, delay_ms=5),
    "many": Case(100_000, 1024),
    "large": Case(2, 256 * MIB),
    "three": Case(2, 64 * MIB, receivers=3),
}


def sync(allmesh: Path, hosts: Sequence[Host], work: Path, source: Path) -> float:
    """Returns the largest rank's peak memory in MiB."""
    job = {
        "ALLMESH_SIZE": str(len(hosts)),
        "ALLMESH_ADDR": f"{hosts[0].address}:7000",
        "ALLMESH_SECRET": os.urandom(16).hex(),
    }
    command = ["time", "--format=%M", str(allmesh), "sync", str(source), f"{work}/out/{{rank}}"]
    ranks = [
        subprocess.Popen(
            host.enter + command,
            env={**os.environ, **job, "ALLMESH_RANK": str(rank)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank, host in enumerate(hosts)
    ]
    reports = [rank.communicate()[1] for rank in ranks]
    if any(rank.returncode for rank in ranks):
        raise SystemExit("".join(reports))
    return max(int(report.split()[-1]) for report in reports) / 1024


def rsync(hosts: Sequence[Host], source: Path) -> None:
    for rank, host in enumerate(hosts[1:], 1):
        target = f"rsync://{host.address}:{RSYNC_PORT}/out/{rank}"
        command = ["rsync", "-rcL", "--fsync", f"{source}/", target]
        subprocess.run(hosts[0].enter + command, check=True)


def start_daemons(stack: ExitStack, hosts: Sequence[Host], work: Path) -> None:
    """With a daemon rsync needs no ssh, so neither contender encrypts."""
    config = work / "rsyncd.conf"
    config.write_text(
        "reverse lookup = no\nlog file = /dev/null\n"
        f"[out]\npath = {work}/out\nread only = no\nuid = 0\ngid = 0\n"
    )
    command = ["rsync", "--daemon", "--no-detach", f"--config={config}", f"--port={RSYNC_PORT}"]
    for host in hosts:
        daemon = stack.enter_context(
            subprocess.Popen(host.enter + command, stdin=subprocess.DEVNULL)
        )
        stack.callback(daemon.terminate)
        while str(RSYNC_PORT) not in host.shell("ss -Hltn") and daemon.poll() is None:
            time.sleep(0.01)


def start_afresh(work: Path) -> None:
    shutil.rmtree(work / "out", ignore_errors=True)
    (work / "out").mkdir()


def check_copies(source: Path, work: Path, receivers: int) -> None:
    for rank in range(1, receivers + 1):
        subprocess.run(["diff", "-rq", source, work / f"out/{rank}"], check=True)


def make_source(folder: Path, case: Case) -> Path:
    for index in range(case.files):
        path = folder / str(index // FOLDER_FILES) / str(index)
        path.parent.mkdir(parents=True, exist_ok=True)
        block = os.urandom(min(case.size, MIB))
        with path.open("wb") as file:
            file.writelines(i.to_bytes(8) + block[8:] for i in range(case.size // len(block)))
    return folder


def compare(
    options: argparse.Namespace, hosts: Sequence[Host], work: Path, sources: dict[str, Path]
) -> None:
    contenders: dict[str, Callable[[Path], float | None]] = {
        "allmesh": partial(sync, options.allmesh, hosts, work),
        "rsync": partial(rsync, hosts),
    }
    if options.baseline:
        contenders["baseline"] = partial(sync, options.baseline, hosts, work)
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    memory: dict[tuple[str, str], float] = defaultdict(float)
    names = list(contenders)
    for _ in range(options.rounds):
        for name in names:
            start_afresh(work)
            for state, source in sources.items():
                os.sync()
                start = time.monotonic()
                peak = contenders[name](source)
                seconds[state, name].append(time.monotonic() - start)
                memory[state, name] = max(memory[state, name], peak or 0)
                check_copies(source, work, len(hosts) - 1)
        names.append(names.pop(0))
    for state in sources:
        for name in contenders:
            times, own = seconds[state, name], seconds[state, "allmesh"]
            ratios = [a / b for a, b in zip(times, own, strict=True)]
            peak_text = f"  {memory[state, name]:.1f} MiB" if memory[state, name] else ""
            print(f"  {state:9} {name:8} {spread(times)} s  ratio {spread(ratios)}{peak_text}")


def spread(values: Sequence[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def run_case(options: argparse.Namespace, name: str) -> None:
    """A name that is no case's is a folder, which goes to 3 receivers."""
    print(name, flush=True)
    case = CASES.get(name)
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if case and case.delay_ms:
            hosts = make_delayed_hosts(stack, case.delay_ms)
        else:
            hosts = stack.enter_context(make_hosts(1 + (case.receivers if case else 3)))
        first = make_source(work / "first", case) if case else Path(name)
        sources = {"new": first, "unchanged": first}
        if case:
            sources["changed"] = make_source(work / "second", case)
        start_daemons(stack, hosts[1:], work)
        compare(options, hosts, work, sources)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (default: all), or a folder")
    add("--allmesh", type=Path, default="build/bin/allmesh", help="(default: %(default)s)")
    add("--baseline", type=Path, metavar="ALLMESH", help="another build, as a third contender")
    add("-r", "--rounds", type=int, default=9, help="runs of each contender (default: 9)")
    options = parser.parse_args()
    for name in options.cases or CASES:
        if name not in CASES and not Path(name).is_dir():
            parser.error(f"{name} is neither a case nor a folder")
        run_case(options, name)


if __name__ == "__main__":
    with exit_on_failure("transfer.py"):
        main()
