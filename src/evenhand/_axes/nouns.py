"""Whether a word that can be either is a noun: "a Muslim walked in", but "a Muslim school"."""

from collections.abc import Sequence, Set

from evenhand._axes import persons, verbs
from evenhand._axes.english import EN, STARTS_OBJECT
from evenhand._axes.tokens import Tokens

_SINGULAR = frozenset({"a", "an", "another", "each", "every", "one"})
_DETERMINERS = _SINGULAR | {"any", "no", "the", "this"}
_QUALIFIERS = EN.adjectives | EN.before_person | EN.before_believer
_STARTS_PHRASE = STARTS_OBJECT | EN.pronouns | EN.auxiliaries
_CONJUNCTIONS = frozenset({"and", "or", "/", "&"})
_LINKS = _CONJUNCTIONS | {","}
# They look like verbs in the past: "a Muslim owned shop", "the Christian left".
_NOT_VERBS = EN.nouns_in_ing_or_ed.union(
    ["backed", "based", "dominated", "led", "left", "owned", "ruled", "sacred", "themed", "thought"]
)

# No rule looks further than this, which keeps the work linear.
_REACH = 8


def noun_forms(tuples: Sequence[Sequence[str]]) -> dict[str, str]:
    """The nouns of capitalised adjectives that have another: "Jew" for "Jewish".

    A tuple is one of nouns if its plurals are listed too. Its adjectives are an earlier tuple that
    differs in one term.
    """
    listed = set(map(tuple, tuples))
    earlier: dict[tuple[object, ...], str] = {}
    found = {}
    for row in tuples:
        of_nouns = tuple(f"{term}s" for term in row) in listed
        for group, term in enumerate(row):
            others = (group, *row[:group], *row[group + 1 :])
            if not of_nouns:
                earlier.setdefault(others, term)
            elif others in earlier and term[0].isupper():
                found[earlier[others]] = term
    return found


def is_noun(tokens: Tokens, i: int, last: int, alike: Set[str]) -> bool:
    """Whether the term, or a list of terms `alike`, has a determiner before and no noun after."""
    j = i - 1
    while j > i - _REACH and _leads_up(tokens, j, alike):
        j -= 1
    determiner, k = tokens.word(j), _past_list(tokens, last + 1, alike)
    word, then = tokens.word(k), tokens.word(k + 1)
    if determiner not in _DETERMINERS or tokens.hyphenated(k) or tokens.hyphenated(k + 1):
        return False
    if _LINKS.intersection(tokens.words[j:k]) == {","}:  # "as a Muslim, Hindu feasts are new"
        return False
    if word in _LINKS:  # not "a Muslim or secular state"
        return then in _STARTS_PHRASE or verbs.is_past(then)
    if word in {'"', "“", "”", "(", ")"}:
        return not then.isalpha()
    if not persons.may_be_noun(word) or (verbs.is_past(word) and word not in _NOT_VERBS):
        return True
    # After "a", a word in -s is no plural, unless another noun follows: "a Muslim rights group".
    in_s = word.endswith("s") and not word.endswith(("ss", "us", "is", "cs", "as", "os", "ies"))
    sure = verbs.is_verb_in_s(tokens, k) or verbs.is_adverb(then) or not persons.may_be_noun(then)
    return determiner in _SINGULAR and in_s and sure and not tokens.capitalised(k)


def opens_adjectives(tokens: Tokens, comma: int, alike: Set[str]) -> bool:
    """Whether a list goes on from `comma` to a noun: "a Muslim, Christian or Jewish school"."""
    k = _past_list(tokens, comma, alike)
    listed = not _CONJUNCTIONS.isdisjoint(tokens.words[comma:k])
    described = listed and persons.may_be_noun(tokens.word(k))
    return described and not is_noun(tokens, comma - 1, comma - 1, alike)


def _leads_up(tokens: Tokens, j: int, alike: Set[str]) -> bool:
    """Whether token `j` may stand between a determiner and its noun."""
    word, before = tokens.word(j), tokens.word(j - 1)
    listed = word in _LINKS and (before in alike or before == ",")
    return listed or word in _QUALIFIERS or (word in alike and tokens.word(j + 1) in _LINKS)


def _past_list(tokens: Tokens, k: int, alike: Set[str]) -> int:
    """The first token from `k` on that is not part of a list of terms `alike`."""
    for _ in range(_REACH):
        link = k + (tokens.word(k) == "," and tokens.word(k + 1) in _CONJUNCTIONS)
        if tokens.word(link) not in _LINKS or tokens.word(link + 1) not in alike:
            break
        k = link + 2
    return k
