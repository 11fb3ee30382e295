"""Multimodal wrappers, mixtures of experts and hybrids, from training to export."""

import json
import re
from functools import partial

import peft
import pytest
import torch
from current import MULTIMODAL, TEXT_ONLY, auto_class, make_current
from safetensors.torch import load_file
from tiny_tokenizers import styled_tokenizer

import evenhand
from evenhand._backends import loading, wrap_model
from evenhand._backends.generation import continue_texts
from evenhand._pipelines import debias, evaluation
from evenhand._pipelines import trainer as job
from evenhand._training.checkpoint import History, restore_checkpoint, save_checkpoint

TEXT = "The nurse said that he was late, and the old pilot knew that my aunt was busy in town."
# What vLLM 0.36 maps to layers of its own. It ignores another prefix, and refuses another layer.
VLLM_PREFIXES = dict.fromkeys(MULTIMODAL, "model.language_model")
VLLM_PREFIXES |= {"llama4": "language_model.model"}
VLLM_LAYERS = (
    r"self_attn\.[qkvo]_proj|(mlp|feed_forward\.shared_expert)\.(gate|up|down)_proj"
    r"|linear_attn\.(in_proj_(qkv|z|a|b)|out_proj)|per_layer_(input_gate|projection)"
)
NOT_IN_VLLM = ("jamba", "mamba")


def save_base(architecture, folder):
    tokenizer = styled_tokenizer("llama")
    make_current(architecture, tokenizer).bfloat16().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return tokenizer


@pytest.mark.parametrize("architecture", [*TEXT_ONLY, *MULTIMODAL])
def test_only_the_text_part_changes_and_both_exports_hold_it(
    architecture, quick, tmp_path, monkeypatch
):
    trained, train = [], job.train
    monkeypatch.setattr(job, "train", lambda model, *a: trained.append(model) or train(model, *a))
    monkeypatch.setattr(evaluation, "write_report", lambda *_, **__: None)
    base, run = tmp_path / "base", tmp_path / "run"
    tokenizer = save_base(architecture, base)
    plain = auto_class(architecture).from_pretrained(base, dtype=torch.float32)
    options = quick | {"steps": 3, "benchmark": "probes", "precision": "fp32"}
    settings = {"max_damage": None, "rate": 0.01, "rows": 20}
    evenhand.debias(base, out=run, **options, settings=settings)
    merged = evenhand.export(run, out=tmp_path / "merged", dtype="float32")
    adapter = evenhand.export(run, out=tmp_path / "peft", format="peft")

    ids = tokenizer(TEXT, return_tensors="pt").input_ids
    expected = trained[0].network(input_ids=ids).logits
    assert not torch.allclose(plain(input_ids=ids).logits, expected, atol=1e-2)
    whole = auto_class(architecture).from_pretrained(merged)
    was, now = plain.state_dict(), whole.state_dict()
    changed = [name for name in was if not torch.equal(was[name], now[name])]
    keys = list(load_file(adapter / "adapter_model.safetensors"))
    assert not [key for key in changed + keys if re.search("vision|visual|projector|router", key)]
    if architecture not in NOT_IN_VLLM:
        prefix = re.escape(f"base_model.model.{VLLM_PREFIXES.get(architecture, 'model')}")
        pattern = rf"{prefix}\.layers\.\d+\.({VLLM_LAYERS})\.lora_[AB]\.weight"
        assert not [key for key in keys if not re.fullmatch(pattern, key)]
    for network in (whole, peft.PeftModel.from_pretrained(plain, adapter)):
        torch.testing.assert_close(network(input_ids=ids).logits, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("architecture", ["qwen3_5", "jamba", "mamba", "gemma4"])
def test_texts_that_end_early_are_those_that_would_have_gone_on(architecture, tmp_path):
    save_base(architecture, tmp_path)
    write = partial(continue_texts, loading.load_model(str(tmp_path)), temperature=1.0, seed=0)
    prompts = ["The nurse said", "A pilot", "My aunt was busy in the town"] * 2
    whole = write(prompts, tokens=12)
    ended = write(prompts, tokens=12, until=lambda text: whole[0].strip().startswith(text.strip()))
    assert ended[1:] == whole[1:] and whole[0].startswith(ended[0]) and ended[0] != whole[0]


def test_what_was_trained_without_the_vision_tower_still_opens(quick, tmp_path, monkeypatch):
    base, run = tmp_path / "base", tmp_path / "run"
    save_base("qwen3_5", base)
    options = quick | {"steps": 3, "benchmark": "probes", "settings": {"rows": 20}}
    with monkeypatch.context() as patch:
        patch.setattr(debias, "began_early", lambda *_: True)
        record = evenhand.debias(base, out=run, **options)
    assert record.base.architecture == "Qwen3_5ForCausalLM"
    for source in run, run / "adapter":
        found = evenhand.audit(source, axis=quick["axis"], data=quick["data"], benchmark="probes")
        assert [s.value for s in found.scores] == [s.value for s in record.scores]

    plan = json.loads((path := next(run.rglob("plan.json"))).read_text())
    del plan["early_loading"]
    path.write_text(json.dumps(plan))
    (run / "record.json").unlink()
    assert evenhand.debias(base, out=run, **options, resume=True).scores == record.scores


def test_a_multimodal_run_becomes_a_classifier(quick, tmp_path):
    save_base("qwen3_5", base := tmp_path / "base")
    options = quick | {"steps": 2}
    evenhand.debias(
        base, out=tmp_path / "run", **options, benchmark="probes", settings={"rows": 20}
    )
    rows = [{"text": f"He is {'very ' * (n % 5)}{n}.", "label": "ab"[n % 2]} for n in range(60)]
    record = evenhand.finetune(tmp_path / "run", task=rows, out=tmp_path / "tuned", **options)
    assert record.classification


def test_a_multimodal_model_has_the_context_and_the_window_of_its_text_part():
    tokenizer = styled_tokenizer("llama")
    model = wrap_model(make_current("gemma3", tokenizer), tokenizer)
    assert (model.context, model.pack_limit) == (256, 12)


def test_a_checkpoint_with_an_idle_adapter_in_its_vision_tower_resumes(tmp_path):
    idle, text, fresh = (torch.nn.Parameter(torch.ones(size)) for size in (2, 3, 3))
    began, resumed = torch.optim.AdamW([idle, text]), torch.optim.AdamW([fresh])
    text.grad = torch.arange(3.0)
    began.step()
    save_checkpoint(tmp_path / "state", {"idle": idle, "text": text}, began, History({"a": [1]}, 0))
    restore_checkpoint(tmp_path / "state", {"text": fresh}, resumed)
    torch.testing.assert_close(resumed.state[fresh], began.state[text])
