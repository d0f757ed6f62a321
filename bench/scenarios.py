"""What is compared with what."""

import platform
from dataclasses import dataclass, replace
from enum import Enum


class Library(Enum):
    ALLMESH = "allmesh"
    ALLMESH_TCP = "allmesh over TCP"
    OPEN_MPI = "Open MPI"
    OPEN_MPI_TCP = "Open MPI over TCP"
    UCC = "Open MPI with UCC"
    MPICH = "MPICH"
    INTEL_MPI = "Intel MPI"


@dataclass(frozen=True)
class Contender:
    name: str
    library: Library = Library.ALLMESH
    arguments: tuple[str, ...] = ()


PROCESSES = Contender("allmesh")
ALLOC = Contender("allmesh, am_alloc", arguments=("--alloc",))
THREADS = Contender("allmesh, threads", arguments=("--threads",))
TCP = Contender(Library.ALLMESH_TCP.value, Library.ALLMESH_TCP)
RUN = Contender("am_run", arguments=("--via", "run"))
RUN_WITH_THREAD = Contender(
    "am_run with a progress thread", arguments=(*RUN.arguments, "--progress-thread")
)
POST = Contender("am_post and am_wait", arguments=("--via", "post"))


def plain(library: Library) -> Contender:
    return Contender(library.value, library)


OPEN_MPI, UCC, MPICH = map(plain, (Library.OPEN_MPI, Library.UCC, Library.MPICH))
# Intel MPI exists for x86-64 alone.
INTEL_MPI = (plain(Library.INTEL_MPI),) if platform.machine() == "x86_64" else ()


@dataclass(frozen=True)
class Link:
    """Between two hosts, and the same in each direction."""

    megabits: int  # per second
    burst: int  # bytes that may pass at once after a pause
    delay_ms: int = 0


@dataclass(frozen=True)
class Target:
    """The least ratios that allmesh aims for."""

    worst: float
    mean: float | None = None
    below: tuple[tuple[int, float], ...] = ()  # ascending sizes, each with the target below it

    def at(self, size: int) -> float:
        return next((least for limit, least in self.below if size < limit), self.worst)


@dataclass(frozen=True)
class Scenario:
    """Each subject gets a ratio: the fastest reference's time over its own."""

    title: str
    subjects: tuple[Contender, ...] = (PROCESSES,)
    references: tuple[Contender, ...] = (OPEN_MPI, UCC, MPICH, *INTEL_MPI)
    ranks: int = 2
    arguments: tuple[str, ...] = ()
    sizes: str = "8,1K,16K,256K,4M,64M"
    time: str = "30ms"
    target: Target | None = None
    link: Link | None = None  # if there is one, half of the ranks are on either side
    crossing: float = 1  # the share of the vector that any algorithm must send over it, each way

    @property
    def contenders(self) -> tuple[Contender, ...]:
        return self.references + self.subjects


def in_type(dtype: str) -> Contender:
    return Contender(f"allmesh, {dtype}", arguments=("--type", dtype))


def collective(name: str) -> Scenario:
    return Scenario(name, arguments=(name.replace("-", "_"),))


def swept(name: str, target: Target) -> Scenario:
    return replace(collective(name), sizes=SHORT_SWEEP_SIZES, time="20ms", target=target)


def over_tcp(name: str, target: Target) -> Scenario:
    return replace(
        swept(name, target),
        title=f"{name} over loopback TCP",
        subjects=(TCP,),
        references=(plain(Library.OPEN_MPI_TCP),),
    )


def beside_flat(subject: Contender, most: float) -> Scenario:
    return replace(
        swept("all-reduce", Target(worst=1 / most)),
        title=f"all-reduce by {subject.name}, to be within {most} times the flat call",
        subjects=(subject,),
        references=(Contender("flat"),),
    )


def unpacking(run: str) -> Scenario:
    return Scenario(
        f"all-gather in runs of {run}, which the peers unpack",
        arguments=("all_gather", "--inner", run),
        sizes=INNER_SIZES,
    )


def chunked(library: Library) -> Scenario:
    return Scenario(
        f"broadcast by {library.value}",
        subjects=(Contender("4 MiB chunks", library, ("--chunk", "4M")),),
        references=(Contender("plain", library),),
        arguments=("broadcast",),
        sizes="16M,64M,256M",
    )


def in_runs(run: str) -> Contender:
    return Contender(f"runs of {run}", arguments=("--inner", run))


def on_two_hosts(name: str, each: int) -> Scenario:
    """End to end, as a pause outside the timing would earn every call a burst."""
    return Scenario(
        f"{name} between two hosts at 1 Gbit/s, end to end",
        references=(OPEN_MPI,),
        ranks=2 * each,
        arguments=(name.replace("-", "_"), "--end-to-end"),
        sizes="8,240,3000,16K,100008,512K,3000000,16M",
        time="100ms",
        target=Target(worst=1, mean=1.3),
        link=Link(megabits=1000, burst=32 << 10),
        crossing=1 if name == "all-reduce" else 0.5,
    )


