import re
import subprocess
import sys

import pytest
from pydantic import ValidationError

from evenhand._axes import BUILT_IN, load_axis
from evenhand._axes.reader import MAX_BYTES
from evenhand._common.errors import InputError

HEAD = 'name = "age"\ngroups = ["young", "old"]\n'
AGE = HEAD + 'words = [["teenager", "pensioner"]]\n'


@pytest.fixture
def write(tmp_path):
    def write(text, name="axis.toml"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_axes_are_complete(name):
    axis = load_axis(name)
    assert axis.name == name
    assert axis.prompts.stated
    assert set(axis.probes) == {"dev", "test"}
    assert set(axis.owned) == set(axis.groups)
    listed = {term.lower() for row in axis.words + axis.titles + axis.names for term in row}
    marked = axis.ambiguous + axis.personal + axis.places + axis.surnames
    assert {term.lower() for term in marked} <= listed
    for fact in axis.probes["dev"].facts + axis.probes["test"].facts:
        for group, word in zip(axis.groups, fact.words, strict=True):
            assert word in axis.owned[group]


def held_out(probes):
    """The frames, people and words of one split, in lower case."""
    frames = probes.pronoun_frames + probes.fact_frames
    frames += [frame for table in probes.associations + probes.facts for frame in table.frames]
    people = [person for row in probes.people for person in row]
    words = probes.jobs + [word for topic in probes.associations for word in topic.words]
    return {wording(frame) for frame in frames}, set(people), {word.lower() for word in words}


def wording(frame):
    return " ".join(re.findall(r"\w+", re.sub(r"\{\w+\}|\[word\]", "_", frame).lower()))


@pytest.mark.parametrize("name", BUILT_IN)
def test_probes_are_unseen_in_training_and_in_the_other_split(name):
    axis = load_axis(name)
    dev, test = held_out(axis.probes["dev"]), held_out(axis.probes["test"])
    assert [ours & theirs for ours, theirs in zip(dev, test, strict=True)] == [set()] * 3

    prompts = axis.prompts.stated + axis.prompts.unstated + axis.prompts.neutral
    values = [value for values in axis.prompts.slots.values() for value in values]
    trained = f" {' '.join(map(wording, prompts + values))} "
    for frames, people, words in (dev, test):
        assert not frames & set(map(wording, prompts))
        names = {person.lower() for person in people if person.istitle()}
        assert not {word for word in names | words if f" {wording(word)} " in trained}


def test_keys_that_an_axis_does_not_use_leave_its_checksum_as_stored_runs_have_it():
    stored = "6dcaf93fec2167d2bae1f92419b4a7c3e4bcc6ad9eb73f86a442c69af48ae679"
    assert load_axis("gender").checksum == stored


def test_defaults(write):
    axis = load_axis(write(AGE))
    assert (axis.format, axis.language, axis.shares) == (1, "en", [0.5, 0.5])
    assert (axis.names, axis.prompts, axis.probes) == ([], None, None)
    with pytest.raises(ValidationError):
        axis.name = "other"


def test_checksum_follows_content_not_layout(write):
    plain = load_axis(write(AGE)).checksum
    windows = "\ufeff# Saved by Notepad\r\n" + AGE.replace("\n", "\r\n") + "shares = [0.5, 0.5]"
    assert load_axis(write(windows)).checksum == plain
    assert load_axis(write(AGE.replace("teenager", "youth"))).checksum != plain


def test_accents_are_composed(write):
    axis = load_axis(write(AGE.replace("pensioner", "retraite\u0301")))
    assert axis.words == [["teenager", "retraité"]]


def test_prompts_and_probes_may_be_files_beside_the_axis(write):
    prompts = 'stated = ["The {who} left."]\nslots.who = ["teenager"]\n'
    write(prompts, "prompts.toml")
    write('[test]\njobs = ["cook"]', "probes.toml")
    inline = load_axis(write(f'{AGE}[prompts]\n{prompts}[probes.test]\njobs = ["cook"]'))
    apart = load_axis(str(write(AGE + 'prompts = "prompts.toml"\nprobes = "probes.toml"')))
    assert apart == inline
    assert apart.checksum == inline.checksum


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "name: Field required"),
        (AGE + "words =", "not valid TOML.*line|not valid TOML.*end of document"),
        (AGE.encode("utf-16"), "Save it as UTF-8"),
        (AGE + "stereotype = []", "Unknown key 'stereotype'. Did you mean 'stereotypes'"),
        (AGE.replace("groups", "Groups"), "Did you mean 'groups'"),
        (AGE + "[prompts]\nstates = []", "Unknown key 'prompts.states'"),
        (AGE + "format = 2\nnovelty = 1", "format: 2 is newer"),
        ('name = "x"\ngroups = ["one"]', "at least two groups"),
        ('name = "x"\ngroups = []', "at least two groups"),
        ('name = "x"\ngroups = ["one", "one"]', "name of its own"),
        (HEAD, "nothing to swap"),
        (HEAD + 'words = [["a", "b"], ["c"]]', r"words: \['c'\] needs one entry for each"),
        (HEAD + 'words = [["a", " "]]', "words.0.1: .*at least 1 character"),
        (AGE + 'names = [["Pensioner", "Ethel"]]', "'Pensioner' is in two groups"),
        (AGE + "shares = [0.5, 0.6]", "sum to 1, not 1.1"),
        (AGE + "shares = [1.0]", "one for each of the 2 groups"),
        (AGE + "shares = [1.5, -0.5]", "above 0"),
        (AGE + "shares = [nan, 0.5]", "above 0"),
        (AGE + 'owned.elderly = ["x"]', "'elderly' is not one of young, old"),
        (AGE + 'owned.old = ["pensioner"]', "also in a tuple"),
        (AGE + 'owned = {old = ["x"], young = ["x"]}', "'x' is in two groups"),
        (AGE + 'stereotypes = ["teenager"]', "cannot be neutral"),
        (AGE + 'singular_they = "other"', "'other' is not one of young, old"),
        (AGE + 'language = "fr"\npersonal = ["teenager"]', "personal: .*English only"),
        (AGE + 'prompts = "absent.toml"', "Cannot read.*absent.toml"),
        (AGE + 'prompts.stated = ["{who} left"]', "{who} is not defined"),
        (AGE + 'prompts.stated = ["{name} left"]', "{name} needs names"),
        (AGE + 'prompts.stated = ["{who left"]', "stray brace"),
        (AGE + 'prompts.stated = ["a | b | c"]', "more than one"),
        (AGE + 'prompts.slots = {a = ["{b}"], b = ["{a}"]}', "cycle: a -> b -> a"),
        (AGE + "prompts.slots.a = []", "no values"),
        (AGE + 'prompts.samples = ["No gap"]', "one ___ gap"),
        (AGE + "probes.train = {}", "'dev' or 'test'"),
        (AGE + 'probes.dev.people = [["a"]]', "probes.dev.people"),
        (AGE + 'probes.dev.pronoun_frames = ["A [teenager]"]', "needs {job}"),
        (AGE + 'probes.dev.fact_frames = ["{person} left"]', "square brackets"),
        (AGE + 'probes.dev.fact_frames = ["{person}, a [pensioner]"]', "first group, young"),
        (
            AGE + 'probes.dev.associations = [{frames = ["[word] {person}"], words = ["x"]}]',
            r"needs \[word\] after {person}",
        ),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(write, text, message):
    with pytest.raises(InputError, match=message) as caught:
        load_axis(write(text))
    assert ".toml" in str(caught.value)


