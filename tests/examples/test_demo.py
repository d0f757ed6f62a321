"""scripts/demo and the program behind it."""

import math
import re

import pytest
from programs import (
    BIN,
    REAL_MODEL,
    ROOT,
    complaint_of,
    needs_real_model,
    on_processes,
    report_of,
    run,
)
from tiny_gpt2 import seeded_tensors, write_safetensors

DEMO = ROOT / "scripts" / "demo"


@pytest.fixture
def tensors():
    return seeded_tensors(width=45, hidden=301, layers=1, vocabulary=1, positions=1)


def check_demo(*arguments):
    """Gives the MiB that a rank reads, for each number of ranks."""
    result = run(DEMO, *arguments)
    assert 0 < float(report_of(result)["error"].split()[0]) < 1e-5
    rows = re.findall(r"^ +(\d) +([\d.]+) .* ([0-9a-f]{32})$", result.stdout, re.MULTILINE)
    assert [ranks for ranks, _, _ in rows] == ["1", "2", "3", "4", "5", "6", "8"]
    assert len({digest for _, _, digest in rows}) == 1
    return [float(read) for _, read, _ in rows]


@pytest.mark.parametrize(
    "arguments", [[], pytest.param([REAL_MODEL], marks=needs_real_model)], ids=["seeded", "real"]
)
def test_each_rank_reads_its_shard_and_the_bits_agree(arguments):
    assert check_demo(*arguments) == pytest.approx([18, 9, 6.75, 4.5, 4.5, 4.5, 2.25], abs=0.03)


def test_uneven_shares_prefixed_names_and_spaces_in_the_path(tmp_path, tensors):
    prefixed = {f"transformer.{name}": tensor for name, tensor in tensors.items()}
    reads = check_demo(write_safetensors(tmp_path / "my model.safetensors", prefixed))
    assert reads[0] > reads[-1]


def test_differing_digests_fail_the_demo(tmp_path, tensors):
    model = write_safetensors(tmp_path / "model.safetensors", tensors)
    tensors["h.0.mlp.c_proj.bias"].values[0] += 1e-3
    write_safetensors(tmp_path / "model.safetensors.4", tensors)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "allmesh").symlink_to(BIN / "allmesh")
    swapper = tmp_path / "bin" / "gpt2-mlp"
    swapper.write_text(
        f'#!/bin/sh\n[ "$WORLD_SIZE" != 4 ] || set -- "$1.4"\nexec "{BIN}/gpt2-mlp" "$1"\n'
    )
    swapper.chmod(0o755)
    assert "output of 4 ranks differs" in complaint_of(run(DEMO, model, build=tmp_path))


def test_a_large_error_fails_the_demo(tmp_path, tensors):
    # Two huge hidden features that cancel, and in f32 take the others' bits with them.
    up, down = tensors["h.0.mlp.c_fc.weight"], tensors["h.0.mlp.c_proj.weight"]
    up.values[0::301] = up.values[300::301] = [0] * 45
    tensors["h.0.mlp.c_fc.bias"].values[::300] = [1e6, 1e6]
    down.values[:45], down.values[-45:] = [1] * 45, [-1] * 45
    model = write_safetensors(tmp_path / "model.safetensors", tensors)
    assert "error against double precision" in complaint_of(run(DEMO, model))


def test_nan_weights_fail_the_demo(tmp_path, tensors):
    tensors["h.0.mlp.c_fc.weight"].values[7] = math.nan
    model = write_safetensors(tmp_path / "model.safetensors", tensors)
    assert "not finite" in complaint_of(run(DEMO, model))


def test_a_truncated_file_is_named(tmp_path, tensors):
    model = write_safetensors(tmp_path / "model.safetensors", tensors)
    model.write_bytes(model.read_bytes()[:-1])
    assert f'{model}: truncated: tensor "ln_f.bias"' in complaint_of(run(DEMO, model))


def test_there_may_be_more_ranks_than_partials(tmp_path, tensors):
    model = write_safetensors(tmp_path / "model.safetensors", tensors)
    many, one = (report_of(run(*on_processes(n), BIN / "gpt2-mlp", model)) for n in (9, 1))
    assert many["digest"] == one["digest"]
