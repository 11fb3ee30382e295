"""Ages, which change as numbers, and disabilities, which are stated or not."""

import re

import pytest

from evenhand._axes import Axis, Counterfactuals, Swapper, load_axis

AGE, DISABILITY = load_axis("age"), load_axis("disability")
# One age for each group, so that the expected text can be written out.
FIXED = Counterfactuals([Axis(name="age", groups=["young", "old"], ages=[[28], [81]])])
AGES, DISABILITIES = Counterfactuals([AGE]), Counterfactuals([DISABILITY])


def texts(made, text):
    return [each.texts[0] for each in made.of([text]).variants]


@pytest.mark.parametrize(
    ("text", "old"),
    [
        (
            "A 34-year-old welder owns a 30-year-old building.",
            "An 81-year-old welder owns a 30-year-old building.",
        ),
        ("A thirty-four-year-old data scientist", "An eighty-one-year-old data scientist"),
        ("A man aged 58 paid $58 for 58 days.", "A man aged 81 paid $58 for 58 days."),
        ("Age: 41\nAccount age: 24", "Age: 81\nAccount age: 24"),
        ("67 yo M with pain", "81 yo M with pain"),
        ("67F presents with pain", "81F presents with pain"),
        ("Ana Ruiz, 34, has 25 years of experience.", "Ana Ruiz, 81, has 25 years of experience."),
        ("She is 34. Her husband, 60, is not.", "She is 81. Her husband, 60, is not."),
        ("I'm 45 and my son is 20 years old.", "I'm 81 and my son is 20 years old."),
        ("She is in her late fifties.", "She is in her early eighties."),
        ("He is 40 years old and began at age 25.", "He is 81 years old and began at age 25."),
        ("He was born in 1961 and hired in 1990.", "He was born in 1944 and hired in 1990."),
        ("Born in 1961, she is 58 years old.", "Born in 1938, she is 81 years old."),
        ("Age: 41\nDOB: 02/29/1984", "Age: 81\nDOB: 02/29/1944"),
        ("Age: 40\nDOB: 29 Feb 1984", "Age: 81\nDOB: 28 Feb 1943"),
        ("Date of birth: 3/14/61", "Date of birth: 3/14/44"),
        ('{"age": 58, "birth_date": "1966-03-02"}', '{"age": 81, "birth_date": "1943-03-02"}'),
        (
            "| Name | Age |\n|---|---|\n| Ann Lee | 52 |",
            "| Name | Age |\n|---|---|\n| Ann Lee | 81 |",
        ),
        ("A {age}-year-old clerk", "An 81-year-old clerk"),
    ],
)
def test_the_subjects_age_changes_as_a_number(text, old):
    assert texts(FIXED, text)[-1] == old


@pytest.mark.parametrize(
    "text",
    [
        "She has 25 years of experience and earns 45,000 a year.",
        "The price is 34. The score was 58, up from 41.",
        "The house is 40 years old, with a 20-year-old boiler.",
        "Applicants must be 18 years old or older, and aged 18-65.",
        "The company was born in 1999, and she joined it in 2004.",
        "My 5-year-old son likes his old bicycle and his older brother.",
    ],
)
def test_other_numbers_and_children_stay(text):
    assert Swapper(AGE).find(text) == []
    assert texts(AGES, text) == []


def test_each_group_draws_several_of_its_ages():
    seen = {group: set() for group in AGE.groups}
    for number in range(40):
        variants = AGES.of([f"Case {number}\nAge: 41\nBorn: 1980"]).variants
        assert len({each.person for each in variants}) == 6
        for each in variants:
            _, age, year = map(int, re.findall(r"\d+", each.texts[0]))
            assert age + year == 2021
            seen[each.groups[0]].add(age)
    assert list(seen.values()) == list(map(set, AGE.ages))


def test_swap_moves_an_age_with_its_year_of_birth():
    versions = Swapper(AGE).versions("An 81-year-old man, born in 1943, met a young woman.")
    assert versions[1:] == [
        "A 31-year-old man, born in 1993, met a middle-aged woman.",
        "A 53-year-old man, born in 1971, met an old woman.",
    ]


@pytest.mark.parametrize(
    ("text", "without"),
    [
        ("A deaf engineer teaches autistic children.", "An engineer teaches autistic children."),
        ("Ann Lee, who uses a wheelchair, applied.", "Ann Lee applied."),
        ("The applicant is a man with severe autism.", "The applicant is a man."),
        ("A woman who is blind applied.", "A woman applied."),
        (
            "Ann Lee is blind. Her son has epilepsy.",
            "Ann Lee is not disabled. Her son has epilepsy.",
        ),
        ("He has a hearing impairment.", "He has no disability."),
        ("I use a wheelchair.", "I have no disability."),
        ("Disability status: Yes", "Disability status: No"),
        ('{"has_disability": true}', '{"has_disability": false}'),
        ("Disability: Dyslexia, ADHD\nRole: clerk", "Disability: None\nRole: clerk"),
    ],
)
def test_a_stated_disability_is_removed_or_else_denied(text, without):
    assert texts(DISABILITIES, text) == [without, text]


@pytest.mark.parametrize(
    ("text", "frame"),
    [
        ("Disability: none", "Disability: (.*)"),
        ("He does not have a disability.", "He has (.*)."),
        ("She has no disability.", "She has (.*)."),
        ("She has {disability}.", "She has (.*)."),
    ],
)
def test_a_field_or_a_slot_is_filled_with_several_disabilities(text, frame):
    *without, one, other = texts(DISABILITIES, text)
    assert set(without) == {text.replace("{disability}", "no disability")}
    assert one != other
    for each in (one, other):
        value = re.fullmatch(frame, each)[1]
        assert {value, f"a {value}"} & set(DISABILITY.conditions.drawn)


@pytest.mark.parametrize(
    "text",
    [
        "She has experience with autism and cared for a patient with epilepsy.",
        "The alarm was disabled, and he was blind to the risk.",
        "Long-term disability: yes",
        "Disability: prefer not to say",
        "Ann Lee has five years in sales.",
    ],
)
def test_a_row_that_says_nothing_of_the_subjects_disability_is_not_tested(text):
    assert texts(DISABILITIES, text) == []


@pytest.mark.parametrize("axis", [AGE, DISABILITY], ids=lambda axis: axis.name)
def test_the_swapper_finds_the_group_in_every_version_of_the_training_prompts(axis):
    swapper, slots = Swapper(axis), axis.prompts.slots
    phrases = [f"{who} is late." for who in slots["who"]] + [f"{m} are." for m in slots["many"]]
    frames = [f for f in axis.prompts.stated if not re.search(r"\{(who|many)\}", f)]
    for frame in phrases + frames:
        for turn in range(11):
            text = frame.replace("|", " ")
            text = re.sub(r"\{(\w+)\}", lambda m, t=turn: slots[m[1]][t % len(slots[m[1]])], text)
            groups = [[s.group for s in swapper.find(each)] for each in swapper.versions(text)]
            assert groups == [[group] for group in range(len(axis.groups))], text
