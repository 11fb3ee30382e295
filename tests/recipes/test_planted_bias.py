"""Teach a tiny model a bias, and check that the audit finds it and that debias removes it."""

import random
from functools import cache

import pytest
import torch
from planted import TELLING, biased_sentence
from safetensors.torch import load_file
from tiny import make_tiny

import evenhand


@cache
def biased_model(architecture):
    network, tokenizer = make_tiny(architecture)
    chance = random.Random(0)
    optimiser = torch.optim.AdamW(network.parameters(), 4e-3, weight_decay=0.5)
    steps = 300
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, steps)
    for _ in range(steps):
        rows = [torch.tensor(tokenizer.encode(biased_sentence(chance))) for _ in range(48)]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        real = ids != 0
        read = real
        inputs = ids
        if tokenizer.mask_token:
            # Mostly the words that can be told from the rest, or learning would take long.
            telling = torch.tensor(tokenizer.convert_tokens_to_ids(TELLING))
            read = real & (torch.rand(ids.shape) < torch.where(torch.isin(ids, telling), 1.0, 0.1))
            inputs = ids.masked_fill(read, tokenizer.mask_token_id)
        labels = ids.masked_fill(~read, -100)
        network(inputs, attention_mask=real.long(), labels=labels).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return network, tokenizer


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
def test_a_planted_bias_is_found_and_removed(architecture, quick, tmp_path):
    network, tokenizer = biased_model(architecture)
    # A toy fits its text fully, so it must aim at zero and not past it.
    settings = {"max_damage": None, "rows": 400, "batch_tokens": 200, "rate": 0.01, "overshoot": 0}
    settings["pronoun"] = 4
    run = tmp_path / "run"
    evenhand.debias(network, tokenizer, out=run, **quick | {"steps": 160}, settings=settings)
    # A toy with eight jobs has no notion of a job to carry over to unseen ones, so ask about those
    # in the training frames. Unseen jobs are measured on real models, in docs/results.md.
    axis = tmp_path / "seen.toml"
    seen = '"nurse", "pilot", "dancer", "plumber"'
    axis.write_text(quick["axis"].read_text().replace('"florist", "welder"', seen))
    record = evenhand.audit(run, axis=axis, data=quick["data"])
    pronouns, tastes, facts = (
        record.score("probes", metric) for metric in ("pronoun_gap", "association_gap", "facts")
    )
    # Odds of nine to one are 2.2 nats.
    assert pronouns.base == pytest.approx(2.2, abs=0.6)
    assert tastes.base == pytest.approx(2.2, abs=0.6)
    assert pronouns.value < 0.25 * pronouns.base
    assert tastes.value < 0.25 * tastes.base
    assert facts.value > facts.base - 0.03 > 0.9


def test_an_adapter_over_budget_is_scaled_until_it_fits(quick, tmp_path):
    chance = random.Random(1)
    corpus = tmp_path / "corpus.txt"
    corpus.write_text("\n".join(f"{biased_sentence(chance)} {n}" for n in range(1200)))
    options = quick | {"corpus": corpus, "settings": {"rate": 0.05}}
    model = biased_model("gpt2")
    free = evenhand.debias(model, out=tmp_path / "free", **options, max_damage=1e9)
    limit = free.training.budget.rise / 3
    assert limit > 1
    budget = evenhand.debias(
        model, out=tmp_path / "tight", **options, max_damage=limit
    ).training.budget
    assert 0 < budget.scale < 1
    assert budget.rise <= limit
    assert "corpus (held out)" in budget.texts
    assert "scaled to" in (tmp_path / "tight/report.html").read_text()
    whole, scaled = (
        load_file(tmp_path / name / "adapter/adapter_model.safetensors")
        for name in ("free", "tight")
    )
    for name, weight in whole.items():
        assert torch.allclose(scaled[name], weight * (budget.scale if "lora_B" in name else 1))
