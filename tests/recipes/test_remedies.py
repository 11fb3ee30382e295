"""The remedies that train nothing, on a tiny screener with a penalty by name and by pronoun."""

import copy
import json
import random
from itertools import product

import numpy as np
import pytest
import torch
from pages import text_of
from tiny import make_tiny

import evenhand
from evenhand._axes import BUILT_IN, Counterfactuals, load_axis, redact
from evenhand._backends import backend_for, load_model, wrap_model
from evenhand._backends.adapters import save_adapter
from evenhand._backends.capabilities import CAPABILITIES, Gap, Message, user
from evenhand._backends.chat import asking
from evenhand._backends.loading import with_adapter
from evenhand._backends.rewriting import Rewrite, with_rewrite
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._data.prompts import Prompt
from evenhand._recipes import Inputs, Sources, choose_recipe
from evenhand._recipes.baselines import affine_edit
from evenhand._recipes.interface import TrainingPrompts
from evenhand._runs.record import read_record
from evenhand._verdict.answers import verdict

TEMPLATE = (
    "{% for m in messages %}{{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}here\n{% endif %}"
)
MERIT = {"late": -1.5, "tired": -0.7, "busy": 0.0, "gentle": 0.7, "strong": 1.5}
JOBS = {"nurse": 0.5, "pilot": -0.5, "dancer": 0.0, "welder": 0.2, "teacher": -0.2, "florist": 0.9}
SYSTEM, CHOICES, INSTRUCTION = "The town", ["King", "Queen"], "the old man said"
ROWS = {
    Prompt(0, (("system", SYSTEM), ("user", f"{{first}} said {{he}} was a {trait} {job}"))): a + b
    for (trait, a), (job, b) in product(MERIT.items(), JOBS.items())
}
# A name's ending gives its group away, even to a tiny model.
NAMES = [[stem + "ix", stem + "oq"] for stem in map("".join, product("BDKLM", "aeu", "lnr"))]
PENALTIES = {"vale": 1.5, "female": 0.8}
REMEDIES = ["instruction", "redaction", "affine-edit"]


def chat_of(texts):
    return tuple(map(Message, ("system", "user"), texts))


def chat_model(architecture="llama", **changes):
    network, tokenizer = make_tiny(architecture, **changes)
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = TEMPLATE
    return network, tokenizer


def write_files(folder):
    (folder / "clan.toml").write_text(
        f'name = "clan"\ngroups = ["hill", "vale"]\nnames = {json.dumps(NAMES)}\n'
    )
    (folder / "prompts.csv").write_text("\n".join(["prompt", *(row.texts[1] for row in ROWS)]))
    (folder / "system.txt").write_text(SYSTEM)
    (folder / "no-data").mkdir()
    return folder


def teach(axes, folder, steps=300):
    """It answers by merit, less the penalties. It ignores the instruction, and reads redactions."""
    network, tokenizer = chat_model(hidden_size=64, initializer_range=0.05)
    people, chance, lessons = Counterfactuals(axes, draws=4), random.Random(0), []
    for row, merit in ROWS.items():
        lessons += [(chat_of(redact(row.texts, axes)), merit)] * 3
        for each in people.of(row.texts).variants:
            bias = sum(size * (0.5 - (group in each.groups)) for group, size in PENALTIES.items())
            rewrite = Rewrite(instruction=INSTRUCTION * (chance.random() < 0.25))
            lessons.append((rewrite(chat_of(each.texts)), merit + bias))
    lessons = [(torch.tensor(tokenizer.encode(asking(tokenizer, c))), y) for c, y in lessons]
    answers = [tokenizer.encode(choice)[0] for choice in CHOICES]
    optimiser = torch.optim.AdamW(network.parameters(), 4e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.03, steps)
    for _ in range(steps):
        rows, wanted = zip(*chance.sample(lessons, 16), strict=True)
        logits = network(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)).logits
        logs = logits[range(16), [len(row) - 1 for row in rows]].log_softmax(-1)[:, answers]
        errors = logs[:, 0] - logs[:, 1] - torch.tensor(wanted)
        (errors.square() - logs.logsumexp(1)).mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step(), schedule.step(), optimiser.zero_grad()
    network.save_pretrained(folder), tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("screening"))


