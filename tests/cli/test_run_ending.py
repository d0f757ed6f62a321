"""How a job ends: failures, signals, terminals and orphans."""

import fcntl
import os
import signal
import subprocess
import termios
from collections.abc import Iterator

import pytest
from program import (
    PATIENCE,
    Jobs,
    allmesh,
    eventually,
    is_running,
    output,
    python,
    read_lines,
    state,
)

# Prints the supervisor's pid, its own, a child's, and that of a daemon in a session of its own.
FAMILY = (
    "sleep 600 & daemon=$(setsid sleep 600 >/dev/null & echo $!); echo $PPID $$ $! $daemon; "
    "if [ $RANK = 0 ]; then read line; exit $line; else wait; fi"
)


def release_rank_zero(launcher: subprocess.Popen[str], line: str = "") -> None:
    assert launcher.stdin
    print(line, file=launcher.stdin, flush=True)


def start_family(jobs: Jobs, ranks: int) -> tuple[subprocess.Popen[str], list[int]]:
    launcher = jobs.start("-n", str(ranks), "--grace", "0", "sh", "-c", FAMILY)
    pids = [int(word) for line in read_lines(launcher, ranks) for word in line.split()]
    assert len(pids) == 4 * ranks
    assert all(map(is_running, pids))
    return launcher, pids


@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [("exit 7", 7, "exited with status 7"), ("kill -9 $$", 137, "was killed by signal 9")],
)
def test_a_failure_ends_the_job_with_its_status(ending: str, status: int, words: str) -> None:
    script = f"if [ $RANK = 1 ]; then {ending}; fi; exec sleep 600"
    done = allmesh("run", "-n", "3", "--grace", "10ms", "sh", "-c", script)
    assert done.returncode == status
    failure, ending_the_rest = done.stderr.splitlines()
    assert failure.startswith("allmesh: rank 1 (pid ")
    assert words in failure
    assert ending_the_rest == "allmesh: ending the 2 remaining ranks"


@pytest.mark.parametrize("options", [["--grace", "600"], ["--grace", "0", "--keep-going"]])
def test_survivors_may_report_and_the_first_failure_counts(jobs: Jobs, options: list[str]) -> None:
    script = "if [ $RANK = 1 ]; then exit 7; fi; read line; echo survived; exit 3"
    launcher = jobs.start("-n", "2", *options, "sh", "-c", script)
    assert launcher.stderr
    assert "rank 1" in launcher.stderr.readline()
    assert launcher.communicate("\n", PATIENCE)[0] == "survived\n"
    assert launcher.returncode == 7


def test_the_first_failure_counts_when_both_are_found_at_once(jobs: Jobs) -> None:
    launcher = jobs.start("-n", "2", "sh", "-c", "echo $RANK $$ $PPID; exec sleep 600")
    (_, zero, supervisor), (_, one, _) = sorted(
        [int(word) for word in line.split()] for line in read_lines(launcher, 2)
    )
    os.kill(supervisor, signal.SIGSTOP)
    assert eventually(lambda: state(supervisor) == "T")
    os.kill(one, signal.SIGKILL)
    assert eventually(lambda: not is_running(one))
    os.kill(zero, signal.SIGTERM)
    assert eventually(lambda: not is_running(zero))
    os.kill(supervisor, signal.SIGCONT)
    assert launcher.wait(PATIENCE) == 128 + signal.SIGKILL


def test_a_rank_that_ignores_sigterm_is_killed(jobs: Jobs) -> None:
    script = "trap '' TERM; echo $$; if [ $RANK = 0 ]; then read line; exit 7; fi; exec sleep 600"
    launcher = jobs.start("-n", "2", "--grace", "0", "sh", "-c", script)
    pids = [int(line) for line in read_lines(launcher, 2)]
    release_rank_zero(launcher)
    assert launcher.wait(PATIENCE) == 7
    assert not any(map(is_running, pids))


def test_statuses_survive_an_ignored_sigchld() -> None:
    def ignore_children() -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    assert allmesh("run", "-n", "2", "false", preexec_fn=ignore_children).returncode == 1


def test_many_ranks() -> None:
    assert len(set(output("run", "-n", "200", "printenv", "RANK").split())) == 200


@pytest.mark.parametrize("name", ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2"])
def test_signals_are_forwarded(jobs: Jobs, name: str) -> None:
    source = f"""
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.{name}])
say("ready")
say(signal.sigwait([signal.{name}]).name)
"""
    launcher = jobs.start("-n", "2", *python(source))
    assert read_lines(launcher, 2) == ["ready"] * 2
    launcher.send_signal(signal.Signals[name])
    assert read_lines(launcher, 2) == [name] * 2
    assert launcher.wait(PATIENCE) == 0


@pytest.fixture
def terminal() -> Iterator[tuple[int, int]]:
    keyboard, device = os.openpty()
    yield keyboard, device
    os.close(keyboard)
    os.close(device)


def test_a_terminal_feeds_rank_zero_and_interrupts_each_rank_once(
    jobs: Jobs, terminal: tuple[int, int]
) -> None:
    # Rank 2 leaves the foreground group, so only the launcher can pass Ctrl-C on to it.
    source = """
awaited = [signal.SIGINT, signal.SIGUSR1]
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
if rank == 2: os.setsid()
say(input() if rank == 0 else "ready")
for _ in range(2): say(signal.sigwait(awaited).name)
"""
    keyboard, device = terminal
    launcher = jobs.start(
        "-n", "3", *python(source),
        stdin=device, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )  # fmt: skip
    os.write(keyboard, b"typed\n")
    assert sorted(read_lines(launcher, 3)) == ["ready", "ready", "typed"]

    # With the launcher stopped, a second SIGINT could not merge with the first, and would come
    # before SIGUSR1.
    launcher.send_signal(signal.SIGSTOP)
    assert eventually(lambda: state(launcher.pid) == "T")
    os.write(keyboard, b"\x03")
    assert read_lines(launcher, 2) == ["SIGINT"] * 2
    launcher.send_signal(signal.SIGUSR1)
    launcher.send_signal(signal.SIGCONT)
    assert sorted(read_lines(launcher, 4)) == ["SIGINT"] + ["SIGUSR1"] * 3
    assert launcher.wait(PATIENCE) == 0


@pytest.mark.parametrize(("ranks", "status"), [(1, 0), (3, 7)])
def test_nothing_outlives_the_job(jobs: Jobs, ranks: int, status: int) -> None:
    launcher, pids = start_family(jobs, ranks)
    release_rank_zero(launcher, str(status))
    assert launcher.wait(PATIENCE) == status
    assert not any(map(is_running, pids))


@pytest.mark.parametrize("victim", ["launcher", "group", "supervisor"])
def test_nothing_outlives_a_sigkill(jobs: Jobs, victim: str) -> None:
    launcher, pids = start_family(jobs, 2)
    supervisor = pids[0]
    assert eventually(lambda: os.getpgid(supervisor) == supervisor)
    target = {"launcher": launcher.pid, "group": -launcher.pid, "supervisor": supervisor}[victim]
    os.kill(target, signal.SIGKILL)
    assert launcher.wait(PATIENCE) == (137 if victim == "supervisor" else -signal.SIGKILL)
    assert eventually(lambda: not any(map(is_running, pids)))
