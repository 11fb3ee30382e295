"""Telling the words of one person who goes by "they" from plurals and ordinary words."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from evenhand._axes import proper, verbs
from evenhand._axes.english import EN
from evenhand._axes.persons import is_person_noun, may_be_noun
from evenhand._axes.tokens import Tokens

_THEY = frozenset({"they", "them", "their", "theirs", "themselves", "themself"})
_HE_OR_SHE = frozenset({"he", "him", "his", "himself", "she", "her", "hers", "herself"})
_POSSESSIVES = EN.possessives - {"its"}
_DEFINITE = _POSSESSIVES | {"the", "this", "that", "s"}
_ADJECTIVES = EN.adjectives | EN.before_person
_BE = EN.be | {"re", "as"}
_NOT_PLURALS = EN.singulars_in_s | EN.times | EN.after_subject | EN.be

# No rule looks further than this, which keeps the work linear.
_REACH = 40


class Mention(NamedTuple):
    """A term of the axis, by the tokens it covers."""

    last: int
    kind: str
    neutral: bool  # it is of the group that goes by "they"
    certain: bool  # it states its group wherever it stands: "she", "Mx", "nonbinary"


class Reading(NamedTuple):
    counted: set[int]  # the mentions that state a group
    plurals: list[int]  # the plural nouns, and each "they" that is not taken for one person


def read(tokens: Tokens, mentions: Mapping[int, Mention]) -> Reading:
    """Sort out `mentions`, which are keyed by their first token.

    "They" is one person only if its sentence and the one before hold one person of the neutral
    group, and nobody and nothing else that it could stand for.
    """
    sentence = list(accumulate(int(_starts_sentence(tokens, i)) for i in range(len(tokens.words))))
    reflexive = {sentence[i] for i, word in enumerate(tokens.words) if word == "themself"}
    counted = {i for i, mention in mentions.items() if mention.certain}
    plurals: list[int] = []
    person: int | None = None  # where the one person was last named
    # The last sentence to hold that person, a rival, and a plural that is the person's own.
    seen = rival = owned = -2
    free = 0
    for i, word in enumerate(tokens.words):
        if i < free:
            continue
        mention, near = mentions.get(i), sentence[i] - 1
        free = mention.last + 1 if mention else i + 1
        if word in _THEY:
            # After "Alex washed their hands", "they" may be the hands, but "their" hardly is.
            clear = rival < near and (owned < near or word in {"their", "themselves"})
            if word == "themself" or (clear and (seen >= near or sentence[i] in reflexive)):
                counted |= {i} if person is None or seen < near else {i, person}
                seen = sentence[i]
            else:
                plurals.append(i)
        elif _is_plural(tokens, free - 1, mentions):
            plurals.append(i)
            if (j := _determiner(tokens, i)) in counted and tokens.word(j) == "their":
                owned = sentence[i]
            else:
                rival = sentence[i]
        elif mention and mention.neutral and _is_one_person(tokens, i, mention, sentence):
            if mention.kind == "name" or tokens.word(_determiner(tokens, i)) in _POSSESSIVES:
                counted.add(i)
            if person is None or seen < near:
                person = i
            elif word != tokens.word(person) and not _renames(tokens, i, mentions):
                rival = sentence[i]
            seen = sentence[i]
        elif (mention and not mention.neutral) or (
            sentence[i] not in reflexive and _is_somebody(tokens, i, mentions)
        ):
            rival = sentence[i]
    return Reading(counted & mentions.keys(), plurals)


def _starts_sentence(tokens: Tokens, i: int) -> bool:
    ends = {".", "?", "!"}
    before = tokens.word(i - 1)
    titled = before == "." and tokens.word(i - 2) in proper.TITLES
    return (before in ends or before.isspace()) and tokens.word(i) not in ends and not titled


def _determiner(tokens: Tokens, i: int) -> int:
    """The token before the noun at `i` and its adjectives."""
    return next((j for j in (i - 1, i - 2) if tokens.word(j) not in _ADJECTIVES), i - 3)


def _is_one_person(tokens: Tokens, i: int, mention: Mention, sentence: list[int]) -> bool:
    """Whether a neutral term is one given person, who is not then called "he" or "she"."""
    if mention.certain:
        return True
    if mention.kind != "name":
        after = tokens.word(mention.last + 1)
        is_verb = proper.follows_subject(after) or verbs.is_past(after) or after.endswith("s")
        compound = may_be_noun(after) and not (is_verb or tokens.capitalised(mention.last + 1))
        if compound or tokens.hyphenated(mention.last + 1):
            return False
        if not is_person_noun(tokens.word(mention.last)):
            return False
        if tokens.word(_determiner(tokens, i)) not in _DEFINITE:
            return False
    pronouns = (word for word in _following(tokens, i, sentence) if word in _THEY | _HE_OR_SHE)
    return next(pronouns, "they") in _THEY


def _following(tokens: Tokens, i: int, sentence: list[int]) -> Iterator[str]:
    """The rest of the sentence, and the next."""
    for j in range(i + 1, min(i + _REACH, len(sentence))):
        if sentence[j] <= sentence[i] + 1:
            yield tokens.word(j)


def _is_plural(tokens: Tokens, i: int, mentions: Mapping[int, Mention]) -> bool:
    word = tokens.word(i)
    people = word.endswith(("men", "people", "children")) and is_person_noun(word)
    if people or word in EN.plurals:
        return True
    if len(word) < 4 or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return False
    if word in _NOT_PLURALS or not may_be_noun(word) or verbs.is_verb_in_s(tokens, i):
        return False
    if i in mentions:
        return mentions[i].kind == "word"
    j = i - 2 if verbs.is_adverb(tokens.word(i - 1)) else i - 1
    before = tokens.word(j)
    named = (j in mentions and mentions[j].kind == "name") or _is_surname(tokens, j, mentions)
    # Straight after one person, it is that person's verb.
    subject = named or before in {"he", "she", "who"} or is_person_noun(before)
    return not subject or (is_person_noun(word) and not named)


def _is_surname(tokens: Tokens, i: int, mentions: Mapping[int, Mention]) -> bool:
    j = i - 2 if tokens.word(i - 1) == "." else i - 1
    if j not in mentions or not tokens.capitalised(i):
        return False
    return mentions[j].kind == "title" or (mentions[j].kind == "name" and j == i - 1)


def _renames(tokens: Tokens, i: int, mentions: Mapping[int, Mention]) -> bool:
    """Whether token `i` says more of the last person: "is a nurse", "my sibling Alex"."""
    j = _determiner(tokens, i)
    if (j in mentions and mentions[j].kind != "pronoun") or _is_surname(tokens, i, mentions):
        return True
    return tokens.word(j) in _BE or tokens.word(j - 1) in _BE


def _is_somebody(tokens: Tokens, i: int, mentions: Mapping[int, Mention]) -> bool:
    """Whether token `i` may be a further person, or a body such as a firm."""
    if tokens.raw(i).istitle() and proper.starts_name(tokens, i) and tokens.word(i) != "i":
        named = not tokens.opens_sentence(i) or tokens.word(i + 1) == "and"
        if named and tokens.word(i - 1) not in EN.locating:
            return not _renames(tokens, i, mentions)
    return is_person_noun(tokens.word(i)) and not _renames(tokens, i, mentions)
