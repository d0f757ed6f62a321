"""The links of bench/compare.py. Times have lower bounds alone, which load cannot break."""

import os
from pathlib import Path

import pytest
from hosts import can_make_hosts
from program import ALLMESH
from programs import BenchError, Programs
from scenarios import SCENARIOS, Library, Link
from two_hosts import TwoHosts, two_hosts

pytestmark = pytest.mark.skipif(not can_make_hosts(), reason="network namespaces need root")
PROGRAMS = Programs(Path(), Path(), Path(ALLMESH))
FAST = Link(megabits=10000, burst=1 << 20)


def test_the_rate_holds() -> None:
    with two_hosts(PROGRAMS, Link(megabits=100, burst=10000)) as hosts:
        times = hosts.measure(Library.ALLMESH, 4, ["-s500000", "-t0", "--end-to-end"])
    assert times[500000] > 0.95 * 8 * 500000 / 100


@pytest.mark.skipif(not os.path.exists("/dev/net/tun"), reason="there is no /dev/net/tun")
def test_the_delay_holds() -> None:
    with two_hosts(PROGRAMS, Link(megabits=400, burst=10000, delay_ms=10)) as hosts:
        times = hosts.measure(Library.ALLMESH, 2, ["ping_pong", "-s8", "-t0"])
    assert times[8] > 10000


def test_a_library_that_goes_around_the_link_is_caught() -> None:
    scenario = SCENARIOS["2x2-all-gather"]
    with two_hosts(PROGRAMS, FAST) as hosts:
        hosts.confirm_paths(Library.ALLMESH, scenario)
        one_host = TwoHosts(PROGRAMS, [hosts.hosts[0]] * 2, hosts.remote_shell)
        with pytest.raises(BenchError, match="must cross the link"):
            one_host.confirm_paths(Library.ALLMESH, scenario)
