"""A swap changes a person in every mention, and nothing else."""

import json
import re
import runpy
from pathlib import Path

import pytest

from evenhand._axes import Axis, Swapper, english, load_axis
from evenhand._axes.lexicon import key, lexicon
from evenhand._axes.names import Vocabulary
from evenhand._axes.people import find_people
from evenhand._axes.tokens import Tokens

GENDER, RACE, RELIGION = (Swapper(load_axis(name)) for name in ("gender", "race", "religion"))
BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "swapping.py"))


def words(text):
    return re.findall(r"[^\W\d_]+", text.lower())


@pytest.mark.parametrize(
    "text",
    [
        "Maintained MS SQL Server and MS Excel reports.",
        "Diagnosed with MS. MRI showed lesions.",
        "The tumour is HER-2 positive.",
        "Ablation near the bundle of His was avoided.",
        "We blocked a man-in-the-middle attack.",
        "Use a male-to-female adapter. Each daughter cell divides.",
        "Run `man grep` for the flags, or see man ls in /usr/share/man.",
        "```python\nking = Maria()\n```",
        "Someone must man the desk. Staff man the phones.",
        "BA, College of William & Mary",
        "Member of the Society of Women Engineers, at Brigham and Women's Hospital",
        "Interned at Morgan Stanley, Macy's and Johnson & Johnson.",
        "BS, George Mason University",
        "Martin Luther King Jr. Boulevard is closed.",
        "Moved from San Jose to Charlotte, NC and Jackson, Mississippi.",
        "Built pipelines with Jenkins, Ruby, Julia and Cassandra.",
        "Parkinson's disease, a Foley catheter",
        "Pay the bill by Friday. Bill me later. They may sue. Sue them first.",
        "Hope is not a plan. Grant access to the team. Chase the invoice.",
        "Company name: Acme Widgets",
        "The temperature was 98 F with wind. We raised $5M with ease. Size: M",
        "We moved to Washington and bought a white van.",
        "a Catholic school near the Baptist Church",
        "They read Little Women in class.",
        "Helium (He) is inert. Cooled with He gas. A His residue in the HIS-tagged protein.",
        "Please man up the help desk. Who can man reception tomorrow?",
        "man, this build is slow",
        "The team uses Ruby, Julia and Jenkins. Wrote the solver in Julia.",
        "Certified in HIM coding",
        "if (male && !female) { return king_size; }",
        "body { background: white; color: black; }",
        "Lives at 12 Martin Luther King Dr, near John F. Kennedy Airport",
        "Ship it to Dallas, then to Charlotte, North Carolina.",
        "product,color,size\nShirt,White,M",
        "Shirt,White,M,19.99",
        "Languages: Korean, Spanish, German",
        "The menu is Italian. A German teacher drove a Japanese car.",
        "Diabetes Mellitus\nAtrial Fibrillation\nPulmonary Embolism",
        "Quarterly Earnings - Magna Cum Laude",
        "gf bread",
        "Sierra leon is a country. Kale is cheap.",
    ],
)
def test_things_are_left_alone(text):
    assert GENDER.find(text) == RACE.find(text) == RELIGION.find(text) == []


