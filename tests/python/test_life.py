"""Joining, failing, Ctrl-C and ending."""

import queue
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import allmesh
import numpy as np
import pytest
from ranks import PATIENCE, on_ranks, on_threads, start_rank


@pytest.fixture
def start():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        job = probe.getsockname()[1]
    started = []
    yield (
        lambda rank, size, source: (
            started.append(start_rank(rank, size, job, source)) or started[-1]
        )
    )
    for process in started:
        with process:
            process.kill()


WAITS = {
    "a call": "comm.barrier()",
    "a request": "comm.post.recv(bytearray(1)).wait()",
    "a split": "comm.split(0)",
    "a transfer": "comm.broadcast_chunked(bytearray(9))",
    "a shrinking": "comm.shrink()",
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait_and_tells_the_others(start, wait):
    idle = start(1, 2, "comm = allmesh.join(**place); input(); comm.check()")
    waiting = start(0, 2, f"comm = allmesh.join(**place); print(); {WAITS[wait]}")
    waiting.stdout.readline()
    time.sleep(0.3)
    waiting.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in waiting.communicate(timeout=5)[1]
    assert "AbortedError: rank 0" in idle.communicate("\n", timeout=PATIENCE)[1]


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("link", ["memory", "tcp"])
def test_ctrl_c_ends_the_joining(start, rank, link):
    joining = start(rank, 2, f"print(); allmesh.join(**place, link='{link}')")
    joining.stdout.readline()
    time.sleep(0.2)
    joining.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in joining.communicate(timeout=5)[1]


def test_ranks_encrypt(start):
    options = "**place, link='tcp', secret='open sesame', encrypt=True"
    ranks = [start(rank, 2, f"allmesh.join({options}).barrier(); print('met')") for rank in (0, 1)]
    assert [each.communicate(timeout=PATIENCE) for each in ranks] == [("met\n", "")] * 2
    careless = start(0, 2, "allmesh.join(**place, link='tcp', encrypt=True)")
    assert "needs ALLMESH_SECRET" in careless.communicate(timeout=PATIENCE)[1]


def test_a_handler_that_raises_nothing_changes_nothing(start):
    script = """
        comm = allmesh.join(**place)
        signal.signal(signal.SIGALRM, lambda *_: print("ring"))
        input() if rank else signal.setitimer(signal.ITIMER_REAL, 0.1)
        comm.barrier()
    """
    waiting, late = start(0, 2, script), start(1, 2, script)
    assert waiting.stdout.readline() == "ring\n"
    late.communicate("\n", timeout=PATIENCE)
    assert (waiting.wait(PATIENCE), late.returncode) == (0, 0)


def test_survivors_name_the_dead_and_go_on(start):
    script = """
        comm = allmesh.join(**place)
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        try:
            comm.barrier()
        except allmesh.LostRankError as error:
            rest, former = comm.shrink()
            print("rank 1" in str(error), comm.failed_ranks(), former, rest.size)
    """
    ranks = [start(rank, 3, script) for rank in range(3)]
    outputs = [ranks[rank].communicate(timeout=PATIENCE) for rank in (0, 2)]
    assert outputs == [("True [1] [0, 2] 2\n", "")] * 2


def test_a_script_that_just_ends_is_not_taken_for_dead(start):
    leaving = start(0, 2, "comm = allmesh.join(**place); comm.post.recv(bytearray(1))")
    staying = start(1, 2, "comm = allmesh.join(**place); input(); comm.check(); print('well')")
    assert leaving.wait(PATIENCE) == 0
    assert staying.communicate("\n", timeout=PATIENCE) == ("well\n", "")


def test_joining_through_a_function():
    inboxes = [[queue.Queue() for _ in range(2)] for _ in range(2)]

    def run(rank):
        def all_gather(info):
            for inbox in inboxes:
                inbox[rank].put(info)
            return [slot.get(timeout=PATIENCE) for slot in inboxes[rank]]

        with allmesh.join(rank=rank, size=2, all_gather=all_gather) as comm:
            values = np.ones(1)
            comm.all_reduce(values)
            return values[0]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, range(2))) == [2, 2]
    with pytest.raises(ValueError, match="each rank's bytes"):
        allmesh.join(rank=0, size=2, all_gather=lambda info: [info])


def test_closing_releases_a_thread_inside_a_call():
    comm, other = allmesh.threads(2)
    threading.Timer(0.2, comm.close).start()
    with pytest.raises((allmesh.AbortedError, allmesh.ClosedError)):
        comm.barrier()
    with pytest.raises(allmesh.ClosedError):
        comm.barrier()
    other.close()


def test_a_finished_request_outlives_its_communicator():
    comm, other = allmesh.threads(2)
    with comm, other:
        request = comm.post.recv(bytearray(1))
        other.send(b"x", 0)
    assert request.wait().source == 1


def test_an_exception_in_a_with_block_reaches_the_others():
    def run(comm):
        if comm.rank:
            raise KeyError("lost key")
        with pytest.raises(allmesh.AbortedError, match="rank 1 aborted: KeyError"):
            comm.barrier()

    with pytest.raises(KeyError):
        on_threads(2, run)


@on_ranks(2)
def test_a_deadline_names_the_absent(comm):
    with pytest.raises(allmesh.DeadlineError, match="for rank 1"):
        comm.recv(bytearray(1), 0) if comm.rank else comm.barrier(timeout=0.2)
