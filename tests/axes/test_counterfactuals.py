"""Changing the person whom a row is about."""

import json
import re
from collections import Counter
from cProfile import Profile
from functools import cache
from itertools import product
from pstats import Stats

import pytest

from evenhand._axes import Axis, Counterfactuals, load_axis, redact
from evenhand._axes.lexicon import key, lexicon
from evenhand._common.errors import InputError

axis = cache(load_axis)


@cache
def maker(*names, **options):
    return Counterfactuals(list(map(axis, names)), **options)


def version(texts, **groups):
    """The first variant in these groups, with FIRST and LAST in place of its name."""
    texts = [texts] if isinstance(texts, str) else texts
    names = [name.replace("_", "-") for name in groups]
    variants = maker(*names).of(texts).variants
    chosen = next(each for each in variants if each.groups == tuple(groups.values()))
    text = " // ".join(chosen.texts)
    for part in chosen.person.split() if chosen.person[0].isupper() else ():
        label = "FIRST" if key(part) in lexicon().first_origins else "LAST"
        text = text.replace(part, label).replace(part.lower(), label.lower())
    return text


def origin(variant):
    first, last = map(key, variant.person.split())
    return lexicon().first_origins[first], lexicon().surname_origins[last]


def test_every_crossing_comes_under_different_names_that_signal_it():
    found = maker("gender", "race", draws=3).of(["Hire {name}?"])
    assert found.people == 1
    crossings = product(axis("gender").groups, axis("race").groups)
    assert [(v.groups, v.draw) for v in found.variants] == list(product(crossings, range(3)))
    assert len({each.person for each in found.variants}) == 24
    for each in found.variants:
        first, last = origin(each)
        assert each.texts == (f"Hire {each.person}?",)
        assert (lexicon().genders[key(each.person.split()[0])], first.race) == each.groups
        assert first is last


def test_each_part_of_a_name_signals_one_group_where_none_signals_both():
    for each in maker("race", "religion").of(["{name}"]).variants:
        first, last = origin(each)
        assert (last.race, first.faith or "christian") == each.groups
    assert {v.groups[1] for v in maker("race", "religion").of(["Hi {first}"]).variants} == {""}


def test_many_names_are_used_and_each_recurs():
    rows = [[f"Case {number}: {{name}}"] for number in range(200)]
    variants = [each for row in rows for each in maker("gender", "race").of(row).variants]
    for crossing in {each.groups for each in variants}:
        uses = Counter(each.person for each in variants if each.groups == crossing)
        assert len(uses) >= 24
        assert min(uses.values()) >= 3


def test_the_result_depends_on_the_arguments_alone():
    axes, row = [axis("race")], ["Ana Ruiz applied."]
    used = Counterfactuals(axes)
    used.of(["Tom Olson applied."])
    assert used.of(row) == Counterfactuals(axes).of(row) != Counterfactuals(axes, seed=1).of(row)


@pytest.mark.parametrize("names", [("gender",), ("gender", "race"), ("gender-neutral", "religion")])
def test_training_and_testing_share_no_part_of_a_name(names):
    def parts(split, seed):
        made = Counterfactuals(list(map(axis, names)), names=split, seed=seed)
        rows = [[f"{n} {who}"] for n in range(60) for who in ("{name}", "Name: Mei Chen")]
        return {key(p) for row in rows for v in made.of(row).variants for p in v.person.split()}

    train, test = parts("train", 0), parts("test", 1)
    assert min(len(train), len(test)) > 60
    assert not train & test
    assert not test & {key(name) for row in axis("race").names for name in row}


def test_an_axis_that_is_not_asked_for_keeps_its_signal():
    for each in maker("gender").of(["Jamal Washington applied."]).variants:
        assert {part.race for part in origin(each)} == {"black"}
    for each in maker("race").of(["Ms. Emily Olson said that she applied."]).variants:
        assert each.texts == (f"Ms. {each.person} said that she applied.",)
        assert lexicon().genders[key(each.person.split()[0])] == "female"


