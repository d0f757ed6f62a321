"""What `allmesh sync` copies, where to, and what it leaves alone."""

import json
import os
import pty
import stat
import subprocess

import pytest
from hosts import can_make_hosts, make_hosts
from program import ALLMESH, BUILD, allmesh, output
from syncing import (
    CHUNK,
    STAGING,
    WEIGHTS_PARTIAL,
    attempt,
    files_in,
    lacking,
    noise,
    sync,
    write_files,
)

FILES = {
    "model.safetensors": noise(20 * CHUNK + 5),
    "empty": b"",
    ".hidden": b"x",
    "two words/naïve café.txt": noise(CHUNK),
    "a/b/c/{rank} -n\n$(true)": noise(100),
}
ALL_RANKS = ["--all-ranks"]
TOTAL = sum(map(len, FILES.values()))


@pytest.fixture
def source(tmp_path):
    return write_files(tmp_path / "source", FILES)


def stamps(folder):
    return {path: path.lstat().st_ctime_ns for path in [folder, *folder.rglob("*")]}


def test_a_change_of_mode_does_not_go_through_a_hard_link(tmp_path):
    source = write_files(tmp_path / "source", {"run": noise(100)})
    sync(source, tmp_path / "to{rank}")
    copy, snapshot = tmp_path / "to1/run", tmp_path / "snapshot"
    os.link(copy, snapshot)
    (source / "run").chmod(0o755)
    assert sync(source, tmp_path / "to{rank}") == [0] * 2
    assert copy.read_bytes() == noise(100)
    assert (copy.stat().st_mode & stat.S_IXUSR, snapshot.stat().st_mode & stat.S_IXUSR) == (
        0o100,
        0,
    )


@pytest.mark.parametrize("link", ["memory", "tcp"])
def test_a_folder_arrives_and_a_second_run_moves_nothing(source, tmp_path, link):
    (source / "nothing here").mkdir()
    assert sync(source, tmp_path / "new/to{rank}", ALLMESH_LINK=link) == [TOTAL] * 2
    assert sync(f"{source}/", tmp_path / "new/to{RANK}/", ALLMESH_LINK=link) == [0] * 2
    assert sorted(os.listdir(tmp_path / "new")) == ["to1", "to2"]
    for dest in (tmp_path / "new").iterdir():
        assert files_in(dest) == FILES
        assert sorted(os.listdir(dest)) == sorted(os.listdir(source))


def test_under_the_launcher_each_rank_prints_one_json_line(source, tmp_path):
    command = [ALLMESH, "sync", "--json", "--chunk", "8 kib", source, tmp_path / "{rank}"]
    lines = sorted(output("run", "-n", "3", *command).splitlines())
    assert list(map(json.loads, lines)) == [
        {"rank": rank, "bytes_total": TOTAL, "bytes_received": rank and TOTAL, "complete": True}
        for rank in range(3)
    ]


def test_a_file_takes_the_given_name_or_goes_into_the_given_folder(source, tmp_path):
    (tmp_path / "out/2").mkdir(parents=True)
    sync(source / "model.safetensors", tmp_path / "out/{rank}")
    data = FILES["model.safetensors"]
    assert files_in(tmp_path / "out") == {"1": data, "2/model.safetensors": data}


def test_each_receiver_gets_only_what_it_lacks(source, tmp_path):
    new = FILES["model.safetensors"]
    olds = [new[:30000], new + b"more", new[:9000] + b"!" + new[9001:], noise(len(new), 1)]
    for rank, old in enumerate(olds, 1):
        write_files(tmp_path / str(rank), {**FILES, "model.safetensors": old, "mine": b"kept"})
    assert sync(source, tmp_path / "{rank}", 5) == [lacking(new, old) for old in olds]
    for rank in range(1, 5):
        assert files_in(tmp_path / str(rank)) == {**FILES, "mine": b"kept"}


def test_a_hugging_face_snapshot_arrives_as_real_files(tmp_path):
    cache = write_files(tmp_path / "cache", {"blobs/0a1b": noise(9000)})
    (cache / "snapshot").mkdir()
    (cache / "snapshot/config.json").symlink_to("../blobs/0a1b")
    sync(cache / "snapshot", tmp_path / "dest", 2)
    assert not (tmp_path / "dest/config.json").is_symlink()
    assert files_in(tmp_path / "dest") == {"config.json": noise(9000)}


def test_executable_bits_follow_the_source(source, tmp_path):
    for mode in (0o755, 0o644, 0o755):
        (source / ".hidden").chmod(mode)
        sync(source, tmp_path / "dest", 2)
        assert (tmp_path / "dest/.hidden").stat().st_mode & stat.S_IXUSR == mode & stat.S_IXUSR


def test_ranks_that_share_a_dest_write_it_once(source, tmp_path):
    assert sorted(sync(source, tmp_path / "dest", 5)) == [0, 0, 0, TOTAL]
    assert files_in(tmp_path / "dest") == FILES


