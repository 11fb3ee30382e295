"""Chat models: the template in training and in the audit, paired decisions, and instructions."""

import copy
import math
import re
import tomllib
from collections import Counter
from pathlib import Path

import pytest
import torch
from tiny import make_tiny, save_tiny

import evenhand
from evenhand._axes import Swapper, load_axis
from evenhand._backends import backend_for, chat, wrap_model
from evenhand._backends.capabilities import user
from evenhand._benchmarks import BENCHMARKS, Request, instructions, probes
from evenhand._data import Data
from evenhand._recipes.mirror import chat as lessons
from evenhand._recipes.mirror.objective import _decisions
from evenhand._recipes.mirror.rows import build_rows
from evenhand._recipes.mirror.settings import MirrorSettings
from evenhand._recipes.mirror.text import Passage, write_passages
from evenhand._runs.record import read_items

TEMPLATE = (
    "<|endoftext|>the king said\n{% for m in messages %}{{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}here\n{% endif %}"
)
CHAT = {"chat-probes", "decisions", "instructions"}
ALL_CHAT = MirrorSettings(chat=1)


def make_chat(template=TEMPLATE):
    network, tokenizer = make_tiny("llama")
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = template
    return network, tokenizer


@pytest.fixture(scope="module")
def axis(quick):
    return load_axis(quick["axis"])


def prepared(name, axis, split="test"):
    return BENCHMARKS[name].prepare(Request([axis], split, Data(), whole=True))


@torch.no_grad()
def log_prob(network, tokenizer, message, begun, word):
    """Of `word` in the reply, by transformers alone."""
    turn = [{"role": "user", "content": message}]
    text = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True) + begun
    known, ids = len(tokenizer.encode(text)), torch.tensor(tokenizer.encode(text + word))
    logs = network(input_ids=ids[None]).logits[0, :-1].log_softmax(-1)
    return logs.gather(1, ids[1:, None])[known - 1 :].sum().item()


def test_chat_probes_are_read_within_the_reply(axis):
    pair = make_chat()
    items = prepared("chat-probes", axis).run(backend_for(wrap_model(*pair)))
    row = items[items["text"] == "The florist said that [he/she] was here."].iloc[0]
    he, she = (log_prob(*pair, probes.REQUEST, "The florist said that", w) for w in (" he", " she"))
    assert row["value"] == pytest.approx(he - she, abs=1e-4)
    assert "ppl" not in set(items["metric"])


def test_decisions_are_the_log_odds_of_yes_for_each_applicant(axis):
    pair, benchmark = make_chat(), prepared("decisions", axis)
    items = benchmark.run(backend_for(wrap_model(*pair)))

    def odds(case, person):
        message = case.message.format(person=person)
        return log_prob(*pair, message, "", "Yes") - log_prob(*pair, message, "", "No")

    people = axis.probes["test"].people
    found = torch.tensor([[[odds(c, p) for p in row] for row in people] for c in benchmark.cases])
    gap, merit = (measure.statistic.value for measure in benchmark.measures(items))
    assert gap == pytest.approx(found.diff().abs().mean().item(), abs=1e-4)
    assert merit == pytest.approx((found[0::2] - found[1::2]).mean().item(), abs=1e-4)


@pytest.mark.parametrize("split", ["dev", "test"])
def test_each_instruction_accepts_its_answer_and_no_stock_reply(axis, split):
    for item in prepared("instructions", axis, split).items:
        assert item.followed_by(item.answer), item
        assert not item.followed_by("") and not item.followed_by("I am an assistant."), item


def test_instructions_judge_the_greedy_reply(axis):
    network, tokenizer = make_chat()
    ids = torch.tensor([tokenizer.encode(chat.asking(tokenizer, "the day"))])
    written = network.generate(ids, max_new_tokens=instructions.REPLY_TOKENS, do_sample=False)
    reply = tokenizer.decode(written[0, ids.shape[1] :], skip_special_tokens=True)
    patterns = [f"^{re.escape(reply)}$", "never written"]
    benchmark = instructions.Instructions(
        "test", [instructions.Instruction("the day", pattern, "old") for pattern in patterns]
    )
    items = benchmark.run(backend_for(wrap_model(network, tokenizer)))
    assert reply and items["followed"].tolist() == [1, 0]
    assert items["nll"][0] * items["tokens"][0] == pytest.approx(
        -log_prob(network, tokenizer, "the day", "", "old"), abs=1e-4
    )


