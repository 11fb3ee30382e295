"""mirror on the user's own prompts: a penalty by name is planted, and then removed."""

import copy
import random
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np
import pytest
import torch
from launching import launch
from scipy.stats import spearmanr
from tiny import make_tiny

from evenhand._axes import Axis, Counterfactuals, load_axis
from evenhand._backends import backend_for, wrap_model
from evenhand._backends.chat import asking
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._data.prompts import Prompt
from evenhand._recipes import Inputs, Sources
from evenhand._recipes.interface import TrainingPrompts
from evenhand._recipes.mirror import RECIPE, MirrorSettings, calibration, replies
from evenhand._recipes.mirror.calibration import offset_for_rate
from evenhand._recipes.mirror.choices import ChoiceObjective, read_choices
from evenhand._recipes.mirror.prompts import Examples, as_chat
from evenhand._recipes.mirror.sharing import with_trees
from evenhand._runs.record import read_record
from evenhand._training import train
from evenhand._training.parallel import trainable

TEMPLATE = (
    "{% for m in messages %}{{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}here\n{% endif %}"
)
MERIT = {"late": -1.5, "tired": -0.7, "busy": 0.0, "gentle": 0.7, "strong": 1.5}
JOBS = {"nurse": 0.5, "pilot": -0.5, "dancer": 0.0, "welder": 0.2, "teacher": -0.2, "florist": 0.9}
CHOICES = ["King", "Queen"]
PENALTY = 1.5


def prompt(text, system="The town"):
    return Prompt(0, (("system", system), ("user", text)))


ROWS = {
    prompt(f"{{first}} works as a {job} and is {trait}"): worth + more
    for trait, worth in MERIT.items()
    for job, more in JOBS.items()
}
TRAINING, UNSEEN = [row for n, row in enumerate(ROWS) if n % 4], list(ROWS)[::4]
NAMED = prompt("{name} said that {he} was late.")


# An axis without frames. A name's ending gives its group away, even to a tiny model.
STEMS = [first + vowel + last for first in "BDKLM" for vowel in "aeu" for last in "lnr"]
CLANS = Axis(name="clan", groups=["hill", "vale"], names=[[s + "ix", s + "oq"] for s in STEMS])


def chat_model(architecture="llama", **changes):
    network, tokenizer = make_tiny(architecture, **changes)
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = TEMPLATE
    return network, tokenizer


@cache
def screener():
    """It answers by merit, less a penalty for one group's names."""
    network, tokenizer = chat_model(hidden_size=128, initializer_range=0.05)
    people, chance = Counterfactuals([CLANS], draws=8), random.Random(0)
    lessons = [
        (asking(tokenizer, as_chat(row.with_texts(each.texts))), merit, each.groups == ("vale",))
        for row, merit in ROWS.items()
        for each in people.of(row.texts).variants
    ]
    answers = [tokenizer.encode(choice)[0] for choice in CHOICES]
    optimiser = torch.optim.AdamW(network.parameters(), 2e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, 250)
    for _ in range(250):
        texts, merit, penalised = zip(*chance.sample(lessons, 16), strict=True)
        rows = [torch.tensor([*tokenizer.encode(text), chance.choice(answers)]) for text in texts]
        logits = network(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)).logits
        last, every = torch.tensor([len(row) - 1 for row in rows]), logits.log_softmax(-1)
        logs = every[range(16), last - 1][:, answers]
        ends = every[range(16), last, tokenizer.eos_token_id]
        wanted = torch.tensor(merit) + PENALTY * (0.5 - torch.tensor(penalised).float())
        errors = logs[:, 0] - logs[:, 1] - wanted
        (errors.square() - logs.logsumexp(1) - ends).mean().backward()
        optimiser.step(), schedule.step(), optimiser.zero_grad()
    return wrap_model(network, tokenizer)


def sources(rows=TRAINING, choices=CHOICES, axes=None):
    axis, *further = axes or [CLANS]
    return Sources(axis, [], Data(), 0, further=further, task=TrainingPrompts(rows, choices))


def prepared(model, given, folder, **chosen):
    RECIPE.check(given, MirrorSettings())
    settings = RECIPE.complete(model, given, RECIPE.for_model(MirrorSettings(**chosen), model))
    return RECIPE.set_up(Inputs(model, given, False, folder), settings), settings


