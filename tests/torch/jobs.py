"""Starting jobs. PATIENCE only keeps a failure from hanging."""

import os
import socket
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PATIENCE = 400
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]


def start(*command, **settings):
    return subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, "OMP_NUM_THREADS": "1", **{k: str(v) for k, v in settings.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(job):
    out, errors = job.communicate(timeout=PATIENCE)
    assert job.returncode == 0, out + errors
    return out


def torchrun(ranks, *arguments, **settings):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        store = ["--master-addr", "127.0.0.1", "--master-port", probe.getsockname()[1]]
    return start(*TORCHRUN, *store, "--nproc-per-node", ranks, *arguments, **settings)
