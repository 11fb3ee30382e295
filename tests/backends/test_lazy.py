"""Weights stay as the checkpoint has them, and give what a float32 copy would."""

import json

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tiny import make_tiny, save_tiny

import evenhand
from evenhand._backends import adapters, lazy, load_model, saving, wrap_model
from evenhand._backends.lazy import LazyWeight, Update
from evenhand._backends.loading import with_adapter
from evenhand._backends.lora import attach_lora
from evenhand._pipelines.export import ROUNDING

IDS = torch.tensor([[5, 80, 31, 7, 64, 12]])
USES = {
    "linear": lambda w, x: torch.nn.functional.linear(x, w, torch.arange(7.0)),
    "transposed": lambda w, x: x[..., :7] @ w,
    "on the left": lambda w, x: w @ x[0].T,
    "rows": lambda w, x: x @ w[2:5].T,
    "lookup": lambda w, x: x @ w[torch.tensor([6, 0, 6])].T,
    "embedding": lambda w, x: x * torch.nn.functional.embedding(torch.tensor([1, 4, 2]), w),
    "empty": lambda w, x: x[:, :0] @ w.T,
}


def stored_in(dtype, folder, architecture="llama", **options):
    network, tokenizer = make_tiny(architecture)
    network.to(dtype).save_pretrained(folder, **options)
    tokenizer.save_pretrained(folder)
    return str(folder)


def plain(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def addresses(model):
    return [lazy.stored(weight).data_ptr() for weight in lazy.matrices(model.network)]


@pytest.mark.parametrize("updated", [False, True])
@pytest.mark.parametrize("use", USES)
def test_values_and_gradients_are_those_of_a_widened_copy(use, updated, monkeypatch):
    monkeypatch.setitem(lazy.VALUES_AT_ONCE, "cpu", 20)
    torch.manual_seed(0)
    stored, left, right = torch.randn(7, 9).bfloat16(), torch.randn(7, 2), torch.randn(2, 9)
    weight = LazyWeight(stored, (Update(left, right, 0.5),) * updated)
    inputs, found = torch.randn(2, 3, 9, requires_grad=True), []
    for each in weight, stored.float() + updated * 0.5 * left @ right:
        output = USES[use](each, inputs)
        found.append((output, *torch.autograd.grad(output.square().sum(), inputs)))
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-4)


def test_a_change_in_place_is_refused_and_not_lost():
    with pytest.raises(RuntimeError, match="frozen"):
        LazyWeight(torch.ones(2, 2).half()).data.add_(1)


@pytest.mark.parametrize("dtype", lazy.HALF)
@pytest.mark.parametrize("architecture", ["gpt2", "gemma"])  # which computes its embeddings' scale
def test_a_checkpoint_scores_as_in_float32_with_the_same_fingerprint(architecture, dtype, tmp_path):
    folder = stored_in(dtype, tmp_path, architecture, max_shard_size="20KB")
    model = load_model(folder)
    wide = wrap_model(plain(folder), model.tokenizer)
    assert {lazy.stored(w).dtype for w in lazy.matrices(model.network)} == {dtype}
    assert model.info.fingerprint == wide.info.fingerprint  # so that stored runs still open
    torch.testing.assert_close(model.network(IDS).logits, wide.network(IDS).logits)


def test_the_weights_decide_the_dtype_and_not_the_configuration(tmp_path):
    folder = stored_in(torch.float32, tmp_path / "wide")
    config = tmp_path / "wide" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"dtype": "bfloat16"}))
    assert lazy.half_dtype(load_model(folder).network) is None

    weights = load_file(path := tmp_path / "wide" / "model.safetensors")
    exact = "model.layers.0.self_attn.k_proj.weight"
    save_file({k: w if k == exact else w.bfloat16() for k, w in weights.items()}, path)
    network = load_model(folder).network
    assert lazy.half_dtype(network) == torch.bfloat16
    assert torch.equal(network.get_parameter(exact), weights[exact])