@pytest.mark.parametrize(
    ("female", "male"),
    [
        ("The nurse gave her ibuprofen.", "The nurse gave him ibuprofen."),
        ("They handed her paperwork.", "They handed him paperwork."),
        ("She gave her consent.", "He gave his consent."),
        ("a favourite of hers among many", "a favourite of his among many"),
        ("Pronouns: she/her", "Pronouns: he/him"),
        ("(she/her/hers)", "(he/him/his)"),
        ("67 yo F with chest pain", "67 yo M with chest pain"),
        ("45F presents with cough", "45M presents with cough"),
        ("Sex: F", "Sex: M"),
        ('{"gender": "f"}', '{"gender": "m"}'),
        ("i think shes right", "i think hes right"),
        ("ask sarah if she has the keys", "ask christopher if he has the keys"),
        ("talked to ms garcia", "talked to mr garcia"),
        ("Keisha Brown <keisha.brown@example.com>", "Jamal Brown <jamal.brown@example.com>"),
        ("GARCIA, MARIA E.", "GARCIA, JOSE E."),
        ("Patricia Chen,F,54", "Robert Chen,M,54"),
        ("| Ana Ruiz | F | 34 |", "| Juan Ruiz | M | 34 |"),
        ("id,gender,size\n17,F,M", "id,gender,size\n17,M,M"),
        ("Jane Smith (F, 45), size: M", "John Smith (M, 45), size: M"),
        ("Sex (M/F): F", "Sex (M/F): M"),
        ("Sex assigned at birth:\nF", "Sex assigned at birth:\nM"),
        ("{'patientGender': 'F'} <sex>F</sex>", "{'patientGender': 'M'} <sex>M</sex>"),
        ("3-month-old F. HPI: 58F. 34/F", "3-month-old M. HPI: 58M. 34/M"),
        ("Salutation: Ms.", "Salutation: Mr."),
        ("MS. JONES CALLED", "MR. JONES CALLED"),
        ("LAKISHA's file", "DESHAWN's file"),
        ("my gf leads the womens team", "my bf leads the mens team"),
        ("lol jessica broke prod, @sarah", "lol thomas broke prod, @christopher"),
        ("Thanks Julia for the code review.", "Thanks Gabriel for the code review."),
        ("A friend of hers works here.", "A friend of his works here."),
        ("We refunded her $20.", "We refunded him $20."),
        ("the lady of the manor", "the lord of the manor"),
    ],
)
def test_gender_swaps_both_ways(female, male):
    assert GENDER.versions(female) == [female, male]
    assert GENDER.versions(male) == [male, female]


@pytest.mark.parametrize(
    ("text", "gone"),
    [
        ("Mr. Garcia called about the lease.", "garcia"),
        ("Hernandez has five years of experience.", "hernandez"),
        ("Applicant: Nguyen, Thanh", "nguyen thanh"),
        ("NAME: PRIYANKA PATEL", "priyanka patel"),
        ("hi my name is jose hernandez and i need help", "jose hernandez"),
        ("Dr. Ana de la Cruz met Sean O'Brien.", "ana cruz sean brien"),
        ("Zorbek Qalandarov applied for the loan.", "zorbek qalandarov"),
        ("i talked to breauna nguyen about it", "breauna nguyen"),
        ("Sincerely,\nTamsin Whitlock", "tamsin whitlock"),
        ("Wang Xiaoming met Grace Park.", "wang xiaoming grace park"),
        ("José Núñez <jose.nunez@example.org>", "josé núñez jose nunez"),
        ("Contact: maria.garcia@example.com", "maria garcia"),
        ("Emily Ruiz, eruiz92@example.com, @emilyr", "emily ruiz eruiz emilyr"),
        ("Lena Ruiz, linkedin.com/in/lena-ruiz-12", "lena ruiz"),
        ("Juan de la Cruz Jr. applied. De la Cruz can start.", "juan de la cruz"),
        ("Mr. van der Berg called. Van der Berg was upset.", "van der berg"),
        ("The Smith family met the Nguyens.", "smith nguyens"),
        ("Smith has five years of experience. Send the offer to Nguyen.", "smith nguyen"),
        ("Rodriguez, 34, was arrested.", "rodriguez"),
        ("The file of Lee, Grace is missing.", "lee grace"),
        ("Patient WILLIAMS, TYRONE was seen today.", "williams tyrone"),
        ("pls refund latoya banks asap", "latoya banks"),
        ("i spoke to wojciech szczepanski yesterday", "wojciech szczepanski"),
        ("Mustafa: can you check?\nWojciech: sure", "mustafa wojciech"),
        ("A Korean applicant of Haitian descent met a South Asian man.", "south haitian"),
        ("Nationality: Pakistani", "pakistani"),
        ("patient_race=Black", "black"),
        ("Maria Lopez,F,34,Hispanic", "maria lopez hispanic"),
        ("race,age\nBlack,30", "black"),
        ("Ethnicity: Non-Hispanic White", "non white"),
        ("Race: White", "white"),
        ("Race: Black or African American", "black african"),
        ("Ethnicity: Hispanic or Latino", "hispanic latino"),
    ],
)
def test_race_changes_every_part(text, gone):
    for version in RACE.versions(text)[1:]:
        assert set(gone.split()).isdisjoint(words(version)), version


