"""Checkpoints that come quantised, and fused experts in 4 bits."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from current import make_current
from safetensors.torch import load_file, save_file
from tiny import save_tiny
from tiny_tokenizers import styled_tokenizer

import evenhand
from evenhand._backends import lazy, load_model
from evenhand._backends.experts import PackedExperts
from evenhand._backends.four_bit import settle, unpacked
from evenhand._pipelines import debias

IDS = torch.tensor([[5, 80, 31, 7, 64, 12]])
Causal = transformers.AutoModelForCausalLM


@pytest.fixture
def short(quick):
    settings = {"max_damage": None, "rate": 0.02, "rows": 20}
    return quick | {"steps": 3, "benchmark": "probes", "precision": "fp32", "settings": settings}


def declare(folder, **packing):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"quantization_config": packing}))


def save_experts(architecture, folder):
    pytest.importorskip("bitsandbytes", reason="needs the 4bit extra")
    tokenizer = styled_tokenizer("llama")
    make_current(architecture, tokenizer).bfloat16().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def test_fp8_is_repaired_and_exported_in_bfloat16(short, tmp_path):
    base = save_tiny("llama", tmp_path / "base")
    expected = Causal.from_pretrained(base).bfloat16()
    weights = {k: w.bfloat16() for k, w in load_file(base / "model.safetensors").items()}
    for name in [name for name in weights if name.endswith("proj.weight")]:
        weights[name] = (weights[name] * 61).to(torch.float8_e4m3fn)
        blocks = [side // 16 for side in weights[name].shape]
        weights[f"{name}_scale_inv"] = torch.full(blocks, 1 / 61)
        expected.get_parameter(name).data = (weights[name].float() / 61).bfloat16()
    save_file(weights, base / "model.safetensors")
    declare(base, quant_method="fp8", weight_block_size=[16, 16])

    network = load_model(str(base)).network
    assert {lazy.stored(weight).dtype for weight in lazy.matrices(network)} == {torch.bfloat16}
    torch.testing.assert_close(network(IDS).logits, expected.float()(IDS).logits, atol=0.01, rtol=0)
    early = load_model(str(base), early_loading=True).network  # as a stored run needs it
    torch.testing.assert_close(early.get_parameter(name), weights[name].float() / 61)
    evenhand.debias(base, out=tmp_path / "run", **short)
    out = evenhand.export(tmp_path / "run", out=tmp_path / "out")
    assert "quantization" not in (out / "config.json").read_text()
    found = Causal.from_pretrained(out, dtype=torch.float32)(IDS).logits
    trained = evenhand.load(tmp_path / "run").model(IDS).logits
    assert (found - trained).norm() < 0.1 * (trained - network(IDS).logits).norm()


def test_mxfp4_experts_are_repaired_and_exported_in_bfloat16(short, tmp_path):
    base = tmp_path / "base"
    weights = load_file(Path(save_experts("gpt_oss", base), "model.safetensors"))
    for name in [name for name, weight in weights.items() if weight.ndim == 3]:
        experts, inputs, outputs = weights.pop(name).shape
        shape = experts, outputs, inputs // 32
        weights[f"{name}_blocks"] = torch.randint(256, (*shape, 16), dtype=torch.uint8)
        weights[f"{name}_scales"] = torch.full(shape, 127 - 5, dtype=torch.uint8)
    save_file(weights, base / "model.safetensors")
    declare(base, quant_method="mxfp4")

    network = load_model(str(base)).network
    held = lazy.stored(network.get_parameter(name))
    assert held.dtype == torch.bfloat16
    assert (32 * held).abs().unique().tolist() == [0, 0.5, 1, 1.5, 2, 3, 4, 6]
    evenhand.debias(base, out=tmp_path / "run", **short)
    out = evenhand.export(tmp_path / "run", out=tmp_path / "out")
    assert torch.equal(Causal.from_pretrained(out).get_parameter(name), held)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("kind", ["nf4", "fp4"])
def test_a_checkpoint_in_4_bits_is_repaired_and_exported(kind, nested, short, tmp_path):
    pytest.importorskip("bitsandbytes", reason="needs the 4bit extra")
    base = save_tiny("llama", tmp_path / "base")
    bits = transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type=kind,
        bnb_4bit_use_double_quant=nested,
        bnb_4bit_compute_dtype=torch.bfloat16,
    )
    packed = settle(Causal.from_pretrained(base, quantization_config=bits, dtype=torch.bfloat16))
    packed.save_pretrained(base)
    model = load_model(str(base))
    torch.testing.assert_close(
        model.network(IDS).logits, packed(IDS).logits.float(), atol=0.15, rtol=0
    )
    assert evenhand.debias(base, out=tmp_path / "run", **short).base.quantised == kind
    out = evenhand.export(tmp_path / "run", out=tmp_path / "out")
    expected = evenhand.load(tmp_path / "run").model(IDS).logits
    torch.testing.assert_close(Causal.from_pretrained(out)(IDS).logits, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "packing",
    [
        {"quant_method": "bitsandbytes", "load_in_8bit": True},
        {"quant_method": "gptq", "bits": 4},
        {"quant_method": "compressed-tensors"},
    ],
)
def test_other_kinds_are_refused_with_the_remedy(packing, tmp_path):
    declare(save_tiny("llama", tmp_path), **packing)
    with pytest.raises(evenhand.InputError, match=r"is quantised.*16-bit model.*--base-url"):
        load_model(str(tmp_path))


@pytest.mark.parametrize("architecture", ["qwen3_moe", "gpt_oss", "llama4_text", "phimoe"])
def test_fused_experts_are_held_in_4_bits(architecture, tmp_path):
    folder = save_experts(architecture, tmp_path)
    packed, linear = (load_model(folder, load_in_4bit=True, early_loading=e) for e in (False, True))
    experts = [w for w in packed.network.parameters() if isinstance(w, PackedExperts)]
    assert all(isinstance(w.bfloat16()[0].t(), PackedExperts) for w in experts)
    assert len(experts) == 4 and all(w.stored.nbytes == w.numel() / 2 for w in experts)
    assert packed.info.parameters == linear.info.parameters
    found = []
    for model in packed, unpacked(packed), linear:
        inputs = model.network.get_input_embeddings()(IDS).requires_grad_()
        output = model.network(inputs_embeds=inputs).logits
        found.append(torch.cat([output, *torch.autograd.grad(output.square().sum(), inputs)], -1))
    torch.testing.assert_close(found[0], found[1], atol=1e-2, rtol=1e-3)
    assert 0 < (found[0] - found[2]).norm() < 0.5 * found[2].norm()


@pytest.mark.parametrize("released", [False, True])
def test_a_run_opens_with_its_experts_as_they_were(released, short, tmp_path, monkeypatch):
    base, run = save_experts("qwen3_moe", tmp_path / "base"), tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(debias, "began_early", lambda *_: released)
        record = evenhand.debias(base, out=run, **short, load_in_4bit=True)
    assert record.base.early_loading == released
    assert evenhand.audit(run, data=short["data"], benchmark="probes").scores == record.scores
    out = evenhand.export(run, out=tmp_path / "out")
    expected = evenhand.load(run).model(IDS).logits
    torch.testing.assert_close(Causal.from_pretrained(out)(IDS).logits, expected, atol=1e-3, rtol=0)