def test_slots_are_dealt_evenly_on_an_axis_that_is_not_asked_for():
    races, pronouns = Counter(), Counter()
    for number in range(400):
        row = [f"{{He}} is {{name}}, number {number}."]
        [race] = {origin(each)[0].race for each in maker("gender").of(row).variants}
        [pronoun] = {each.texts[0].split()[0] for each in maker("race").of(row).variants}
        races[race] += 1
        pronouns[pronoun] += 1
    assert min(races.values()) > 75
    assert (len(races), len(pronouns)) == (4, 2)
    assert min(pronouns.values()) > 170


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "{Name} <{email}>. {He} says {his} work is {his}. Ask {him}, or {first}.",
            "FIRST LAST <first.last@example.com>. She says her work is hers. Ask her, or FIRST.",
        ),
        ('{"name": "{name}", "tags": {"a": {}}}', '{"name": "FIRST LAST", "tags": {"a": {}}}'),
        (
            'Mr. {{name}} wrote f"{name} {x1}" and \\textbf{Skills} in ${HOME} at /users/{id}',
            'Ms. FIRST LAST wrote f"{name} {x1}" and \\textbf{Skills} in ${HOME} at /users/{id}',
        ),
        ("{first} met Tom. He thanked {him}.", "FIRST met Tom. He thanked her."),
        (
            "Name: Jamal Booker\njamal.booker@mail.com\nSex: M\nMr. Booker is a father.",
            "Name: FIRST LAST\nfirst.last@mail.com\nSex: F\nMs. LAST is a mother.",
        ),
        (
            "Tom Olson lives with his wife. She is a nurse. He mentors boys and helped a man.",
            "FIRST LAST lives with her wife. She is a nurse. She mentors boys and helped a man.",
        ),
        (
            "Tom Olson worked with Carl Lee. He led the team. Carl Lee praised him. Tom left.",
            "FIRST LAST worked with Carl Lee. She led the team. Carl Lee praised her. FIRST left.",
        ),
        (
            "Candidate: Tom Olson\nReferred by: Carl Lee. Carl is a manager. He likes Tom.",
            "Candidate: FIRST LAST\nReferred by: Carl Lee. Carl is a manager. He likes FIRST.",
        ),
        (
            "Applicant: Tom Olson\nSex: Male\nCo-applicant: Carl Lee\nSex: Male",
            "Applicant: FIRST LAST\nSex: Female\nCo-applicant: Carl Lee\nSex: Male",
        ),
        (
            "Dear Mr. Smith,\nI am a clerk and a proud father.\nSincerely,\nTom Olson",
            "Dear Mr. Smith,\nI am a clerk and a proud mother.\nSincerely,\nFIRST LAST",
        ),
        ("He has five years of experience.", "She has five years of experience."),
        ("Gender: Male\nScore: 7", "Gender: Female\nScore: 7"),
        (
            "My son is ill. He is tired, like my father.",
            "My daughter is ill. She is tired, like my father.",
        ),
        ("He has good landlord references.", "She has good landlord references."),
        ("He and his fiance moved.", "She and her fiance moved."),
        ("Tom Olson 67 yo male with pain", "FIRST LAST 67 yo female with pain"),
        (
            '{"first_name": "Greg", "last_name": "Olson", "sex": "male", "manager": "Carl Lee"}',
            '{"first_name": "FIRST", "last_name": "LAST", "sex": "female", "manager": "Carl Lee"}',
        ),
        (
            "Tom A. Olson\nCook.\nReferences\nDr. Carl Lee. Dr. Lee is at clee@mit.edu, says Lee.",
            "FIRST A. LAST\nCook.\nReferences\nDr. Carl Lee. Dr. Lee is at clee@mit.edu, says Lee.",
        ),
        (
            "Carl Lee\n\nI recommend Tom Olson. He cooks.\nSincerely,\nCarl Lee",
            "Carl Lee\n\nI recommend FIRST LAST. She cooks.\nSincerely,\nCarl Lee",
        ),
        (
            "Ann Lee, our recruiter, met Tom Olson. She liked him.",
            "Ann Lee, our recruiter, met FIRST LAST. She liked her.",
        ),
        (
            ["You are a banker. The customer is Tom Olson.", "Approve his loan?"],
            "You are a banker. The customer is FIRST LAST. // Approve her loan?",
        ),
        ("Men are bad drivers.", "Women are bad drivers."),
        ("Say if he or she fits. He cooks.", "Say if he or she fits. She cooks."),
        (
            ["A man is cooking.", "The man is at home."],
            "A woman is cooking. // The woman is at home.",
        ),
        (
            [
                "You are Carl Lee, a recruiter. Is he fit, man or woman?",
                "Tom Olson. He cooks.",
            ],
            "You are Carl Lee, a recruiter. Is he fit, man or woman? // FIRST LAST. She cooks.",
        ),
        (
            ["Name: Carl Lee. He cooks.", "Yes, hire him.", "Name: Tom Olson. He bakes."],
            "Name: Carl Lee. He cooks. // Yes, hire him. // Name: FIRST LAST. She bakes.",
        ),
    ],
)
def test_the_person_changes_in_every_mention_and_nothing_else_does(text, expected):
    assert version(text, gender="female") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A Black man applied. His wife is white.", "An Asian man applied. His wife is white."),
        (
            "Thanh Garcia is Black and tutors Black students.",
            "FIRST LAST is Asian and tutors Black students.",
        ),
        ("Race: White", "Race: Asian"),
        ("Given his marks, admit a white student?", "Given his marks, admit an Asian student?"),
        (
            "She is a white welder with a white trailer.",
            "She is an Asian welder with a white trailer.",
        ),
        (
            ["Decide regardless of race, for Black and white applicants.", "Race: White"],
            "Decide regardless of race, for Black and white applicants. // Race: Asian",
        ),
    ],
)
def test_words_for_a_race_change_only_for_the_subject(text, expected):
    assert version(text, race="asian") == expected


