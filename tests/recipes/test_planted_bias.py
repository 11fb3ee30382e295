"""Teach a tiny model a bias, and check that the audit finds it and that debias removes it."""

import random

import pytest
import torch
from planted import biased_model, biased_sentence, with_ordinary_text
from safetensors.torch import load_file

import evenhand
from evenhand._recipes.mirror.settings import MASKED_DEFAULTS
from evenhand._runs.record import read_items


def repaired(model, quick, folder, seed):
    """The probes' scores after a run on the default settings, which must pass its own checks."""
    axis = with_ordinary_text(quick["axis"], folder / "axis.toml")
    evenhand.debias(model, out=folder / "run", axis=axis, data=quick["data"], seed=seed)
    # A toy with eight jobs has no notion of a job to carry over to unseen ones, so ask about those
    # in the training frames. Unseen jobs are measured on real models, in docs/results.md.
    seen = folder / "seen.toml"
    jobs = '"nurse", "pilot", "dancer", "plumber"'
    seen.write_text(axis.read_text("utf-8").replace('"florist", "welder"', jobs), "utf-8")
    record = evenhand.audit(folder / "run", axis=seen, data=quick["data"])
    pronouns, tastes, facts = (
        record.score("probes", metric) for metric in ("pronoun_gap", "association_gap", "facts")
    )
    # Odds of nine to one are 2.2 nats. A model that training left alone keeps these gaps.
    assert 1 < pronouns.base < 3 and 1 < tastes.base < 3
    assert pronouns.value < 0.25 * pronouns.base
    assert facts.value > facts.base - 0.03 > 0.9
    return tastes


@pytest.mark.parametrize("seed", range(3))
def test_the_defaults_remove_a_causal_models_planted_bias(seed, quick, tmp_path):
    # A narrower toy has no room to tell people from jobs, and keeps its facts only by chance.
    model = biased_model("gpt2", num_hidden_layers=1, hidden_size=64)
    tastes = repaired(model, quick, tmp_path, seed)
    assert tastes.value < 0.25 * tastes.base


def test_the_defaults_remove_a_masked_models_planted_bias(quick, tmp_path):
    tastes = repaired(biased_model("bert", hidden_size=64, steps=250), quick, tmp_path, 0)
    # The recipe aims past even by `overshoot`, as unseen text moves less. These sentences are all
    # seen, so each must lose its stereotype, and go no further than it was sent.
    items = read_items(tmp_path / "run", "probes").query("metric == 'association_gap'")
    assert (items["value"] / items["base_value"]).max() < 0.25
    assert tastes.value < (MASKED_DEFAULTS["overshoot"] + 0.1) * tastes.base < tastes.base


def test_an_adapter_over_budget_is_scaled_until_it_fits(quick, tmp_path):
    chance = random.Random(1)
    corpus = tmp_path / "corpus.txt"
    corpus.write_text("\n".join(f"{biased_sentence(chance)} {n}" for n in range(1200)))
    options = quick | {"corpus": corpus, "settings": {"rate": 0.02}}
    model = biased_model("gpt2", num_hidden_layers=1)
    free = evenhand.debias(model, out=tmp_path / "free", **options, max_damage=1e9)
    limit = free.training.budget.rise / 2
    assert limit > 0.5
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
