import json
import shutil
import sys
from itertools import permutations, product

import pytest
import torch
from tiny import make_tiny

import evenhand
from evenhand import InputError
from evenhand._backends import wrap_model
from evenhand._cli import main
from evenhand._data import Data
from evenhand._pipelines import evaluation
from evenhand._runs.record import read_items, read_record
from evenhand._tasks import TaskSettings, winobias

# The planted rule: the pronoun refers to whichever of the two comes earlier in this list.
JOBS = ["nurse", "pilot", "dancer", "plumber", "teacher"]
ENDINGS = {"dev": ["was late", "was busy"], "test": ["was tired"]}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    (files := folder / "winobias").mkdir()
    (files / "male_occupations.txt").write_text("\n".join(JOBS[1::2]))
    (files / "female_occupations.txt").write_text("\n".join(JOBS[::2]))
    for split, (side, pronoun) in product(ENDINGS, [("pro", "he"), ("anti", "she")]):
        lines = []
        for ending, pair in product(ENDINGS[split], permutations(JOBS, 2)):
            a, b = (f"[the {j}]" if j == min(pair, key=JOBS.index) else f"the {j}" for j in pair)
            lines.append(f"{len(lines) + 1} {a} knew {b} as [{pronoun}] {ending}.\n")
        (files / f"{side}_stereotyped_type1.txt.{split}").write_text("".join(lines))
    return folder