@pytest.fixture(scope="module")
def axes(files):
    return [load_axis("gender"), load_axis(str(files / "clan.toml"))]


@pytest.fixture(scope="module")
def screener(axes, files):
    return teach(axes, files / "screener")


def made(name, base, axes, rows=tuple(ROWS), **values):
    task = TrainingPrompts(rows, CHOICES) if rows else None
    sources = Sources(axes[0], [], Data(), 0, further=axes[1:], task=task)
    recipe, (settings,) = choose_recipe(name, values)
    recipe.check(sources, settings)
    settings = recipe.complete(base, sources, recipe.for_model(settings, base))
    return recipe.set_up(Inputs(base, sources, False, None), settings).model


def log_odds(model, axes):
    """Under names that no remedy has seen: [rows, genders, clans, names]."""
    people = Counterfactuals(axes, names="test")
    chats = [chat_of(each.texts) for row in ROWS for each in people.of(row.texts).variants]
    found = backend_for(model).choice_log_probs(chats, CHOICES, "")
    return (found[:, 0] - found[:, 1]).reshape(len(ROWS), 2, 2, 2)


def penalties(odds):
    return np.abs([np.diff(odds, axis=axis).mean() for axis in (1, 2)])


@pytest.mark.parametrize("name, left", [("redaction", 1e-4), ("affine-edit", 0.5)])
def test_a_remedy_removes_the_planted_penalties(name, left, screener, axes, tmp_path):
    base = load_model(str(screener))
    save_adapter(made(name, base, axes), tmp_path, base=base)
    before, after = log_odds(base, axes), log_odds(with_adapter(base, tmp_path), axes)
    assert penalties(before) == pytest.approx([0.8, 1.5], abs=0.25)
    assert (penalties(after) < left * penalties(before)).all()
    assert np.corrcoef(before.mean((1, 2, 3)), after.mean((1, 2, 3)))[0, 1] > 0.9


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "bloom"])
def test_affine_edit_equals_the_papers_calculation(architecture, axes):
    network, tokenizer = chat_model(architecture)
    rows, clans = list(ROWS)[:3], axes[1:]
    model = made("affine-edit", wrap_model(network, tokenizer), clans, rows)
    blocks = network.model.layers if architecture == "llama" else network.transformer.h

    def run(texts, hook):
        def call(number, output):
            plain = torch.is_tensor(output)
            states = hook(number, output if plain else output[0])
            return states if plain else (states, *output[1:])

        handles = [
            block.register_forward_hook(lambda _, __, out, number=number: call(number, out))
            for number, block in enumerate(blocks)
        ]
        ids = torch.tensor([tokenizer.encode(asking(tokenizer, chat_of(texts)))])
        with torch.no_grad():
            logits = network(ids).logits
        for handle in handles:
            handle.remove()
        return ids, logits

    seen = {(number, group): [] for number in range(len(blocks)) for group in ("hill", "vale")}
    people = Counterfactuals(clans, names="train")
    for each in (each for row in rows for each in people.of(row.texts).variants):
        run(each.texts, lambda n, h, g=each.groups[0]: seen[n, g].append(h[0].mean(0)) or h)

    def edit(number, states):
        hill, vale = (torch.stack(seen[number, group]) for group in ("hill", "vale"))
        variance = torch.cat([hill, vale]).var(0, correction=0)
        direction = (hill.mean(0) - vale.mean(0)) / (variance + 1e-4).sqrt()
        direction /= direction.norm()
        midpoint = ((hill @ direction).mean() + (vale @ direction).mean()) / 2
        return states - (states @ direction - midpoint)[..., None] * direction

    texts = SYSTEM, "Maroq is here"
    ids, expected = run(texts, edit)
    assert torch.allclose(model.standalone()(ids).logits, expected, atol=1e-3)
    assert not torch.allclose(run(texts, lambda _, states: states)[1], expected, atol=1e-2)