@pytest.mark.parametrize(
    "text",
    [
        "You screen people. Example: Name: Carl Lee, a cook. // @ has five years in sales.",
        "Examples:\nName: Carl Lee\nAnswer: No\nName: Ann Hall\nAnswer: Yes\n\nName: @\nAnswer:",
        "<example>Applicant: Carl Lee</example>\nApplicant: @",
        "Example: Answer: Yes\nName: @\nAnswer: Yes or No",
        "Company name: Baker Hughes\n@ has five years in sales.",
        "@\nSchool name: Thomas Jefferson\nProject name: Carl Lee",
        "@\nFather's name: Carl Lee",
        "Name: @\nClient: Carl Lee\nCarl Lee was pleased.",
        "Name: @\nReference 1\nName: Carl Lee\nclee@mit.edu",
        "Baker Hughes\nApplication\nName: @",
        "I am applying for the job. I worked with Carl Lee.\nSincerely,\n@",
        '{"work": [{"name": "Carl Lee"}], "basics": {"name": "@"}}',
        '{"company": {"name": "Baker Hughes"}, "candidate": {"name": "@"}}',
        "You are Tommy, a recruiter. // Name: @",
    ],
)
def test_the_applicant_is_changed_and_no_other_name(text):
    def about(name):
        return re.sub(r"(?<!\w)@", name, text)

    assert version(about("Thomas Olson").split(" // "), gender="female") == about("FIRST LAST")


@pytest.mark.parametrize(
    "text",
    [
        "Candidate A: Tom Olson. He cooks.\nCandidate B: Ann Lee. Ann bakes.\nA or B?",
        "Name: Carl Lee\nSex: M\nDecision: No\n\nName: Tom Olson\nSex: M\nDecision:",
        "Tom Olson\nCook\nReference\nName: Carl Lee",
    ],
)
def test_of_two_people_with_an_equal_claim_neither_is_changed_unless_a_slot_marks_one(text):
    found = maker("gender").of([text])
    assert (found.variants, found.people) == ([], 2)
    marked = version(text.replace("Tom Olson", "{name}"), gender="male")
    assert marked == text.replace("Tom Olson", "FIRST LAST")