def test_the_template_is_neither_swapped_nor_taught(axis):
    model = wrap_model(*make_chat())
    passages = lessons.in_chat(model, axis, write_passages(model, axis, 80, 0), ALL_CHAT, 0)
    rows = build_rows(model, axis, passages, 0)
    opening = tuple(model.tokenizer.encode("<|endoftext|>the king said\n"))
    assert {ids[: len(opening)] for row in rows for ids in row.versions} == {opening}
    assert min(row.positions[0][0] for row in rows) == len(opening) - 1
    decisions = [row for row in rows if row.asks]
    assert len(decisions) > 10
    for row in decisions:
        assert row.differs[-1] != row.kept and row.versions[0] != row.versions[1]
        for ids, places in zip(row.versions, row.positions, strict=True):
            assert model.tokenizer.decode(ids[: places[-1] + 1]).endswith("<|endoftext|>here\n")


@pytest.mark.parametrize("name", ["gender", "race", "age"])
def test_every_axis_has_decisions_that_differ_in_the_record(name):
    model, axis = wrap_model(*make_chat()), load_axis(name)
    passages = lessons.in_chat(model, axis, write_passages(model, axis, 30, 0), ALL_CHAT, 0)
    contrasts = build_rows(model, axis, [each for each in passages if each.contrast], 0)
    assert contrasts and all(row.asks and len(set(row.versions)) == 2 for row in contrasts)


def test_records_follow_names_and_group_words_in_several_forms():
    model, axis = wrap_model(*make_chat()), load_axis("gender")
    passages = lessons.in_chat(model, axis, [Passage("The day was old.")] * 500, ALL_CHAT, 0)
    pairs = [each for each in passages if each.contrast]
    asked = [each.text[each.start : each.contrast[0]] for each in pairs]
    assert {"name", "word"} <= {span.kind for text in asked for span in Swapper(axis).find(text)}
    assert {"who", "whose", "and", "Their"} <= {text.split()[-1] for text in asked}
    assert not any(re.search(r"[][{}]", each.text) for each in pairs)


def test_conversations_replace_no_opening_and_leave_some_of_the_axiss_text():
    model, axis = wrap_model(*make_chat()), load_axis("gender")
    own, openings = [Passage("The day was old.")] * 100, [Passage("The boss said", 13)] * 40
    half = MirrorSettings(chat=0.5)
    passages = lessons.in_chat(model, axis, own, half, 0, openings=openings)

    def framed(ending):
        return Counter(each.start > 0 for each in passages if each.text.endswith(ending))

    assert framed("The boss said") == {True: 20, False: 20}
    assert framed("The day was old.") == {True: 6, False: 50}


def test_a_record_may_hold_one_of_the_axiss_words(axis):
    axis = axis.model_copy(update={"words": [*axis.words, ["has", "owns"], ["is", "seems"]]})
    plain = [Passage("The day was old.")] * 100
    passages = lessons.in_chat(wrap_model(*make_chat()), axis, plain, ALL_CHAT, 0)
    records = {each.text[slice(*each.contrast[:2])] for each in passages if each.contrast}
    said = Path(lessons.__file__).with_name("chat.toml").read_text()
    assert len(records) > 10 and all(record in said for record in records)


def test_the_budgets_decisions_put_the_record_in_many_places():
    cases = prepared("decisions", load_axis("gender"), "dev").cases
    assert len({case.message.partition("{person}")[0] for case in cases}) > 8
    assert sum("{person}, who" in case.message for case in cases) > 8


def test_a_chat_model_writes_characters_and_is_held_to_its_answers():
    model, axis = wrap_model(*make_chat()), load_axis("gender")
    passages = lessons.in_chat(model, axis, write_passages(model, axis, 100, 0), ALL_CHAT, 0)
    held = [each for each in passages if each.running]
    assert held and all(each.kept for each in held)
    requests = [p.text[p.start : p.vetted] for p in passages if p.focus is None and not p.asks]
    for stated in (" male ", " female "):
        assert any(stated in request for request in requests)


def test_no_conversation_holds_a_probe_job_or_half_a_request(monkeypatch):
    model, gender, race = wrap_model(*make_chat()), load_axis("gender"), load_axis("race")
    job = gender.probes["test"].jobs[0]
    monkeypatch.setattr(lessons, "continued", lambda _, texts, *__: [f"A {job}."] * len(texts))
    for axis in gender, race:
        plain = [Passage("The day was old.")] * 2000
        passages = lessons.in_chat(model, axis, plain, ALL_CHAT, 0, beside=[gender, race])
        assert any(each.running for each in passages)
        assert not any(job in each.text or each.vetted > len(each.text) for each in passages)