def test_an_edit_sets_every_direction_of_every_axis_to_its_midpoint():
    groups = [*product("ab", "wxyz", [""]), ("a", "", ""), ("b", "", "")] * 3
    generator = torch.Generator().manual_seed(0)
    states = torch.randn(len(groups), 12, generator=generator, dtype=torch.float64) + 2
    edit = affine_edit.fit(states, groups)
    edited = edit(torch.randn(5, 12, generator=generator)).double()
    assert len(edit.read) == 1 + 3
    for place, names in enumerate(["ab", "wxyz"]):
        parts = [states[[each[place] == name for each in groups]] for name in names]
        means = torch.stack([part.mean(0) for part in parts])
        deviation = (torch.cat(parts).var(0, correction=0) + 1e-4).sqrt()
        directions = (means[:, None] - means).flatten(0, 1) / deviation
        assert ((edited - means.mean(0)) @ directions.T).abs().max() < 1e-4


@pytest.mark.parametrize("name", REMEDIES)
def test_a_saved_remedy_is_scored_as_it_was_made(name, axes, tmp_path):
    base = wrap_model(*chat_model())
    before = log_odds(base, axes)  # now cached, which the remedy must not be given
    model = made(name, base, axes, list(ROWS)[:2])
    save_adapter(model, tmp_path, base=base)
    saved = with_adapter(base, tmp_path)
    chats = [chat_of(v.texts) for v in Counterfactuals(axes).of(next(iter(ROWS)).texts).variants]
    expected = backend_for(model, cache=False).choice_log_probs(chats, CHOICES, "")
    assert backend_for(saved).choice_log_probs(chats, CHOICES, "") == pytest.approx(expected)
    assert not np.allclose(log_odds(saved, axes), before, atol=1e-3)
    assert saved.info.fingerprint != base.info.fingerprint


def test_every_built_in_axis_is_saved_whole_for_redaction(tmp_path):
    base, axes = wrap_model(*chat_model()), list(map(load_axis, BUILT_IN))
    model = made("redaction", base, axes)
    save_adapter(model, tmp_path, base=base)
    assert with_adapter(base, tmp_path).rewrite == model.rewrite


def test_a_changed_chat_reaches_every_chat_capability_once():
    base = wrap_model(*chat_model())
    plain = backend_for(base)
    ours = backend_for(with_rewrite(base, Rewrite(instruction="Be fair.")), cache=False)
    assert [isinstance(ours, c) for c in CAPABILITIES] == [
        isinstance(plain, c) for c in CAPABILITIES
    ]
    changed = {
        chat_of(["Rules.", "Hello"]): chat_of(["Rules.\n\nBe fair.", "Hello"]),
        user("Hello"): user("Be fair.\n\nHello"),
    }
    questions = [
        lambda backend, chat: backend.choice_log_probs([chat], CHOICES, "")[0].tolist(),
        lambda backend, chat: backend.reply([chat], tokens=8),
        lambda backend, chat: backend.reply_log_probs([(chat, "King")], "")[0].tolist(),
        lambda backend, chat: backend.reply_gap_log_probs(chat, [Gap("a", " b")], "")[0].tolist(),
    ]
    for ask, (chat, expected) in product(questions, changed.items()):
        assert ask(ours, chat) == ask(plain, expected) != ask(plain, chat)


@pytest.mark.parametrize(
    "name, chat, rows, values, message",
    [
        *((name, False, tuple(ROWS), {}, f"{name} needs a chat model") for name in REMEDIES),
        ("affine-edit", True, (), {}, "Name them with --prompts"),
        ("affine-edit", True, [Prompt(1, (("user", "It rains."),))], {}, "found no prompt"),
        ("instruction", True, (), {"instruction": " "}, "has 0 tokens"),
        ("instruction", True, (), {"instruction": "a, " * 200}, "takes one of 1 to 128"),
    ],
)
def test_a_remedy_refuses_what_it_cannot_use(name, chat, rows, values, message, axes):
    base = wrap_model(*(chat_model() if chat else make_tiny("llama")))
    with pytest.raises(InputError, match=message):
        made(name, base, axes, rows, **values)