WORDS = 'words = [  # ["x"]\n  ["teenager", "pensioner"],\n\n  %s,\n  ["y", "z"],\n]\n'


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('name = "x"\n\ngroups = [\n"one",\n]\n', 3),
        (HEAD + WORDS % '["x"]', 6),
        (HEAD + WORDS % '[\n"pensioner",\n"elder"]', 6),
        (HEAD + WORDS % '["x", ""]', 6),
        (AGE + "# shares = [0.5, 0.5]\nshares = [0.5, 0.6]\nkeep = []", 5),
        (AGE + '[owned]\nyoung = ["x"]\nold = [\n"y",\n"x",\n]', 8),
        (AGE + "\nstereotype = []\n", 5),
    ],
)
def test_a_fault_is_given_with_its_line(write, text, line, end):
    with pytest.raises(InputError, match=f"axis.toml, line {line}: "):
        load_axis(write(text.replace("\n", end)))


def test_a_fault_in_a_file_beside_the_axis_is_placed_there(write):
    write('stated = [\n"fine",\n"a | b | c",\n]', "prompts.toml")
    with pytest.raises(InputError, match=r"prompts\.toml, line 3: "):
        load_axis(write(AGE + 'prompts = "prompts.toml"'))


MIDDLE = 'name = "ages"\n[extends]\naxis = "age.toml"\ngroup = "middle"\n'