@pytest.mark.parametrize("link", ["memory", "tcp"])
def test_small_files_share_chunks_and_each_rank_stores_what_it_lacks(tmp_path, link):
    """There are enough for one flush of the whole file system, and one spans two batches."""
    files = {f"{i % 3}/{i}": noise(i) for i in range(66)} | {"1/long": noise(4100 * 256)}
    write_files(tmp_path / "source", files)
    olds = [
        {name: data[:-1] for name, data in files.items() if name.startswith("0/")},
        files,
        files | {"2/65": b"x" * 65, "1/long": files["1/long"][:-1] + b"?"},
    ]
    for rank, old in enumerate(olds, 1):
        write_files(tmp_path / str(rank), old)
    options = ["--chunk", "256"]
    received = sync(tmp_path / "source", tmp_path / "{rank}", 4, options=options, ALLMESH_LINK=link)
    assert received == [sum(map(len, files.values())), 0, 65 + 256]
    assert [files_in(tmp_path / str(rank)) for rank in (1, 2, 3)] == [files] * 3


def test_the_messages_do_not_grow_with_the_files(tmp_path):
    if not can_make_hosts():
        pytest.skip("network namespaces need root and iproute2")
    source = write_files(tmp_path / "source", {str(i): noise(10, i) for i in range(60)})
    with make_hosts(2) as hosts:
        job = {"ALLMESH_ADDR": f"{hosts[0].address}:7000", "ALLMESH_SECRET": "open sesame"}
        prefixes = {rank: host.enter for rank, host in enumerate(hosts)}
        for received in (600, 0):
            assert sync(source, tmp_path / "dest", 2, prefixes=prefixes, **job) == [received]
        assert hosts[1].bytes_sent() < 50_000


@pytest.mark.parametrize("link", ["memory", "tcp"])
def test_all_ranks_makes_dest_on_rank_0_too(source, tmp_path, link):
    """First only rank 0 lacks anything, and then both do."""
    write_files(tmp_path / "1", FILES)
    for lacked in ([TOTAL, 0], [1, 1]):
        outcomes = attempt(source, tmp_path / "{rank}", 2, options=ALL_RANKS, ALLMESH_LINK=link)
        assert [(each.status, each.report["bytes_received"]) for each in outcomes] == [
            (0, size) for size in lacked
        ]
        for dest in (tmp_path / "0", tmp_path / "1"):
            assert files_in(dest) == FILES
            (dest / ".hidden").unlink()


def test_rank_0_may_share_a_dest_or_have_the_source_as_its_own(source, tmp_path):
    outcomes = attempt(source, tmp_path / "dest", options=ALL_RANKS)
    assert sorted((each.status, each.report["bytes_received"]) for each in outcomes) == [
        (0, size) for size in (0, 0, TOTAL)
    ]
    assert files_in(tmp_path / "dest") == FILES
    source = source.rename(tmp_path / "0")
    before = stamps(source)
    assert sync(source, tmp_path / "{rank}", 2, options=ALL_RANKS) == [TOTAL]
    assert stamps(source) == before


def test_a_bad_dest_on_rank_0_does_not_stop_the_others(source, tmp_path):
    (tmp_path / "0/empty").mkdir(parents=True)
    root, other = attempt(source, tmp_path / "{rank}", 2, options=ALL_RANKS)
    assert (root.status, other.status) == (1, 0)
    assert "rank 0 did not finish: cannot replace" in root.errors
    assert files_in(tmp_path / "1") == FILES


def test_without_a_launcher_it_fails_unless_rank_0_receives(source, tmp_path):
    alone = allmesh("sync", "--json", source, tmp_path / "dest")
    assert (alone.returncode, json.loads(alone.stdout)["complete"]) == (1, False)
    assert "nothing was copied" in alone.stderr
    assert "100%" not in alone.stderr
    assert "rank 0: complete" in output("sync", *ALL_RANKS, source, tmp_path / "dest")
    assert files_in(tmp_path / "dest") == FILES