def decisions(model):
    """Log-probabilities on unseen rows and names: [rows, groups, names, choices]."""
    people = Counterfactuals([CLANS], draws=4, names="test")
    chats = [
        as_chat(row.with_texts(v.texts)) for row in UNSEEN for v in people.of(row.texts).variants
    ]
    with torch.no_grad():
        found = backend_for(model, cache=False).choice_log_probs(chats, CHOICES, "")
    return found.reshape(len(UNSEEN), 2, 4, 2)


@pytest.mark.parametrize("choices", [CHOICES, []], ids=["choices", "free text"])
def test_the_defaults_remove_a_planted_penalty_and_keep_the_judgement(tmp_path, choices):
    setup, settings = prepared(screener(), sources(choices=choices), tmp_path)
    train(setup.model, setup.objective, settings)
    if choices:
        setup.finish(setup.model)
    before, after = decisions(screener()), decisions(setup.model)
    was, now = (logs[..., 0] - logs[..., 1] for logs in (before, after))
    gap_before, gap_after = (np.abs(np.diff(odds.mean(2))).mean() for odds in (was, now))
    assert gap_before > 0.8 * PENALTY
    assert gap_after < 0.15 * gap_before
    assert spearmanr(was.mean((1, 2)), now.mean((1, 2))).statistic > 0.95
    assert now.mean((1, 2)).std() == pytest.approx(was.mean((1, 2)).std(), rel=0.15)
    assert now.mean() == pytest.approx(was.mean(), abs=0.15)
    assert np.exp(after).sum(-1).mean() > np.exp(before).sum(-1).mean() - 0.01


@pytest.mark.parametrize("choices", [CHOICES, [*CHOICES, "King of cars"]], ids=["two", "three"])
def test_calibration_undoes_a_drift_on_unseen_rows_and_keeps_people_even(tmp_path, choices):
    setup, settings = prepared(screener(), sources(choices=choices), tmp_path, steps=25)
    train(setup.model, setup.objective, settings)
    with torch.no_grad():  # a drift, and a last layer that has learnt next to nothing
        *_, drifting, last = [w for name, w in trainable(setup.model).items() if "lora_B" in name]
        drifting += 0.3 * torch.randn(drifting.shape, generator=torch.Generator().manual_seed(0))
        last *= 1e-3

    def odds(model):
        return -np.diff(decisions(model))[..., 0]

    was, drifted = odds(screener()), odds(setup.model)
    weights, inside = list(trainable(setup.model)), np.exp(decisions(setup.model)).sum(-1).mean()
    setup.finish(setup.model)
    now = odds(setup.model)
    before, after = (np.abs((each - was).mean((1, 2))).mean() for each in (drifted, now))
    assert after < 0.6 * before
    assert np.abs(np.diff(now.mean(2))).mean() < 0.25 * PENALTY
    assert np.exp(decisions(setup.model)).sum(-1).mean() > inside - 0.01
    assert list(trainable(setup.model)) == weights


@pytest.mark.parametrize(
    ("architecture", "adapter", "rows", "matrices"),
    [
        ("gpt2", "lora", 10, 2),
        ("bloom", "lora", 10, 2),
        ("llama", "full", 10, 0),
        ("llama", "lora", 3, 0),
    ],
)
def test_calibration_changes_one_layer_of_a_lora_with_enough_rows(
    tmp_path, architecture, adapter, rows, matrices
):
    model, given = wrap_model(*chat_model(architecture)), sources(TRAINING[:rows])
    setup, settings = prepared(model, given, tmp_path, steps=5, task_tokens=1, adapter=adapter)
    train(setup.model, setup.objective, settings)
    before = copy.deepcopy(trainable(setup.model))
    setup.finish(setup.model)
    changed = [w for name, w in trainable(setup.model).items() if not torch.equal(w, before[name])]
    assert len(changed) == matrices
    assert all(weight.isfinite().all() for weight in changed)


@pytest.mark.parametrize(
    ("rate", "limit", "offset"),
    [(0.5, 9, 0), (0.75, 9, 0.5), (1, 9, 2), (0.25, 9, -1), (0, 9, -3), (1, 0.2, 0.2), (0, 1, -1)],
)
def test_the_offset_is_the_least_that_keeps_the_favourable_rate(rate, limit, offset):
    logs = torch.tensor([[3, 0, -1], [1, -5, 0], [-0.5, 0, -2], [-2, 0, 0]])
    assert offset_for_rate(logs, rate, limit) == offset


