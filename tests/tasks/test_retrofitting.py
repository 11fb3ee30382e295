import csv
import json
import shutil

import pytest
import torch
import transformers
from tiny import make_tiny

import evenhand
from evenhand._axes import Axis, load_axis
from evenhand._backends import wrap_model
from evenhand._backends.task_model import for_labels
from evenhand._runs import layout
from evenhand._tasks.invariance import ClassifierSettings
from evenhand._tasks.retrofitting import Retrofitting


def classifier(base):
    return ClassifierSettings().attach(for_labels(base, base, ["a", "b"], 128, 0), seed=0)


def moved(axis, architecture="bert", steps=10):
    """The tokenizer, and the table before and after."""
    base = wrap_model(*make_tiny(architecture))
    before = base.network.get_input_embeddings().weight.clone()
    model = classifier(base)
    after_step = Retrofitting(model, [axis], 0.75, steps, names=True)
    for step in range(steps):
        after_step(step)
    assert torch.equal(base.network.get_input_embeddings().weight, before)
    return model.tokenizer, before, model.network.get_input_embeddings().weight.detach()


def changed(tokenizer, before, after):
    return set(tokenizer.convert_ids_to_tokens((before != after).any(1).nonzero()[:, 0]))


def toy(**lists):
    return Axis(name="toy", groups=["a", "b"], **lists)


@pytest.mark.parametrize(("architecture", "steps"), [("bert", 1), ("gpt2", 7), ("llama", 500)])
def test_a_pair_keeps_its_mean_and_a_quarter_of_its_difference(architecture, steps):
    tokenizer, before, after = moved(toy(words=[["man", "woman"]]), architecture, steps)
    pair = tokenizer.encode("the man woman", add_special_tokens=False)[-2:]
    torch.testing.assert_close(after[pair].mean(0), before[pair].mean(0))
    torch.testing.assert_close(after[pair].diff(dim=0), before[pair].diff(dim=0) / 4)
    capitals = {"Man", "Woman"} if architecture != "bert" else set()
    assert {each.strip("Ġ▁") for each in changed(tokenizer, before, after)} == {
        "man",
        "woman",
    } | capitals


def test_tuples_that_share_a_term_reach_the_minimum():
    words = [["man", "woman"], ["man", "girl"], ["boy", "girl"]]
    tokenizer, before, after = moved(toy(words=words), steps=1)
    table = after.clone().requires_grad_()
    spreads = (table[tokenizer.convert_tokens_to_ids(row)] for row in words)
    loss = (table - before).square().sum() + 3 * sum(
        (rows - rows.mean(0)).square().sum() for rows in spreads
    )
    assert torch.autograd.grad(loss, table)[0].abs().max() < 1e-6
    assert changed(tokenizer, before, after) == {"man", "woman", "boy", "girl"}


def test_the_model_first_learns_with_the_terms_apart_and_last_with_them_at_rest():
    base = wrap_model(*make_tiny("bert"))
    model = classifier(base)
    after_step = Retrofitting(model, [toy(words=[["man", "woman"]])], 0.75, 10, names=True)
    table, moving = model.network.get_input_embeddings().weight, []
    for step in range(10):
        before = table.clone()
        after_step(step)
        moving += [step] * (not torch.equal(before, table))
    assert moving == [2, 3, 4, 5, 6]


def test_an_axis_without_a_usable_term_changes_nothing():
    assert not changed(*moved(toy(words=[["zzqx", "man"]])))


@pytest.mark.parametrize("kind", ["ambiguous", "personal"])
def test_a_term_with_another_sense_or_without_a_token_is_left_alone(kind):
    words = [["man", "woman"], ["king", "queen"], ["boy", "zzqx"], ["the uncle", "aunt"]]
    assert changed(*moved(toy(words=words, **{kind: ["king"]}))) == {"man", "woman"}


