"""Installing, building and starting the programs that are compared."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

from scenarios import Library

SOURCE = Path(__file__).resolve().parent

# Each installation's folder, and its packages.
CONDA_PACKAGES = {"openmpi": ("openmpi", "ucc"), "mpich": ("mpich",)}
PYPI_PACKAGES = {"intelmpi": ("impi-rt", "impi-devel")}
INSTALLATIONS = {
    Library.OPEN_MPI: "openmpi",
    Library.OPEN_MPI_TCP: "openmpi",
    Library.UCC: "openmpi",
    Library.MPICH: "mpich",
    Library.INTEL_MPI: "intelmpi",
}
ALLMESH_LINKS = {Library.ALLMESH: "memory", Library.ALLMESH_TCP: "tcp"}

OPEN_MPI_SETTINGS = {
    Library.OPEN_MPI: {"pml": "ob1", "btl": "self,sm"},
    Library.OPEN_MPI_TCP: {"pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": "lo"},
    Library.UCC: {
        "pml": "ucx",
        "btl": "self,sm",
        # Without these two, Open MPI declines UCX on a host that has no RDMA device.
        "pml_ucx_tls": "any",
        "pml_ucx_devices": "any",
        "coll_ucc_enable": "1",
        "coll_ucc_priority": "100",
    },
}


class BenchError(Exception):
    """A failure that is told in one message, with no traceback."""


@contextmanager
def exit_on_failure(program: str) -> Iterator[None]:
    """Ends the program with a message in place of a traceback."""
    try:
        yield
    except (BenchError, OSError) as error:
        sys.exit(f"{program}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def output_of(command: Sequence[str | Path], settings: Mapping[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words,
            env={**os.environ, **(settings or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
    except OSError as error:
        raise BenchError(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode:
        raise BenchError(
            f"{shlex.join(words)} ended with status {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return done.stdout


def installations_of(libraries: Iterable[Library]) -> list[str]:
    return sorted({INSTALLATIONS[library] for library in libraries if library in INSTALLATIONS})


def install_from_conda(prefix: Path, packages: Sequence[str]) -> None:
    if not shutil.which("micromamba"):
        raise BenchError(f"{prefix} holds no MPI, and micromamba is not on the PATH to install it")
    print(f"installing {' and '.join(packages)} from conda-forge in {prefix}", file=sys.stderr)
    channel = ["--override-channels", "--channel", "conda-forge"]
    output_of(["micromamba", "create", "--yes", "--prefix", prefix, *channel, *packages])


def install_from_pypi(prefix: Path, packages: Sequence[str]) -> None:
    print(f"installing {' and '.join(packages)} from PyPI in {prefix}", file=sys.stderr)
    # A copy in this Python's own environment is neither counted nor removed. Intel MPI's only
    # dependency, libfabric, is for networks.
    pip = [sys.executable, "-m", "pip", "install", "--ignore-installed", "--no-deps"]
    # Debian's Python would add "local/" to the prefix.
    output_of([*pip, "--prefix", prefix, *packages], {"DEB_PYTHON_INSTALL_LAYOUT": "deb"})


def install(prefix: Path) -> None:
    if (prefix / "bin/mpiexec").exists():
        return
    if prefix.name in PYPI_PACKAGES:
        install_from_pypi(prefix, PYPI_PACKAGES[prefix.name])
    else:
        install_from_conda(prefix, CONDA_PACKAGES[prefix.name])


def versions_in(prefix: Path) -> list[str]:
    """Those that conda or pip recorded; an MPI from elsewhere has none."""
    from_conda = [
        f"{package} {json.loads(record.read_text())['version']}"
        for package in CONDA_PACKAGES.get(prefix.name, ())
        for record in prefix.glob(f"conda-meta/{package}-[0-9]*.json")
    ]
    records = prefix.glob("lib/python*/*-packages/impi_rt-*.dist-info")
    return from_conda + [f"impi-rt {Distribution.at(record).version}" for record in records]


def times_in(output: str) -> dict[int, float]:
    """Microseconds by size in bytes."""
    return {row["bytes"]: row["time_us"] for row in json.loads(output)["results"]}


@cache
def allmesh_info(program: Path, ranks: int) -> Any:
    return json.loads(output_of([program, "info", "--json", "-n", str(ranks)]))


@dataclass(frozen=True)
class Programs:
    build: Path
    peers: Path
    given_allmesh: Path | None

    @property
    def allmesh(self) -> Path:
        return self.given_allmesh or self.build / "allmesh/bin/allmesh"

    def prepare(self, libraries: Iterable[Library], stem: str = "bench", *more: str) -> None:
        """Builds the program STEM_NAME for each MPI installation, and any more targets."""
        names = installations_of(libraries)
        for name in names:
            install(self.peers / name)
        targets = [*(f"{stem}_{name}" for name in names), *more]
        if not self.given_allmesh:
            targets.append("allmesh_program")
        if targets:
            print(f"building in {self.build}", file=sys.stderr)
            prefixes = ";".join(str(self.peers / name) for name in names)
            output_of(["cmake", "-S", SOURCE, "-B", self.build, f"-DALLMESH_PEERS={prefixes}"])
            jobs = str(len(os.sched_getaffinity(0)))
            output_of(["cmake", "--build", self.build, "--parallel", jobs, "--target", *targets])

    def peer_versions(self, libraries: Iterable[Library]) -> list[str]:
        names = installations_of(libraries)
        return [version for name in names for version in versions_in(self.peers / name)]

    def cpus_by_rank(self, ranks: int) -> list[str]:
        """Those that `allmesh run` would give."""
        info = allmesh_info(self.allmesh, ranks)
        return list(info["binding"] or [info["cpus"]] * ranks)

    def is_oversubscribed(self, ranks: int) -> bool:
        return bool(ranks > allmesh_info(self.allmesh, ranks)["usable_cpus"])

    def open_mpi_options(self, ranks: int, settings: Mapping[str, str]) -> list[str]:
        settings = {**settings, "mpi_yield_when_idle": str(int(self.is_oversubscribed(ranks)))}
        options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        return options + [word for pair in settings.items() for word in ("--mca", *pair)]

    def mpi_options(self, library: Library, ranks: int) -> list[str]:
        if library in OPEN_MPI_SETTINGS:
            return self.open_mpi_options(ranks, OPEN_MPI_SETTINGS[library])
        return ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]

    def mpi_environment(self, library: Library) -> dict[str, str]:
        """Shared memory is the fastest way on one host, and nothing else is then polled."""
        if library is not Library.INTEL_MPI:
            return {"UCX_TLS": "self,sm"}
        prefix = self.peers / INSTALLATIONS[library]
        return {
            "I_MPI_ROOT": str(prefix),
            "I_MPI_FABRICS": "shm",
            "I_MPI_PIN": "off",
            "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        }

    def mpi_command(
        self, library: Library, ranks: int, arguments: Sequence[str], stem: str = "bench"
    ) -> list[str]:
        name = INSTALLATIONS[library]
        command = [str(self.peers / name / "bin/mpiexec"), *self.mpi_options(library, ranks)]
        program = [str(self.build / f"{stem}_{name}"), *arguments]
        for cpus in self.cpus_by_rank(ranks):
            command += ["-n", "1", "taskset", "--cpu-list", cpus, *program, ":"]
        return command[:-1]

    def run(self, library: Library, ranks: int, arguments: Sequence[str], **settings: str) -> str:
        if library in ALLMESH_LINKS:
            link = {"ALLMESH_LINK": ALLMESH_LINKS[library]}
            return output_of([self.allmesh, "bench", "-n", str(ranks), *arguments], link)
        command = self.mpi_command(library, ranks, arguments)
        return output_of(command, self.mpi_environment(library) | settings)

    def measure(self, library: Library, ranks: int, arguments: Sequence[str]) -> dict[int, float]:
        return times_in(self.run(library, ranks, ["--json", *arguments], UCX_LOG_FILE="stderr"))

    def confirm_ucc(self) -> None:
        """Open MPI falls back to its own collectives in silence, so ask UCC what it ran."""
        trace = self.run(Library.UCC, 2, ["--sizes", "1K", "--time", "0"], UCC_COLL_TRACE="info")
        if not any("Allreduce sum" in line and "float32" in line for line in trace.splitlines()):
            raise BenchError(f"Open MPI in {self.peers / 'openmpi'} does not use UCC")