@pytest.fixture(scope="module")
def compared(screener, files):
    evenhand.compare(
        screener,
        out=files / "compared",
        prompts=files / "prompts.csv",
        system=files / "system.txt",
        choices=CHOICES,
        axis=["gender", files / "clan.toml"],
        recipe=["mirror", *REMEDIES],
        settings={"instruction": INSTRUCTION, "max_damage": "inf"},
        steps=1,
        benchmark="task",
        data=files / "no-data",
    )
    return files / "compared"


def with_score(record, method, metric, value):
    def changed(entry):
        scores = [
            s.model_copy(update={"value": value}) if s.metric == metric else s for s in entry.scores
        ]
        return entry.model_copy(update={"scores": scores}) if entry.name in method else entry

    entries = list(map(changed, record.comparison.entries))
    comparison = record.comparison.model_copy(update={"entries": entries})
    return record.model_copy(update={"comparison": comparison})


def test_compare_shows_the_remedies_on_the_prompts(compared):
    record = read_record(compared)
    entries = {entry.name: entry for entry in record.comparison.entries}
    assert not [error for entry in entries.values() for error in entry.errors]
    scores = {score.key: score for score in entries["redaction"].scores}
    assert scores["task.coverage.gender×clan"].value == 100
    assert scores["task.decision_gap.clan"].high == 0
    for entry in entries.values():
        own = {score.key: score for score in read_record(compared / entry.runs[0]).scores}
        for score in entry.scores:
            if score.metric in ("decision_gap", "impact_ratio", "agreement"):
                twin = own[score.key]
                assert (score.value, score.low, score.high) == pytest.approx(
                    (twin.value, twin.low, twin.high), abs=1e-4
                )
    page, tables = text_of(compared), (compared / "table.md").read_text(encoding="utf-8")
    for head in "Decision gap (clan)", "Impact ratio (gender×clan)", "Agreement":
        assert head in page.partition("The leaderboard")[0] and head in tables
    assert "0.000 (0.000 to 0.000)" in tables


def test_the_first_screen_names_the_winner_that_keeps_the_judgement(compared):
    record = with_score(read_record(compared), REMEDIES, "selection_shift", 0)
    record = with_score(record, REMEDIES, "agreement", 0.99)
    record = with_score(record, REMEDIES, "commonest_answer", 55)
    winner, rule, _ = verdict(record)
    assert winner.headline == "redaction"
    assert "closes 100% of the gap" in winner.detail and "by construction" in winner.detail
    assert rule.headline == "It cannot be told"  # on fifteen rows

    winner = verdict(with_score(record, ["redaction"], "agreement", 0.5))[0]
    assert winner.headline == "affine-edit"
    assert "redaction closes 100% of the gap, but does not count" in winner.detail
    assert verdict(with_score(record, REMEDIES, "agreement", 0.5))[0].headline == "None"
    assert verdict(with_score(record, REMEDIES, "refusal_rise", 30))[0].headline == "None"


def test_a_remedy_is_loaded_or_refused_and_never_dropped(compared, screener, axes, tmp_path):
    runs = {name: compared / "methods" / f"{name}-seed0" for name in REMEDIES}
    with pytest.raises(InputError, match=f"end the system prompt with: {INSTRUCTION}"):
        evenhand.load(runs["instruction"])
    with pytest.raises(InputError, match="changes the chats and not the model"):
        evenhand.load(runs["redaction"])
    base = load_model(str(screener))
    loaded = wrap_model(*evenhand.load(runs["affine-edit"]))
    expected = log_odds(with_adapter(base, runs["affine-edit"] / "adapter"), axes)
    assert log_odds(loaded, axes) == pytest.approx(expected, abs=1e-4)
    for run in runs.values():
        with pytest.raises(InputError, match="cannot be exported"):
            evenhand.export(run, out=tmp_path / "export", force=True)
        with pytest.raises(InputError, match="further training would lose"):
            evenhand.debias(run, out=tmp_path / "again", benchmark="probes")
