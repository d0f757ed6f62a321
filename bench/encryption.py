#!/usr/bin/env python3
"""Times an all-reduce of two ranks over loopback with and without encryption, beside the speed of
OpenSSL's cipher, and prints a Markdown table."""

import argparse
from pathlib import Path
from statistics import median

from compare import add_folder_options
from programs import BenchError, Programs, allmesh_info, exit_on_failure, output_of, times_in
from tables import row, size_name, spread, three_digits

SIZES = "8,1K,16K,256K,4M,64M"
RECORD_BYTES = 16384


def cipher_speed() -> float:
    """In bytes for each microsecond, with two at work at once as the two ranks are."""
    options = f"-mr -multi 2 -elapsed -seconds 1 -bytes {RECORD_BYTES} -evp aes-128-gcm"
    lines = output_of(["openssl", "speed", *options.split()]).splitlines()
    total = next(line for line in reversed(lines) if line.startswith("+F:"))
    return float(total.split(":")[-1]) / 2e6


def measure(programs: Programs, encrypts: bool) -> dict[int, float]:
    command = [str(programs.allmesh), "bench", "-n", "2", "-s", SIZES, "-t", "0.3", "--json"]
    settings = {"ALLMESH_LINK": "tcp", "ALLMESH_ENCRYPT": str(int(encrypts))}
    return times_in(output_of(command, settings))


def race(options: argparse.Namespace) -> None:
    if options.rounds < 1:
        raise BenchError(f"--rounds needs 1 or more, not {options.rounds}")
    programs = Programs(options.build.resolve(), options.peers.resolve(), options.allmesh)
    programs.prepare([])
    rounds = []
    for turn in range(options.rounds):
        times = {each: measure(programs, each) for each in (turn % 2 == 0, turn % 2 == 1)}
        rounds.append((times[False], times[True], cipher_speed()))
    speed = median(speed for _, _, speed in rounds) / 1e3
    print(f"{allmesh_info(programs.allmesh, 1)['processor']}; AES-128-GCM at {speed:.2f} GB/s.")
    print(f"Medians over rounds ({options.rounds}); in brackets, the lowest and highest.\n")
    print(row(["microseconds", "clear", "encrypted", "added", "(clear + cipher) / encrypted"]))
    print(row(["---:"] * 5))
    for size in rounds[0][0]:
        clear = [times[size] for times, _, _ in rounds]
        encrypted = [times[size] for _, times, _ in rounds]
        added = median(b - a for a, b in zip(clear, encrypted, strict=True))
        # Each rank encrypts the whole vector's bytes, and decrypts as many.
        shares = [(a[size] + 2 * size / cipher) / b[size] for a, b, cipher in rounds]
        medians = [three_digits(median(each)) for each in (clear, encrypted)]
        print(row([size_name(size), *medians, f"{added:,.1f}", spread(shares)]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--rounds", type=int, default=9, help="runs of each (default: 9)")
    parser.add_argument("--allmesh", type=Path, metavar="PROGRAM", help="instead of building it")
    add_folder_options(parser)
    with exit_on_failure("encryption.py"):
        race(parser.parse_args())
