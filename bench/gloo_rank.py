"""One rank of gloo.py. It alternates between the backends, and rank 0 prints the times as JSON."""

import functools
import json
import sys
import time
from collections.abc import Callable
from statistics import median

import torch
import torch.distributed as dist

BATCHES, SECONDS = 5, 0.1
TIMED_ALONE_BYTES = 32 << 10  # below this the rewrite is timed too, as in `allmesh bench`


def slowest(seconds: float) -> float:
    value = torch.tensor(seconds, dtype=torch.double)
    dist.all_reduce(value, dist.ReduceOp.MAX)
    return float(value)


def microseconds(batch: Callable[[int], float]) -> float:
    batch(1)
    calls = max(1, int(SECONDS / BATCHES / slowest(batch(3) / 3)))
    return median(slowest(batch(calls)) for _ in range(BATCHES)) / calls * 1e6


def all_reduces(group: dist.ProcessGroup, tensor: torch.Tensor, calls: int) -> float:
    values, own, seconds = tensor.numpy(), dist.get_rank() + 1, 0.0
    together = tensor.nbytes < TIMED_ALONE_BYTES
    for _ in range(1 if together else calls):
        values.fill(own)
        dist.barrier()
        start = time.perf_counter()
        for _ in range(calls if together else 1):
            if together:
                values.fill(own)
            dist.all_reduce(tensor, group=group)
        seconds += time.perf_counter() - start
    if (
        dist.get_backend(group) != "fake"
        and not (values == sum(range(dist.get_world_size() + 1))).all()
    ):
        sys.exit("a wrong sum")
    return seconds


def small_calls(group: dist.ProcessGroup) -> list[Callable[[], object]]:
    """Those of gloo.py's SMALL_CALLS. Each pair of messages is a round trip."""
    tensor, peer = torch.zeros(2), 1 - dist.get_rank()

    def round_trip(send: Callable[[], object], receive: Callable[[], object]) -> None:
        for call in (send, receive) if peer else (receive, send):
            call()

    return [
        lambda: dist.all_reduce(tensor, group=group),
        lambda: dist.all_reduce(tensor, group=group, async_op=True).wait(),
        lambda: round_trip(
            lambda: dist.send(tensor, peer, group), lambda: dist.recv(tensor, peer, group)
        ),
        lambda: round_trip(
            lambda: dist.isend(tensor, peer, group).wait(),
            lambda: dist.irecv(tensor, peer, group).wait(),
        ),
    ]


def repeatedly(call: Callable[[], object], calls: int) -> float:
    dist.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return time.perf_counter() - start


def main(first: str, sizes: list[int]) -> None:
    dist.init_process_group("allmesh")
    backends = sorted(["gloo", "allmesh"], key=lambda name: name != first)
    groups = {name: dist.new_group(backend=name) for name in (*backends, "fake")}
    times: dict[str, list[float]] = {name: [] for name in groups}
    for size in sizes:
        tensor = torch.empty(size // 4)
        for name, group in groups.items():
            if name != "fake" or size < TIMED_ALONE_BYTES:
                times[name].append(microseconds(functools.partial(all_reduces, group, tensor)))
    for name in backends:
        calls = (functools.partial(repeatedly, call) for call in small_calls(groups[name]))
        times[name] += map(microseconds, calls)
    if dist.get_rank() == 0:
        print(json.dumps(times))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], [int(word) for word in sys.argv[2:]])
