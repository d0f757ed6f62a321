#!/usr/bin/env python3
"""Compares the installed wheel's PyTorch backend with Gloo on 2 ranks, in Markdown tables."""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from programs import SOURCE, BenchError, exit_on_failure, output_of
from tables import row, size_name, spread, three_digits

SIZES = [8, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20]
SMALL_CALLS = ["8 B all-reduce", "the same, async", "send and recv", "isend and irecv"]
STEPS = ["DDP", "FSDP2", "tensor-parallel"]
BACKENDS = ["gloo", "allmesh"]
SETTINGS = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}

Table = dict[str, list[list[float]]]  # by contender, by round, by column


def torchrun(script: Path, *arguments: object) -> list[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        store = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *store]
    return [*launcher, str(script), *map(str, arguments)]


def in_c() -> list[float]:
    sizes = ",".join(map(str, SIZES))
    command = [sys.executable, "-m", "allmesh", "bench", "-n", "2", "--json", "--sizes", sizes]
    return [each["time_us"] for each in json.loads(output_of(command))["results"]]


def tokens_per_second(backend: str) -> float:
    command = torchrun(SOURCE.parent / "examples/torch/generate.py", "--backend", backend)
    done = subprocess.run(
        command, env=os.environ | SETTINGS, capture_output=True, text=True, check=False
    )
    if not (rate := re.search(r"([\d.]+) tokens per second", done.stderr)):
        raise BenchError(f"the example failed:\n{done.stderr}")
    return float(rate[1])


def print_table(heads: Sequence[str], table: Table, derived: Table) -> None:
    print(f"\n{row(heads)}\n{row(['---', *['---:'] * (len(heads) - 1)])}")
    for name, rounds in table.items():
        medians = [three_digits(median(column)) for column in zip(*rounds, strict=True)]
        print(row([name, *medians, *[""] * (len(heads) - 1 - len(medians))]))
    for name, rounds in derived.items():
        print(row([name, *map(spread, zip(*rounds, strict=True))]))


def ratios(above: list[list[float]], below: list[list[float]]) -> list[list[float]]:
    pairs = zip(above, below, strict=True)
    return [[a / b for a, b in zip(*pair, strict=True)] for pair in pairs]


def print_comparison(heads: Sequence[str], times: Table) -> None:
    gain = {"gloo / allmesh": ratios(times["gloo"], times["allmesh"])}
    print_table(["microseconds", *heads], times, gain)


def compare(rounds: int, example_rounds: int) -> None:
    times: Table = {name: [] for name in (*BACKENDS, "allmesh, from C", "fake")}
    for turn in range(rounds):
        command = torchrun(SOURCE / "gloo_rank.py", BACKENDS[turn % 2], *SIZES)
        for name, own in json.loads(output_of(command, SETTINGS)).items():
            times[name].append(own)
        times["allmesh, from C"].append(in_c())
    for heads, columns in (
        (list(map(size_name, SIZES)), slice(len(SIZES))),
        (SMALL_CALLS, slice(len(SIZES), None)),
    ):
        part = {name: [each[columns] for each in own] for name, own in times.items()}
        print_comparison(heads, {name: own for name, own in part.items() if own[0]})

    steps: Table = {name: [] for name in (*BACKENDS, "fake")}
    for turn in range(rounds):
        command = torchrun(SOURCE / "gloo_models.py", BACKENDS[turn % 2])
        for name, own in json.loads(output_of(command, SETTINGS)).items():
            steps[name].append(own)
    print_comparison(STEPS, steps)

    rates: Table = {name: [] for name in BACKENDS}
    for turn in range(example_rounds):
        for name in BACKENDS[:: -1 if turn % 2 else 1]:
            rates[name].append([tokens_per_second(name)])
    if example_rounds:
        gain = {"allmesh / gloo": ratios(rates["allmesh"], rates["gloo"])}
        print_table(["GPT-2", "tokens per second"], rates, gain)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--rounds", type=int, default=9)
    parser.add_argument("--example-rounds", type=int, default=3, help="needs transformers")
    options = parser.parse_args()
    with exit_on_failure("gloo.py"):
        compare(max(1, options.rounds), options.example_rounds)
