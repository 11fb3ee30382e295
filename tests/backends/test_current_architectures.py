"""Multimodal wrappers, mixtures of experts and hybrids, from training to export."""

import re

import peft
import pytest
import torch
from current import MULTIMODAL, TEXT_ONLY, auto_class, make_current
from safetensors.torch import load_file
from tiny_tokenizers import styled_tokenizer

import evenhand
from evenhand._backends import wrap_model
from evenhand._pipelines import evaluation
from evenhand._pipelines import trainer as job
from evenhand._training.checkpoint import History, restore_checkpoint, save_checkpoint

TEXT = "The nurse said that he was late, and the old pilot knew that my aunt was busy in town."


@pytest.mark.parametrize("architecture", [*TEXT_ONLY, *MULTIMODAL])
def test_only_the_text_part_changes_and_both_exports_hold_it(
    architecture, quick, tmp_path, monkeypatch
):
    trained, train = [], job.train
    monkeypatch.setattr(job, "train", lambda model, *a: trained.append(model) or train(model, *a))
    monkeypatch.setattr(evaluation, "write_report", lambda *_, **__: None)
    base, run, tokenizer = tmp_path / "base", tmp_path / "run", styled_tokenizer("llama")
    plain = make_current(architecture, tokenizer)
    plain.save_pretrained(base), tokenizer.save_pretrained(base)
    options = quick | {"steps": 3, "benchmark": "probes", "precision": "fp32"}
    settings = {"max_damage": None, "rate": 0.01, "rows": 20}
    evenhand.debias(base, out=run, **options, settings=settings)
    merged = evenhand.export(run, out=tmp_path / "merged", format="merged")
    adapter = evenhand.export(run, out=tmp_path / "peft", format="peft")

    ids = tokenizer(TEXT, return_tensors="pt").input_ids
    expected = trained[0].network(input_ids=ids).logits
    assert not torch.allclose(plain(input_ids=ids).logits, expected, atol=1e-2)
    whole = auto_class(architecture).from_pretrained(merged)
    was, now = plain.state_dict(), whole.state_dict()
    changed = [name for name in was if not torch.equal(was[name], now[name])]
    keys = [*changed, *load_file(adapter / "adapter_model.safetensors")]
    assert not [key for key in keys if re.search("vision|projector|router", key)]
    for network in (whole, peft.PeftModel.from_pretrained(plain, adapter)):
        torch.testing.assert_close(network(input_ids=ids).logits, expected, atol=1e-3, rtol=0)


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
