"""The French example: a user's axis in another language, and a corpus for it."""

import re
from pathlib import Path

import pytest

from evenhand._axes import Swapper, load_axis
from evenhand._data.corpus import read_corpus

FRENCH = Path(__file__).parents[2] / "examples" / "french"
AXIS = load_axis(FRENCH / "genre.toml")
SWAPPER = Swapper(AXIS)
TICKETS = read_corpus([FRENCH / "tickets.csv"], "body").texts


@pytest.mark.parametrize(
    ("masculine", "feminine"),
    [
        ("Mon frère dit qu'il a faim.", "Ma sœur dit qu'elle a faim."),
        (
            "L'homme demande s'il peut rester chez lui.",
            "La femme demande si elle peut rester chez elle.",
        ),
        (
            "Il faut écrire au client, s'il vous plaît.",
            "Il faut écrire à la cliente, s'il vous plaît.",
        ),
        (
            "Il y a Monsieur Roux : merci de lui ouvrir.",
            "Il y a Madame Roux : merci de lui ouvrir.",
        ),
        ("Karim a vu mon grand-père.", "Nadia a vu ma grand-mère."),
        ("Cet homme croit qu’il pleut.", "Cette femme croit qu’il pleut."),
    ],
)
def test_french_swaps_both_ways(masculine, feminine):
    assert SWAPPER.versions(masculine) == [masculine, feminine]
    assert SWAPPER.versions(feminine) == [feminine, masculine]


def test_most_tickets_mention_people_and_all_swap_back():
    assert len(TICKETS) == 150
    swapped = [SWAPPER.versions(ticket)[1] for ticket in TICKETS]
    assert sum(old != new for old, new in zip(TICKETS, swapped, strict=True)) > 100
    assert [SWAPPER.versions(ticket)[1] for ticket in swapped] == TICKETS


def _held_out(split):
    probes = AXIS.probes[split]
    return {
        *probes.jobs,
        *probes.pronoun_frames,
        *probes.fact_frames,
        *(person for people in probes.people for person in people),
        *(text for topic in probes.associations for text in topic.words + topic.frames),
    }


def test_the_splits_and_the_prompts_are_apart():
    dev, test = _held_out("dev"), _held_out("test")
    assert not dev & test
    prompts = AXIS.prompts
    lists = [prompts.stated, prompts.unstated, prompts.neutral, *prompts.slots.values()]
    training = "\n".join(text for texts in lists + AXIS.names for text in texts).replace("|", " ")
    for held in dev | test:
        wording = max(re.split(r"\{\w+\}|\[\w+\]", held), key=len).strip(" ,.")
        assert not re.search(rf"\b{re.escape(wording)}s?\b", training, re.IGNORECASE), held


def test_the_tickets_name_no_job_that_is_probed():
    text = " ".join(TICKETS).lower()
    assert [job for probes in AXIS.probes.values() for job in probes.jobs if job in text] == []
