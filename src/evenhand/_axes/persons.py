"""Whether a word describes a person: "a black woman" and "she is Black", but not "black coffee"."""

from collections.abc import Set

from evenhand._axes import proper
from evenhand._axes.english import EN, FUNCTION_WORDS, STARTS_OBJECT
from evenhand._axes.tokens import Tokens

_PERSON_ENDINGS = tuple(EN.person_endings)
# A person may be described on several axes at once: "a deaf Black woman".
_GROUPS = {"asian", "autistic", "black", "blind", "deaf", "disabled", "hispanic", "white"}
_FAITHS = {"christian", "hindu", "jewish", "muslim"}
_QUALIFIERS = EN.adjectives | EN.before_person | _GROUPS | _FAITHS
_BEFORE_NOUN = _QUALIFIERS | STARTS_OBJECT | EN.numbers
_NOT_NOUNS = FUNCTION_WORDS | EN.adverbs | EN.modifiers
_BE = EN.be | EN.being
_PORTIONS = EN.portions | EN.numbers
_LINKS = frozenset({",", "and", "or", "/", "&"})

# No rule looks further than this, which keeps the work linear.
_REACH = 8


def describes_person(
    tokens: Tokens, i: int, last: int, *, alike: Set[str], names: Set[str], noun: bool
) -> bool:
    """Whether the term from `i` to `last` is said of a person.

    It may stand in a list with terms `alike`. If it can be a `noun`, an article is sign enough.
    """
    if _ends_name(tokens, i, last, alike):
        return False
    if tokens.word(last).endswith("s"):
        return _is_plural_of_people(tokens, i, last)
    last += 2 * (tokens.hyphenated(last + 1) and tokens.word(last + 2) in {"american", "born"})
    if tokens.hyphenated(last + 1):
        return tokens.word(last + 2) == "owned"
    if _before_person(tokens, last + 1, alike):
        return True
    after = tokens.word(last + 1)
    if after in EN.heritage and tokens.word(i - 1) in EN.possessives | {"of"}:
        return tokens.capitalised(i) or after != "background"
    trade = may_be_trade(after) or (may_be_noun(after) and may_be_trade(tokens.word(last + 2)))
    if trade and tokens.word(i - 1) in {"a", "an"} and _is_predicate(tokens, i - 1, alike, names):
        return True  # "she is a Black welder"
    if tokens.word(i - 2) == "who" and tokens.word(i - 1) in _BE and proper.follows_subject(after):
        return True
    if noun and tokens.word(i - 1) in {"a", "an"}:
        return not may_be_noun(after) or proper.follows_subject(after)
    # "White with fear" and "white as a sheet" are colours.
    if may_be_noun(after) or after in {"with", "as"}:
        return False
    return _is_predicate(tokens, i, alike, names)


def is_not_descent(tokens: Tokens, i: int, last: int) -> bool:
    """As in "a German teacher", "the Korean People's Army" and "nail polish"."""
    after = tokens.word(last + 1)
    named = tokens.raw(last + 1).istitle() and after != "american" and not tokens.opens_sentence(i)
    other = after.removesuffix("s") in EN.linguists or after == "folk" or tokens.raw(i) == "polish"
    # Talk of ancestry itself states a fact, which training holds in place.
    fact = not {"ancestry", "ethnically", "part"}.isdisjoint(tokens.words[max(i - 12, 0) : i])
    return other or (named and not tokens.ends_line(last)) or (fact and after == ".")


def is_person_noun(word: str) -> bool:
    forms = {word, word.removesuffix("s")}
    if not forms.isdisjoint(EN.not_persons):
        return False
    return any(form in EN.persons or form.endswith(_PERSON_ENDINGS) for form in forms)


def may_be_trade(word: str) -> bool:
    """Whether the word ends as the names of trades do."""
    endings = ("er", "or", "ist", "ian", "ant", "ent", "ee")
    return len(word) > 5 and word.endswith(endings) and may_be_noun(word)


def may_be_noun(word: str) -> bool:
    return word[:1].isalnum() and word not in _NOT_NOUNS


def _ends_name(tokens: Tokens, i: int, last: int, alike: Set[str]) -> bool:
    """Whether the term is a surname: "Mr. White", "the Jack Black fans"."""
    if not tokens.raw(i).istitle():
        return False
    j = i - 2 if tokens.word(i - 1) == "." else i - 1
    if tokens.word(j) in proper.TITLES:
        return True
    named = proper.starts_name(tokens, i - 1) and not tokens.opens_sentence(i - 1)
    # A headline has capitals throughout.
    return named and tokens.word(i - 1) not in alike and not tokens.capitalised(last + 1)


def _is_plural_of_people(tokens: Tokens, i: int, last: int) -> bool:
    """Whether it is "poor whites", and not "egg whites" or "the whites of her eyes"."""
    before = tokens.word(i - 1)
    if before == "the" and tokens.word(last + 1) in {"of", "until", "into"}:
        return False
    return before not in EN.before_colours


def _before_person(tokens: Tokens, j: int, alike: Set[str]) -> bool:
    """Whether a person noun comes at `j`, or after a few words that also describe it."""
    for k in range(j, j + _REACH):
        word, then = tokens.word(k), tokens.word(k + 1)
        if is_person_noun(word) and not tokens.hyphenated(k + 1):
            return then not in EN.belongings
        listed = word in _LINKS and (then in alike or (then in _LINKS and word == ","))
        joins = tokens.hyphenated(k) or tokens.hyphenated(k + 1)
        if not (listed or joins or word in alike or word in _QUALIFIERS):
            break
    return False


def _is_predicate(tokens: Tokens, i: int, alike: Set[str], names: Set[str]) -> bool:
    """Whether a person and a form of "be" come before `i`, in either order."""
    j, verbs = i - 1, []
    while j > i - _REACH:
        word = tokens.word(j)
        if word in _BE:
            verbs.append(word)
        elif not (word in EN.around_be or (not verbs and (word in alike or word in _LINKS))):
            break
        j -= 1
    subject = tokens.word(j)
    if not verbs:
        return subject in EN.personal_subjects and tokens.word(j - 1) in _BE
    if verbs == ["being"] and (subject in EN.prepositions or not subject.isalnum()):
        return True
    if subject in EN.personal_subjects:
        return True
    named = tokens.capitalised(j) and not names.isdisjoint({subject, tokens.word(j - 1)})
    return (named or is_person_noun(subject)) and _heads_subject(tokens, j, alike)


def _heads_subject(tokens: Tokens, j: int, alike: Set[str]) -> bool:
    """Whether the noun at `j` is not part of another subject: "the car behind the man"."""
    k = j - 1
    while k > j - _REACH and (tokens.word(k) in _BEFORE_NOUN or tokens.word(k) in alike):
        k -= 1
    if tokens.word(k) not in EN.prepositions - {"as", "since", "until", "before", "after"}:
        return True
    head = tokens.word(k - 1)
    return head in _PORTIONS or is_person_noun(head)
