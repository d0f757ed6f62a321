"""Starting jobs of the greeter, and reading what they print."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["ALLMESH_BUILD"]).resolve()
ALLMESH = BUILD / "bin/allmesh"
GREETER = BUILD / "bin/greeter"
PATIENCE = 120
CLEAN = {k: v for k, v in os.environ.items() if not k.startswith(("ALLMESH_", "SLURM_"))}
ON_ONE_HOST = [f"rank {r} of 3: sum 3, memory to the first, memory to the last" for r in range(3)]
ON_TWO_HOSTS = [
    *(f"rank {r} of 4: sum 6, memory to the first, tcp to the last" for r in (0, 1)),
    *(f"rank {r} of 4: sum 6, tcp to the first, memory to the last" for r in (2, 3)),
]
started = []


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def start(*command, **settings):
    job = subprocess.Popen(
        [str(word) for word in command],
        env={**CLEAN, "ALLMESH_TIMEOUT": "60", **settings},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    started.append(job)
    return job


def lines_of(*jobs):
    outputs = [job.communicate(timeout=PATIENCE) for job in jobs]
    assert [job.returncode for job in jobs] == [0] * len(jobs), outputs
    return sorted(line for out, _ in outputs for line in out.splitlines())


def errors_of(job):
    """Of a job that fails before any rank has joined, and without waiting out its timeout."""
    out, errors = job.communicate(timeout=PATIENCE)
    assert job.returncode != 0, out
    assert ": sum" not in out
    assert "waited 60 s" not in errors
    return errors
