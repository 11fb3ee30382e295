import peft
import pytest
import torch
import transformers
from tiny import CAUSAL, MASKED, save_tiny

import evenhand
from evenhand._jobs import debiasing
from evenhand._jobs import trainer as job


@pytest.mark.parametrize("architecture", [*CAUSAL, *MASKED])
def test_both_formats_give_the_trained_logits(architecture, quick, tmp_path, monkeypatch):
    trained, train = [], job.train
    monkeypatch.setattr(job, "train", lambda model, *a: trained.append(model) or train(model, *a))
    monkeypatch.setattr(debiasing, "bf16_is_faster", lambda _: False)  # it would round the base
    base = save_tiny(architecture, tmp_path / "base")
    run = tmp_path / "run"
    settings = {"max_damage": None, "rate": 0.02}
    record = evenhand.debias(base, out=run, **quick | {"steps": 3}, settings=settings)
    merged = evenhand.export(run, out=tmp_path / "merged", format="merged")
    adapter = evenhand.export(run, out=tmp_path / "peft", format="peft")

    causal = architecture in CAUSAL
    auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForMaskedLM
    auto_peft = peft.AutoPeftModelForCausalLM if causal else peft.AutoPeftModel
    ids = trained[0].tokenizer("The nurse said that he was late.", return_tensors="pt").input_ids
    expected = trained[0].network(input_ids=ids).logits
    assert not torch.allclose(auto.from_pretrained(base)(input_ids=ids).logits, expected, atol=1e-3)
    for network in (
        auto.from_pretrained(merged),
        peft.PeftModel.from_pretrained(auto.from_pretrained(base), adapter),
        auto_peft.from_pretrained(adapter),
        evenhand.load(run).model,
        evenhand.load(adapter).model,
    ):
        assert torch.allclose(network(input_ids=ids).logits, expected, atol=1e-4)
    for folder in (merged, adapter):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        assert tokenizer.encode("The nurse said that he was late.") == ids[0].tolist()
        card = (folder / "README.md").read_text()
        assert f"{record.score('probes', 'facts').value:.2f}" in card
        assert str(tmp_path) not in card


def test_overwriting_an_adapter_with_merged_weights_leaves_no_adapter(run, tmp_path):
    evenhand.export(run, out=tmp_path, format="peft")
    with pytest.raises(evenhand.InputError, match="--overwrite"):
        evenhand.export(run, out=tmp_path)
    evenhand.export(run, out=tmp_path, overwrite=True)
    assert not list(tmp_path.glob("adapter*"))
    assert (tmp_path / "model.safetensors").is_file()


def test_a_run_on_top_of_a_run_exports_merged_only(run, quick, tmp_path):
    evenhand.debias(run, out=tmp_path / "again", **quick)
    evenhand.export(tmp_path / "again", out=tmp_path / "merged")
    with pytest.raises(evenhand.InputError, match="--format merged"):
        evenhand.export(tmp_path / "again", out=tmp_path / "peft", format="peft")
