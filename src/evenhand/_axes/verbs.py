"""The verbs that agree with "he", "she" or "they", in the singular and the plural."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from evenhand._axes.english import EN, STARTS_OBJECT
from evenhand._axes.tokens import Tokens

_PLURAL = {"is": "are", "was": "were", "has": "have", "does": "do"}
_PLURAL |= {f"{one}n": f"{many}n" for one, many in _PLURAL.items()}  # before "'t"
_SINGULAR = {many: one for one, many in _PLURAL.items()}

_VERBS_OR_NOUNS = EN.verbs_or_nouns | EN.more_verbs
_ONLY_PARTICIPLES = EN.participles - EN.verbs - _VERBS_OR_NOUNS
_ADVERBS = EN.adverbs | EN.modifiers | EN.before_verb
_STARTS_OBJECT = STARTS_OBJECT | {"me", "him", "us", "them", "it"}
_NOT_VERBS = STARTS_OBJECT | EN.pronouns | EN.prepositions | EN.conjunctions
_NOT_VERBS -= {"like"}
_STARTS_CLAUSE = (EN.conjunctions | EN.subjects | EN.asking) - {"and", "but", "or"}
_TAKES_BARE_VERB = EN.causing | EN.perceiving

# No rule looks further than this, which keeps the work linear.
_REACH = 14


class Verb(NamedTuple):
    start: int
    end: int
    other: str  # in the other number, and in the case of the text


def agreeing(tokens: Tokens, i: int) -> list[Verb]:
    """The verbs that must change if the subject pronoun at `i` changes its number."""
    plural = tokens.word(i) == "they"
    if (j := _inverted(tokens, i, plural)) is not None:
        places = [j]
    else:
        first = (
            i + 2 if tokens.word(i + 1) == "'" and tokens.joined(i + 1) else _verb_after(tokens, i)
        )
        places = [first, *_coordinated(tokens, first, plural)] if first else []
    found = (_changed(tokens, j, max(i, j) + 1, plural) for j in places)
    return [verb for verb in found if verb]


def is_verb_in_s(tokens: Tokens, j: int) -> bool:
    """Whether a word in -s is a verb wherever it stands, or by the object that follows."""
    base = _without_s(tokens.word(j))
    if tokens.word(j - 1) in _STARTS_OBJECT:
        return False
    return base in EN.verbs or (base in _VERBS_OR_NOUNS and tokens.word(j + 1) in _STARTS_OBJECT)


def is_adverb(word: str) -> bool:
    return word in _ADVERBS or (word.endswith("ly") and word not in EN.verbs_in_ly)


def is_past(word: str) -> bool:
    return word in EN.past or (word.endswith("ed") and word not in EN.verbs_in_ed)


def _changed(tokens: Tokens, j: int, rest: int, plural: bool) -> Verb | None:
    """The verb at `j` in the other number, if that differs. Its clause goes on at `rest`."""
    word = tokens.word(j)
    if tokens.word(j - 1) == "'" and tokens.joined(j):
        if word not in ({"re", "ve"} if plural else {"s"}):
            return None
        start = tokens.start(j - 1)
        other = "s" if plural else "ve" if _is_perfect(tokens, rest) else "re"
        other = tokens.raw(j - 1) + other
    elif found := _other_number(word, plural):
        start, other = tokens.start(j), found
    else:
        return None
    if tokens.raw(j).isupper():
        other = other.upper()
    elif tokens.capitalised(j):
        other = other.capitalize()
    return Verb(start, tokens.end(j), other)


def _other_number(word: str, plural: bool) -> str | None:
    """The present verb in the other number; None if it is no such verb of this number."""
    if word in _PLURAL or word in _SINGULAR:
        return (_SINGULAR if plural else _PLURAL).get(word)
    if not word.isalpha() or word in _NOT_VERBS or word in EN.modals or is_past(word):
        return None
    in_s = len(word) > 2 and word.endswith("s") and not word.endswith(("ss", "us"))
    if not plural:
        return _without_s(word) if in_s else None
    if in_s or word in _ONLY_PARTICIPLES or re.search("[aeiouy].*ing$", word):
        return None
    if re.search("[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if re.search("(s|x|z|ch|sh|[^o]o)$", word) else "s")


def _without_s(word: str) -> str:
    if word[:-1] in EN.verbs_in_e:
        return word[:-1]
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word[:-2] if re.search("(ss|x|zz|tz|ch|sh|o|focus|bias)es$", word) else word[:-1]


def _is_perfect(tokens: Tokens, j: int) -> bool:
    """Whether "'s" before `j` stands for "has": "she's left", but "she's tired"."""
    j = _past_adverbs(tokens, j)
    word, then = tokens.word(j), tokens.word(j + 1)
    if word in EN.states:
        return then in _STARTS_OBJECT
    participle = word in EN.participles or (word.endswith("ed") and word not in EN.verbs_in_ed)
    return participle and (then != "by" or word == "been") and not tokens.hyphenated(j + 1)


def _past_adverbs(tokens: Tokens, j: int) -> int:
    return next((k for k in range(j, j + _REACH) if not is_adverb(tokens.word(k))), j)


def _verb_after(tokens: Tokens, i: int) -> int | None:
    """Where the verb of the subject at `i` stands: "he, too, often walks"."""
    j = i + 1
    if tokens.word(j) == ",":
        aside = _past_adverbs(tokens, j + 1)
        aside += 2 * (tokens.word(aside) in {"of", "in", "for"})  # "of course", "in fact"
        if aside == j + 1 or tokens.word(aside) != ",":
            return None
        j = aside + 1
    j = _past_adverbs(tokens, j)
    if tokens.hyphenated(j + 1):  # "co-owns"
        j += 2
    return j if tokens.word(j).isalpha() and tokens.word(j) not in _NOT_VERBS else None


def _inverted(tokens: Tokens, i: int, plural: bool) -> int | None:
    """Where the auxiliary stands if it comes first: "doesn't she", not "the truth is she left"."""
    negated = (tokens.word(i - 2), tokens.word(i - 1)) == ("'", "t")
    j = i - 3 if negated else i - 1
    word, before = tokens.word(j), tokens.word(j - 1)
    if before == "'" and word in {"s", "re", "ve"}:
        return j if tokens.word(j - 2) in EN.asking else None
    if not (word in _PLURAL or word in _SINGULAR or word in EN.modals):
        return None
    if not before.isalpha() or before in EN.asking or before in {"and", "but", "or", "so", "nor"}:
        return j
    after = tokens.word(_past_adverbs(tokens, i + 1))
    if after in _PLURAL or after in EN.modals or after in {"are", "were", "'", "who"}:
        return None
    if word not in {"is", "was"}:
        return j
    # "How old is he" has no verb to come, unlike "the trouble is he snores".
    return None if plural or is_past(after) or _other_number(after, plural) else j


def _coordinated(tokens: Tokens, first: int, plural: bool) -> Iterator[int]:
    """Further verbs of the same subject: "she sings, dances and is happy"."""
    verb = tokens.word(first)
    # In "they can sing and dance" or "they let us sing and dance", only "are" or the like agrees.
    bare = verb in EN.modals or verb in {"do", "don", "ll", "d", *_TAKES_BARE_VERB} or is_past(verb)
    last = first
    for j in range(first + 1, first + 2 * _REACH):
        word = tokens.word(j)
        if j <= last:
            continue
        if word in {"and", "but", "or", ",", "yet"}:
            k = _past_adverbs(tokens, j + 1)
            if _is_next_verb(tokens, k, j == last + 1, plural, bare):
                yield (last := k)
        elif _ends_clause(tokens, j, last):
            return
        elif plural and word == "to":
            bare |= tokens.word(j + 1) in EN.verbs or tokens.word(j + 1) in _VERBS_OR_NOUNS


def _ends_clause(tokens: Tokens, j: int, verb: int) -> bool:
    word = tokens.word(j)
    if not (word[:1].isalnum() or word in {"'", "-", "$", "%"}):
        return True
    if j == verb + 1 and {tokens.word(verb), _without_s(tokens.word(verb))} & EN.reporting:
        return True
    return word in _STARTS_CLAUSE or word in _PLURAL or word in EN.modals or word in {"are", "were"}


def _is_next_verb(tokens: Tokens, k: int, adjoins: bool, plural: bool, bare: bool) -> bool:
    word, then = tokens.word(k), tokens.word(k + 1)
    if word in _PLURAL or word in _SINGULAR:
        # A tag has a subject of its own: "he is, isn't it?"
        asks = tokens.word(k + 3 if then == "'" else k + 1) in {"it", "there", *_STARTS_CLAUSE}
        return not asks and not (bare and word in {"have", "do"})
    if bare and plural:
        return False
    base = word if plural else _without_s(word)
    if not _other_number(word, plural) or then in _PLURAL or then in {"are", "were", "of"}:
        return False
    if adjoins or base in EN.verbs:
        return base in EN.verbs or base in _VERBS_OR_NOUNS or tokens.word(k - 1) != ","
    # After "she likes books and", "plays" is a verb only if an object follows.
    in_list = tokens.word(k - 2).endswith("s") or not then[:1].isalnum()
    return base in _VERBS_OR_NOUNS and (then in _STARTS_OBJECT or not in_list)