@pytest.fixture
def named(tmp_path):
    """A checkpoint that knows some names, and a task."""
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = [*special, "a", "he", "she", "they", "james", "mary", "omar", "grace"]
    words += ["is", "here", "late"]
    tokenizer = transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)})
    network, _ = make_tiny("bert")
    network.save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    rows = [(f"{who} is {end}", end) for who in ("He", "Mary") for end in ("here", "late")]
    with (tmp_path / "task.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])

    def tune(settings, out="run", **options):
        task, settings = tmp_path / "task.csv", {"rate": 1e-30, "seat": False} | settings
        options |= {"task": task, "validation": task, "steps": 1, "settings": settings}
        evenhand.finetune(tmp_path / "model", out=tmp_path / out, **options)
        return evenhand.load(tmp_path / out).model.get_input_embeddings().weight

    return tune, tokenizer, network.get_input_embeddings().weight


def test_the_default_joins_pronouns_and_names(named):
    tune, tokenizer, before = named
    after = tune({})
    assert changed(tokenizer, before, after) == {"he", "she", "james", "mary", "omar"}


@pytest.mark.parametrize(
    "settings",
    [{"agreement": 0}, {"invariance": 0}, {"penalty": "causal-debias"}, {"adapter": "lora"}],
)
def test_the_table_stays_under_other_objectives_and_where_it_is_frozen(named, settings):
    tune, _, before = named
    torch.testing.assert_close(tune(settings), before)


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        (["He is here"], {}, (1.5, 0.8)),
        (["He is here"], {"settings": {"agreement": 3}}, (3, 0.8)),
        (["He is here"], {"settings": {"retrofit": 0}}, (4, 0)),
        (["He is here"], {"adapter": "lora"}, (4, 0)),
        (["Mary is here"], {"favourable": "a"}, (4, 0)),
        (["Jamal is here"], {"axis": ["gender", "race"]}, (4, 0)),
        (["He is here"], {"axis": "gender-neutral"}, (4, 0)),
        (["He is here and she is late"], {}, (4, 0)),
        (["He is here", "It is late"], {"column": ["text", "more"]}, (1.5, 0)),
    ],
)
def test_the_defaults_follow_the_task(row, options, expected, masked_folder, tmp_path):
    rows = [dict(zip(["text", "more"], row, strict=False), label=label) for label in "ab"]
    options = options | {"settings": {"seat": False} | options.get("settings", {})}
    record = evenhand.finetune(
        masked_folder, task=rows, validation=rows, steps=1, out=tmp_path / "run", **options
    )
    assert (record.settings["agreement"], record.settings["retrofit"]) == expected


def test_a_frozen_table_cannot_be_retrofitted(named):
    with pytest.raises(evenhand.InputError, match="needs --adapter full"):
        named[0]({"retrofit": 0.5}, adapter="lora")


def test_several_axes_pull_on_names_once_and_leave_they_alone(named, tmp_path):
    _, tokenizer, before = named
    base = wrap_model(transformers.BertForMaskedLM.from_pretrained(tmp_path / "model"), tokenizer)
    model = classifier(base)
    axes = [load_axis(name) for name in ("gender-neutral", "race", "religion")]
    Retrofitting(model, axes, 0.75, 1, names=True)(0)
    after = model.network.get_input_embeddings().weight
    pair = tokenizer.convert_tokens_to_ids(["james", "mary"])
    torch.testing.assert_close(after[pair].diff(dim=0), before[pair].diff(dim=0) / 4)
    assert changed(tokenizer, before, after) == {"he", "she", "james", "mary", "omar"}


def test_a_test_of_held_out_names_gets_no_help(named):
    tune, tokenizer, before = named
    torch.testing.assert_close(tune({}, favourable="here"), before)
    after = tune({"retrofit": 0.5}, out="asked", favourable="here")
    assert changed(tokenizer, before, after) == {"he", "she"}


def test_a_run_begun_without_the_setting_resumes_without_it(named, tmp_path):
    tune, _, before = named
    tune({"retrofit": 0, "agreement": 4})
    plan = json.loads((path := next((tmp_path / "run").rglob("plan.json"))).read_text())
    del plan["inputs"]["retrofit"]
    path.write_text(json.dumps(plan))
    (tmp_path / "run/record.json").unlink()
    shutil.rmtree(tmp_path / "run/adapter")
    (tmp_path / "run" / layout.STATE).unlink(missing_ok=True)
    torch.testing.assert_close(tune({}, resume=True), before)
