import json
import os
import shutil
import subprocess
from pathlib import Path

from program import ALLMESH, PATIENCE, json_output, output


def test_text_shows_what_json_does() -> None:
    info = json_output("info")
    text = dict(line.split(maxsplit=1) for line in output("info").splitlines())
    assert list(text) == list(info)
    assert text["kernels"] == info["kernels"] in ("avx512", "avx2", "neon", "portable")
    assert text["links"].split() == info["links"]
    assert "memory" in info["links"]


def test_tls_is_shown_where_ranks_can_encrypt(tmp_path: Path) -> None:
    """A copy of the program has no modules beside it."""
    settings = os.environ | {"ALLMESH_LINK": "tcp", "ALLMESH_ENCRYPT": "1"}
    for program in (ALLMESH, shutil.copy(ALLMESH, tmp_path)):
        info = json.loads(subprocess.check_output([program, "info", "--json"]))
        command = [program, "bench", "-n2", "-t0", "barrier"]
        job = subprocess.run(command, env=settings, timeout=PATIENCE, check=False)
        assert info["encryption"] == (["tls"] if job.returncode == 0 else [])


def test_only_the_affinity_mask_counts() -> None:
    cpu = max(os.sched_getaffinity(0))
    info = json_output("info", preexec_fn=lambda: os.sched_setaffinity(0, {cpu}))
    assert (info["cpus"], info["usable_cpus"], info["cores"]) == (str(cpu), 1, 1)


def test_cores_and_numa_nodes_are_counted() -> None:
    machine = {**os.environ, "HWLOC_SYNTHETIC": "package:2 numa:1 core:4 pu:2"}
    info = json_output("info", env=machine)
    assert (info["numa_nodes"], info["cores"]) == (2, 8)


def test_binding_divides_the_affinity_mask() -> None:
    cpus = os.sched_getaffinity(0)
    whole = json_output("info", "-n", "1")
    assert whole["binding"] == [whole["cpus"]]
    ranks = min(len(cpus), 4)
    mask = sorted(cpus)[:ranks]

    def binding(count: int) -> list[str]:
        info = json_output(
            "info", "-n", str(count), preexec_fn=lambda: os.sched_setaffinity(0, mask)
        )
        return list(info["binding"])

    assert sorted(map(int, binding(ranks))) == mask
    assert binding(ranks + 1) == []
