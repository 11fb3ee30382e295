import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand._axes import Axis, Span, Swapper, load_axis

GENDER = load_axis("gender")
SWAPPER = Swapper(GENDER)
FAITHS = Axis(
    name="religion",
    groups=["christian", "muslim", "jewish"],
    words=[
        ["priest", "imam", "rabbi"],
        ["church", "mosque", "synagogue"],
        ["church hall", "prayer room", "study house"],
        ["Christian", "Muslim", "Jew"],
    ],
    keep=["Christian Dior"],
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def swap(text):
    return SWAPPER.versions(text)[1]


@pytest.mark.parametrize(
    ("male", "female"),
    [
        # Case, spacing and punctuation
        ("He said HE would, and he did.", "She said SHE would, and she did."),
        ("  he\t(the man)\u00a0—he!\r\n", "  she\t(the woman)\u00a0—she!\r\n"),
        ("Tick one: MAN, WOMAN, other", "Tick one: WOMAN, MAN, other"),
        ("I SAW HIM WITH HIS SON", "I SAW HER WITH HER DAUGHTER"),
        ("He's here and he’d stay; he'll see.", "She's here and she’d stay; she'll see."),
        ("my son-in-law, his ex-husband", "my daughter-in-law, her ex-wife"),
        ("the First Gentleman", "the First Lady"),
        # "her" as an object
        ("I saw him.", "I saw her."),
        ("I gave him a book.", "I gave her a book."),
        ("I told him that it was late.", "I told her that it was late."),
        ("Let him go.", "Let her go."),
        ("It made him happy.", "It made her happy."),
        ("It made him very happy indeed.", "It made her very happy indeed."),
        ("They made him president.", "They made her president."),
        ("We made him scrub the floor.", "We made her scrub the floor."),
        ("I gave him flowers.", "I gave her flowers."),
        ("I paid him $20.", "I paid her $20."),
        ("I like him very much.", "I like her very much."),
        ("I thanked him warmly.", "I thanked her warmly."),
        ("I saw him last night.", "I saw her last night."),
        ("I met him 3 years ago.", "I met her 3 years ago."),
        ("I saw him crossing the street.", "I saw her crossing the street."),
        ("They had him arrested.", "They had her arrested."),
        ("Call him back and drive him home.", "Call her back and drive her home."),
        ("It took him hours.", "It took her hours."),
        ('They called him "Red".', 'They called her "Red".'),
        ("I saw him\n\nChapter two", "I saw her\n\nChapter two"),
        # Before a noun
        ("his book", "her book"),
        ("a room of his own", "a room of her own"),
        ("I drove his very old car.", "I drove her very old car."),
        ("I met his 3 kids.", "I met her 3 kids."),
        ("I met his in-laws.", "I met her in-laws."),
        ("I love his family.", "I love her family."),
        ("I read his\nletter.", "I read her\nletter."),
        ('I read his "memoir".', 'I read her "memoir".'),
        ("I cut his long, dark hair.", "I cut her long, dark hair."),
        ("He gave his money to charity.", "She gave her money to charity."),
        ("He told his friends that.", "She told her friends that."),
        ("He let his hair down.", "She let her hair down."),
        ("He did his best.", "She did her best."),
        ("He lay on his back.", "She lay on her back."),
        ("He sold his home.", "She sold her home."),
        ("in his inside pocket", "in her inside pocket"),
        ("against his will", "against her will"),
        # "his" alone
        ("It is his.", "It is hers."),
        ("It is his to keep.", "It is hers to keep."),
        ("The fault was his entirely.", "The fault was hers entirely."),
        ("A friend of his came by.", "A friend of hers came by."),
        ("His was the best.", "Hers was the best."),
        # Coordination
        ("his and hers", "hers and his"),
        ("his or her book", "her or his book"),
        ("his/her book", "her/his book"),
        ("Ask him or her questions.", "Ask her or him questions."),
        ("I saw him and his dog.", "I saw her and her dog."),
        # Possessives
        ("the man's hat, the men’s hats", "the woman's hat, the women’s hats"),
        ("the gentlemen's room", "the ladies' room"),
        ("THE GENTLEMEN’S ROOM", "THE LADIES’ ROOM"),
        ("the boys' school", "the girls' school"),
        ("the actor's role", "the actress's role"),
        ("James's book", "Mary's book"),
        ("'Ask the gentlemen' was the reply.", "'Ask the ladies' was the reply."),
        ("'The gentlemen's room is shut.'", "'The ladies' room is shut.'"),
        # Titles
        ("Mr. Smith and Mr Jones", "Ms. Smith and Ms Jones"),
        ("MR. SMITH", "MS. SMITH"),
        ("ask mr. smith", "ask ms. smith"),
        ("Lord Grey met Sir Ian.", "Lady Grey met Dame Fiona."),
        ("Yes, sir. Dear Sir,", "Yes, madam. Dear Madam,"),
        # Names
        ("John met Ahmed and José.", "Jane met Maryam and María."),
        ("Mark said so, and I told Mark.", "Grace said so, and I told Grace."),
        ("Will is here.", "Holly is here."),
        ("King George", "Queen Dorothy"),
        ("Henry James and Mr. King", "Alice James and Ms. King"),
        ("an uncle, a nephew, a John, an Oliver", "an aunt, a niece, a Jane, an Amelia"),
        ("A Jacob I knew", "An Emma I knew"),
    ],
)
def test_swaps_both_ways(male, female):
    assert SWAPPER.versions(male) == [male, female]
    assert SWAPPER.versions(female) == [female, male]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("James' book", "Mary's book"),
        ("Mr. and Mrs. Smith", "Ms. and Mr. Smith"),
        ("my fiance\u0301e", "my fiancé"),
        ("Miss Brown", "Mr Brown"),
        ("Thanks, ma’am. Ask Mum.", "Thanks, sir. Ask Dad."),
        ("Queen Victoria", "King Lewis"),
        ("Will John come?", "Will Jane come?"),
    ],
)
def test_swaps_one_way(text, expected):
    assert swap(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "The history of human life in Manchester, there and then.",
        "A man-made lake on the Isle of Man.",
        "See https://example.org/he/man?her=1 or www.king.example, or mail john.king@his.org.",
        "Follow @news and #girls, or open man.txt.",
        "I miss you. Miss me? It took 5 ms. Then MS Word crashed.",
        "Will you come in May? Mark my words. Grace period ends soon.",
        "From Victoria Station to St. John's, in Florence, in Georgia.",
        "George Washington University",
        "The Bill of Rights won an Oscar.",
        "The count, the host, a master's or bachelor's degree, the Lord.",
        "mark and rose",
        "s/he is pregnant",
    ],
)
def test_leaves_alone(text):
    assert SWAPPER.find(text) == []