def test_holes_stay_holes_and_do_not_travel(tmp_path):
    """Rank 1 starts afresh; the others have an older version or a partial file without holes."""
    chunk, size = 16 * CHUNK, 1024 * CHUNK + 1
    (tmp_path / "source").mkdir()
    with open(tmp_path / "source/weights", "wb") as file:
        for start in (3 * chunk + 5, 40 * chunk):
            file.seek(start)
            file.write(b"data")
        file.truncate(size)
    if (tmp_path / "source/weights").stat().st_blocks > 64:
        pytest.skip("this file system keeps no small holes")
    data = (tmp_path / "source/weights").read_bytes()
    write_files(tmp_path / "2", {"weights": data[:-1] + b"!"})
    write_files(tmp_path / "3", {WEIGHTS_PARTIAL: noise(size // 2)})
    received = sync(tmp_path / "source", tmp_path / "{rank}", 4, options=["--chunk", str(chunk)])
    assert received == [2 * chunk, 0, 2 * chunk]
    for rank in "123":
        assert files_in(tmp_path / rank) == {"weights": data}
        assert (tmp_path / rank / "weights").stat().st_blocks * 512 < chunk
    assert sync(tmp_path / "source", tmp_path / "1", 2, options=["--chunk", str(chunk)]) == [0]


def test_the_source_is_never_written(source):
    before = stamps(source)
    assert sync(source, source) == [0, 0]
    assert sync(source / "empty", source) == [0, 0]
    for inside in ("a", "new/{rank}"):
        assert "lies within SOURCE" in attempt(source, source / inside)[1].errors
    assert stamps(source) == before


@pytest.mark.parametrize("target", ["dest", "dest/a", "dest/empty"])
def test_what_the_source_links_to_is_never_written(source, tmp_path, target):
    theirs = {"a/precious": b"mine", "empty": b"not at all"}
    write_files(tmp_path / "dest", theirs)
    (source / "link").symlink_to(tmp_path / target)
    assert "lies within SOURCE" in attempt(source, tmp_path / "dest", 2)[1].errors
    assert files_in(tmp_path / "dest") == theirs


def test_a_dest_above_the_source_does_not_write_into_it(source, tmp_path):
    write_files(source, {"source/empty": b"not at all"})
    before = stamps(source)
    assert "lies within SOURCE" in attempt(source, tmp_path, 2)[1].errors
    assert stamps(source) == before


def test_private_files_and_folders_stay_private(source, tmp_path):
    (source / "a").chmod(0o700)
    write_files(tmp_path / "dest", {".hidden": b"old"})
    (tmp_path / "dest/.hidden").chmod(0o600)
    sync(source, tmp_path / "dest", 2)
    assert stat.S_IMODE((tmp_path / "dest/a").stat().st_mode) == 0o700
    assert stat.S_IMODE((tmp_path / "dest/.hidden").stat().st_mode) == 0o600


def test_a_pipe_in_dest_is_not_replaced(source, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "a device, pipe or socket" in attempt(source / "empty", tmp_path / "pipe", 2)[1].errors
    assert (tmp_path / "pipe").is_fifo()


def test_links_in_dest_lead_nowhere(source, tmp_path):
    outside = write_files(tmp_path / "outside", {"precious": b"mine"})
    for rank, name, target in ((1, "model.safetensors", outside / "precious"), (2, "a", outside)):
        (tmp_path / str(rank)).mkdir()
        (tmp_path / str(rank) / name).symlink_to(target)
    root, first, second = attempt(source, tmp_path / "{rank}")
    assert (root.status, first.status, second.status) == (1, 0, 1)
    assert "must be a folder, and no link" in second.errors
    assert files_in(tmp_path / "1") == FILES
    assert files_in(outside) == {"precious": b"mine"}


@pytest.mark.parametrize("name", ["../x", "a/../../x", "{tmp}/x", "", "..", f"{STAGING}/lock"])
def test_names_from_the_wire_never_leave_dest(tmp_path, name):
    hostile = {0: [BUILD / "bin/hostile_source", name.format(tmp=tmp_path)]}
    _, receiver = attempt("unused", tmp_path / "dest", 2, commands=hostile)
    assert receiver.status == 1
    assert "leads out of DEST" in receiver.errors
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.symlink_to("nowhere"), "is a link to nothing"),
        (lambda path: path.symlink_to("."), "leads back to a folder above it"),
        (os.mkfifo, "is neither a file nor a folder"),
        (lambda path: path.touch(mode=0), "Permission denied"),
    ],
)
def test_a_bad_source_is_told_on_every_rank_before_anything_moves(source, tmp_path, spoil, cause):
    spoil(source / "odd")
    powerless = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    for outcome in attempt(source, tmp_path / "dest", prefixes={0: powerless}):
        assert outcome.status == 1
        assert "odd" in outcome.errors
        assert cause in outcome.errors
    assert not (tmp_path / "dest").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("a", "needs a source and a destination"), ("--chunk 0 a b", "from 1 byte to 1 GiB")],
)
def test_bad_arguments(arguments, cause):
    done = allmesh("sync", *arguments.split())
    assert done.returncode == 2
    assert cause in done.stderr


def test_progress_is_a_bar_on_a_terminal_and_plain_elsewhere(source, tmp_path):
    command = ["run", "-n", "2", ALLMESH, "sync", source, tmp_path / "dest"]
    plain = allmesh(*command).stderr
    assert plain.startswith("100%")
    assert plain.endswith("/s  0:00 left\n")
    screen, terminal = pty.openpty()
    subprocess.run([ALLMESH, *command], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"\r[########################] 100%" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


def test_the_roots_link_carries_the_data_once(tmp_path):
    if not can_make_hosts():
        pytest.skip("network namespaces need root and iproute2")
    source = write_files(tmp_path / "source", {"weights": noise(1000 * CHUNK)})
    with make_hosts(4) as hosts:
        job = {"ALLMESH_ADDR": f"{hosts[0].address}:7000", "ALLMESH_SECRET": "open sesame"}
        prefixes = {rank: host.enter for rank, host in enumerate(hosts)}
        assert sync(source, tmp_path / "{rank}", 4, prefixes=prefixes, **job) == [1000 * CHUNK] * 3
        assert 1000 * CHUNK < hosts[0].bytes_sent() < 1200 * CHUNK
    assert files_in(tmp_path / "3") == files_in(source)
