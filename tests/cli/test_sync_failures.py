"""Whatever stops `allmesh sync`, nothing is lost, and a rerun moves only what is missing."""

import os
import random
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from program import BUILD, PATIENCE
from syncing import (
    CHUNK,
    WEIGHTS_PARTIAL,
    attempt,
    files_in,
    finish,
    lacking,
    noise,
    partials,
    start,
    sync,
    write_files,
)

SIZE = 1500 * CHUNK + 77
NEW, OLD = noise(SIZE), noise(SIZE, 1)


@pytest.fixture
def source(tmp_path):
    return write_files(tmp_path / "source", {"weights": NEW})


def staged(dest):
    return b"".join(path.read_bytes() for path in partials(dest))


def freeze_at(ranks, dest, size):
    """Lets rank 0 run in short bursts, and leaves it stopped once so much has reached `dest`."""
    deadline = time.monotonic() + PATIENCE
    while sum(path.stat().st_size for path in partials(dest)) < size:
        assert ranks[0].poll() is None
        assert time.monotonic() < deadline
        ranks[0].send_signal(signal.SIGCONT)
        time.sleep(0.0005)
        ranks[0].send_signal(signal.SIGSTOP)
        time.sleep(0.0005)


def check_rerun(source, dests, **settings):
    held = [[staged(dest), files_in(dest).get("weights", b"")] for dest in dests]
    pattern = dests[0].parent / "{rank}"
    assert sync(source, pattern, len(dests) + 1, **settings) == [lacking(NEW, *h) for h in held]
    for dest in dests:
        assert files_in(dest) == {"weights": NEW}


