"""Running a function or a script on several ranks. PATIENCE only keeps a failure from hanging."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import allmesh

PATIENCE = 60


class OnlyDLPack:
    """A test double of a framework's array. It is no buffer, and a shallow copy shares memory."""

    def __init__(self, array):
        self.array, self.asked = array, []

    def __dlpack__(self, **options):
        self.asked.append(options)
        return self.array.__dlpack__(**options)


def on_threads(size, function, timeout=PATIENCE):
    """It could not finish if a call held the GIL."""

    def run(comm):
        with comm:
            return function(comm)

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(run, allmesh.threads(size, timeout=timeout)))


def on_ranks(size, **options):
    """Makes a test of a function that takes a communicator."""

    def decorate(function):
        return lambda: (on_threads(size, function, **options), None)[1]

    return decorate


def start_rank(rank, size, job, source):
    prelude = (
        "import allmesh, array, os, signal, sys, time\n"
        f"rank, place = {rank}, dict(rank={rank}, size={size}, address='127.0.0.1:{job}')\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    )
    command = [sys.executable, "-u", "-c", prelude + textwrap.dedent(source)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, text=True, **pipes)