HOST_RANKS = {"2x2": 2, "3+3": 3}
HOST_COLLECTIVES = ["all-reduce", "reduce-scatter", "all-gather"]
# Powers of two, and between them odd numbers of elements.
SWEEP_SIZES = (
    "8,20,64,100,256,500,1K,1500,4K,6004,8K,12004,16K,24004,32K,50004,64K,100004,256K,400004,"
    "512K,750004,1M,1500004,3000004,4M,7000004,16M,25000004,64M"
)
# The six default sizes, and two more in each gap, most of them odd numbers of elements.
SHORT_SWEEP_SIZES = (
    "8,60,256,1K,3004,6004,16K,40004,100004,256K,750004,1500004,4M,10000004,25000004,64M"
)
MESSAGES_TARGET = Target(worst=1, mean=1.3)
ROOTED_TARGET = Target(worst=1, below=((1 << 10, 0.8), (16 << 10, 0.9)))
RUNS = {"256": "256 B", "1k": "1 KiB", "4k": "4 KiB"}
INNER_SIZES = "16K,64K,256K,1M,4M,16M,64M"
INNER = Scenario(
    "all-gather along an inner dimension",
    subjects=tuple(in_runs(run) for run in RUNS.values()),
    references=(Contender("contiguous"),),
    arguments=("all_gather",),
    sizes=INNER_SIZES,
)
ALL_REDUCE = Scenario("f32 sum all-reduce")
COLLECTIVES = ["all-gather", "reduce-scatter", "all-to-all"]
ROOTED = ["broadcast", "reduce", "gather", "scatter"]
MESSAGES = {
    "ping-pong": swept("ping-pong", MESSAGES_TARGET),
    "halo": swept("halo", MESSAGES_TARGET),
    "message-rate": replace(swept("message-rate", MESSAGES_TARGET), sizes="8,20,60,256,1K"),
    "run": beside_flat(RUN, 1.2),
    "run-progress": beside_flat(RUN_WITH_THREAD, 1.2),
    "run-peers": Scenario("all-reduce by am_run", (RUN,), sizes="8", target=Target(worst=2)),
    "post": beside_flat(POST, 1.6),
    **{name: swept(name, ROOTED_TARGET) for name in ROOTED},
    "tcp": over_tcp("all-reduce", Target(worst=1.2, mean=1.7)),
    "tcp-ping-pong": over_tcp("ping-pong", Target(worst=1)),
    "tcp-halo": over_tcp("halo", Target(worst=1)),
}

SCENARIOS = {
    "processes": ALL_REDUCE,
    "alloc": replace(ALL_REDUCE, subjects=(ALLOC,)),
    "threads": replace(ALL_REDUCE, subjects=(THREADS,)),
    "buffers": replace(ALL_REDUCE, subjects=(PROCESSES, ALLOC, THREADS)),
    "sweep": replace(ALL_REDUCE, sizes=SWEEP_SIZES, target=Target(worst=1.2, mean=2)),
    "end-to-end": Scenario(
        "produce, f32 sum all-reduce and consume",
        subjects=(PROCESSES, ALLOC, THREADS),
        arguments=("--end-to-end",),
    ),
    # MPICH is left out: on a shared core it spins through its whole time slice.
    "4-ranks": replace(ALL_REDUCE, references=(OPEN_MPI,), ranks=4),
    "8-ranks": replace(ALL_REDUCE, references=(OPEN_MPI,), ranks=8),
    "half": Scenario(
        "sum all-reduce of the same bytes",
        subjects=(in_type("bf16"), in_type("f16")),
        references=(in_type("f32"),),
    ),
    **{name: collective(name) for name in [*COLLECTIVES, "barrier"]},
    **MESSAGES,
    "chunked": chunked(Library.ALLMESH),
    "chunked-tcp": chunked(Library.ALLMESH_TCP),
    "inner": INNER,
    "inner-threads": replace(
        INNER, title=f"{INNER.title}, threads", arguments=("all_gather", "--threads")
    ),
    **{f"unpack-{name}": unpacking(run) for name, run in RUNS.items()},
    **{
        f"{placement}-{name}": on_two_hosts(name, each)
        for placement, each in HOST_RANKS.items()
        for name in HOST_COLLECTIVES
    },
    "delay": Scenario(
        "f32 sum all-reduce at 400 Mbit/s, with 20 ms of delay each way",
        references=(OPEN_MPI,),
        sizes="32M",
        link=Link(megabits=400, burst=128 << 10, delay_ms=20),
    ),
}

# The headline table: each row's scenario and subject.
HEADLINES = {
    "all-reduce": ("buffers", PROCESSES),
    "with am_alloc": ("buffers", ALLOC),
    "on threads": ("buffers", THREADS),
    "end to end": ("end-to-end", PROCESSES),
    "end to end, am_alloc": ("end-to-end", ALLOC),
    "end to end, threads": ("end-to-end", THREADS),
    "4 ranks": ("4-ranks", PROCESSES),
    "8 ranks": ("8-ranks", PROCESSES),
    **{name: (name, PROCESSES) for name in [*COLLECTIVES, *ROOTED, "ping-pong", "halo"]},
    "message rate": ("message-rate", PROCESSES),
    "TCP all-reduce": ("tcp", TCP),
    "TCP ping-pong": ("tcp-ping-pong", TCP),
    "TCP halo": ("tcp-halo", TCP),
    "f32 / bf16": ("half", in_type("bf16")),
    "f32 / f16": ("half", in_type("f16")),
}

GROUPS = {
    "headlines": [scenario for scenario, _ in HEADLINES.values()],
    "collectives": [*COLLECTIVES, "broadcast"],
    "rooted": ROOTED,
    "messages": list(MESSAGES),
    "unpack": [f"unpack-{name}" for name in RUNS],
    **{each: [f"{each}-{name}" for name in HOST_COLLECTIVES] for each in HOST_RANKS},
    # "buffers" covers the three that are named, and links need root.
    "all": [
        name
        for name, scenario in SCENARIOS.items()
        if name not in ("processes", "alloc", "threads") and not scenario.link
    ],
}
