"""A job that cannot form says why, and one that is only slow or oddly addressed still forms."""

import sys
import time

import pytest
from launching import ALLMESH, GREETER, ON_TWO_HOSTS, errors_of, lines_of, start

SECRET = {"ALLMESH_SECRET": "open sesame"}
LOOPBACK_WAIT = 10
SQUATTER = """
import socket, sys
listener, callers = socket.create_server(("", 29501)), []
print(flush=True)
while True:
    callers.append(listener.accept()[0])
    callers[-1].send(sys.argv[1].encode())
    if sys.argv[2:]:
        callers.pop().close()
"""


def start_rank(words, rank, master="10.77.0.1", **settings):
    place = {"RANK": str(rank), "WORLD_SIZE": "2", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}
    address = {"MASTER_ADDR": master, "MASTER_PORT": "29500"}
    return start(*words, GREETER, **place, **address, **SECRET, **settings)


def start_squatter(host, *arguments):
    squatter = start(*host.enter, sys.executable, "-c", SQUATTER, *arguments)
    assert squatter.stdout.readline()
    return squatter


def start_node(host, node, *command, ranks=1, nodes=2, address="10.77.0.1:7000", **settings):
    options = ["--nodes", nodes, "--node-rank", node, "--addr", address, "-n", ranks]
    return start(*host.enter, ALLMESH, "run", *options, *command, **SECRET, **settings)


def unless_rank(rank, action):
    return ["sh", "-c", f'[ $RANK != {rank} ] || {action}; exec "$0"', GREETER]


@pytest.mark.parametrize(
    ("greeting", "behaviour"),
    [("", "does not answer"), ("220 hi\r\n", "another protocol"), ("x" * 99, "another protocol")],
    ids=["silent", "terse", "talkative"],
)
def test_another_program_has_the_port(hosts, greeting, behaviour):
    start_squatter(hosts[0], greeting)
    first, second = (errors_of(start_rank(host.enter, i)) for i, host in enumerate(hosts))
    assert "MASTER_PORT + 1" in first
    assert "MASTER_PORT + 1" in second
    assert behaviour in second


def test_a_forwarder_that_hangs_up_until_rank_0_is_there(hosts):
    forwarder = start_squatter(hosts[0], "", "hang up")
    second = start_rank(hosts[1].enter, 1)
    time.sleep(1.5)
    forwarder.kill()
    forwarder.wait()
    assert len(lines_of(start_rank(hosts[0].enter, 0), second)) == 2


def test_the_name_of_rank_0_moves(hosts, tmp_path):
    names = tmp_path / "hosts"
    names.write_text("10.77.0.2 master\n")
    script = 'mount --bind "$0" /etc/hosts && exec "$@"'
    words = [*hosts[1].enter, "unshare", "--mount", "sh", "-c", script, names]
    second = start_rank(words, 1, "master")
    time.sleep(1)
    with open(names, "r+") as file:
        file.write("10.77.0.1")
    assert len(lines_of(start_rank(hosts[0].enter, 0), second)) == 2


@pytest.mark.parametrize("settings", [{}, {"ALLMESH_INTERFACE": "eth0"}], ids=["any", "eth0"])
def test_the_first_node_is_told_localhost(hosts, settings):
    first = start_node(hosts[0], 0, GREETER, ranks=2, address="localhost:7000", **settings)
    assert lines_of(first, start_node(hosts[1], 1, GREETER, ranks=2, **settings)) == ON_TWO_HOSTS


def test_localhost_is_refused_on_another_host_but_serves_a_slow_rank_0_on_this_one(hosts):
    slow = unless_rank(0, f"sleep {LOOPBACK_WAIT + 2}")
    nodes = [start_node(hosts[0], node, *slow, address="localhost:7000") for node in range(2)]
    stray = start_rank(hosts[1].enter, 1, "localhost")
    assert "localhost is a loopback address here" in errors_of(stray)
    assert len(lines_of(*nodes)) == 2


@pytest.mark.parametrize("absent", [0, 1])
@pytest.mark.parametrize(
    ("action", "words"),
    [("exit 5", "exited with status 5"), ("kill -9 $$", "was killed by signal 9")],
    ids=["exit", "kill"],
)
def test_a_rank_ends_before_joining(hosts, absent, action, words):
    nodes = [start_node(host, i, *unless_rank(absent, action)) for i, host in enumerate(hosts)]
    assert f"rank {absent} {words} before joining" in errors_of(nodes[1 - absent])
    errors_of(nodes[absent])


def test_a_command_is_missing_on_one_node(hosts, tmp_path):
    first = start_node(hosts[0], 0, GREETER)
    start_node(hosts[1], 1, tmp_path / "missing")
    assert "rank 1 exited with status 127 before joining" in errors_of(first)


def test_a_latecomer_hears_why_rank_0_gave_up(hosts):
    first = start_node(hosts[0], 0, GREETER, nodes=3)
    start_node(hosts[1], 1, "false", nodes=3)
    next(line for line in first.stderr if "allmesh: rank 0" in line)
    latecomer = start_node(hosts[1], 2, GREETER, nodes=3)
    assert "rank 1 exited with status 1 before joining" in errors_of(latecomer)


@pytest.mark.parametrize("absent", [0, 2])
@pytest.mark.parametrize("link", ["auto", "tcp"])
def test_a_rank_of_one_host_succeeds_without_joining(absent, link):
    job = start(ALLMESH, "run", "-n", 3, *unless_rank(absent, "exit 0"), ALLMESH_LINK=link)
    assert errors_of(job).count(f"rank {absent} exited with status 0 before joining") == 2