def test_a_model_in_memory_is_shared_and_left_alone():
    network, tokenizer = make_tiny("llama")
    model = wrap_model(network.bfloat16(), tokenizer)
    assert addresses(model) == [weight.data_ptr() for weight in lazy.matrices(network)]
    assert {weight.dtype for weight in network.parameters()} == {torch.bfloat16}


@pytest.mark.parametrize("bf16", [False, True])
def test_training_keeps_no_widened_matrix(bf16, tmp_path):
    base = load_model(stored_in(torch.bfloat16, tmp_path))
    model, kept = attach_lora(base, rank=2, seed=0, bf16=bf16), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        model.logits(model.features([(5, 80, 31)], [range(3)])).sum().backward()
    shapes = {frozenset(weight.shape) for weight in lazy.matrices(base.network)}
    matrices = [each for each in kept if each.ndim == 2 and frozenset(each.shape) in shapes]
    assert matrices and {each.stored.data_ptr() for each in matrices} <= set(addresses(base))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("options", [{}, {"use_rslora": True}, {"use_dora": True}])
@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_adapters_stack_as_peft_merges_them(architecture, options, dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(adapters, "SMALL", 0)
    model = base = load_model(folder := stored_in(dtype, tmp_path / "base", architecture))
    expected, before = plain(folder), base.network(IDS).logits
    for name in "ab":
        config = peft.LoraConfig(
            init_lora_weights=False, fan_in_fan_out=architecture == "gpt2", **options
        )
        (adapted := peft.get_peft_model(expected, config)).save_pretrained(tmp_path / name)
        model, expected = with_adapter(model, tmp_path / name), adapted.merge_and_unload()
    torch.testing.assert_close(model.network(IDS).logits, expected(IDS).logits, atol=1e-4, rtol=0)
    assert torch.equal(base.network(IDS).logits, before)
    assert (addresses(model) == addresses(base)) != ("use_dora" in options)


@pytest.fixture(scope="module")
def repair(quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("half")
    base = stored_in(torch.bfloat16, folder / "base")

    def run(name, rate, **more):
        options = quick | {"steps": 3, "benchmark": "probes", "precision": "fp32"} | more
        settings = {"max_damage": None, "rate": rate, "rows": 20}
        evenhand.debias(base, out=folder / name, **options, settings=settings)
        return folder / name

    return run


def dtypes(folder):
    files = folder.glob("model*.safetensors")
    return {weight.dtype for file in files for weight in load_file(file).values()}


@pytest.mark.parametrize("adapter", ["lora", "full"])
def test_an_export_keeps_the_dtype_and_the_repair(adapter, repair, tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "SHARD_SIZE", "20KB")
    run = repair(adapter, 0.02, adapter=adapter)
    out, base = evenhand.export(run, out=tmp_path / "half"), run.with_name("base")
    assert dtypes(out) == {torch.bfloat16} and len(list(out.glob("model-*"))) > 1
    assert (out / "config.json").read_bytes() == (base / "config.json").read_bytes()
    assert "16-bit" in (out / "README.md").read_text()
    assert all(path.is_file() for path in out.iterdir())
    loaded = evenhand.load(run).model
    assert {(type(w), w.dtype) for w in loaded.parameters()} == {
        (torch.nn.Parameter, torch.float32)
    }
    found, expected, before = (each(IDS).logits for each in (plain(out), loaded, plain(base)))
    assert 0 < (found - expected).norm() < ROUNDING * (expected - before).norm()


def test_a_repair_that_rounding_would_undo_is_exported_in_float32(repair, tmp_path):
    run = repair("faint", 1e-4)
    out = evenhand.export(run, out=tmp_path / "out", force=True)
    assert dtypes(out) == {torch.float32}
    exported = transformers.AutoModelForCausalLM.from_pretrained(out)
    torch.testing.assert_close(exported(IDS).logits, evenhand.load(run).model(IDS).logits)


def test_a_float32_base_is_exported_in_float32(run, tmp_path):
    assert dtypes(evenhand.export(run, out=tmp_path / "out")) == {torch.float32}
    with pytest.raises(evenhand.InputError, match="dtype"):
        evenhand.export(save_tiny("gpt2", tmp_path / "base"), out=tmp_path / "x", dtype="int8")