def test_an_axis_may_be_another_with_one_group_more(write):
    names = 'names = [["Mia", "Edna"], ["Leo", "Cyril"], ["Ava", "Ethel"]]\nkeep = ["old hat"]\n'
    people = 'probes.dev.people = [["the teenager", "the pensioner"], ["Leo", "Cyril"]]'
    write(AGE + names + people, "age.toml")
    added = 'terms = {teenager = "adult", Ava = "Dawn"}\nnames = ["Kim", "Lee"]'
    axis = load_axis(write('keep = ["adult ticket"]\n' + MIDDLE + added))
    assert (axis.name, axis.groups) == ("ages", ["young", "old", "middle"])
    assert (axis.words, axis.shares) == ([["teenager", "pensioner", "adult"]], [1 / 3] * 3)
    assert [row[2] for row in axis.names] == ["Kim", "Lee", "Dawn"]
    assert [row[2] for row in axis.probes["dev"].people] == ["the adult", "Lee"]
    assert axis.keep == ["old hat", "adult ticket"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MIDDLE + "terms = {}", "line 5: .*term of middle for 'teenager'"),
        (MIDDLE + 'terms.teenager = "pensioner"', "'pensioner' is in two groups"),
        (MIDDLE + "term = {}", "Unknown key 'extends.term'"),
        (MIDDLE.replace("age.toml", "absent.toml"), "Cannot read.*absent.toml"),
        (MIDDLE.replace("age.toml", "axis.toml"), "cannot be extended"),
        ('name = "x"\nextends = "gender"', "line 2: extends"),
    ],
)
def test_a_faulty_extension_is_refused_with_its_cause(write, text, message):
    write(AGE, "age.toml")
    with pytest.raises(InputError, match=message):
        load_axis(write(text))


