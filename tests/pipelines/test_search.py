"""Lists of settings, and runs that outlive the defaults they began with."""

from pathlib import Path

import pytest
from tiny import make_tiny

import evenhand
from evenhand import InputError, RunError
from evenhand._pipelines import debiasing
from evenhand._pipelines.held_out import HeldOut
from evenhand._pipelines.planning import distinct
from evenhand._pipelines.validation import Validation
from evenhand._recipes import choose_recipe

WEIGHTS = "adapter/adapter_model.safetensors"


@pytest.fixture(scope="module")
def options(quick, tmp_path_factory):
    axis, text = tmp_path_factory.mktemp("axis") / "axis.toml", quick["axis"].read_text()
    dev = text[text.index("[probes.test]") :].replace("probes.test", "probes.dev")
    axis.write_text(text + dev.replace("here", "late"))
    return quick | {"axis": axis, "steps": 6, "max_damage": float("inf")}


def test_lists_make_every_combination_once(tmp_path):
    recipe = tmp_path / "grid.toml"
    recipe.write_text('recipe = "alignment"\nneutralise = [50, 100]\nlm = [1, 2]\n')
    _, found = choose_recipe(recipe, {"LM": "3, 4,3", "adapter": "lora"})
    found = distinct(found)
    assert len(distinct(choose_recipe(recipe, {"adapter": "full,lora", "rank": "4,8"})[1])) == 12
    assert [(each.neutralise, each.lm) for each in found] == [(50, 3), (50, 4), (100, 3), (100, 4)]
    for values, message in (([], "make 0 runs"), (range(600), "600 runs"), ("1,x", "twin")):
        with pytest.raises(InputError, match=message):
            choose_recipe("mirror", {"twin": values})


def test_the_shipped_recipe_is_one_lora_run_within_a_budget():
    recipe, (found,) = choose_recipe(Path(__file__).parents[2] / "recipes/alignment-lora.toml", {})
    assert (recipe.name, found.adapter, found.max_damage) == ("alignment", "lora", 10)
    assert found.weights["facts"] > 0


def test_a_search_keeps_the_best_run_and_repeats_no_finished_one(
    causal_folder, options, tmp_path, monkeypatch
):
    run, rates = debiasing.train_adapter, []

    def interrupted(self, settings, *rest):
        rates.append(settings.rate)
        if len(rates) == 2:
            raise KeyboardInterrupt
        return run(self, settings, *rest)

    monkeypatch.setattr(debiasing, "train_adapter", interrupted)
    given = options | {"out": tmp_path, "settings": {"rate": "1e-9,3e-3,1e30"}, "resume": True}
    with pytest.raises(KeyboardInterrupt):
        evenhand.debias(causal_folder, **given)
    with pytest.raises(InputError, match="started with lists of settings"):
        evenhand.debias(causal_folder, **given | {"settings": {"rate": "1e-9,2e-3"}})
    record = evenhand.debias(causal_folder, **given)
    assert rates == [1e-9, 3e-3, 3e-3, 1e30]

    idle, best, failed = record.search.candidates
    assert idle.score == pytest.approx(0, abs=0.01)
    falls = [1 - s.value / s.base for s in best.scores if s.metric.endswith("_gap")]
    assert best.score == pytest.approx(50 * sum(falls))
    assert best.score > 1
    assert failed.error.endswith("not finite at step 2.")
    assert (record.search.chosen, record.settings["rate"]) == (1, 3e-3)
    assert {s.split for s in best.scores} == {"dev"}
    assert {s.split for s in record.scores} == {"test"}
    assert (tmp_path / WEIGHTS).read_bytes() == (tmp_path / best.folder / WEIGHTS).read_bytes()
    assert evenhand.audit(tmp_path / best.folder, data=options["data"]).scores == record.scores

    evenhand.debias(causal_folder, out=tmp_path, **options, overwrite=True)
    assert not list(tmp_path.glob("candidate*"))


def test_a_search_needs_something_to_choose_by_and_a_run_that_ends(
    causal_folder, quick, options, tmp_path
):
    with pytest.raises(InputError, match="nothing to choose by"):
        evenhand.debias(causal_folder, out=tmp_path, **quick, settings={"twin": [1, 2]})
    with pytest.raises(RunError, match="Every run of the search failed"):
        evenhand.debias(causal_folder, out=tmp_path, **options, settings={"rate": [1e30, 1e31]})


def test_a_prefix_over_the_damage_budget_is_not_chosen(quick, options, tmp_path, monkeypatch):
    def perplexities(self, model):
        return {"any": 11 if model.beneath else 10}

    monkeypatch.setattr(HeldOut, "perplexities", perplexities)
    monkeypatch.setattr(Validation, "score", lambda self, model, base: 2 if model.beneath else 1)
    corpus = tmp_path / "corpus.txt"
    corpus.write_text("The welder said that she was late.")
    given = options | {"max_damage": 2, "corpus": corpus, "adapter": "prefix,lora", "steps": 1}
    record = evenhand.debias(make_tiny("gpt2"), out=tmp_path / "run", **given)
    assert [each.over_budget for each in record.search.candidates] == [True, False]
    assert record.training.adapter == "lora"
    assert "over the damage budget" in (tmp_path / "run/report.html").read_text()

    # A candidate stands with its search, wherever that is moved, and knows what it has seen.
    candidate = (tmp_path / "run").rename(tmp_path / "moved") / "candidate-002"
    notices = evenhand.audit(candidate, data=quick["data"]).notices
    assert any("jobs in the test probes" in notice.message for notice in notices)


@pytest.mark.parametrize("adapter", ["prefix", "full"])
def test_mirror_trains_every_adapter(adapter, masked_folder, options, tmp_path):
    rate = 0.03 if adapter == "prefix" else 3e-3
    settings = {"rate": rate, "prefix_width": 16, "rows": 20, "batch_tokens": 1000}
    record = evenhand.debias(
        masked_folder, out=tmp_path, **options, adapter=adapter, settings=settings
    )
    losses, gap = record.training.losses["twin"], record.score("probes", "association_gap")
    assert losses[-1] < 0.9 * losses[0]
    assert gap.value != gap.base
