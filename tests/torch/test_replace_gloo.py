"""Programs that name Gloo, unchanged, with ALLMESH_REPLACE_GLOO."""

import importlib.util
import json
import re
import sys
from pathlib import Path

import pytest
import pytorch_suite
from hosts import can_make_hosts, make_hosts
from jobs import HERE, PATIENCE, output_of, start, torchrun

ALLMESH = Path(sys.executable).parent / "allmesh"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_a_program_for_gloo_runs_on_allmesh():
    program = [sys.executable, HERE / "written_for_gloo.py"]
    command = [ALLMESH, "run", "-n", 3, "--replace-gloo", *program]
    job = start(*command, GLOO_SOCKET_IFNAME="lo,lo", TORCH_FR_BUFFER_SIZE=100)
    out, errors = job.communicate(timeout=PATIENCE)
    assert job.returncode == 0, errors
    assert errors.count("stands in for Gloo") == 1
    ranks = dict(map(json.loads, out.splitlines()))
    reconfigured = [[0, 3, 111, 1, 2, 101], [1, 3, 111], [2, 3, 111, 0, 2, 101]]
    for rank in range(3):
        (receive, is_over), (all_reduce, has_retired) = ranks[rank].pop("recorded")
        assert ("recv" in receive, is_over) == (True, False)
        assert ("all_reduce" in all_reduce, has_retired) == (True, True)
        assert ranks[rank] == {
            "names": ["gloo"] * 3,
            "is_gloo": True,
            "module": "allmesh.torch._adapter",
            "largest": "nan",
            "pair": None if rank == 1 else 2,
            "split": 3 if rank else 0,
            "by_hand": [3, 77],
            "reconfigured": reconfigured[rank],
        }


@pytest.mark.parametrize(("setting", "loaded"), [(" ", "False"), ("Off\r", "True")])
def test_gloo_is_left_alone_unless_asked(setting, loaded):
    script = (
        "import sys, torch.distributed as dist\n"
        "print('allmesh' in sys.modules, dist.ProcessGroupGloo.__module__.split('.')[0])"
    )
    job = start(sys.executable, "-c", script, ALLMESH_REPLACE_GLOO=setting)
    assert output_of(job).split() == [loaded, "torch"]


def test_a_bad_setting_is_named():
    job = start(sys.executable, "-c", "import torch", ALLMESH_REPLACE_GLOO="maybe")
    errors = job.communicate(timeout=PATIENCE)[1]
    assert 'ALLMESH_REPLACE_GLOO is "maybe", but must be 1 or 0' in errors


def test_gloos_interface_is_used_between_hosts():
    if not can_make_hosts():
        pytest.skip("network namespaces need root and iproute2")
    script = "import torch; torch.distributed.init_process_group('gloo')"
    with make_hosts(2) as hosts:
        job = {"MASTER_ADDR": hosts[0].address, "MASTER_PORT": 7000, "WORLD_SIZE": 2}
        job |= {"ALLMESH_REPLACE_GLOO": "TRUE", "GLOO_SOCKET_IFNAME": "absent7,lo"}
        ranks = [
            start(*host.enter, sys.executable, "-c", script, RANK=rank, **job)
            for rank, host in enumerate(hosts)
        ]
        errors = [rank.communicate(timeout=PATIENCE)[1] for rank in ranks]
    assert any(re.search("allmesh: .*absent7", each) for each in errors), errors


def test_hugging_faces_libraries_get_gloos_results(tmp_path):
    if not all(map(importlib.util.find_spec, ["transformers", "accelerate"])):
        pytest.skip("transformers or accelerate is not installed")
    from huggingface_hub import snapshot_download

    try:
        model = snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    except OSError as error:
        pytest.skip(f"{MODEL} cannot be downloaded: {error}")

    def results(**settings):
        job = torchrun(3, HERE / "frameworks.py", model, GLOO_SOCKET_IFNAME="lo", **settings)
        return json.loads(output_of(job).splitlines()[-1])

    trace = tmp_path / "trace.json"
    gloo, ours = results(), results(ALLMESH_REPLACE_GLOO=1, ALLMESH_TRACE=trace)
    assert ours["text"] == gloo["text"]
    for library in ("trainer", "accelerate"):
        assert ours[library] == pytest.approx(gloo[library], rel=1e-4)
    # Each of 12 tokens takes two all-reduces in each of 30 layers.
    events = json.loads(trace.read_text())["traceEvents"]
    assert sum(event["name"].startswith("all_reduce") for event in events) > 3 * 12 * 2 * 30


def test_pytorchs_own_suite_fails_only_where_the_manual_says():
    if not all(map(importlib.util.find_spec, ["expecttest", "hypothesis"])):
        pytest.skip("expecttest or hypothesis is not installed")
    outcomes = pytorch_suite.run("gloo", replaces_gloo=True)
    explained = re.findall(r"`(test_\w+)`", (HERE.parents[1] / "docs/pytorch.md").read_text())
    failed = {case: words for case, (verdict, words) in outcomes.items() if verdict == "failed"}
    assert {case: words for case, words in failed.items() if case not in explained} == {}
    assert "test_ddp_logging_data_cpu" in failed  # which shows that it was not Gloo
    assert sum(verdict == "passed" for verdict, _ in outcomes.values()) >= 80
