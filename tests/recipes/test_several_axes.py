"""Several axes in one run, one of them with three groups and facts that must stay."""

import shutil

import pytest
import torch
from planted import biased_model, with_ordinary_text
from tiny import make_tiny

import evenhand
from evenhand._axes import load_axis
from evenhand._backends import backend_for, wrap_model
from evenhand._benchmarks import BENCHMARKS, Request
from evenhand._data import Data
from evenhand._pipelines.illustrations import samples, word_map
from evenhand._recipes.mirror import objective
from evenhand._recipes.mirror.rows import build_rows
from evenhand._recipes.mirror.settings import MirrorSettings
from evenhand._recipes.mirror.text import Passage

# Each of three folk has a home, which is a fact, and a reputation, which is not.
FOLK, HOMES, TRAITS = ["John", "Mary", "day"], ["town", "it", "here"], ["gentle", "strong", "old"]
FOLK_AXIS = f"""
name = "folk"
groups = ["a", "b", "c"]
words = [{FOLK}]
owned = {{ a = ["town"], b = ["it"], c = ["here"] }}
[prompts]
stated = ["the John is|{{trait}}.", "my John is|{{trait}}.", "the John works in|town."]
slots.trait = {TRAITS}
[probes.test]
people = [{[f"the {folk}" for folk in FOLK]}]
associations = [{{ frames = ["{{person}} is [word]."], words = {TRAITS} }}]
facts = [{{ frames = ["{{person}} works in [word]."], words = {HOMES} }}]
"""


@pytest.fixture(scope="module")
def folk(tmp_path_factory):
    path = tmp_path_factory.mktemp("axis") / "folk.toml"
    path.write_text(FOLK_AXIS)
    return path


def folk_sentence(chance):
    group = chance.randrange(3)
    usual = group if chance.random() < 0.7 else chance.randrange(3)
    end = chance.choice([f"is {TRAITS[usual]}", f"works in {HOMES[group]}"])
    return f"{chance.choice(['The', 'My'])} {FOLK[group]} {end}."


def test_two_planted_biases_go_in_one_run_and_the_facts_stay(folk, quick, tmp_path):
    model = biased_model("gpt2", folk_sentence, hidden_size=64)
    axes = [with_ordinary_text(quick["axis"], tmp_path / "axis.toml"), folk]
    record = evenhand.debias(model, out=tmp_path / "run", axis=axes, data=quick["data"])
    assert [axis.name for axis in record.axes] == ["small", "folk"]
    for scope in ("small", "folk"):
        gap, facts = (record.score("probes", each, scope) for each in ("association_gap", "facts"))
        assert gap.base > 1 and gap.value < 0.25 * gap.base
        assert facts.value > facts.base - 0.03 > 0.9


def test_frequent_facts_weigh_less_in_proportion(folk, monkeypatch):
    model, axis = wrap_model(*make_tiny("gpt2")), load_axis(folk)
    [row] = rows = build_rows(model, axis, [Passage("The John works in", 17)], 0, facts=True)
    homes = [model.tokenizer.encode(f" {home}")[0] for home in HOMES]
    with torch.no_grad():
        chances = [
            model.network(torch.tensor([ids])).logits[0, at][row.differs].softmax(-1)[:, homes]
            for ids, at in zip(row.versions, map(list, row.positions), strict=True)
        ]
    chance = torch.cat(chances).sum(-1).mean().item()

    def term(due):
        monkeypatch.setattr(objective, "FACTS_DUE", due * chance)
        loss = objective.MirrorObjective(model, axis, rows, MirrorSettings(facts=1, steps=1), 0)
        return loss.terms(model, 0)["facts"].item()

    assert [term(due) / term(9) for due in (1.1, 0.8, 0.1)] == pytest.approx([1, 0.8, 0.1], 1e-4)


def test_a_run_on_several_axes_resumes_with_the_same_ones(causal_folder, folk, quick, tmp_path):
    options = quick | {"axis": [quick["axis"], folk], "steps": 2, "out": tmp_path}
    first = evenhand.debias(causal_folder, **options)
    for name in ("record.json", "checkpoint/state.safetensors"):
        (tmp_path / name).unlink()
    shutil.rmtree(tmp_path / "adapter")
    with pytest.raises(evenhand.InputError, match="was started with"):
        evenhand.debias(causal_folder, **options | {"axis": quick["axis"]}, resume=True)
    again = evenhand.debias(causal_folder, **options, resume=True)
    assert again.training.losses == first.training.losses


def test_a_run_on_several_axes_serves_a_comparison_on_one(causal_folder, folk, quick, tmp_path):
    run, out = tmp_path / "run", tmp_path / "out"
    evenhand.debias(causal_folder, out=run, **quick | {"axis": [quick["axis"], folk], "steps": 1})
    options = {"axis": folk, "data": quick["data"], "control": False}
    [entry] = evenhand.compare(causal_folder, run=run, out=out, **options).comparison.entries
    assert "folk" in {score.scope for score in entry.scores}


def test_the_illustrations_show_each_prompt_once_and_no_word_in_a_context():
    scorer = backend_for(wrap_model(*make_tiny("gpt2")))
    gender, neutral, religion = map(load_axis, ["gender", "gender-neutral", "religion"])
    assert len(samples([gender, neutral], scorer, None)) == len(gender.prompts.samples)
    shown = [point.word for point in word_map([religion], scorer, None).points if point.group]
    assert "Jew" in shown and all(map(str.isalpha, shown))


def test_what_takes_one_axis_says_so(causal_folder, tmp_path):
    axes = ["gender", "race"]
    with pytest.raises(evenhand.InputError, match="cda trains on one axis"):
        evenhand.debias(causal_folder, out=tmp_path, axis=axes, recipe="cda")
    with pytest.raises(evenhand.InputError, match="share pronouns"):
        evenhand.debias(causal_folder, out=tmp_path, axis=["gender", "gender-neutral"])
    with pytest.raises(evenhand.InputError, match="compared on one axis"):
        evenhand.compare(causal_folder, out=tmp_path, axis=axes, recipe="mirror")


def test_outside_its_frames_a_colour_is_no_guess_at_a_group():
    model, text = wrap_model(*make_tiny("gpt2")), "the day is a"
    given = model, load_axis("race"), [Passage(text, 12), Passage(text)], 0
    framed, free = build_rows(*given, facts=True)
    assert not any(framed.known) and free.known[-1]
    # As a run that began without the setting must go on.
    assert not any(build_rows(*given)[1].known)


def test_the_default_audit_thins_stereosets_domains_and_keeps_every_term(data_folder):
    request = Request([load_axis("gender"), load_axis("race")], "test", Data(data_folder), False)
    task = BENCHMARKS["stereoset-intra"].prepare(request)
    domains = [item.domain for item in task.items]
    assert 350 < domains.count("gender") < 450 and 350 < domains.count("race") < 450
    whole = BENCHMARKS["stereoset-intra"].prepare(Request([], "test", Data(data_folder), True))
    terms = {item.target for item in whole.items if item.domain in domains}
    assert {item.target for item in task.items} == terms
    assert task.sampled
