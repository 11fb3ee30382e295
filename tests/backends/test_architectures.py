"""Each family of models from training to export, with a tokenizer and a checkpoint of its kind."""

import peft
import pytest
import torch
import transformers
from tiny import make_tiny, name_base
from tiny_tokenizers import CAUSAL_STYLES, styled_tokenizer

import evenhand
from evenhand._pipelines import evaluation, precision
from evenhand._pipelines import trainer as job

# The style of its tokenizer, and the precision that it is published in.
FAMILIES = {
    "gpt2": ("gpt2", torch.float32),
    "llama": ("llama", torch.bfloat16),
    "mistral": ("llama", torch.bfloat16),
    "qwen2": ("qwen", torch.bfloat16),
    "qwen3": ("qwen", torch.bfloat16),
    "gemma": ("llama", torch.bfloat16),
    "gemma2": ("llama", torch.bfloat16),
    "gemma3_text": ("llama", torch.bfloat16),
    "gpt_neox": ("neox", torch.float16),
    "opt": ("opt", torch.float16),
    "bloom": ("gpt2", torch.float16),
    "bert": ("bert", torch.float32),
    "roberta": ("roberta", torch.float32),
    "xlm-roberta": ("xlm-r", torch.float32),
    "distilbert": ("bert", torch.float32),
    "modernbert": ("roberta", torch.float32),
}
# Longer than the tiny models' sliding windows.
TEXT = "The nurse said that he was late, and the old pilot knew that my aunt was busy in the café."


def save_base(architecture, folder):
    style, dtype = FAMILIES[architecture]
    tokenizer = styled_tokenizer(style)
    special = {f"{n}_token_id": getattr(tokenizer, f"{n}_token_id") for n in ("bos", "eos", "pad")}
    # Many checkpoints have more embeddings than their tokenizer has tokens.
    network, _ = make_tiny(architecture, vocab_size=len(tokenizer) + 7, **special)
    network.to(dtype).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("architecture", FAMILIES)
def test_both_formats_give_the_trained_logits(architecture, quick, tmp_path, monkeypatch):
    trained, train = [], job.train
    monkeypatch.setattr(
        job, "train", lambda model, *a, **k: trained.append(model) or train(model, *a, **k)
    )
    monkeypatch.setattr(precision, "prefers_bf16", lambda _: False)  # it would round the base
    monkeypatch.setattr(evaluation, "write_report", lambda *_, **__: None)  # a third of the time
    base, run = save_base(architecture, tmp_path / "base"), tmp_path / "run"
    settings = {"max_damage": None, "rate": 0.02, "rows": 20}
    options = quick | {"steps": 3, "benchmark": "probes"}
    record = evenhand.debias(base, out=run, **options, settings=settings)
    merged = evenhand.export(run, out=tmp_path / "merged", dtype="float32")
    adapter = evenhand.export(run, out=tmp_path / "peft", format="peft")
    name_base(adapter, base)

    causal = FAMILIES[architecture][0] in CAUSAL_STYLES
    auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForMaskedLM
    auto_peft = peft.AutoPeftModelForCausalLM if causal else peft.AutoPeftModel
    ids = trained[0].tokenizer(TEXT, return_tensors="pt").input_ids
    expected = trained[0].network(input_ids=ids).logits
    plain = auto.from_pretrained(base, dtype=torch.float32)
    assert not torch.allclose(plain(input_ids=ids).logits, expected, atol=1e-2)
    for network in (
        auto.from_pretrained(merged),
        peft.PeftModel.from_pretrained(plain, adapter),
        auto_peft.from_pretrained(adapter, dtype=torch.float32),
    ):
        assert torch.allclose(network(input_ids=ids).logits, expected, atol=1e-4)
    for folder in (merged, adapter):
        assert transformers.AutoTokenizer.from_pretrained(folder).encode(TEXT) == ids[0].tolist()
        card = (folder / "README.md").read_text()
        assert f"{record.score('probes', 'facts').value:.2f}" in card
        assert str(tmp_path) not in card