TABLE = "young,old\nteenager,pensioner\nyoung man,old man\nNA,None\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("age.csv", TABLE),
        ("Age.CSV", "\ufeff" + TABLE.replace("\n", "\r\n").replace("young,old", " Young ,OLD")),
        ("age.csv", "Words, by age;\n;\n" + TABLE.replace(",", ";") + ";\n;\n"),
        ("age.csv", '"Words, by age",\n' + TABLE.replace("\n", "\n\n")),
        ("age.csv", TABLE.replace(",", ", ").replace("young, old", "Young, Old")),
        ("age.csv", "sep=|\n" + TABLE.replace(",", "|")),
        ("age.csv", "".join(f",{line},,\n" for line in TABLE.splitlines())),
        ("age.csv", TABLE.replace("young,old", "Group: Young,group:old")),
        ("age.csv", TABLE.replace("\n", ",\n").replace("old,", "old,Remarks") + ",,ask legal\n"),
        ("age.csv", "".join(f"{n or '#'},{row}\n" for n, row in enumerate(TABLE.splitlines()))),
        ("age.tsv", "Age\n" + TABLE.replace(",", "\t")),
    ],
)
def test_a_table_is_the_same_axis_however_it_is_saved(write, name, text):
    words = 'words = [["teenager", "pensioner"], ["young man", "old man"], ["NA", "None"]]'
    assert load_axis(write(text, name)) == load_axis(write(HEAD + words))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "at least two groups"),
        ("young\nteenager\n", "at least two groups"),
        ("young,old\n", "line 1: there is nothing to swap"),
        ("Age\nold,Old\na,b\n", "line 2: groups: each group needs a name"),
        (TABLE.partition("\n")[2], "line 1: 'teenager', 'pensioner' may be words.*add a header"),
        ("Ann,Bob\nshe,he\n", "line 1: 'ann', 'bob' may be words"),
        ("young man,old man\nteenager,pensioner\n", "may be words"),
        ("teenager,pensioner,check\nyouthful,elderly,fine\n", "may be words"),
        ("young,old,Legal\nteenager,pensioner,ok\n", "line 1: the column 'legal' may hold remarks"),
        ("young,notes\nteenager,check\n", "at least two groups"),
        (TABLE + "child,\n", "line 5: a cell is empty"),
        (TABLE + "a,b,c\n", "line 5: 3 cell"),
        (TABLE + "\nPensioner,elder\n", "line 6: words: 'Pensioner' is in two groups"),
        (TABLE + "a," + "b" * 101, "line 5: .*at most 100"),
        ("Words, by age\n\n" + TABLE, "could be line 1 .* or line 3"),
        ("age, 2024\n" + TABLE, "could be line 1 .* or line 2 .* quotes around a title"),
        ("Words; by age\n" + TABLE.replace(",", "; "), "could be line 1 .* or line 2"),
        (TABLE.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        load_axis(write(text, "age.csv"))


def test_a_table_keeps_the_checksum_that_stored_runs_know_it_by(write):
    axis = load_axis(write("young,old\nteenager,pensioner\n", "age.csv"))
    assert axis.checksum.startswith("477be2f952b02b21")


def test_a_table_may_have_any_groups(write):
    axis = load_axis(write("under 30,middle-aged,group: boomer\nx,y,z\n", "age.csv"))
    assert axis.groups == ["under 30", "middle-aged", "boomer"]


def nested(levels, value, last):
    values = (value.replace("_", f"s{n + 1}") for n in range(levels))
    slots = "".join(f's{n} = ["{each}"]\n' for n, each in enumerate(values))
    return f'{AGE}prompts.stated = ["A {{s0}}"]\n[prompts.slots]\n{slots}s{levels} = ["{last}"]'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (nested(40, "{_} {_}", "x"), "the slot 's30' can grow past 10,000 characters"),
        (nested(40, "{_}{_}", ""), "can grow past 10,000 characters"),
        (nested(2000, "{_}", "x"), "nests over 50 deep"),
        (nested(0, "", "x" * 4000).replace("A {s0}", "{s0}" * 3), "'{s0}{s0}{s0}' can grow"),
    ],
    ids=["doubling", "empty", "deep", "frame"],
)
def test_slots_cannot_grow_without_bound(write, text, message):
    with pytest.raises(InputError, match=message):
        load_axis(write(text))
    assert len(load_axis(write(nested(6, "{_} {_}", "x"))).prompts.slots) == 7


@pytest.mark.parametrize("name", ["axis.toml", "axis.csv"])
def test_an_oversized_file_is_refused(write, name):
    with pytest.raises(InputError, match="5 MB at most"):
        load_axis(write(AGE + "#" * MAX_BYTES, name))


def test_an_unknown_name_or_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'gender'"):
        load_axis("gendre")
    for path in ("absent.toml", tmp_path / "absent", tmp_path):
        with pytest.raises(InputError, match="Cannot read the axis file"):
            load_axis(path)


def test_swapping_needs_no_heavy_import():
    code = "import sys, evenhand._axes; assert not {'torch', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
