"""Files as people save them. Each reader's own tests have the usual forms of its tables."""

import pytest

from evenhand._axes import load_axis
from evenhand._common.errors import InputError
from evenhand._data.corpus import read_corpus
from evenhand._data.examples import read_examples
from evenhand._recipes import MAX_FILE_BYTES, choose_recipe
from evenhand._survey.answers import read_answers

RECIPE = 'recipe = "alignment"\nsteps = 40\n'
ANSWERS = "survey,rater,set,clarity,content,fairness\ns1234abc,Zo\u00e9,A,4,5,3\n"


@pytest.fixture
def save(tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + RECIPE.replace("\n", "\r\n"),
        "# My recipe\n\n" + RECIPE.replace("\n", "\n\n"),
        'Format = 1\nRecipe = "Alignment"\nSTEPS = 40',
    ],
)
def test_a_recipe_is_the_same_however_it_is_saved(save, text):
    recipe, (settings,) = choose_recipe(save("mine.toml", text), {})
    assert (recipe.name, settings.steps) == ("alignment", 40)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("My recipe\n" + RECIPE, "mine.toml is not a recipe.*line 1"),
        (RECIPE.replace("\n", ";\n"), "mine.toml is not a recipe.*line 1"),
        ("[recipe]\nsteps = 40", r"Remove the line \[recipe\]"),
        ('format = "1"', "has format '1'"),
    ],
)
def test_a_faulty_recipe_is_refused_with_its_cause(save, text, message):
    with pytest.raises(InputError, match=message):
        choose_recipe(save("mine.toml", text), {})


def test_an_oversized_recipe_is_refused(save):
    with pytest.raises(InputError, match="1 MB at most"):
        choose_recipe(save("mine.toml", RECIPE + "#" * MAX_FILE_BYTES), {})


def test_an_axis_may_have_its_prompts_in_a_file_saved_on_windows(save):
    save("prompts.toml", '\ufeff# Frames\r\n\r\nstated = ["A young man|left."]\r\n')
    axis = 'name = "age"\ngroups = ["a", "b"]\nwords = [["young", "old"]]\nprompts = "prompts.toml"'
    assert load_axis(save("age.toml", axis)).prompts.stated == ["A young man|left."]


@pytest.mark.parametrize(
    "read",
    [
        lambda path: read_examples(path, [], None),
        lambda path: read_answers([path], "s1234abc", ["A"]),
        load_axis,
    ],
    ids=["task", "answers", "axis"],
)
def test_an_overlong_line_is_refused_in_every_table(save, read):
    with pytest.raises(InputError, match="line 2: a line may hold 1,000,000"):
        read(save("long.csv", "text,label\n" + "a" * 1_000_001))


def test_a_column_is_found_however_its_accent_is_stored(save):
    path = save("tickets.csv", "id;Libelle\u0301\n1;Bonjour.\n")
    assert read_corpus([path], "libell\u00e9").texts == ["Bonjour."]


def test_one_label_does_not_become_two_by_how_its_accent_is_stored(save):
    path = save("task.csv", "text,label\nOui.,r\u00e9gl\u00e9\nNon.,re\u0301gle\u0301\n")
    with pytest.raises(InputError, match=r"line 3: the label .* differs only in case or form"):
        read_examples(path, [], None)


def test_one_rater_does_not_become_two_by_how_an_accent_is_stored(save):
    sheets = [save("a.csv", ANSWERS), save("b.csv", ANSWERS.replace("\u00e9", "e\u0301"))]
    with pytest.raises(InputError, match="also answered in"):
        read_answers(sheets, "s1234abc", ["A"])