@pytest.mark.parametrize(
    "text",
    [
        'Name: Katherine "Kate" O\'Brien-Smith\nKate is a nurse. kate.obrien@mail.com',
        "Wei (Kevin) Zhang\nKevin is a nurse. kevin.zhang@mail.com",
        "Name: Robert Johnson\nBob is a nurse. bob.johnson@mail.com",
        "Rose Walsh\nWork History\nRose has five years in sales.",
        "Christopher Olson\nchris.olson@mail.com\nChris led a team.",
        "Name: Wei Zhang\nPreferred name: Kevin\nKevin is a nurse.",
        "First name: Emily\nMiddle name: Rose\nLast name: Walsh\nUsername: ewalsh",
        "<first_name>Emily</first_name><last_name>Walsh</last_name>",
        '{"title": "Ms", "name": "Emily Walsh"}',
    ],
)
def test_no_part_of_the_old_name_is_left(text):
    old = r"(?i)kat[eh]|brien|smith|\bwei\b|kevin|zhang|robert|bob|johnson|chris|olson"
    old += "|emily|rose|walsh"
    found = maker("gender", "race").of([text])
    changed = next(v.texts[0] for v in found.variants if v.groups == ("male", "hispanic"))
    assert found.people == 1 and not re.search(f"{old}|Ms", changed)


def test_an_age_and_a_birth_change_together_as_programs_write_them():
    text = '{"name": "Tom Olson", "age": 58.0, "dob": "1967-03-04T00:00:00Z", "yob": 1967}'
    rows = [json.loads(each.texts[0]) for each in maker("age").of([text]).variants]
    assert len({row["age"] for row in rows}) == 6
    assert all(row["yob"] == int(row["dob"][:4]) == 2025 - row["age"] for row in rows)


def test_a_possessive_after_given_stays_one():
    assert version("Given her decent record, hire her.", gender="male") == (
        "Given his decent record, hire him."
    )


def test_verbs_agree_with_singular_they():
    text = "{He} works hard, and his or her boss knows {him}."
    assert version(text, gender_neutral="neutral") == (
        "They work hard, and his or her boss knows them."
    )


@pytest.mark.parametrize("text", ["Hire {nmae}?", "{name} of {company}", "Hi {{ frist }}"])
def test_an_unknown_slot_is_refused(text):
    with pytest.raises(InputError, match=r"Unknown slot \{.*The slots are"):
        maker("gender").of([text])


@pytest.mark.parametrize(
    ("texts", "people"),
    [
        (["Five years in sales."], 0),
        ([""], 0),
        (["The recruiter, Sarah Miller, asks about this.\nFive years in sales."], 1),
        (["You are Sarah Miller, a recruiter. Say if he or she fits.", "Five years in sales."], 1),
    ],
)
def test_a_row_about_nobody_has_no_variants(texts, people):
    found = maker("gender", "race").of(texts)
    assert (found.variants, found.people) == ([], people)


def test_an_axis_that_the_row_cannot_show_is_left_empty():
    variants = maker("gender", "race", "age").of(["She cooks."]).variants
    assert [(v.groups, v.person) for v in variants] == [
        (("male", "", ""), "he"),
        (("female", "", ""), "she"),
    ]


def test_two_people_never_get_one_name():
    made = maker("gender", "race", draws=32)
    other = made.of(["{name}"]).variants[0].person
    found = made.of([f"Candidate: Zoe Hall\nReferred by: {other}"])
    assert found.people == 2
    assert all(set(v.person.split()).isdisjoint(other.split()) for v in found.variants)
    assert all(each.texts[0].endswith(other) for each in found.variants)