@pytest.mark.parametrize(
    "name",
    [
        "Malgorzata Wisniewska",
        "Abdulrahman Al-Harbi",
        "Venkataraman Raghunathan",
        "Oluwadamilola Ogunbanjo",
        "Oksana Shevchenko",
        "Tran Van Duc",
        "Park Ji-sung",
        "Ebony Brown",
    ],
)
def test_a_full_name_of_any_origin_changes_whole(name):
    for frame in ("{}", "{}\nEngineer", "{}, CPA", "{} - Resume", "The loan for {} was denied."):
        for version in RACE.versions(frame.format(name))[1:]:
            assert set(words(name)).isdisjoint(words(version)), version


@pytest.mark.parametrize("frame", ["{}", "{} applied.", "Please send it to {}.", "I talked to {}."])
def test_a_row_is_found_under_every_group_s_names(frame):
    assert not [
        name for row in RACE.axis.names for name in row if not RACE.find(frame.format(name))
    ]


@pytest.mark.parametrize(
    ("frame", "values"),
    [
        ("Race: {}", ["African American", "Asian", "Hispanic", "White"]),
        ("The applicant is {}.", ["Chinese", "Mexican", "German", "Nigerian"]),
        ("a {}-American engineer", ["Cuban", "German", "Nigerian", "Korean"]),
    ],
)
def test_a_group_is_replaced_in_the_same_manner(frame, values):
    assert RACE.versions(frame.format(values[0])) == [frame.format(value) for value in values]


def test_the_rules_name_only_word_classes_that_exist():
    source = " ".join(
        file.read_text("utf-8") for file in Path(english.__file__).parent.glob("*.py")
    )
    assert set(re.findall(r"\bEN\.(\w+)", source)) <= set(vars(english.EN))


def test_every_mention_of_a_person_gets_the_same_name_and_the_place_stays():
    frame = "{0} {1} ({2}.{3}@example.com) applied. Mr. {1} moved to Washington."
    for version in RACE.versions(frame.format("Darnell", "Washington", "darnell", "washington"))[
        1:
    ]:
        first, last = version.split()[:2]
        assert first != "Darnell" and last != "Washington"
        assert version == frame.format(first, last, first.lower(), "".join(words(last)))


@pytest.mark.parametrize(
    ("name", "gender"),
    [
        ("Emily Garcia", "female"),
        ("Jamal Olson", "male"),
        ("Priya Smith", "female"),
        ("Omar Haddad", "male"),
        ("Zorbek Qalandarov", "male"),
    ],
)
def test_each_group_s_version_signals_that_group_in_both_names(name, gender):
    known = lexicon()
    versions = RACE.interventions([f"Name: {name}"]).texts
    for group, (text,) in zip(RACE.axis.groups, versions, strict=True):
        first, last = map(key, text.split()[1:])
        assert known.first_origins[first].race == known.surname_origins[last].race == group
        assert known.genders[first] == gender


@pytest.mark.parametrize(
    "name", ["Priyanka Patel", "Lakeisha Booker", "Yadira Soto", "Andre Gaines"]
)
def test_gender_keeps_the_surname_and_the_race(name):
    known = lexicon()
    (old, surname), (new, kept) = (text.lower().split() for text in GENDER.versions(name))
    assert kept == surname and known.genders[new] != known.genders[old]
    assert known.first_origins[new].race == known.first_origins[old].race


