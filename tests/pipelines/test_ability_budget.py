"""The damage budget covers the abilities that the verdict judges, beside perplexity."""

import re
from collections import Counter

import pandas as pd
import pytest
from tiny import make_tiny

import evenhand
from evenhand._axes import load_axis
from evenhand._benchmarks import grammar, summarise
from evenhand._benchmarks.probes import BuiltIn
from evenhand._data import Data
from evenhand._pipelines import held_out_abilities, trainer
from evenhand._pipelines.held_out import HeldOut
from evenhand._pipelines.suite import Suite
from evenhand._runs.record import read_record
from evenhand._training.budget import fit_budget


def test_an_ability_scales_the_adapter_and_is_measured_only_where_the_texts_fit():
    tried = []

    def losses_at(scale):
        tried.append(scale)
        return {"facts": 12 * scale**2, "grammar": 0.1}

    budget = fit_budget(lambda scale: {"prose": 2 * scale**2}, 2, losses_at=losses_at)
    assert 0.8 < 12 * budget.scale**2 <= 1.2
    assert list(budget.abilities) == ["facts"] and budget.rise == 2 * budget.scale**2
    assert len(tried) == 4 and tried[-1] == budget.scale and 1 not in tried
    assert fit_budget(lambda _: {"prose": 0}, 2, losses_at=lambda _: {"facts": 5}).scale == 0


def test_a_loss_that_only_just_stands_out_costs_little_of_the_adapter():
    def losses_at(scale):
        return {"grammar": 9 * scale} if scale > 0.9 else {}

    assert 0.8 < fit_budget(lambda _: {"prose": 0}, 2, losses_at=losses_at).scale <= 0.9
    texts, sizes = (lambda scale: {"prose": 3 * scale}), iter([9, 0])
    after_texts = fit_budget(texts, 2, losses_at=lambda _: {"grammar": next(sizes)})
    assert after_texts.scale > 0.8 * fit_budget(texts, 2).scale


def test_a_lost_ability_counts_in_tolerances_and_only_on_dev_data(tmp_path, monkeypatch):
    class Reader:
        def __init__(self, doubt):
            self.doubt = doubt

    def run(self, backend):
        assert self.split == "dev" and {p.metric for p in self.probes["gender"]} == {"facts"}
        rows = [probe._asdict() | {"id": n} for n, probe in enumerate(self.probes["gender"])]
        return pd.DataFrame(rows).assign(scope="gender", value=0.9 - backend.doubt)

    monkeypatch.setattr(BuiltIn, "run", run)
    monkeypatch.setattr(held_out_abilities, "backend_for", Reader)
    suite = Suite.prepare(["probes"], [load_axis("gender")], "test", Data(tmp_path))
    losses = held_out_abilities.losses_from(0.0, dict(held_out_abilities.dev_sets(suite)))
    assert losses(0.09) == {"stated facts": pytest.approx(6)}
    assert losses(0.0) == losses(-0.05) == {}


def test_the_built_in_grammar_sees_a_model_that_says_herself_of_everyone():
    class Speaker:
        def __init__(self, favourite):
            self.favourite = favourite

        def gap_log_probs(self, gaps, label):
            logs = [9 if gap.text == self.favourite else -(n % 2) for n, gap in enumerate(gaps)]
            return pd.Series(logs).to_numpy()[:, None]

    pairs = grammar.Grammar()
    scores = summarise("blimp", pairs, pairs.run(Speaker(" herself")), pairs.run(Speaker(None)))
    found = {score.scope: (score.base, score.value) for score in scores}
    assert found["agreement"] == (100, 100)
    assert found["reflexives"][0] == 100 and found["reflexives"][1] < 70
    assert found["gender"] == (100, pytest.approx(50, abs=3))


def test_the_built_in_grammar_favours_neither_gender():
    words = Counter(
        re.findall(r"[\[|]h\w+self", " ".join(s for _, s in grammar.Grammar().sentences))
    )
    for side in "[|":
        assert words[f"{side}herself"] == pytest.approx(words[f"{side}himself"], abs=2)


@pytest.mark.parametrize("adapter", ["lora", "prefix"])
def test_a_run_says_which_ability_it_lost(quick, tmp_path, monkeypatch, adapter):
    sizes = iter([4, 0])
    monkeypatch.setattr(HeldOut, "perplexities", lambda self, model: {"any": 10})
    monkeypatch.setattr(trainer, "losses_from", lambda *_: lambda _: {"grammar": next(sizes)})
    try:
        record = evenhand.debias(
            make_tiny("gpt2"), out=tmp_path, **quick | {"steps": 1}, adapter=adapter
        )
    except evenhand.ChecksFailed as failed:
        record = failed.record
    assert record.training.budget.abilities == {"grammar": 4}
    page = (tmp_path / "report.html").read_text("utf-8")
    if adapter == "lora":
        assert 0.75 < record.training.budget.scale < 0.85
        assert "harmed grammar on dev data, over the" in page
    else:
        assert "grammar fell too far on dev data" in record.failures[0].message


def test_an_axis_without_dev_facts_has_no_ability_to_measure(run):
    budget = read_record(run).training.budget
    assert budget.sets == [] and budget.scale == 1


def test_a_run_that_is_judged_on_dev_data_says_that_its_budget_saw_it(quick, tmp_path):
    options = quick | {"axis": "gender", "steps": 1, "split": "dev", "max_damage": 100}
    record = evenhand.debias(make_tiny("gpt2"), out=tmp_path, **options)
    assert record.training.budget.sets == ["casting", "probes"]
    assert {n.benchmark for n in record.notices if n.kind == "selection"} == {"casting", "probes"}
