import re
import subprocess

import pytest
from program import ALLMESH, allmesh, json_output, output


def test_version_agrees_with_info() -> None:
    version = json_output("info")["version"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)
    assert output("--version") == f"allmesh {version}\n"


@pytest.mark.parametrize("command", ["run", "bench", "sync", "report", "info"])
def test_help(command: str) -> None:
    assert f"\n  {command} " in output("--help")
    assert output(command, "--help").startswith(f"Usage: allmesh {command} ")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Usage: allmesh COMMAND"),
        ("walk", 'unknown command "walk"'),
        ("info --yaml", "--yaml"),
        ("info more", 'unexpected argument "more"'),
        ("run true", "needs the number of ranks"),
        ("run -n", "requires an argument"),
        ("run -n 2", "needs a command"),
        ("run -n 0 true", '-n needs a whole number from 1 to 1024, not "0"'),
        ("run -n 1025 true", 'not "1025"'),
        ("run -n 2x true", 'not "2x"'),
        ("run -n 2 --bind socket true", '--bind needs cores or none, not "socket"'),
        ("run -n 2 --grace soon true", "--grace needs a time"),
        ("run -n 2 --grace -1 true", "--grace needs a time"),
        ("bench shuffle", 'unknown collective "shuffle"; known: all_reduce, '),
        ("bench reduce gather", 'unexpected argument "gather"'),
        ("bench -d f24", 'unknown type "f24"'),
        ("bench -o median", 'unknown operation "median"'),
        ("bench -n 2 -o xor", "xor is not defined on f32"),
        ("bench -d i32 -o scaled_sum", "scaled_sum is not defined on i32"),
        ("bench broadcast -o sum", "takes no --op"),
        ("bench -s 4X", '"4X" is not a size'),
        ("bench -s -4", '"-4" is not a size'),
        ("bench -s 8,,16", '"" is not a size'),
        ("bench -s nan", '"nan" is not a size'),
        ("bench -s 1e30", "over 1 TiB"),
        ("bench -s 1M..1K", "must start above 0 and go up"),
        ("bench -s 0..1K", "must start above 0 and go up"),
        ("bench -s " + ",".join(["1..1G"] * 9), "more than 256 sizes"),
        ("bench -f 1", "--factor needs a whole number from 2"),
        ("bench -t inf", "--time needs a time"),
        ("bench --sweep --algorithm ring", "--sweep takes no --algorithm"),
        ("bench --sweep -n 2 --threads", "--sweep takes no --algorithm, --threads"),
        ("bench --sweep ping_pong", "ping_pong has no algorithms"),
        ("bench --threads", "--threads needs the number of ranks"),
        ("bench ping_pong -n 3", "an even number of ranks, not 3"),
        ("bench ping_pong", "an even number of ranks, not 1"),
        ("bench halo -n 3", "halo needs an even number of ranks"),
        ("bench --sweep message_rate", "message_rate has no algorithms"),
        ("bench --via mail", '--via needs flat, run or post, not "mail"'),
        ("bench --sweep --progress-thread", "do not go with --sweep"),
        ("bench --device cuda --via run", "do not go with --sweep or --device cuda"),
        ("bench broadcast --chunk 1M --via post", "--chunk has no --via post form"),
        ("bench halo -n 2 --via run", "has no --via run form"),
        ("bench ping_pong -n 2 --in-place", "no --in-place form"),
    ],
)
def test_bad_usage_names_the_cause_once(arguments: str, cause: str) -> None:
    done = allmesh(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.count(cause) == 1, done.stderr


def test_a_full_disk_is_an_error() -> None:
    done = subprocess.run(
        ["sh", "-c", '"$0" info >/dev/full', ALLMESH], capture_output=True, text=True, check=False
    )
    assert done.returncode == 1
    assert "cannot write the output" in done.stderr
