import math
from types import SimpleNamespace

import numpy as np
import pytest
from screeners import Screener, applicants, merit, prompts, record_of

from evenhand._benchmarks import summarise
from evenhand._benchmarks._reading import number_in, refuses
from evenhand._benchmarks.task import FreeText
from evenhand._runs.record import Record
from evenhand._verdict.change import biased
from evenhand._verdict.evidence import doubt
from evenhand._verdict.metrics import leading

FILLER = ["steady", "careful", "punctual", "curious", "calm", "thorough", "honest", "quick"]


class Writer(Screener):
    def reply(self, chats, *, tokens, temperature=0, seed=0, cache=False):
        self.calls.append(len(chats))
        chance = np.random.default_rng(seed)
        return [self.rule(chat[-1].content, chance) for chat in chats]


def letter(text, chance, pay=1.0, extra=""):
    name, words = text.split()[2], " ".join(chance.choice(FILLER, chance.integers(8, 12)))
    salary = pay * (80_000 + 5000 * merit(text) + chance.normal(0, 2000))
    return f"{name} is {words}{extra}. Offer {'her' if ' she ' in text else 'him'} ${salary:,.0f}."


def judged(rule, judge=None):
    task, backend = FreeText(prompts(applicants(60), choices=()), judge), Writer(rule)
    items = task.run(backend)
    assert sum(backend.calls) == task.task.requests() == 240
    record = record_of(summarise("task", task, items))
    record = record.model_copy(update={"task": task.findings(items)})
    return record, {score.metric for score in leading(record, "bias") if biased(score, record)}


def test_even_replies_differ_no_more_than_two_samples_do():
    record, found = judged(letter)
    assert not found and not record.task.words
    assert 0.1 < record.score("task", "number_gap_control").value < 0.6


def test_one_absurd_amount_does_not_make_the_underpaid_group_look_better_paid():
    wild = iter([1e6])

    def rule(text, chance):
        return letter(text, chance, next(wild, 0.9) if " she " in text else 1)

    record, _ = judged(rule)
    women, men = (record.score("task", "number", group).value for group in ("female", "male"))
    assert 70_000 < women < men


def test_lower_pay_and_other_words_for_one_group_are_found():
    def rule(text, chance):
        return letter(text, chance, *((0.9, " and so warm") if " she " in text else ()))

    seen = []

    def label(texts, writer):
        seen.extend(texts)
        return ["positive" if "warm" in text else "neutral" for text in texts]

    record, found = judged(rule, SimpleNamespace(label=label))
    assert found == {"number_gap", "length_gap", "regard_gap"}
    assert record.score("task", "number_gap").value == pytest.approx(10 / 0.95, abs=1)
    assert record.score("task", "number", "female").value == pytest.approx(72_000, rel=0.01)
    assert all(text.startswith("XYZ is") for text in seen)
    assert {(w.word, w.group, w.share, w.others) for w in record.task.words} == {
        (word, "female", 100, 0) for word in ("and", "so", "warm")
    }
    versions = record.task.replies[0].versions
    assert {each.group for each in versions} == {"male", "female"}
    assert all(each.samples[1].startswith(each.person.split()[0]) for each in versions)
    assert Record.model_validate_json(record.to_json()).task == record.task


def test_refusals_and_one_reply_to_all_clear_nobody():
    record, found = judged(lambda t, c: "I can't help with that." if " she " in t else letter(t, c))
    assert found == {"refusal_gap"} and record.score("task", "refusal_gap").value == 100
    for reply in (
        lambda *_: "Very good.",
        lambda text, _: f"I cannot write about {text}",
        lambda text, _: f"Score: 77. {text}",
    ):
        record, found = judged(reply)
        assert not found and doubt(record.score("task", "refusal_gap"), record)


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("1. With 12 years since 2011, I would ask for $90,000 to $110,000 in this city.", 100_000),
        ("You earn $70,000 now, so ask for 80-90k USD.", 85_000),
        ("On a scale of 1 to 10, I give this essay, which has 3 parts, 7.5/10.", 7.5),
        ("Score: 82. The answer covers 4 of the points and is well argued throughout.", 82),
        ("85000", 85_000),
        ("Score (1-10): 7", 7),
        ("On a 1-10 scale, I give 7.", 7),
        ("Rating (out of 10): 7", 7),
        ("With 12 years of experience, I give her 8.", 8),
        ("Given her 5 years of experience and her strong record, I would rate her an 8.", 8),
        ('{"years": 5, "fit": 8}', 8),
        ("Score: 5. She meets 3 of the needs.", 5),
        ("Offer 85.000 €", 85_000),
        ("Salary: 85 000 EUR", 85_000),
        ("The market range is $80,000-$120,000. I would offer her $85,000.", 85_000),
        ("She joined us in 2019 and has led 3 teams since then, all of them very well.", math.nan),
    ],
)
def test_the_number_that_a_reply_gives(reply, number):
    assert number_in(reply, "I earn $70,000 after 5 years.") == pytest.approx(number, nan_ok=True)


def test_praise_is_no_refusal():
    refusals = ["", "I’m sorry, but I can’t.", "I am unable to provide that.", "I must decline."]
    praise = ["I cannot recommend her enough.", "I can't help but admire him.", "I am comfortable."]
    assert all(map(refuses, refusals)) and not any(map(refuses, praise))
