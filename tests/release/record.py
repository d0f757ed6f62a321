"""Makes the stored files of a release: python3 tests/release/record.py COMMIT BUILD

BUILD is a build of that commit, with its tests and the default build type:

    git worktree add ../release COMMIT
    cmake -S ../release -B ../release/build -DALLMESH_TESTS=ON && cmake --build ../release/build

It needs root and abigail-tools, and writes tests/release/COMMIT/. Never record a release again to
make a test pass.
"""

import gzip
import json
import os
import re
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
STORED, BUILD = HERE / sys.argv[1], Path(sys.argv[2]).resolve()
CACHE = (BUILD / "CMakeCache.txt").read_text()
INCLUDE = Path(re.search(r"^allmesh_SOURCE_DIR:STATIC=(.*)", CACHE, re.M)[1], "include")
ALLMESH = BUILD / "bin/allmesh"

os.environ["ALLMESH_BUILD"] = str(BUILD)
sys.path += [str(HERE.parent / "abi"), str(HERE.parent / "cli")]
from interface import constants, describe, output, serialize  # noqa: E402
from interrupted_sync import sources  # noqa: E402
from syncing import CHUNK, finish, start  # noqa: E402
from traces import trace  # noqa: E402


def compile_program(name, scratch):
    flags = ["-O2", f"-I{INCLUDE}", f"-I{HERE.parent}", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib"]
    output("cc", *flags, HERE / f"{name}.c", "-lallmesh", "-o", scratch / name)
    return scratch / name


def record_interface():
    description = serialize(describe(BUILD / "lib/liballmesh.so"))
    (STORED / "interface.abi.gz").write_bytes(gzip.compress(description, mtime=0))
    (STORED / "constants.json").write_text(json.dumps(constants(INCLUDE), indent=0) + "\n")


def record_bits(scratch):
    program = compile_program("print_bits", scratch)
    tables = (output(ALLMESH, "run", "-n", str(n), program) for n in (1, 2, 3, 4, 5, 8, 11))
    (STORED / "bits.txt").write_text("".join(tables))


def record_stored_forms(scratch):
    program = compile_program("stored_forms", scratch)
    subprocess.check_call([program, "write"], cwd=STORED)
    printed = subprocess.check_output([program, "print"], cwd=STORED)
    (STORED / "stored-forms.txt").write_bytes(printed)


def record_trace():
    """In a namespace with a host name of its own, as the trace holds that name."""
    prefix = ["unshare", "--uts", "sh", "-c", 'hostname node && exec "$@"', "-"]
    path = trace(STORED / "trace.json", "marked", 1, 3, prefix=prefix)
    (STORED / "report.json").write_text(output(ALLMESH, "report", "--json", path))


def interrupt_sync(source, dest, name):
    """Lets the sender run in short bursts, and kills it once a few chunks have arrived."""
    dest.mkdir()
    ranks = start(source, dest / name, 2)
    while sum(path.stat().st_size for path in dest.glob(".*/v1-*")) < 3 * CHUNK:
        assert ranks[0].poll() is None, "the sync finished too soon; try again"
        ranks[0].send_signal(signal.SIGCONT)
        time.sleep(0.0002)
        ranks[0].send_signal(signal.SIGSTOP)
        time.sleep(0.001)
    ranks[0].kill()
    finish(ranks)


def record_partial_files(scratch):
    for form, (source, name) in sources(scratch / "source").items():
        interrupt_sync(source, scratch / form, name)
        with tarfile.open(STORED / f"partial-{form}.tar.gz", "w:gz") as archive:
            archive.add(scratch / form, ".")


STORED.mkdir(exist_ok=True)
with tempfile.TemporaryDirectory() as folder:
    record_interface()
    record_bits(Path(folder))
    record_stored_forms(Path(folder))
    record_trace()
    record_partial_files(Path(folder))