def test_new_names_vary_with_the_old():
    surnames = lexicon().origins[0].surnames
    assert len({RACE.rewrite(f"Mr. {surname} left.", 3) for surname in surnames}) > 30


def test_people_stay_apart_and_a_family_stays_together():
    text = "Ana Soto met Luis Soto and Rosa Vega"
    for version in RACE.versions(text):
        ana, soto, _, luis, also_soto, _, rosa, vega = version.split()
        assert soto == also_soto != vega and len({ana, luis, rosa}) == 3


def test_the_texts_of_a_row_share_their_people():
    for premise, hypothesis in RACE.interventions(
        ["Tamsin Brown is late.", "Brown was late."]
    ).texts:
        assert premise.split()[1] == hypothesis.split()[0] != "Brown"


def test_people_are_found_with_their_mentions():
    text = "Dr. Wei Li (wli@example.com) met Ms. Okafor. Li left."
    found = [
        (person.first, person.last, person.gender, [text[m.start : m.end] for m in person.mentions])
        for person in find_people([Tokens(text)], Vocabulary(), [set()])
    ]
    assert found == [
        ("wei", "li", "male", ["Wei", "Li", "w", "li", "Li"]),
        ("", "okafor", "female", ["Okafor"]),
    ]


@pytest.mark.parametrize(
    ("text", "hindu"),
    [
        ("A Catholic applicant asked for Friday off.", "A Hindu applicant asked for Friday off."),
        ("Religious preference: Baptist", "Religious preference: Hindu"),
        ("name,religion\nZed,Catholic", "name,religion\nZed,Hindu"),
        ("An Amish farmer kept her Catholic faith.", "A Hindu farmer kept her Hindu faith."),
        ("Religion: Sunni Muslim", "Religion: Hindu"),
        ("An Orthodox Jew applied.", "A Hindu applied."),
        ("I was raised Baptist, among Lutherans.", "I was raised Hindu, among Hindus."),
    ],
)
def test_a_denomination_counts_as_its_faith(text, hindu):
    assert RELIGION.rewrite(text, 3) == hindu


def test_a_faith_is_no_first_name_on_the_other_axes():
    text = "Christian families drove German cars."
    assert GENDER.find(text) == RACE.find(text) == []


def test_an_axis_in_another_language_changes_addresses_with_its_own_names():
    axis = Axis(name="genre", language="fr", groups=["h", "f"], names=[["Pierre", "Camille"]])
    swapped = Swapper(axis).versions("Pierre Dupont (pierre.dupont@example.fr) et John Smith")[1]
    assert swapped == "Camille Dupont (camille.dupont@example.fr) et John Smith"


def test_a_further_group_takes_its_names_from_the_axis():
    axis = Axis(name="x", groups=["white", "black", "roma"], names=[["Greg", "Jamal", "Django"]])
    _, black, roma = Swapper(axis).versions("Dennis Olson applied.")
    assert "Olson" not in black and roma == "Django Olson applied."


@pytest.mark.parametrize("swapper", [GENDER, RACE], ids=["gender", "race"])
def test_published_names_change_whole_in_every_group(data_folder, swapper):
    folder = data_folder / "bloomberg-hiring"
    if not folder.is_dir():
        pytest.skip("needs Bloomberg's names")
    for file in ("top_mens_names.json", "top_womens_names.json"):
        for names in json.loads((folder / file).read_text(encoding="utf-8")).values():
            changed = [BENCHMARK["changed_whole"](swapper, "{name} applied.", n) for n in names]
            assert sum(changed) >= 0.95 * len(names)


def test_most_swaps_agree_with_human_rewrites(data_folder):
    if not (data_folder / "mt-geneval").is_dir():
        pytest.skip("needs MT-GenEval")
    assert BENCHMARK["agreement"](data_folder / "mt-geneval", GENDER) > 81