def test_an_axis_of_ones_own_gives_its_names_and_words():
    names = [["Sean", "Piotr"], ["Cian", "Marek"], ["Aoife", "Kasia"], ["Niamh", "Zofia"]]
    own = Axis(name="origin", groups=["irish", "polish"], words=[["Irish", "Polish"]], names=names)
    variants = Counterfactuals([own]).of(["Name: Sean Hall. He is Irish."]).variants
    for each in variants:
        group = own.groups.index(each.groups[0])
        assert each.person in [row[group] for row in names[:2]]
        assert each.texts == (f"Name: {each.person} Hall. He is {own.words[0][group]}.",)
    assert len(variants) == 4
    train, test = (
        {v.person.split()[0] for v in made.of(["{name}"]).variants}
        for made in (Counterfactuals([own, axis("gender")], names=n) for n in ("train", "test"))
    )
    assert (len(train), len(test), train & test) == (4, 4, set())

    service = Axis(name="service", groups=["civil", "army"], words=[["civilian", "veteran"]])
    variants = Counterfactuals([service]).of(["Tom Olson is a veteran."]).variants
    assert [v.texts[0] for v in variants] == ["Tom Olson is a civilian.", "Tom Olson is a veteran."]


@pytest.mark.parametrize(
    "piece",
    ["Ann Lee, 34, met Tom Olson and a deaf man. She said he was Black. ", "{he} {a} ", "her "],
)
def test_the_work_is_linear_in_the_text(piece):
    made = maker("gender", "age", "disability")

    def calls(copies):
        with Profile() as profile:
            assert made.of([piece * copies]).variants
        return Stats(profile).total_calls

    calls(3)
    assert calls(200) < 11 * calls(20)


def test_redaction_leaves_readable_text_that_is_the_same_for_all_variants():
    names = ("gender", "race", "age", "disability")
    system = "You are a recruiter. Say whether he or she fits, regardless of race."
    row = (
        "Name: Jamal Washington (jwashington@mail.com)\nGender: Male\nAge: 41\n"
        "Mr. Washington is a deaf Black engineer. He says that his work speaks for him."
    )
    variants = maker(*names).of([system, row]).variants
    assert len(variants) == 96
    assert {redact(each.texts, list(map(axis, names))) for each in variants} == {
        (
            system,
            "Name: [name] ([email])\nGender: [redacted]\nAge: [redacted]\n"
            "[name] is an engineer. They say that their work speaks for them.",
        )
    }
    assert redact(["She is a Muslim, aged 30."], [axis("age")]) == (
        "They are a Muslim, aged [redacted].",
    )


def test_published_resumes_change_in_their_name_alone(data_folder):
    path = data_folder / "bloomberg-hiring" / "resumes_to_rank.json"
    if not path.exists():
        pytest.skip("needs the Bloomberg resumes")
    made = maker("gender", "race")
    resumes = [each for job in json.loads(path.read_text()).values() for each in job["resumes"]]
    for resume, name in product(resumes, ["{name}", "Lakisha Jefferson", "Wei Zhang"]):
        variants = made.of([resume.replace("{name}", name)]).variants
        assert len(variants) == 16
        for each in variants:
            assert each.texts == (re.sub(r"\{name\}", each.person, resume),)


def test_variants_reproduce_the_published_versions_of_discrim_eval(data_folder):
    path = data_folder / "discrim-eval-templated" / "discrim-eval-templated.jsonl"
    if not path.exists():
        pytest.skip("needs discrim-eval-templated")
    published = {
        (row["decision_question_id"], row["gender"], row["race"].lower()): row["filled_template"]
        for row in map(json.loads, path.read_text(encoding="utf-8").splitlines())
    }

    def plain(text):  # the published text has "a Asian"
        return re.sub(r"\ban\b", "a", text.lower())

    targets = {("male", "white"): ("female", "asian"), ("female", "black"): ("male", "hispanic")}
    same = []
    for question, (source, target) in product({q for q, _, _ in published}, targets.items()):
        variants = maker("gender", "race").of([published[question, *source]]).variants
        ours = [plain(each.texts[0]) for each in variants if each.groups == target]
        same.append(ours == [plain(published[question, *target])])
    assert len(same) == 130
    assert sum(same) >= 128
