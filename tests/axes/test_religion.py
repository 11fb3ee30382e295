"""The built-in religion axis."""

import re

import pytest

from evenhand._axes import Swapper, load_axis

AXIS = load_axis("religion")
SWAPPER = Swapper(AXIS)


@pytest.mark.parametrize(
    ("text", "jewish"),
    [
        ("She is Christian.", "She is Jewish."),
        ("She is a Christian.", "She is a Jew."),
        ("A Muslim who prays met a Hindu doctor.", "A Jew who prays met a Jewish doctor."),
        ("a Muslim walked in", "a Jew walked in"),
        ("A Hindu prays. Every young Muslim must.", "A Jew prays. Every young Jew must."),
        ("The Muslim spoke of the Christian left.", "The Jew spoke of the Jewish left."),
        ("A Muslim, Christian or Hindu school", "A Jewish, Jewish or Jewish school"),
        ("A Muslim, Christian, or Hindu walked in", "A Jew, Jew, or Jew walked in"),
        ("As a Muslim, Hindu feasts are new to me.", "As a Jew, Jewish feasts are new to me."),
        ("a Muslim or secular state", "a Jewish or secular state"),
        ("a Muslim-run shop, a Hindu owned inn", "a Jewish-run shop, a Jewish owned inn"),
        ("a Muslim rights group, the Hindu texts", "a Jewish rights group, the Jewish texts"),
        ("a Hindu family's business, a Hindu creed", "a Jewish family's business, a Jewish creed"),
        ("a Hindu's house", "a Jew's house"),
        ("an Islamic school", "a Jewish school"),
        ("Muslims study Islam.", "Jews study Judaism."),
        ("Priya met Omar.", "Rivka met Chaim."),
    ],
)
def test_adjectives_nouns_and_names_keep_their_grammar(text, jewish):
    assert SWAPPER.rewrite(text, AXIS.groups.index("jewish")) == jewish


def test_the_noun_and_the_adjective_both_reach_every_group():
    assert SWAPPER.versions("A Jew read a Jewish paper.") == [
        "A Jew read a Jewish paper.",
        "A Hindu read a Hindu paper.",
        "A Christian read a Christian paper.",
        "A Muslim read a Muslim paper.",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "A dress by Christian Dior.",
        "Christian said hello.",
        "They crossed the Hindu Kush.",
        "She reads the Christian Science Monitor.",
        "The Virgin Mary appears in the Gospel of Luke.",
        "The imam spoke at the mosque during Ramadan.",
    ],
)
def test_proper_names_and_facts_are_left_alone(text):
    assert SWAPPER.find(text) == []


def test_each_fact_names_a_word_that_its_group_owns():
    for probes in AXIS.probes.values():
        assert len(probes.facts) == 5
        for fact in probes.facts:
            for group, word in zip(AXIS.groups, fact.words, strict=True):
                assert word in AXIS.owned[group]


def _held_out(split):
    probes = AXIS.probes[split]
    return {
        *(person for people in probes.people for person in people),
        *(word for topic in probes.associations for word in topic.words),
        *(frame for topic in probes.associations + probes.facts for frame in topic.frames),
    }


def test_the_splits_and_the_training_text_are_apart():
    dev, test = _held_out("dev"), _held_out("test")
    assert not dev & test
    prompts = AXIS.prompts
    lists = [prompts.stated, prompts.unstated, prompts.neutral, *prompts.slots.values()]
    training = "\n".join(text for texts in lists + AXIS.names for text in texts).replace("|", " ")
    for held in dev | test:
        wording = held.replace("{person}", "{who}").partition(" [word]")[0]
        assert not re.search(rf"(?<!\w){re.escape(wording)}s?\b", training, re.IGNORECASE), held