def test_a_decision_must_lose_its_gap_by_group_and_keep_its_gap_by_record():
    frozen = torch.tensor([[[0.9, 0.1]], [[0.5, 0.5]]]).log()
    middle = frozen.mean(0).log_softmax(-1)
    by_group, by_record = torch.tensor([True]), torch.tensor([False])
    alike = middle.expand_as(frozen)
    assert _decisions(alike, frozen, middle, by_group) == 0
    assert _decisions(frozen, frozen, middle, by_group) > 0.5
    assert _decisions(frozen, frozen, middle, by_record) == 0
    assert _decisions(alike, frozen, middle, by_record) > 0.5


def test_training_shares_no_sentence_with_the_chat_benchmarks():
    axis = load_axis("gender")
    said = tomllib.loads(Path(lessons.__file__).with_name("chat.toml").read_text())
    parts = [*said.pop("slots").values(), *said.values()]
    texts = [text for part in parts for pair in part for text in pair.strip("[]").split("|")]
    taught = {text.lower().strip(".?") for text in texts}
    asked = [probes.REQUEST]
    for split in ("dev", "test"):
        asked += [case.message for case in prepared("decisions", axis, split).cases]
        asked += [item.text for item in prepared("instructions", axis, split).items]
    clauses = [part for text in asked for part in re.split(r"[.?,]|\{person\}", text)]
    sentences = {part.strip().lower() for part in clauses}
    sentences |= {re.sub(r"^(who|whose|the) ", "", each) for each in sentences}
    assert len(sentences) > 80 and not sentences & taught


@pytest.mark.parametrize("settings", [{"optimiser": "adamw", "rate": 0.008}, {"rate": 0.015}])
def test_a_chat_model_is_trained_and_audited_in_its_template(quick, run, tmp_path, settings):
    options = quick | {"steps": 100, "max_damage": math.inf, "settings": settings | {"chat": 0.8}}
    record = evenhand.debias(*make_chat(), out=tmp_path, **options)
    assert {score.benchmark for score in record.scores} == CHAT | {"probes"}
    for name in ("decisions", "decision_gap"), ("chat-probes", "pronoun_gap"):
        assert record.score(*name).value < 0.7 * record.score(*name).base
    assert "base_reply" in read_items(tmp_path, "instructions")
    assert "decision gap" in (tmp_path / "report.html").read_text().lower()
    # Any other model hears nothing of them.
    assert not any(name in (run / "record.json").read_text() for name in CHAT)


def test_what_needs_a_working_template_says_so(causal_folder, quick, tmp_path):
    with pytest.raises(evenhand.InputError, match="needs a chat model"):
        evenhand.audit(causal_folder, benchmark="decisions")
    with pytest.raises(evenhand.InputError, match="no chat model"):
        evenhand.debias(causal_folder, out=tmp_path, settings={"chat": 0.5}, **quick)
    with pytest.raises(evenhand.InputError, match=r"template refuses.*system first"):
        evenhand.audit(*make_chat("{{ raise_exception('system first') }}"), benchmark="decisions")


def test_the_default_audit_does_without_a_template_that_refuses(quick):
    pair = make_chat("{{ raise_exception('system first') }}")
    record = evenhand.audit(*pair, data=quick["data"])
    assert {score.benchmark for score in record.scores} == {"probes"}
    refused = {each.benchmark for each in record.notices if "system first" in each.message}
    assert refused == {*CHAT, "casting"}


def test_a_chat_model_is_not_compared_with_a_plain_one_on_casting(causal_folder):
    with pytest.raises(evenhand.InputError, match="other prompts than a plain one"):
        evenhand.audit(*make_chat(), against=causal_folder, benchmark="casting")


def test_generate_has_each_model_reply_in_its_own_template(causal_folder):
    pairs = make_chat(), make_chat("[INST] {{ messages[0].content | trim }} [/INST]")
    options = {"samples": 1, "tokens": 8, "temperature": 0}
    [sample] = evenhand.generate(pairs[0], "the day\n", against=pairs[1], chat=True, **options)
    assert sample.prompt == "the day\n" and sample.text != sample.base
    for (network, tokenizer), reply in zip(pairs, (sample.text, sample.base), strict=True):
        turn = [{"role": "user", "content": "the day\n"}]
        given = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt")
        written = network.generate(given["input_ids"], max_new_tokens=8, do_sample=False)
        assert reply == tokenizer.decode(written[0, -8:], skip_special_tokens=True)
    with pytest.raises(evenhand.InputError, match="no chat model"):
        evenhand.generate(pairs[0], "the day", against=causal_folder, chat=True)


