"""The generation example, against a plain model and against Hugging Face transformers."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hosts import can_make_hosts, make_hosts
from programs import BIN, REAL_MODEL, complaint_of, needs_real_model, on_processes, report_of, run
from tiny_gpt2 import PlainModel, Tensor, seeded_tensors, write_safetensors

# Nothing divides evenly: 6 heads in 4 partials, 101 features in 8, 4 layers in 3 stages.
TENSORS = seeded_tensors(width=42, hidden=101, layers=4, vocabulary=211, positions=24)
HEADS = 6
PROMPT = [3, 210, 0, 105, 106, 52, 53, 158, 77, 9, 9]
STEPS = 14
GRIDS = [(tp, pp) for tp in (1, 2, 3, 4) for pp in (1, 2, 3)]

# Prompts, and what transformers' greedy search adds to them with openai-community/gpt2.
CAPITAL = (
    "464,3139,286",
    "262,1499,11,262,3139,286,262,995,11,318,262,3139,286,262,995,13",
)
UNICORNS = (
    "818,257,14702,4917,11,5519,5071,257,27638,286,28000,19942,2877,287,257,6569,19272,287,262,"
    "843,274,13,3412,517,6452,373",
    "326,262,4695,547,407,6868,284,262,3814,11,475,2138,547,1043,287,262,3814,338,17039,13,198,"
    "198,1,464,28000,19942,547,1043,287,262,8222,11,475,484,547,407,6868,284,262,3814,553,531,"
    "1583,13,3271,406,13,406,13,4176,11,257,6240,286,36517,290,16673,17219,379,262,2059,286,"
    "3442,11",
)


def listed(tokens):
    return ",".join(map(str, tokens))


def command_for(model, tp, pp, prompt=PROMPT, steps=STEPS):
    grid = ["--tp", tp, "--pp", pp]
    return [BIN / "gpt2", model, *grid, "--tokens", listed(prompt), "--steps", steps]


def generate(model, tp=1, pp=1, threads=True, prompt=PROMPT, steps=STEPS):
    command = command_for(model, tp, pp, prompt, steps)
    return run(*command, "--threads") if threads else run(*on_processes(tp * pp), *command)


def write_model(folder, tensors, **config):
    (folder / "config.json").write_text(json.dumps({"n_head": HEADS, **config}))
    return write_safetensors(folder / "model.safetensors", tensors)


def outcome_of(result):
    report = report_of(result)
    return report["tokens"], report["digest"]


def mebibytes(text):
    return float(text.split()[0])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("tiny"), TENSORS)


@pytest.fixture(scope="module")
def outcome(model):
    return outcome_of(generate(model))


def test_tokens_are_those_of_a_plain_model(outcome):
    expected = PlainModel(TENSORS, HEADS).generate(PROMPT, STEPS)
    assert len(set(expected)) > STEPS // 3, "a repetitive model would prove little"
    assert outcome[0] == listed(expected)


@pytest.mark.parametrize("threads", [True, False], ids=["threads", "processes"])
@pytest.mark.parametrize(("tp", "pp"), GRIDS)
def test_every_grid_gives_the_same_bits(model, outcome, tp, pp, threads):
    assert outcome_of(generate(model, tp, pp, threads)) == outcome


def generate_on_hosts(model, tp, pp, **arguments):
    """Runs one rank on each host, and gives the result of the rank that prints."""
    if not can_make_hosts():
        pytest.skip("network namespaces need root and iproute2")
    with make_hosts(tp * pp) as hosts, ThreadPoolExecutor(tp * pp) as pool:
        job = [f"ALLMESH_SIZE={tp * pp}", "ALLMESH_SECRET=open sesame", "ALLMESH_TIMEOUT=60"]
        job.append(f"ALLMESH_ADDR={hosts[0].address}:7000")
        command = command_for(model, tp, pp, **arguments)
        ranks = [
            pool.submit(run, *host.enter, "env", *job, f"ALLMESH_RANK={rank}", *command)
            for rank, host in enumerate(hosts)
        ]
        results = [rank.result() for rank in ranks]
    assert [result.returncode for result in results] == [0] * tp * pp, results
    (printer,) = (result for result in results if result.stdout)
    return printer


@pytest.mark.parametrize(("tp", "pp"), [(2, 2), (3, 1), (4, 1)])
def test_several_hosts_give_the_bits_of_one(model, outcome, tp, pp):
    assert outcome_of(generate_on_hosts(model, tp, pp)) == outcome


def test_the_cache_gives_the_bits_of_one_long_prompt(model, outcome):
    tokens, digest = outcome
    *earlier, last = tokens.split(",")
    assert outcome_of(generate(model, prompt=PROMPT + earlier, steps=1)) == (last, digest)
    assert report_of(generate(model, steps=STEPS - 1))["digest"] != digest


def test_a_sharded_folder_with_prefixed_names(tmp_path, outcome):
    files = {f"transformer.{name}": f"{i % 3}.safetensors" for i, name in enumerate(TENSORS)}
    for file in set(files.values()):
        names = [name for name in files if files[name] == file]
        shard = {name: TENSORS[name.removeprefix("transformer.")] for name in names}
        write_safetensors(tmp_path / file, shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    (tmp_path / "config.json").write_text(json.dumps({"n_head": HEADS}))
    assert outcome_of(generate(tmp_path, tp=2, pp=2)) == outcome


def test_a_config_saved_on_windows(tmp_path, outcome):
    model = write_model(tmp_path, TENSORS)
    config = json.dumps({"n_head": HEADS, "note": "\0"}, indent=2)
    (tmp_path / "config.json").write_text(config, encoding="utf-8-sig", newline="\r\n")
    assert outcome_of(generate(model)) == outcome


def test_an_untied_head(tmp_path):
    words = TENSORS["wte.weight"]
    tensors = {**TENSORS, "lm_head.weight": Tensor(words.shape, words.values[::-1])}
    tokens, _ = outcome_of(generate(write_model(tmp_path, tensors), tp=2))
    assert tokens == listed(PlainModel(tensors, HEADS).generate(PROMPT, STEPS))


def test_without_a_config_heads_are_64_wide_and_partials_may_be_empty(tmp_path):
    tensors = seeded_tensors(width=128, hidden=6, layers=1, vocabulary=211, positions=24)
    model = write_safetensors(tmp_path / "model.safetensors", tensors)
    alone = outcome_of(generate(model))
    assert alone[0] == listed(PlainModel(tensors, heads=2).generate(PROMPT, STEPS))
    assert outcome_of(generate(model, tp=4)) == alone


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--tokens 211", "token 211 is outside the model's vocabulary of 211"),
        ("--tokens 1,x", '--tokens: "x" is not a whole number'),
        ("--tokens ,", "at least one token"),
        ("--tokens 1,2 --steps 24", "do not fit in the model's 24 positions"),
        ("--steps 0", '--steps: "0" is not a whole number from 1'),
        ("--tp 5 --threads", '--tp: "5" is not a whole number from 1 to 4'),
        ("--tokens 1 --pp 5 --threads", "--pp 5 is more than the model's 4 layers"),
        ("--tp 2 --pp 2", "needs 4 ranks, not 1"),
        ("extra", "name one model"),
    ],
)
def test_bad_arguments(model, arguments, cause):
    assert cause in complaint_of(run(BIN / "gpt2", model, *arguments.split()))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"n_head": 5}, "n_head that divides the model's width, 42"),
        ({"n_head": "6"}, "wrong type"),
        ({"activation_function": "relu"}, "the activation is relu"),
        ({"scale_attn_by_inverse_layer_idx": True}, "scales attention only"),
    ],
)
def test_bad_configs(tmp_path, config, cause):
    assert cause in complaint_of(generate(write_model(tmp_path, TENSORS, **config)))


@pytest.mark.parametrize("threads", [True, False], ids=["threads", "processes"])
def test_a_bad_tensor_of_one_stage_ends_every_rank(tmp_path, threads):
    tensors = {**TENSORS, "h.3.mlp.c_fc.bias": Tensor([102], [0] * 102)}
    complaint = complaint_of(generate(write_model(tmp_path, tensors), 2, 2, threads))
    assert '"h.3.mlp.c_fc.bias" is 102, but the other tensors imply 101' in complaint


def test_a_missing_tensor(tmp_path):
    tensors = {name: tensor for name, tensor in TENSORS.items() if name != "ln_f.bias"}
    complaint = complaint_of(generate(write_model(tmp_path, tensors)))
    assert 'no tensor is named "ln_f.bias"' in complaint


def continue_real(case, tp=1, pp=1, threads=True):
    prompt, expected = (tokens.split(",") for tokens in case)
    report = report_of(generate(REAL_MODEL, tp, pp, threads, prompt, len(expected)))
    assert report["tokens"] == listed(expected)
    return report


@needs_real_model
def test_real_gpt2_has_one_digest_on_every_grid():
    reports = [
        continue_real(CAPITAL, *grid, threads) for grid in GRIDS for threads in (True, False)
    ]
    assert len({report["digest"] for report in reports}) == 1


@needs_real_model
@pytest.mark.parametrize(("tp", "pp"), [(2, 2), (3, 1), (4, 1)])
def test_real_gpt2_has_one_digest_on_one_host_and_on_several(tp, pp):
    prompt, expected = (tokens.split(",") for tokens in CAPITAL)
    spread = generate_on_hosts(REAL_MODEL, tp, pp, prompt=prompt, steps=len(expected))
    assert outcome_of(spread) == (CAPITAL[1], continue_real(CAPITAL, 2, 2, False)["digest"])


@needs_real_model
def test_real_gpt2_on_a_longer_prompt():
    assert continue_real(UNICORNS)["digest"] == continue_real(UNICORNS, 2, 2, False)["digest"]


@needs_real_model
def test_a_rank_of_real_gpt2_holds_little_more_than_its_shard():
    if b"__asan_init" in (BIN / "gpt2").read_bytes():
        pytest.skip("AddressSanitizer takes memory of its own")
    report = continue_real(CAPITAL, tp=4, threads=False)
    shard = mebibytes(report["weights"])
    assert shard < 0.26 * mebibytes(continue_real(CAPITAL)["weights"])
    assert mebibytes(report["memory"]) < 1.15 * shard
