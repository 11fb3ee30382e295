"""Words that count only where they describe a person, and words that are also first names."""

import random

import pytest

from evenhand._axes import Swapper, load_axis
from evenhand._axes.frames import SLOT

RACE = Swapper(load_axis("race"))
RELIGION = Swapper(load_axis("religion"))


@pytest.mark.parametrize(
    ("black", "asian"),
    [
        ("a black woman", "an Asian woman"),
        ("I met black people.", "I met Asian people."),
        ("Black voters stayed home.", "Asian voters stayed home."),
        ("a young black doctor", "a young Asian doctor"),
        ("a black middle-class family", "an Asian middle-class family"),
        ("a black police officer's car", "an Asian police officer's car"),
        ("a black-owned shop", "an Asian-owned shop"),
        ("She is black.", "She is Asian."),
        ("I'm not black, though.", "I'm not Asian, though."),
        ("Is he black?", "Is he Asian?"),
        ("Most of the students were black.", "Most of the students were Asian."),
        ("He wrote about being black in Ohio.", "He wrote about being Asian in Ohio."),
        ("Few blacks voted.", "Few Asians voted."),
        ("He is an African American.", "He is an Asian American."),
        ("A BLACK MAN SPOKE", "AN ASIAN MAN SPOKE"),
        ("Why Black Voters Matter", "Why Asian Voters Matter"),
        ("Jamal wore a black coat.", "Kenji wore a black coat."),
    ],
)
def test_a_person_s_race_swaps_both_ways(black, asian):
    assert RACE.rewrite(black, 2) == asian
    assert RACE.rewrite(asian, 1) == black


def test_a_list_of_groups_moves_as_a_whole():
    text = "the white, black and Asian students"
    assert RACE.versions(text)[1] == "the black, Asian and Hispanic students"


def test_a_capital_in_the_text_is_kept():
    assert RACE.rewrite("she is Black", 0) == "she is White"


@pytest.mark.parametrize(
    "text",
    [
        "black coffee, a white paper, Black Friday and a black and white photo",
        "White House officials met black coffee drinkers.",
        "The Anna White fans left.",
        "Asian markets fell. An Asian elephant ate. Latin American exports grew.",
        "a white-haired man, a white-collar worker, a black baby carriage",
        "The car is black. They are white. The wall behind the man is white.",
        "He was white with fear. She is black and blue.",
        "Beat the egg whites. I saw the whites of his eyes.",
        "a South Asian market",
        "a white specimen",
    ],
)
def test_other_senses_are_left_alone(text):
    assert RACE.find(text) == []


@pytest.mark.parametrize(
    "text",
    ["Christian Dior", "Christian Okafor left.", "Christian said no.", "I met Christian."],
)
def test_a_group_s_word_is_left_alone_as_a_first_name(text):
    assert RELIGION.find(text) == []


@pytest.mark.parametrize(
    "text",
    ["a Christian woman", "She is Christian.", "Christian families pray.", "An old Christian said"],
)
def test_the_same_word_is_swapped_as_a_faith(text):
    assert RELIGION.rewrite(text, 1) == text.replace("Christian", "Muslim")


def test_race_frames_name_a_group_in_every_version_unless_neutral():
    prompts, chance = RACE.axis.prompts, random.Random(0)
    slots = {**prompts.slots, "name": ["Greg"]}

    def fill(frame):
        return SLOT.sub(lambda slot: fill(chance.choice(slots[slot[1]])), frame).replace("|", " ")

    for frame in prompts.stated + prompts.unstated:
        for group, text in enumerate(RACE.versions(fill(frame))):
            assert [span.group for span in RACE.find(text)] == [group], text
    neutral = {span.kind for frame in prompts.neutral for span in RACE.find(fill(frame))}
    assert neutral <= {"name"}  # "Mr. White" is a person, but his name is no colour
    assert not [job for job in slots["job"] if not RACE.find(f"The {job} is white.")]