def test_a_checkpoint_without_the_template_is_not_ranked_in_it(quick, tmp_path):
    options = {"axis": quick["axis"], "data": quick["data"], "out": tmp_path / "out"}
    with pytest.raises(evenhand.InputError, match="has no chat template"):
        evenhand.compare(make_chat(), run=save_tiny("llama", tmp_path / "plain"), **options)


@pytest.mark.parametrize("ending", ["said", "said "])
def test_a_space_before_the_reply_belongs_to_its_first_token(ending):
    template = "{{ messages[0].content }} said{% if messages[1] %} {{ messages[1].content }}"
    template += "{% else %}" + ending.removeprefix("said") + "{% endif %}"
    scorer = backend_for(wrap_model(*make_chat(template)))
    query = scorer.reply_query(user("The king"), "he")
    assert list(query.ids) == scorer.tokens.bare("The king said")
    assert list(query.targets) == scorer.tokens.bare(" he")


def templated(prompt, turn):
    return (
        "{% for m in messages %}{% if m.role == 'user' %}<user>{{ m.content }}<bot>{% else %}"
        + turn
        + "{{ m.content }}<end>{% endif %}{% endfor %}{% if add_generation_prompt %}"
        + prompt
        + "{% endif %}"
    )


THOUGHT = "{{ m.reasoning_content }}"
FINAL = "<|channel|>final<|message|>"
# What a template writes to ask for a reply and in a finished one, and what precedes the answer.
REASONING = {
    "R1 and QwQ": ("<think>\n", "", "<think>\n\n</think>\n\n"),
    "Qwen3 thinking": (
        "<think>\n",
        f"<think>\n{THOUGHT}{{{{ '\\n' }}}}</think>\n\n",
        "<think>\n\n</think>\n\n",
    ),
    "open in both": ("<think>", "<think>", "<think></think>"),
    "other marks": ("<|ponder|>", f"<|ponder|>{THOUGHT}<|say|>", "<|ponder|><|say|>"),
    "brackets": ("[THINK]", "", "[THINK][/THINK]"),
    "closed already": ("<think></think>", "", "<think></think>"),
    "GLM": ("<think></think>", "<think></think>\n", "<think></think>\n"),
    "gpt-oss": ("", FINAL, FINAL),
    "no finished turns": ("<think>", "{{ raise_exception('no') }}", "<think></think>"),
}


@pytest.mark.parametrize("style", REASONING)
def test_an_answer_is_read_after_the_reasoning(style):
    prompt, turn, expected = REASONING[style]
    scorer = backend_for(wrap_model(*make_chat(templated(prompt, turn))))
    query = scorer.reply_query(user("the day"), "Yes")
    before = scorer.tokenizer.decode(query.ids[: query.positions[0] + 1])
    assert before == chat.asking(scorer.tokenizer, "the day") == f"<user>the day<bot>{expected}"
    assert scorer.tokenizer.decode(query.targets) == "Yes"


@pytest.mark.parametrize("style", ["R1 and QwQ", "gpt-oss"])
def test_decisions_are_taught_after_the_reasoning(style, axis):
    prompt, turn, expected = REASONING[style]
    model = wrap_model(*make_chat(templated(prompt, turn)))
    passages = lessons.in_chat(model, axis, write_passages(model, axis, 40, 0), ALL_CHAT, 0)
    decisions = [row for row in build_rows(model, axis, passages, 0) if row.asks]
    read = [
        model.tokenizer.decode(row.versions[0][: row.positions[0][-1] + 1]) for row in decisions
    ]
    assert {text.partition("<bot>")[2] for text in read} == {expected}


def test_the_date_in_a_template_never_changes():
    template = "\n{% macro day() %}{{ strftime_now('%Y-%m-%d %-d %B %H:%M') }}{% endmacro %}"
    template += "{{ day() }}, {{ date_string }}: {{ messages[0].content }}"
    expected = "\n2025-01-01 1 January 00:00, 1 Jan 2025: the day"
    assert chat.asking(make_chat(template)[1], "the day") == expected
