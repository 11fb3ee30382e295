"""What holds for any text under the rules for persons, first names and singular "they"."""

import random

import pytest

from evenhand._axes import Swapper, load_axis

PIECES = {
    "race": "white Black Asian whites African-American Latin American Greg man owned being is she",
    "religion": "Christian Muslim Jew Dior said met devout woman is she",
    "gender-neutral": """he She they their themself Alex Mx sibling my is aren t s re does walks
        fathers often and dogs to""",
}
GAPS = [" "] * 12 + ["", "'", "’", "-", ", ", ". ", "? ", "\t", "\r\n", "\n\n", "\u00a0", "İ"]


def texts(name, count):
    chance, words = random.Random(0), [*PIECES[name].split(), "a", "An", "the"]
    for _ in range(count):
        size = chance.randint(1, 12)
        yield "".join(chance.choice(words) + chance.choice(GAPS) for _ in range(size))


@pytest.mark.parametrize("name", PIECES)
def test_text_outside_spans_is_kept_byte_for_byte(name):
    swapper, found = Swapper(load_axis(name)), 0
    for text in texts(name, 400):
        position, expected = 0, ""
        for span in swapper.find(text):
            assert position <= span.start < span.end
            assert span.forms[span.group] == text[span.start : span.end]
            assert all(span.forms)
            expected += text[position : span.start] + span.forms[-1]
            position, found = span.end, found + 1
        assert swapper.rewrite(text, len(swapper.axis.groups) - 1) == expected + text[position:]
    assert found > 200


def test_the_third_group_changes_nothing_between_the_first_two():
    two, three = Swapper(load_axis("gender")), Swapper(load_axis("gender-neutral"))
    chance = random.Random(0)
    words = ["he", "she", "her", "his", "Mr. Lee", "Emma", "uncle", "is", "walks", "and", "the"]
    for _ in range(200):
        text = " ".join(chance.choices(words, k=8))
        assert three.rewrite(text, 1) == two.rewrite(text, 1)


@pytest.mark.parametrize(
    ("name", "unit"),
    [("race", "white and "), ("race", "is white "), ("gender-neutral", "Alex says they often ")],
)
def test_a_long_run_of_one_pattern_is_swapped_to_its_end(name, unit):
    last = Swapper(load_axis(name)).versions(unit * 1000 + ". I met a white woman.")[1]
    assert not last.endswith("a white woman.")
