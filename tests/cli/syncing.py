"""Running `allmesh sync` rank by rank, and looking at what it leaves."""

import json
import os
import random
import socket
import subprocess
from dataclasses import dataclass

from program import ALLMESH, PATIENCE

CHUNK = 4096
STAGING = ".allmesh-partial"
WEIGHTS_PARTIAL = f"{STAGING}/v1-bdbda1eb6e05adc4800d98e5524fefbc"  # of a file named "weights"


@dataclass
class Outcome:
    status: int
    errors: str
    report: dict | None


def noise(size, seed=0):
    return random.Random(f"{seed} {size}").randbytes(size)


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def files_in(folder):
    """Staged ones too, so that comparing finds leftovers."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def partials(folder):
    return list((folder / STAGING).glob("v1-*"))


def lacking(wanted, *versions):
    """The bytes in chunks that none of the versions has right."""
    chunks = [slice(at, min(at + CHUNK, len(wanted))) for at in range(0, len(wanted), CHUNK)]
    return sum(len(wanted[c]) for c in chunks if all(v[c] != wanted[c] for v in versions))


def start(source, dest, ranks=3, *, options=(), commands=None, prefixes=None, **settings):
    """`commands` and `prefixes` replace, or precede, some ranks' command."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        job = {"ALLMESH_SIZE": str(ranks), "ALLMESH_ADDR": f"127.0.0.1:{probe.getsockname()[1]}"}
    usual = [ALLMESH, "sync", "--json", "--chunk", str(CHUNK), *options, source, dest]
    return [
        subprocess.Popen(
            [*(prefixes or {}).get(rank, []), *(commands or {}).get(rank, usual)],
            env={**os.environ, **job, "ALLMESH_RANK": str(rank), **settings},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(ranks)
    ]


def finish(ranks):
    try:
        outputs = [rank.communicate(timeout=PATIENCE) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    return [
        Outcome(rank.returncode, errors, json.loads(out) if out else None)
        for rank, (out, errors) in zip(ranks, outputs, strict=True)
    ]


def attempt(*arguments, **options):
    return finish(start(*arguments, **options))


def sync(*arguments, **options):
    """Returns the bytes that each receiver received."""
    outcomes = attempt(*arguments, **options)
    assert [each.status for each in outcomes] == [0] * len(outcomes), outcomes
    return [each.report["bytes_received"] for each in outcomes[1:]]
