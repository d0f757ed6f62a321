#!/usr/bin/env python3
"""Compares allmesh with Open MPI, UCC, MPICH and Intel MPI, and prints Markdown tables.

Installs the peers if they are absent, builds the programs, and alternates short runs of each.
"""

import argparse
import json
import sys
from contextlib import ExitStack
from pathlib import Path

from chart import chart
from hosts import can_make_hosts
from programs import SOURCE, BenchError, Programs, allmesh_info, exit_on_failure
from scenarios import GROUPS, HEADLINES, SCENARIOS, Library, Scenario
from tables import Round, headline_ratios, headline_table, table, targets_table
from two_hosts import TwoHosts, two_hosts


def add_folder_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--build",
        type=Path,
        default=SOURCE.parent / "build-bench",
        metavar="FOLDER",
        help="where to build (default: build-bench in the source tree)",
    )
    add(
        "--peers",
        type=Path,
        default=Path.home() / ".cache/allmesh/peers",
        metavar="FOLDER",
        help="where the MPI installations are, or are put (default: ~/.cache/allmesh/peers)",
    )


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    known = ", ".join([*SCENARIOS, *GROUPS])
    add("scenarios", nargs="*", metavar="SCENARIO", help=f"{known} (default: processes)")
    add("-r", "--rounds", type=int, default=9, help="runs of each contender (default: 9)")
    add("-s", "--sizes", help="as in allmesh bench (default: the scenario's own)")
    add("-t", "--time", help="for each size in each run (default: the scenario's own)")
    add("--raw", type=Path, metavar="FILE", help="also write every round's times here, as JSON")
    add("--chart", type=Path, metavar="FILE", help="also draw the headline ratios here, as SVG")
    add("--allmesh", type=Path, metavar="PROGRAM", help="use this program instead of building it")
    add_folder_options(parser)
    return parser


def choose(words: list[str]) -> dict[str, Scenario]:
    chosen = {}
    for word in words or ["processes"]:
        plain = word.strip().lower().replace("_", "-")
        for name in GROUPS.get(plain, [plain]):
            if name not in SCENARIOS:
                raise BenchError(f'unknown scenario "{word}"; --help lists them')
            chosen[name] = SCENARIOS[name]
    return chosen


def run_round(
    place: Programs | TwoHosts, scenario: Scenario, turn: int, arguments: list[str]
) -> Round:
    """The order rotates, so that no contender always runs first."""
    first = turn % len(scenario.contenders)
    return {
        contender.name: place.measure(
            contender.library,
            scenario.ranks,
            [*scenario.arguments, *contender.arguments, *arguments],
        )
        for contender in scenario.contenders[first:] + scenario.contenders[:first]
    }


def run_rounds(programs: Programs, name: str, options: argparse.Namespace) -> list[Round]:
    scenario = SCENARIOS[name]
    arguments = ["-s", options.sizes or scenario.sizes, "-t", options.time or scenario.time]
    with ExitStack() as stack:
        place: Programs | TwoHosts = programs
        if scenario.link:
            place = hosts = stack.enter_context(two_hosts(programs, scenario.link))
            for each in scenario.contenders:
                hosts.confirm_paths(each.library, scenario)
        rounds = []
        for turn in range(options.rounds):
            if sys.stderr.isatty():
                print(f"{name}: round {turn + 1} of {options.rounds}", file=sys.stderr)
            rounds.append(run_round(place, scenario, turn, arguments))
        return rounds


def preamble(programs: Programs, libraries: set[Library], rounds: int) -> str:
    info = allmesh_info(programs.allmesh, 1)
    ours = f"allmesh {info['version']} ({info['kernels']} kernels)"
    versions = ", ".join([ours, *programs.peer_versions(libraries)])
    return (
        f"{info['processor']}, {info['usable_cpus']} CPUs; {versions}.\n"
        f"Medians over rounds ({rounds}). A ratio above 1 is a win; "
        "in brackets are its lowest and highest rounds."
    )


def compare(options: argparse.Namespace) -> None:
    scenarios = choose(options.scenarios)
    if options.rounds < 1:
        raise BenchError(f"--rounds needs 1 or more, not {options.rounds}")
    if options.chart and not scenarios.keys() & set(GROUPS["headlines"]) - {"half"}:
        raise BenchError('--chart needs scenarios of the group "headlines" that have peers')
    if any(scenario.link for scenario in scenarios.values()) and not can_make_hosts():
        raise BenchError("scenarios between hosts need root and iproute2, for network namespaces")
    given_allmesh = options.allmesh and options.allmesh.resolve()
    programs = Programs(options.build.resolve(), options.peers.resolve(), given_allmesh)
    libraries = {each.library for scenario in scenarios.values() for each in scenario.contenders}
    programs.prepare(libraries)
    if Library.UCC in libraries:
        programs.confirm_ucc()
    print(preamble(programs, libraries, options.rounds), flush=True)

    raw: dict[str, list[Round]] = {name: [] for name in scenarios}
    for name, scenario in scenarios.items():
        raw[name] = run_rounds(programs, name, options)
        print(f"\n{table(scenario, raw[name])}", flush=True)
        if options.raw:
            options.raw.write_text(json.dumps(raw, indent=1) + "\n")
    if sum(bool(scenario.target) for scenario in scenarios.values()) > 1:
        print(f"\n{targets_table(raw)}")
    rows = headline_ratios(raw)
    if len(rows) == len(HEADLINES):
        print(f"\n{headline_table(rows)}")
    if options.chart:
        options.chart.write_text(
            chart({k: v for k, v in rows.items() if HEADLINES[k][0] != "half"})
        )


if __name__ == "__main__":
    with exit_on_failure("compare.py"):
        compare(argument_parser().parse_intermixed_args())