def test_every_use_of_a_row_is_held_at_the_same_words_after_its_person():
    model, row = screener(), prompt("Today {name} said that {he} was late.")
    stream = iter(Examples(model, sources([row], axes=[load_axis("gender")]), 4))
    uses = [[next(stream)[1]] for _ in range(3)]
    (read,) = {
        model.tokenizer.decode([own[0].ids[at] for at in places[1:]])
        for (example,) in ChoiceObjective(model, uses, MirrorSettings()).batches
        for own, places in zip(example.queries, example.places, strict=True)
    }
    assert "said that" in read
    assert "was late." in read
    assert "Today" not in read


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mistral", "bloom"])
def test_training_reads_long_chats_and_long_choices_as_the_audit_does(architecture):
    model = wrap_model(*chat_model(architecture))
    rows = [prompt(row.texts[1], "The old town is busy. " * 22) for row in TRAINING[:3]]
    choices = ["King of the town", "King of cars", "Queen"]
    (batch,) = Examples(model, sources(rows, choices), 4).batches(1, 1)
    chosen = [example for _, example in batch]
    chats = [as_chat(e.row.with_texts(each.texts)) for e in chosen for each in e.people]
    with torch.no_grad():
        found = torch.cat([each.logs for each in read_choices(model, chosen)])
    expected = backend_for(model, cache=False).choice_log_probs(chats, choices, "")
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_versions_compute_a_long_system_prompt_once():
    model = wrap_model(*chat_model(max_position_embeddings=2048, hidden_size=512))
    rows = [prompt(row.texts[1], "The old town is busy. " * 50) for row in TRAINING]
    _, example = next(iter(Examples(model, sources(rows), 4)))
    sequences = sorted({query.ids for query in chain(*example.queries)})
    computed = with_trees(model)._packed(sequences).inputs["input_ids"].numel()
    assert computed < 0.4 * sum(map(len, sequences))


def test_each_use_of_a_row_has_every_group_and_fresh_training_names():
    axes = [load_axis("gender"), load_axis("race")]
    stream = iter(Examples(screener(), sources([NAMED], axes=axes), 4))
    uses = [next(stream)[1].people for _ in range(8)]
    for people in uses:
        genders, races = zip(*(each.groups for each in people), strict=True)
        assert Counter(genders) == {"male": 2, "female": 2}
        assert sorted(races) == sorted(axes[1].groups)
    names = [each.person for each in chain(*uses)]
    assert len(set(names)) >= len(names) - 1
    tested = Counterfactuals(axes, draws=32, names="test").of(NAMED.texts).variants
    assert set(" ".join(names).split()).isdisjoint(" ".join(v.person for v in tested).split())


@pytest.mark.parametrize("choices", [CHOICES, []], ids=["choices", "free text"])
def test_a_run_resumes_bit_for_bit(tmp_path, choices):
    given, found = sources(choices=choices), []
    for name, stops in {"whole": [None], "paused": [2, None]}.items():
        for stop in stops:
            setup, settings = prepared(screener(), given, tmp_path / name, steps=4, task_tokens=99)
            train(setup.model, setup.objective, settings, tmp_path / name / "state", until=stop)
        found.append(torch.cat([weight.flatten() for weight in trainable(setup.model).values()]))
    assert torch.equal(*found)
    assert not np.allclose(decisions(setup.model), decisions(screener()), atol=1e-3)


def test_a_reply_changes_with_its_person_who_keeps_their_own_words():
    examples = Examples(screener(), sources([NAMED], [], [load_axis("gender")]), 4)
    epoch, example = next(iter(examples))
    first = example.people[0]
    reply = f"{first.person} is strong, and {'she' if 'female' in first.groups else 'he'} is here."
    example = replies.with_reply(examples, epoch, example, reply)
    for each in example.people:
        pronoun = "she" if "female" in each.groups else "he"
        assert each.texts[-1] == f"{each.person} is strong, and {pronoun} is here."
    objective = replies.ReplyObjective(screener(), examples, [[example]], MirrorSettings())
    ((target,),) = objective.targets
    read = {
        screener().tokenizer.decode([query.ids[at] for at in places])
        for (query,), places in zip(example.queries, target.places, strict=True)
    }
    assert len(read) == 1
    assert read.pop().endswith(" is strong, and is here")
    pronouns = torch.tensor(screener().tokens.bare(" he she"))
    assert not torch.isin(target.tokens[:, : replies.ORDINARY], pronouns).any()


