#!/usr/bin/env python3
"""Races the solver examples/cg.c against its MPI twin, and prints a Markdown table."""

import argparse
from statistics import median

from compare import add_folder_options, preamble
from programs import BenchError, Programs, exit_on_failure, output_of
from scenarios import ALL_REDUCE, Library
from tables import row, spread, three_digits

# A grid's side, and how often it is solved. Communication dominates the first, and computing the
# last.
SOLVES = {16: 5000, 64: 200, 512: 1}
RANKS = 2
LIBRARIES = [contender.library for contender in ALL_REDUCE.contenders]


def solve(programs: Programs, library: Library, side: int) -> tuple[int, float]:
    """The iterations, and the microseconds for one."""
    arguments = [str(side), str(SOLVES[side])]
    if library is Library.ALLMESH:
        launch = [str(programs.allmesh), "run", "-n", str(RANKS), "--"]
        output = output_of([*launch, programs.build / "cg_allmesh", *arguments])
    else:
        command = programs.mpi_command(library, RANKS, arguments, "cg")
        output = output_of(command, programs.mpi_environment(library) | {"UCX_LOG_FILE": "stderr"})
    report = dict(line.split(": ") for line in output.splitlines())
    iterations = int(report["iterations"])
    return iterations, 1e6 * float(report["seconds"]) / iterations


def run_round(programs: Programs, side: int, turn: int) -> dict[Library, float]:
    """The order rotates, so that no library always runs first."""
    first = turn % len(LIBRARIES)
    runs = {each: solve(programs, each, side) for each in LIBRARIES[first:] + LIBRARIES[:first]}
    # A sum of two terms has the same bits in every MPI. allmesh's exact one may converge sooner.
    if len({count for each, (count, _) in runs.items() if each is not Library.ALLMESH}) > 1:
        counts = ", ".join(f"{each.value} {runs[each][0]}" for each in runs)
        raise BenchError(f"the solvers differ in their iterations on {side} x {side}: {counts}")
    return {each: time for each, (_, time) in runs.items()}


def ratio(times: dict[Library, float]) -> float:
    best = min(time for each, time in times.items() if each is not Library.ALLMESH)
    return best / times[Library.ALLMESH]


def race(options: argparse.Namespace) -> None:
    if options.rounds < 1:
        raise BenchError(f"--rounds needs 1 or more, not {options.rounds}")
    programs = Programs(options.build.resolve(), options.peers.resolve(), None)
    programs.prepare(LIBRARIES, "cg", "cg_allmesh")
    print(preamble(programs, set(LIBRARIES), options.rounds))
    print(f"\n### microseconds for an iteration of conjugate gradients, {RANKS} ranks\n")
    print(row(["grid", *(each.value for each in LIBRARIES), "best peer / allmesh"]))
    print(row(["---:"] * (len(LIBRARIES) + 2)), flush=True)
    for side in SOLVES:
        rounds = [run_round(programs, side, turn) for turn in range(options.rounds)]
        medians = [three_digits(median(times[each] for times in rounds)) for each in LIBRARIES]
        print(row([f"{side} x {side}", *medians, spread(list(map(ratio, rounds)))]), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--rounds", type=int, default=9, help="runs of each (default: 9)")
    add_folder_options(parser)
    with exit_on_failure("cg.py"):
        race(parser.parse_args())