@pytest.mark.parametrize("link", ["memory", "tcp"])
@pytest.mark.parametrize("victim", range(4))
def test_killing_a_rank_at_a_random_point(source, tmp_path, victim, link):
    dests = [write_files(tmp_path / str(rank), {"weights": OLD}) for rank in (1, 2, 3)]
    ranks = start(source, tmp_path / "{rank}", 4, ALLMESH_LINK=link)
    point = random.Random(f"{victim} {link}").randrange(1, SIZE // 2)
    freeze_at(ranks, dests[-1], point)
    ranks[victim].kill()
    ranks[0].send_signal(signal.SIGCONT)
    outcomes = finish(ranks)

    for rank, dest in enumerate(dests, 1):
        finishes = victim not in (0, rank)
        assert (dest / "weights").read_bytes() == (NEW if finishes else OLD)
        if finishes:
            assert outcomes[rank].status == 0
            assert outcomes[rank].report["bytes_received"] == SIZE
        else:
            assert lacking(NEW, staged(dest)) <= SIZE - point + CHUNK
        if victim == 0:
            assert outcomes[rank].status == 1
            assert "rank 0, the source, is lost" in outcomes[rank].errors
    if victim:
        assert outcomes[0].status == 1
        assert f"rank {victim} did not finish" in outcomes[0].errors
        assert "1 of 3 receivers" in outcomes[0].errors
    check_rerun(source, dests, ALLMESH_LINK=link)


def test_another_rank_takes_over_a_shared_dest(source, tmp_path):
    dest = tmp_path / "dest"
    ranks = start(source, dest)
    freeze_at(ranks, dest, SIZE // 3)
    writer = int((partials(dest)[0].parent / "lock").read_text().split()[1])
    ranks[writer].kill()
    ranks[0].send_signal(signal.SIGCONT)
    survivor = finish(ranks)[3 - writer]
    assert survivor.status == 0, survivor
    assert survivor.report["bytes_received"] <= SIZE - SIZE // 3 + CHUNK
    assert files_in(dest) == {"weights": NEW}


def test_a_second_job_keeps_out(source, tmp_path):
    ranks = start(source, tmp_path / "dest", 2)
    freeze_at(ranks, tmp_path / "dest", 1)
    assert (
        "another sync, or a stopped rank, is writing"
        in attempt(source, tmp_path / "dest", 2)[1].errors
    )
    ranks[0].send_signal(signal.SIGCONT)
    assert [outcome.status for outcome in finish(ranks)] == [0, 0]
    assert files_in(tmp_path / "dest") == {"weights": NEW}


@pytest.mark.parametrize("race", ["sweep", "lock"])
def test_a_sync_that_ends_lets_in_only_one_other_and_not_too_early(tmp_path, race):
    subprocess.run([BUILD / "bin/racing_syncs", race, tmp_path], timeout=PATIENCE, check=True)


def test_truncated_and_damaged_partial_files(source, tmp_path):
    dests = [tmp_path / str(rank) for rank in (1, 2, 3)]
    ranks = start(source, tmp_path / "{rank}", 4)
    freeze_at(ranks, dests[0], SIZE // 4)
    ranks[0].kill()
    finish(ranks)
    (cut,), (flipped,), (longer,) = map(partials, dests)
    os.truncate(cut, 100_001)
    data = bytearray(flipped.read_bytes())
    data[123_456] ^= 0x10
    flipped.write_bytes(data)
    longer.write_bytes(NEW + b"and more")
    check_rerun(source, dests)


def test_a_partial_file_of_version_1_is_resumed(source, tmp_path):
    write_files(tmp_path / "dest", {WEIGHTS_PARTIAL: NEW[: 1000 * CHUNK]})
    assert sync(source, tmp_path / "dest", 2) == [SIZE - 1000 * CHUNK]


@pytest.mark.parametrize("name", ["added", "a sent file"])
def test_a_change_beside_the_file_at_hand_is_found(source, tmp_path, name):
    write_files(source, {"a sent file": b"old"})
    ranks = start(source, tmp_path / "dest", 2)
    freeze_at(ranks, tmp_path / "dest", SIZE // 4)
    write_files(source, {name: b"newer"})
    ranks[0].send_signal(signal.SIGCONT)
    for outcome in finish(ranks):
        assert outcome.status == 1
        assert "changed under way" in outcome.errors


def test_a_source_that_changes_under_way(source, tmp_path):
    dests = [write_files(tmp_path / str(rank), {"weights": OLD}) for rank in (1, 2)]
    (source / "weights").write_bytes(b"?" + NEW[1:])
    ranks = start(source, tmp_path / "{rank}")
    freeze_at(ranks, dests[0], SIZE // 4)
    with open(source / "weights", "r+b") as file:
        file.write(NEW[:1])
    ranks[0].send_signal(signal.SIGCONT)
    for outcome in finish(ranks):
        assert outcome.status == 1
        assert "weights changed under way" in outcome.errors
    assert [(dest / "weights").read_bytes() for dest in dests] == [OLD] * 2
    check_rerun(source, dests)


@contextmanager
def mounted(folder, script):
    """Runs the script in a mount namespace that ends with the block. Gives the folder within it."""
    folder.mkdir()
    command = ["unshare", "--mount", "sh", "-ec", f"{script}; echo; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("mounting a small disk needs root")
        yield Path(f"/proc/{holder.pid}/root{folder}")


@pytest.fixture
def small_disk(tmp_path):
    """Rank 1's DEST, with room for the file and a half."""
    with mounted(tmp_path / "disk", f'mount -t tmpfs -o size={SIZE * 3 // 2} disk "$PWD"') as disk:
        (tmp_path / "1").symlink_to(disk)
        yield tmp_path / "1"


def test_dest_may_hold_other_file_systems(tmp_path):
    """Both ranks' DESTs hold the same small disk. A bind mount has the device of its folder."""
    files = {"a": b"1", "bound/b": b"2", "disk/deep/c": noise(9 * CHUNK), "e": b"3"}
    source = write_files(tmp_path / "source", files)
    script = (
        "mkdir -p 1/bound 1/disk 2/disk; mount --bind 1/bound 1/bound;"
        f"mount -t tmpfs -o size={32 * CHUNK} disk 1/disk; mount --bind 1/disk 2/disk"
    )
    with mounted(tmp_path / "dests", script) as dests:
        sync(source, dests / "{rank}")
        assert [files_in(dests / rank) for rank in "12"] == [files] * 2
        assert not list(dests.rglob(".allmesh*"))
        write_files(source, {"a": b"new", "disk/large": noise(30 * CHUNK)})
        _, full = attempt(source, dests / "1", 2)
        assert "no space left on a file system mounted in" in full.errors
        assert files_in(dests / "1") == files


def test_replacing_many_files_needs_room_for_only_one_more(tmp_path):
    olds, news = ({str(i): noise(4 * CHUNK, i + seed) for i in range(10)} for seed in (0, 10))
    with mounted(tmp_path / "disk", f'mount -t tmpfs -o size={47 * CHUNK} disk "$PWD"') as disk:
        sync(write_files(tmp_path / "source", news), write_files(disk, olds), 2)
        assert files_in(disk) == news


def test_free_space_is_checked_first(source, tmp_path, small_disk):
    write_files(source, {"more": OLD})
    root, full, other = attempt(source, tmp_path / "{rank}")
    assert (root.status, full.status, other.status) == (1, 1, 0)
    assert "no space left" in root.errors
    assert full.report["bytes_received"] == 0
    assert os.listdir(small_disk) == []


def test_a_disk_that_fills_under_way(source, tmp_path, small_disk):
    ranks = start(source, tmp_path / "{rank}")
    freeze_at(ranks, small_disk, SIZE // 4)
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(2 * OLD)
    ranks[0].send_signal(signal.SIGCONT)
    root, full, other = finish(ranks)
    assert (root.status, full.status, other.status) == (1, 1, 0)
    assert "rank 1 did not finish" in root.errors
    assert "No space left on device" in full.errors
    assert not (small_disk / "weights").exists()
    (small_disk / "filler").unlink()
    assert lacking(NEW, staged(small_disk)) <= SIZE - SIZE // 4 + CHUNK
    check_rerun(source, [small_disk, tmp_path / "2"])