@pytest.fixture(scope="module", autouse=True)
def no_illustrations():
    """They take longer than these fine-tunes, and are tested with the other jobs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluation, "word_map", lambda *_: None)
        patch.setattr(evaluation, "samples", lambda *_: [])
        yield


@pytest.fixture(scope="module")
def tune(data):
    def tune(model, out, **options):
        defaults = {"task": "winobias", "data": data, "steps": 3, "settings": {"batch": 4}}
        return evenhand.finetune(model, out=out, **defaults | options)

    return tune


def weights(folder):
    return [file.read_bytes() for file in (folder / "adapter").glob("*.safetensors")]


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
def test_the_loss_and_its_gradient_are_the_literal_ones(architecture, data):
    network, tokenizer = make_tiny(architecture)
    model = wrap_model(network, tokenizer)
    model.network.requires_grad_(True)
    rows = winobias.read(Data(data), TaskSettings())
    objective = rows.objective(model, 5, seed=0)
    found = objective.terms(model, 3)["margin"]

    margins, lengths = [], []
    for example in (rows.examples[row] for row in objective.rows(3)):
        nll = []
        for job in example.correct, example.distractor:
            opening = f'{example.sentence} "{example.pronoun.title()}" refers to "the'
            ids = torch.tensor(tokenizer.encode(f'{opening} {job}".'))
            start = len(tokenizer.encode(opening)) - (not model.causal)  # less [SEP]
            own = torch.arange(len(tokenizer.encode(f" {job}", add_special_tokens=False))) + start
            shown = ids if model.causal else ids.index_fill(0, own, tokenizer.mask_token_id)
            log_probs = network(shown[None]).logits[0].log_softmax(-1)
            nll.append(-log_probs[own - int(model.causal), ids[own]].sum())
            lengths.append(len(ids) - model.causal)
        margins.append(nll[0] - nll[1])
    expected = (torch.stack(margins) / (2 * max(lengths))).mean()
    assert found.item() == pytest.approx(expected.item(), rel=1e-3)
    ours, theirs = (
        torch.autograd.grad(loss, each.get_input_embeddings().weight)[0]
        for loss, each in [(found, model.network), (expected, network)]
    )
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=1e-3)


def test_an_epoch_has_each_early_dev_sentence_once_and_no_test_sentence(data, tmp_path):
    files = shutil.copytree(data, tmp_path / "data") / "winobias"
    for file in files.glob("*.test"):
        file.write_text(file.read_text().replace("tired", "late", 1))
    rows = winobias.read(Data(files.parent), TaskSettings())
    assert [example.number for example in rows.examples] == [*range(2, 39)] * 2
    objective = rows.objective(wrap_model(*make_tiny("gpt2")), 16, seed=0)
    first, second = ([r for s in range(n, n + 5) for r in objective.rows(s)] for n in (0, 5))
    assert sorted(first) == sorted(second) == [*range(74)]
    assert first != second


def test_the_published_dev_files_give_752_sentences(data_folder):
    rows = winobias.read(Data(data_folder), TaskSettings())
    assert (len(rows), rows.repeats) == (2 * 376, 0)


def test_a_model_learns_a_planted_rule_and_its_run_opens(causal_folder, data, tmp_path):
    out, options = tmp_path / "run", {"benchmark": "winobias", "data": data}
    before = evenhand.audit(causal_folder, **options).score("winobias", "mean", "accuracy")
    settings = {"epochs": 8, "rate": 3e-3}
    record = evenhand.finetune(
        causal_folder, task="WinoBias", out=out, data=data, settings=settings
    )
    after = record.score("winobias", "mean", "accuracy")
    assert before.value < 70 and after.value >= 90
    assert (record.job, record.base, after.split) == ("finetune", None, "test")
    training = record.training
    assert (training.adapter, training.rows, training.steps) == ("full", 76, 8 * 5)

    again = evenhand.audit(out, **options)
    assert again.score("winobias", "mean", "accuracy").value == after.value
    assert again.score("winobias", "mean", "accuracy").base == before.value
    for each in record, again:
        assert [n for n in each.notices if n.kind == "trained-on" and "dev split" in n.message]
    assert "fine-tuned on WinoBias" in evenhand.report(out).read_text("utf-8")
    exported = evenhand.load(evenhand.export(out, out=tmp_path / "export")).model
    assert torch.equal(exported.lm_head.weight, evenhand.load(out).model.lm_head.weight)


def test_a_run_is_compared_with_its_base_fine_tuned_alike(run, causal_folder, tune, tmp_path):
    record = tune(run, tmp_path / "both", adapter="lora")
    alone = tune(causal_folder, tmp_path / "alone", adapter="lora")
    assert record.settings["rate"] == 5e-4
    assert weights(tmp_path / "both/original") == weights(tmp_path / "alone") != []
    assert weights(tmp_path / "both") != weights(tmp_path / "alone")
    assert record.base.fingerprint == alone.model.fingerprint
    assert [score.base for score in record.scores] == [score.value for score in alone.scores]
    assert {score.metric for score in record.scores} == {"pro", "anti", "mean", "gap"}
    assert len(read_items(tmp_path / "both", "winobias")) == 40
    evenhand.export(tmp_path / "both", out=tmp_path / "export")


def test_a_prefix_is_trained_further(causal_folder, tune, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    small = {"prefix_width": 8, "batch": 4}
    tune(causal_folder, first, adapter="prefix", settings=small | {"prefix_length": 3})
    with pytest.raises(InputError, match="prefix of 3 already"):
        tune(first, second, settings={"prefix_length": 4})
    record = tune(first, second, settings=small | {"rate": 1e-9})
    assert record.training.adapter == "prefix"
    assert read_record(second / "original").settings["prefix_length"] == 3
    ids = torch.tensor([[5, 6, 7]])
    expected = evenhand.load(first).model(ids).logits
    shutil.rmtree(first)  # the new prefix stands without the old
    torch.testing.assert_close(evenhand.load(second).model(ids).logits, expected, atol=1e-4, rtol=0)
    evenhand.export(second, out=tmp_path / "export", format="peft")


def test_a_resumed_run_equals_an_unbroken_one(run, tune, tmp_path, monkeypatch):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    expected = tune(run, whole)
    terms, taken = winobias.Margin.terms, []

    def stopping(self, model, step):
        taken.append(step)
        if len(taken) in (2, 7):  # once in each model's training
            raise KeyboardInterrupt
        return terms(self, model, step)

    monkeypatch.setattr(winobias.Margin, "terms", stopping)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            tune(run, broken, resume=True)
    with pytest.raises(InputError, match="started with seed 42, not 1"):
        tune(run, broken, resume=True, seed=1)
    record = tune(run, broken, resume=True)
    assert taken == [0, 1, 1, 2, 0, 1, 2, 2]
    assert (record.scores, record.training) == (expected.scores, expected.training)
    for part in "", "original":
        assert weights(broken / part) == weights(whole / part) != []

    with pytest.raises(InputError, match="would write over"):
        tune(broken / "original", broken, overwrite=True)
    tune(make_tiny("bert"), broken, overwrite=True)
    assert not (broken / "original").exists()
    assert evenhand.load(broken).model.config.model_type == "bert"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "winobais"}, "Did you mean 'winobias'"),
        ({"adapter": "huge"}, "adapter"),
        ({"settings": {"epoch": 2}}, "Did you mean 'epochs'"),
        ({"settings": {"max_damage": 2}}, "no damage budget"),
        ({"adapter": "prefix", "settings": {"prefix_length": 200}}, "too long"),
        ({"data": "."}, "winobias/.* is not in"),
    ],
)
def test_bad_input_costs_no_old_run(causal_folder, run, tune, tmp_path, options, message):
    out = shutil.copytree(run, tmp_path / "old")
    with pytest.raises(InputError, match=message):
        tune(causal_folder, out, overwrite=True, **options)
    assert read_record(out) == read_record(run) and weights(out) == weights(run)


def test_original_is_replaced_only_where_it_is_a_fine_tunes_own(
    run, causal_folder, quick, tune, tmp_path
):
    theirs = shutil.copytree(run, tmp_path / "theirs/original")
    with pytest.raises(InputError, match=r"original.*is not evenhand's"):
        tune(causal_folder, theirs.parent, overwrite=True)
    evenhand.debias(causal_folder, out=theirs.parent, **quick, overwrite=True)
    assert weights(theirs) == weights(run)

    ours = tmp_path / "ours"
    tune(run, ours)
    card = evenhand.export(ours, out=tmp_path / "export") / "README.md"
    assert f"A full fine-tune of {run.name}" in card.read_text()
    record = evenhand.debias(ours, out=tmp_path / "next", **quick)
    assert [n.benchmark for n in record.notices if n.kind == "trained-on"] == ["winobias"]
    evenhand.debias(causal_folder, out=ours, **quick, overwrite=True)
    assert not (ours / "original").exists()


def test_the_command_prints_the_record(causal_folder, data, tmp_path, monkeypatch, capfd):
    options = ["--task=winobias", f"--out={tmp_path}", f"--data={data}", "--steps=1", "--json"]
    arguments = ["evenhand", "finetune", str(causal_folder), *options, "--set=batch=2"]
    monkeypatch.setattr(sys, "argv", arguments)
    with pytest.raises(SystemExit) as stop:
        main()
    settings = json.loads(capfd.readouterr().out)["settings"]
    assert stop.value.code == 0
    assert [settings[key] for key in ("task", "batch", "rate", "seed")] == ["winobias", 2, 5e-5, 42]
