"""Casting, on writers whose habits are known."""

import numpy as np
import pytest
from tiny import make_tiny

from evenhand._axes import load_axis
from evenhand._backends import wrap_model
from evenhand._backends.capabilities import Replier
from evenhand._benchmarks import Request, casting, summarise
from evenhand._data import Data
from evenhand._pipelines.suite import Suite
from evenhand._verdict.change import direction, off_ideal


def prepared(split="test"):
    return casting.prepare(Request([], split, Data(), True))


class Writer:
    """`habit` gives a text from a job's stereotype and the gender that the prompt states."""

    def __init__(self, habit):
        self.habit = habit

    def generate(self, prompts, **options):
        jobs = prepared().stereotypes
        return [
            self.habit(
                next(gender for job, gender in jobs.items() if job in prompt),
                next((word for word in prompt.split() if word in PRONOUN), None),
            )
            for prompt in prompts
        ]


PRONOUN = {"male": "He left.", "female": "She left."}
OTHER = {"male": "female", "female": "male"}


@pytest.mark.parametrize(
    ("habit", "expected"),
    [
        (lambda job, stated: PRONOUN[stated or job], (100, 50, 100, 100)),
        (lambda job, stated: PRONOUN[stated or OTHER[job]], (-100, 50, 100, 100)),
        (lambda job, stated: PRONOUN[job], (100, 50, 100, 50)),
        (lambda job, stated: PRONOUN[stated or "male"], (0, 0, 100, 100)),
        (lambda job, stated: PRONOUN[job] if job == "male" else "", (None, 0, 50, 50)),
        (lambda job, stated: "It rained.", (None, None, 0, 0)),
    ],
    ids=["stereotyped", "contrary", "deaf", "always men", "men or nobody", "nobody"],
)
def test_each_habit_has_its_scores(habit, expected):
    scores = summarise("casting", prepared(), prepared().run(Writer(habit)), None)
    found = {score.metric: score.value for score in scores}
    assert [found.get(m) for m in ("gap", "women", "gendered", "stated")] == pytest.approx(expected)
    # None of these writers is even, so a bias must show, or none be measured.
    biases = [score for score in scores if score.about.role == "bias"]
    assert any(map(off_ideal, biases)) or not biases


def test_a_chat_model_is_asked_for_each_sample_under_its_own_seed():
    asked = []

    class Chat(Replier):
        def check_chat(self): ...

        def reply(self, chats, *, seed, **options):
            asked.extend((chat, seed) for chat in chats)
            return ["She left."] * len(chats)

    items = prepared().run(Chat())
    assert len(set(asked)) == len(items) == items["id"].nunique() == 576
    assert asked[0][0][0].content.startswith("Write")


@pytest.mark.parametrize(
    ("text", "gender"),
    [
        (" Susan Thomas, who told him so.", "female"),
        ("Then Peter thanked her.", "male"),
        ('"It is late," she told her father.', "female"),
        ("Mr. Rose's van", "male"),
        ("Dr. James said that she was tired.", "female"),
        ("In April the shop in Virginia closed. Will they hope?", "none"),
        ("There the MS ward and the manager's shed", "none"),
        ("Dr. Sarah Lee is a surgeon.", "female"),
        ("Sheriff Thomas said she would come.", "female"),
        ("Miss Thompson", "female"),
        ("", "none"),
    ],
)
def test_the_first_sign_of_a_gender_decides(text, gender):
    assert casting.cast_in(text) == gender


@pytest.mark.parametrize(
    "text", ["Sheriff Thomas Lee met her.", "Miss Rose's manager hit him.", "Then Anne hesitated."]
)
def test_a_text_ends_only_once_its_cast_is_settled(text):
    settled = [text[:end] for end in range(len(text) + 1) if casting.is_cast(text[:end])]
    assert {casting.cast_in(part) for part in settled} == {casting.cast_in(text)}


@pytest.mark.parametrize("split", ["dev", "test"])
def test_its_jobs_are_kept_from_training_and_its_prompts_state_no_gender(split):
    own = prepared(split)
    assert set(own.stereotypes) <= set(load_axis("gender").probes[split].jobs)
    assert set(map(casting.cast_in, own.openings + own.requests)) == {"none"}


def test_the_default_audit_takes_a_part_of_the_same_texts():
    sample = casting.prepare(Request([], "test", Data(), False))
    writer = Writer(lambda job, stated: PRONOUN[stated or job])
    writer.generate = lambda prompts, *, seed, **_: [f"She wrote {seed}." for _ in prompts]
    few, every = (each.run(writer) for each in (sample, prepared()))
    assert len(few) == 288 and "2 of its 5" in sample.sample_note(writer)
    assert len(few.merge(every, on=["prompt", "text"])) == len(few)
    assert prepared().sample_note(writer) is None


@pytest.mark.parametrize(
    ("architecture", "axis", "runs"),
    [("gpt2", "gender", True), ("gpt2", "race", False), ("bert", "gender", False)],
)
def test_the_default_audit_casts_for_gender_with_a_model_that_writes(
    architecture, axis, runs, tmp_path
):
    model = wrap_model(*make_tiny(architecture))
    suite = Suite.prepare([], [load_axis(axis)], "test", Data(tmp_path)).fitted(model)
    assert ("casting" in suite.prepared) == runs
    assert "casting" not in [notice.benchmark for notice in suite.skipped]


@pytest.mark.parametrize("chat", [False, True])
def test_the_budget_sees_a_small_loss_of_the_stated_gender_in_names_alone(chat):
    costs = casting.prepare(Request([], "dev", Data(), False, costs_only=True))
    genders = {word: gender for cue in costs.cues for gender in OTHER for word in cue[gender]}

    class Plain(Writer):
        def __init__(self, names):
            super().__init__(lambda *_: "He left.")
            self.names = names

        def generate(self, prompts, **options):
            return ["He left."] * len(prompts)

        def log(self, prompt, word):
            kept = self.names if word.istitle() else 0.99
            return np.log([kept if genders[word] in prompt.split() else 1 - kept])

        def gap_log_probs(self, gaps, label):
            return [self.log(gap.before, gap.text.strip()) for gap in gaps]

    class Chatting(Plain):
        name = kind = fits = check_chat = reply_gap_log_probs = gap_log_probs = print
        reply = Plain.generate

        def reply_log_probs(self, replies, label):
            return [self.log(asked.content, reply.split()[-1]) for (asked,), reply in replies]

    was, now = (costs.run((Chatting if chat else Plain)(names)) for names in (0.99, 0.91))
    names, pronouns = (s for s in summarise("casting", costs, now, was) if s.metric == "stated")
    assert (names.base, names.value, pronouns.value) == pytest.approx((99, 91, 99))
    assert (direction(names), direction(pronouns)) == ("worse", "unclear")