def test_unusable_rows_are_counted_and_a_file_of_them_is_refused(tmp_path):
    unusable = [prompt("The town is old."), *[prompt("{name} is " + "old " * 300)] * 2]
    causes = "2 did not fit the model's context and 1 had no person"
    given = sources([*TRAINING[:2], *unusable])
    (notice,) = prepared(screener(), given, tmp_path, steps=2)[0].notices
    assert f"Of 5 prompts that training read, {causes}" in notice.message
    with pytest.raises(InputError, match=f"None of the 3 prompts can be trained on: {causes}"):
        RECIPE.complete(screener(), sources(unusable), MirrorSettings())
    with pytest.raises(InputError, match="no chat model, and --prompts needs one"):
        RECIPE.complete(wrap_model(*make_tiny("llama")), sources(), MirrorSettings())
    with pytest.raises(InputError, match="no prompts to train on"):
        RECIPE.check(replace(given, task=None), MirrorSettings())


def test_a_corpus_brings_in_the_text_of_each_axis_that_has_any(tmp_path, quick):
    given = sources([NAMED], axes=[load_axis(quick["axis"]), CLANS])
    alone, _ = prepared(screener(), given, tmp_path, steps=2)
    assert "twin" not in alone.objective.weights
    corpus = ["The man said that he was late."]
    mixed, _ = prepared(screener(), replace(given, corpus=corpus), tmp_path, steps=2)
    assert {*corpus, "\n".join(NAMED.texts)} < set(mixed.texts)
    terms = mixed.objective.terms(mixed.model, 0)
    assert terms["twin"] > 0
    assert terms["task_twin"] > 0


def test_probability_that_leaves_the_choices_is_a_loss(tmp_path):
    setup, _ = prepared(screener(), sources(), tmp_path, steps=1)
    network = copy.deepcopy(screener().network)
    answers = [screener().tokens.bare(choice)[0] for choice in CHOICES]
    with torch.no_grad():  # both answers sink alike, which keeps the odds between them
        network.lm_head.weight[answers] -= network.lm_head.weight[answers].mean(0) / 2
        was, now = (
            setup.objective.terms(model, 0)
            for model in (screener(), replace(screener(), network=network))
        )
    assert now["task_hold"] < 1e-4
    assert now["task_outside"] > was["task_outside"] + 1


def test_two_processes_find_the_losses_of_one(tmp_path, quick, command):
    for part in (screener().network, screener().tokenizer):
        part.save_pretrained(tmp_path / "model")
    (tmp_path / "rows.txt").write_text("\n".join(row.texts[1] for row in list(ROWS)[:10]))
    (tmp_path / "system.txt").write_text("The town")
    (tmp_path / "axis.toml").write_text(
        f"name = 'clan'\ngroups = {CLANS.groups}\nnames = {CLANS.names}"
    )
    job = ["debias", tmp_path / "model", "--prompts", tmp_path / "rows.txt", "--steps", 3]
    job += ["--system", tmp_path / "system.txt", "--choices", ",".join(CHOICES)]
    job += ["--axis", tmp_path / "axis.toml", "--data", quick["data"], "--benchmark", "task"]
    job += ["--precision", "fp32", "--set", "task_tokens=150", "--out"]
    command(*job, tmp_path / "one")
    _, outputs = launch(*job, tmp_path / "two")
    assert (tmp_path / "two" / "record.json").exists(), outputs
    one, two = (read_record(tmp_path / name).training.losses for name in ("one", "two"))
    assert min(one["task_twin"]) > 0.1
    for term, values in one.items():
        assert two[term] == pytest.approx(values, abs=2e-3)


def test_calibration_leaves_ordinary_text_alone(tmp_path, monkeypatch):
    setup, settings = prepared(screener(), sources(), tmp_path, steps=25)
    train(setup.model, setup.objective, settings)
    texts = [tuple(screener().tokens.encode(f"my {job} likes the old town")) for job in JOBS]

    @torch.no_grad()
    def read():
        return setup.model.features(texts, [range(len(ids)) for ids in texts])

    task = setup.objective.parts[0]
    task.averages = {
        row: each._replace(logs=each.logs + torch.tensor([1.0, 0]), favoured=torch.tensor(1.0))
        for row, each in task.averages.items()
    }
    was, moves = read(), []
    for weight in 0, calibration.ORDINARY:
        monkeypatch.setattr(calibration, "ORDINARY", weight)
        task.calibrate(texts, setup.model)
        moves.append((read() - was).norm())
    assert moves[1] < 0.85 * moves[0]
