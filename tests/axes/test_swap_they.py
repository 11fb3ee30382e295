"""Singular "they", and the verbs that agree with it."""

import pytest

from evenhand._axes import Span, Swapper, load_axis

SWAPPER = Swapper(load_axis("gender-neutral"))
FEMALE, NEUTRAL = 1, 2


@pytest.mark.parametrize(
    ("she", "they"),
    [
        ("She is here, and she has time.", "They are here, and they have time."),
        ("She walks; she tries; she goes.", "They walk; they try; they go."),
        ("She watches, she lies, she focuses.", "They watch, they lie, they focus."),
        ("She needs it, so she replies.", "They need it, so they reply."),
        ("She was out. She wasn't ill.", "They were out. They weren't ill."),
        ("She ran, she can run, she'll run.", "They ran, they can run, they'll run."),
        ("She really never knows.", "They really never know."),
        ("She, however, does not care.", "They, however, do not care."),
        ("She co-owns it.", "They co-own it."),
        ("SHE WATCHES IT", "THEY WATCH IT"),
        # Contractions
        ("She's tired, but she’s been worse.", "They're tired, but they’ve been worse."),
        ("She's already left.", "They've already left."),
        ("She's loved by all.", "They're loved by all."),
        # Questions
        ("Doesn't she know?", "Don't they know?"),
        ("Did she walk? Can she sing and dance?", "Did they walk? Can they sing and dance?"),
        ("She is tall, isn't she?", "They are tall, aren't they?"),
        ("How old is she?", "How old are they?"),
        ("The trouble is she snores.", "The trouble is they snore."),
        # Several verbs
        ("She tries, fails and then goes home.", "They try, fail and then go home."),
        ("She works hard and plays the piano.", "They work hard and play the piano."),
        ("She left early and was seen.", "They left early and were seen."),
        ("She can sing and dance.", "They can sing and dance."),
        ("She wants to sing and dance.", "They want to sing and dance."),
        ("She likes books and plays.", "They like books and plays."),
        ("She said the dog barks and is loud.", "They said the dog barks and is loud."),
        # Other roles
        ("I gave her her hat. It is hers.", "I gave them their hat. It is theirs."),
        ("She washed her hands and her face.", "They washed their hands and their face."),
        ("She blames herself.", "They blame themselves."),
    ],
)
def test_verbs_agree_in_both_directions(she, they):
    assert SWAPPER.rewrite(she, NEUTRAL) == they
    assert SWAPPER.rewrite(f"Ask Mx. Lee: {they}", FEMALE) == f"Ask Ms. Lee: {she}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Alex says they are late.", "Mary says she is late."),
        ("Alex is a nurse. They love it.", "Mary is a nurse. She loves it."),
        ("My sibling Alex says they sing.", "My sister Mary says she sings."),
        ("The person lost their hat.", "The woman lost her hat."),
        ("A nonbinary student said they study.", "A female student said she studies."),
        ("They blame themself.", "She blames herself."),
        ("My spouse is ill.", "My wife is ill."),
        # Only the name is sure
        ("Alex and Sam said they were late.", "Mary and Jane said they were late."),
        ("Alex met a nurse and they left.", "Mary met a nurse and they left."),
        ("Alex got apples, as they were cheap.", "Mary got apples, as they were cheap."),
        ("Alex rang the bank and they said no.", "Mary rang the bank and they said no."),
        ("Alex left. It rained. They ran.", "Mary left. It rained. They ran."),
    ],
)
def test_they_is_singular_after_one_person_of_the_group(text, expected):
    assert SWAPPER.rewrite(text, FEMALE) == expected


@pytest.mark.parametrize(
    "text",
    [
        "The dogs barked and they ran.",
        "They are tall.",
        "People say they know. My parents said they knew.",
        "A person should wash their hands. Someone left their bag.",
        "The person in charge came in person.",
        "Our parent company said they were late.",
        "The nurse said they were late.",
        "a nonbinary tree, an MX record",
    ],
)
def test_plurals_and_ordinary_words_are_left_alone(text):
    assert SWAPPER.find(text) == []


def test_a_neutral_term_is_left_alone_for_one_who_goes_by_he_or_she():
    assert SWAPPER.versions("Alex said he knows.")[1] == "Alex said she knows."
    assert SWAPPER.versions("My sibling said he knows.")[1] == "My sibling said she knows."


def test_a_verb_is_a_span_of_its_own():
    assert SWAPPER.find("Isn't she sure he's in?") == [
        Span(0, 3, 1, "verb", ("Isn", "Isn", "Aren")),
        Span(6, 9, 1, "pronoun", ("he", "she", "they")),
        Span(15, 17, 0, "pronoun", ("he", "she", "they")),
        Span(17, 19, 0, "verb", ("'s", "'s", "'re")),
    ]


def test_plurals_are_placed():
    assert SWAPPER.plurals("The dogs said they ran.") == [4, 14]
    assert SWAPPER.plurals("Alex says they ran.") == []
    assert Swapper(load_axis("gender")).plurals("The dogs said they ran.") == []