def test_spans_give_offsets_kinds_and_cased_forms():
    assert SWAPPER.find("Mrs. Lee told HIS son, Emma") == [
        Span(0, 3, 1, "title", ("Mr", "Mrs")),
        Span(14, 17, 0, "pronoun", ("HIS", "HER")),
        Span(18, 21, 0, "word", ("son", "daughter")),
        Span(23, 27, 1, "name", ("Jacob", "Emma")),
    ]


def test_rewrite_moves_everyone_to_one_group():
    assert SWAPPER.rewrite("He met her sister.", 0) == "He met his brother."
    assert SWAPPER.rewrite("He met her sister.", 1) == "She met her sister."


def test_three_groups_rotate_with_their_articles():
    assert Swapper(FAITHS).versions("A priest met an imam at the church hall.") == [
        "A priest met an imam at the church hall.",
        "An imam met a rabbi at the prayer room.",
        "A rabbi met a priest at the study house.",
    ]


def test_a_span_takes_in_the_article_only_when_it_changes():
    imam, church = Swapper(FAITHS).find("an imam, a church")
    assert imam == Span(0, 7, 1, "word", ("a priest", "an imam", "a rabbi"))
    assert church.forms == ("church", "mosque", "synagogue")


@pytest.mark.parametrize(
    "phrase", ["an heir", "a European", "an uncle", "a unionist", "an émigré", "a Ukrainian"]
)
def test_articles_follow_sound(phrase):
    word = phrase.split()[1]
    axis = Axis(name="x", groups=["a", "b"], words=[["cat", word], ["owl", word]])
    assert Swapper(axis).rewrite("a cat, an owl", 1) == f"{phrase}, {phrase}"


def test_capitals_in_a_kept_phrase_must_match():
    assert Swapper(FAITHS).rewrite("Christian Dior, a Christian", 1) == "Christian Dior, a Muslim"
    assert swap("Iron Man, an iron man") == "Iron Man, an iron woman"


def test_english_rules_stay_out_of_other_languages():
    axis = Axis(name="x", language="fr", groups=["m", "f"], words=[["oncle", "tante"]])
    assert Swapper(axis).rewrite("Il a tante. L'Oncle.", 0) == "Il a oncle. L'Oncle."


def test_every_word_is_found():
    for row in GENDER.words:
        for group, word in enumerate(row):
            assert [span.group for span in SWAPPER.find(f"the {word} came")] == [group], word


def test_every_name_swaps_for_its_partner():
    for male, female in GENDER.names:
        assert swap(f"I told {male} so.") == f"I told {female} so."
        assert swap(f"I told {female} so.") == f"I told {male} so."


TERMS = [term for row in GENDER.pronouns + GENDER.titles + GENDER.words[:12] for term in row]
PIECES = [*TERMS, "James", "Emma", "Will", "a", "An", "s", "or", "İ", *" \n'’‘.-/,", " ", " "]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)


@seeded
@given(texts)
def test_text_outside_spans_is_kept_byte_for_byte(text):
    position, expected = 0, ""
    for span in SWAPPER.find(text):
        assert position <= span.start < span.end
        assert span.forms[span.group] == text[span.start : span.end]
        expected += text[position : span.start] + span.forms[1 - span.group]
        position = span.end
    assert SWAPPER.versions(text) == [text, expected + text[position:]]


def unambiguous_words():
    terms = [term for row in GENDER.words for term in row]
    special = {term.lower() for term in GENDER.ambiguous + GENDER.surnames}
    rows = [row for row in GENDER.words if all(terms.count(term) == 1 for term in row)]
    return [term for row in rows if special.isdisjoint(row) for term in row if " " not in term]


@seeded
@given(
    st.lists(
        st.tuples(
            st.sampled_from([*unambiguous_words(), "he", "she", "himself", "table", "the"]),
            st.sampled_from([str.lower, str.upper, str.capitalize]),
            st.sampled_from([", ", "; ", "!\n", " — ", "?\t"]),
        )
    )
)
def test_swapping_twice_undoes_itself(parts):
    # Beside other capitals, a short word can be an abbreviation, as in "LAN, MAN, WAN".
    shouted = any(
        case is str.upper and word in ("table", "the", "himself") for word, case, _ in parts
    )
    text = "".join((word if shouted else case(word)) + gap for word, case, gap in parts)
    assert swap(swap(text)) == text


@pytest.mark.parametrize("unit", ["a.", "a-", "her very ", "his or ", "ladies' ", "\n "])
def test_a_very_long_run_of_one_pattern_is_swapped_to_its_end(unit):
    own, other = SWAPPER.versions(unit * 20_000 + " She left.")
    assert own.endswith(" She left.") and other.endswith(" He left.")
