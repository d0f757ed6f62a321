"""A job of several launchers. The ranks here only print: they open no connection."""

import ctypes
import os
import re
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from hosts import TOOLS
from program import ALLMESH, PATIENCE, Jobs, allmesh, output, python, read_lines

SECOND_NODE = ["run", "--nodes", "3", "--node-rank", "1", "--addr", "127.0.0.1:7000"]
CLONE_NEWNET = 0x40000000


@pytest.fixture(autouse=True)
def private_network() -> Iterator[None]:
    """Launchers call the job's address when their ranks exit. Only root can hide that."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as original:
        is_private = libc.unshare(CLONE_NEWNET) == 0
        if is_private:
            subprocess.run(["ip", "link", "set", "lo", "up"], env=TOOLS, check=True)
        yield
        assert not is_private or libc.setns(original.fileno(), CLONE_NEWNET) == 0


@pytest.fixture
def secret(monkeypatch: pytest.MonkeyPatch) -> str:
    monkeypatch.setenv("ALLMESH_SECRET", "open sesame")
    return "open sesame"


def join_command(done: subprocess.CompletedProcess[str]) -> str:
    assert done.returncode == 0, done.stderr
    heading, _, command = done.stderr.partition("\n")
    assert heading.startswith("allmesh: run this on the other node")
    return command


def paste(command: str, shell: str = "sh", folder: Path | None = None) -> str:
    done = subprocess.run(
        [shell, "-c", command],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        cwd=folder,
        check=True,
    )
    assert done.stderr == ""
    return done.stdout


@pytest.mark.usefixtures("secret")
def test_ranks_are_numbered_across_the_nodes() -> None:
    names = "$ALLMESH_RANK $RANK $LOCAL_RANK $ALLMESH_SIZE $WORLD_SIZE $LOCAL_WORLD_SIZE [$(cat)]"
    lines = output(*SECOND_NODE, "-n", "2", "sh", "-c", f'echo "{names}"', input="for rank 0")
    assert sorted(lines.splitlines()) == ["2 2 0 6 6 2 []", "3 3 1 6 6 2 []"]


@pytest.mark.usefixtures("secret")
def test_a_failure_names_the_rank_in_the_job_and_a_signal_ends_the_telling(jobs: Jobs) -> None:
    launcher = jobs.start(*SECOND_NODE[1:], "-n", "2", "sh", "-c", "exit $((LOCAL_RANK * 5))")
    assert launcher.stderr
    failure = launcher.stderr.readline()
    assert re.fullmatch(r"allmesh: rank 3 \(pid \d+\) exited with status 5\n", failure)
    assert launcher.stderr.readline() == "allmesh: waiting up to 10 s to tell the other nodes\n"
    launcher.terminate()
    assert launcher.wait(PATIENCE) == 5


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]", "[::1%lo]"])
def test_the_address_reaches_the_ranks(host: str) -> None:
    script = 'echo "$ALLMESH_ADDR $MASTER_ADDR $MASTER_PORT"'
    first = allmesh("run", "--nodes", "2", "--addr", f"{host}:7000", "-n", "1", "sh", "-c", script)
    assert first.stdout == paste(join_command(first)) == f"{host}:7000 {host.strip('[]')} 7001\n"


def test_the_pasted_command_encrypts_too(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("ALLMESH_ENCRYPT", "yes")
    first = allmesh("run", "--nodes", "2", "-n", "1", "sh", "-c", "echo $ALLMESH_ENCRYPT")
    monkeypatch.delenv("ALLMESH_ENCRYPT")
    assert paste(join_command(first)) == "yes\n"


def test_the_pasted_command_is_the_same_job() -> None:
    script = "echo $RANK $ALLMESH_SIZE $ALLMESH_ADDR $ALLMESH_SECRET"
    first = allmesh("run", "--nodes", "3", "-n", "1", "sh", "-c", script)
    assert "--node-rank from 1 to 2" in first.stderr
    assert re.fullmatch(
        rf"0 3 {re.escape(socket.gethostname())}:\d+ [0-9a-f]{{64}}\n", first.stdout
    )
    assert paste(join_command(first)) == "1" + first.stdout[1:]


def test_the_options_carry_over() -> None:
    options = ["--bind", "none", "--grace", "0.25s", "--keep-going", "--replace-gloo"]
    command = join_command(allmesh("run", "--nodes", "2", "-n", "2", *options, "true"))
    assert command.endswith(f" -n 2 {' '.join(options)} -- true\n")


def test_a_given_secret_is_not_printed(secret: str) -> None:
    first = allmesh("run", "--nodes", "2", "-n", "1", "printenv", "ALLMESH_SECRET")
    assert "sesame" not in first.stderr
    assert first.stdout == paste(join_command(first)) == f"{secret}\n"


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_pasted_words_stay_text(shell: str, tmp_path: Path) -> None:
    words = [
        "",
        "a b",
        "it's",
        '"',
        "$(touch x)",
        "`touch x`",
        "; touch x",
        ">x",
        "*",
        "~",
        "#",
        "!!",
    ]
    words += ["{a,b}", "a\\", "$HOME", "\n", "a\tb", "\x1b[2J", "\r\x03", "é", "-n", "x" * 5000]
    program = tmp_path / "odd=dir $x" / "allmesh"
    program.parent.mkdir()
    program.symlink_to(ALLMESH)
    command = python("say(ascii(sys.argv[1:]))") + words
    first = subprocess.run(
        [program, "run", "--nodes", "2", "-n", "1", *command],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert join_command(first).replace("\n", "").isprintable()
    assert first.stdout == paste(join_command(first), shell, tmp_path) == f"{words!a}\n"
    assert os.listdir(tmp_path) == [program.parent.name]


def test_one_node_prints_no_join_command() -> None:
    done = allmesh("run", "--nodes", "1", "-n", "1", "printenv", "MASTER_ADDR")
    assert (done.stdout, done.stderr) == ("127.0.0.1\n", "")


def test_rank_zero_can_listen_on_the_chosen_port(jobs: Jobs) -> None:
    script = "echo $ALLMESH_ADDR; cat"
    launcher = jobs.start("--nodes", "2", "--addr", "localhost", "-n", "1", "sh", "-c", script)
    port = int(read_lines(launcher, 1)[0].removeprefix("localhost:"))
    with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
        stranger.bind(("127.0.0.1", port))
    with socket.create_server(("127.0.0.1", port)), socket.create_server(("127.0.0.1", port + 1)):
        pass


@pytest.mark.parametrize("value", [None, "", " "])
def test_other_nodes_need_the_secret(value: str | None, monkeypatch: pytest.MonkeyPatch) -> None:
    if value is not None:
        monkeypatch.setenv("ALLMESH_SECRET", value)
    done = allmesh(*SECOND_NODE, "-n", "1", "echo", "started")
    assert (done.returncode, done.stdout) == (2, "")
    assert "set ALLMESH_SECRET to node 0's" in done.stderr


@pytest.mark.usefixtures("secret")
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--nodes 0", '--nodes needs a whole number from 1 to 1024, not "0"'),
        ("--nodes 513", "513 nodes of 2 ranks are 1026 ranks, but a job has at most 1024"),
        ("--node-rank -1", "--node-rank needs a whole number"),
        ("--node-rank 1", "must be less than --nodes, which is 1"),
        ("--nodes 2 --node-rank 2", "must be less than --nodes, which is 2"),
        ("--nodes 2 --node-rank 1", "node 1 needs node 0's host and port"),
        ("--nodes 2 --node-rank 1 --addr localhost", "node 1 needs node 0's host and port"),
        ("--addr localhost:", "the port in --addr needs a whole number from 1 to 65534"),
        ("--addr localhost:0", "the port in --addr needs"),
        ("--addr localhost:65535", "the port in --addr needs"),
        ("--addr 0.0.0.0:7000", "at which the others reach node 0"),
        ("--addr [::]:7000", "at which the others reach node 0"),
        ("--addr=", "--addr needs HOST:PORT"),
        ("--addr :7000", "--addr needs HOST:PORT"),
        ("--addr ::1:7000", "[::1]:7000, not"),
        ("--addr 0::1:7000", "[::1]:7000, not"),
        ("--addr [::1", "--addr needs HOST:PORT"),
        ("--addr [::1]7000", "--addr needs HOST:PORT"),
        ("--addr [localhost]:7000", "--addr needs HOST:PORT"),
        ("--addr tcp://localhost:7000", "--addr needs HOST:PORT"),
        ("--addr a;b:7000", "--addr needs HOST:PORT"),
        (f"--addr {'a' * 256}:7000", "--addr needs HOST:PORT"),
    ],
)
def test_bad_values(arguments: str, cause: str) -> None:
    done = allmesh("run", "-n", "2", *arguments.split(), "echo", "started")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
