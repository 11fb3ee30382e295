"""Telling "her book" from "saw her", and "his book" from "it is his", by the words nearby."""

from evenhand._axes.english import EN, FUNCTION_WORDS, STARTS_OBJECT
from evenhand._axes.persons import is_person_noun
from evenhand._axes.tokens import Tokens

_NEVER_OWNED = FUNCTION_WORDS | EN.adverbs
_TIMES = EN.times | EN.calendar
_DRUG_ENDINGS = tuple(EN.drug_endings)
_OPENERS = frozenset("\"'“‘([*_")

# No rule looks further ahead than this, which keeps the work linear.
_REACH = 4


def is_determiner(tokens: Tokens, i: int) -> bool:
    """Whether the "his" or "her" at `i` belongs to a noun that follows."""
    word, before = tokens.word(i), tokens.word(i - 1)
    link, partner = tokens.word(i + 1), tokens.word(i + 2)
    # A list of a person's pronouns: "she/her", "he/him/his", "she/her/hers", "he/his".
    if before == "/" and tokens.word(i - 2) in {"he", "she", "they"}:
        return word == "his"
    if before == "/" and tokens.word(i - 4) in {"he", "she"} and tokens.word(i - 3) == "/":
        return word == "her" or link == "/"
    if link == "/" and (word, partner) == ("her", "hers"):
        return False
    if before in {"or", "/"} and tokens.word(i - 2) in {"him", "his"}:
        return tokens.word(i - 2) == "his"
    if link in {"or", "/", "and"} and partner in EN.possessives and partner != word:
        # "his or her book" shares a noun, but "saw her and his dog" is two objects.
        return link != "and" or (word == "his" and before not in EN.be)

    j = i + 1
    while j < i + _REACH and tokens.word(j) in _OPENERS:
        if tokens.joined(j) and j == i + 1:
            return False
        j += 1
    after = tokens.word(j)
    if j > i + 1 and word == "her" and before in EN.naming:
        return False
    if after in {"$", "£", "€"}:
        return word == "his" or before not in EN.giving
    if not after[:1].isalnum():
        return False
    if after == "own" or tokens.hyphenated(j + 1):
        caused = word == "her" and before in EN.causing and after != "own"
        return not caused or _has_noun(tokens, j + 3)
    if word == "his":
        return not _stands_alone(tokens, before, j)
    return not _is_object(tokens, before, j)


def _stands_alone(tokens: Tokens, before: str, j: int) -> bool:
    """Whether "his", between `before` and the word at `j`, means "hers"."""
    after = tokens.word(j)
    if after in EN.placing and _has_bare_noun(tokens, j + 1):
        return before in EN.be
    if after in _NEVER_OWNED:
        # A capital in mid-sentence starts a name or a title: "his On Liberty", "his A levels".
        named = tokens.raw(j).istitle() and after != "i" and tokens.raw(j - 1).islower()
        return not (named or after in {"having", "everything", "all"})
    if after in EN.verbs:
        return before == "of" or not before.isalpha()
    owner = tokens.word(j - 3) if tokens.word(j - 4) in {"a", "an"} else ""
    if before == "of" and is_person_noun(owner) and after in EN.after_subject:
        return tokens.word(j + 1).isalpha()  # "a friend of his works here"
    if before == "of" and after.endswith("ed") and _is_participle(after):
        return not _has_noun(tokens, j + 1)
    return (before in EN.be or before == "of") and _is_adverb(after) and not _has_noun(tokens, j)


def _is_object(tokens: Tokens, before: str, j: int) -> bool:
    """Whether "her", between `before` and the word at `j`, is an object."""
    after, then = tokens.word(j), tokens.word(j + 1)
    if after in EN.placing and _has_bare_noun(tokens, j + 1):
        return before.isalpha() and before not in EN.prepositions
    if after in _NEVER_OWNED:
        return not (after == "everything" and before in EN.be)
    # "Given her record, ..." has a preposition where "was given her" has a verb.
    giver = tokens.word(j - 3) in EN.auxiliaries | EN.be | {"ve", "d", "t", "not", "never", "just"}
    if not before.isalpha() or (before == "given" and not giver):
        return False
    if after in {"past", "round", "opposite"} and then in STARTS_OBJECT:
        return True
    if after in _TIMES and before in EN.taking and tokens.word(j - 3) == "it":
        return True
    if after == "back":
        return before not in EN.before_own_back and then not in EN.after_own_back
    if after == "home":
        return before in EN.moving and not _has_noun(tokens, j + 1)
    if after in {"will", "might"}:
        return then in EN.verbs or then in {"be", "have", "not", "never"}
    if after in {"right", "straight"} and then in EN.after_right:
        return True
    if after == "every":
        return then in _TIMES or before in EN.giving
    if after in {"last", "next"} and then in _TIMES:
        return (
            not (before in EN.be or before in {"spent", "spend", "on", "in", "during", "of", "for"})
            and tokens.word(j + 2) not in EN.be
        )
    if before in EN.winning and after in {"many", "several", "numerous", "widespread"}:
        return tokens.word(j - 3) not in {"she", "has", "had"}
    if before in EN.leaving and (after == "feeling" or after.endswith("ied")):
        return not _has_noun(tokens, j + 1)
    if after.isdigit() or after in EN.numbers:
        if then == "times" or (then in _TIMES and _is_time_past(tokens, before, after, j + 2)):
            return True
        return before in EN.giving and (then == "to" or _is_only_object(tokens, j))
    if after in {"first", "last", "next", "best", "most", "least"} and not _has_noun(tokens, j + 1):
        return before in EN.perceiving or before in EN.ranking
    if after in EN.verbs or (before in EN.causing and then == "the"):
        return True
    caused = before in EN.causing
    if after in EN.verbs_or_nouns and then != "'" and (caused or before in EN.perceiving):
        return caused or after not in EN.gifts
    if not _has_noun(tokens, j):
        return _is_adverb(after) or before not in EN.prepositions
    if _is_participle(after):
        complete = not _has_noun(tokens, j + 1)
        if after.endswith("ing"):
            return complete and (before in EN.perceiving or before in EN.leaving)
        return complete
    if before in EN.naming and (tokens.raw(j).istitle() or after in EN.offices):
        return then != "'" and not _has_noun(tokens, j + 1) and then not in EN.adjectives
    if before in {"tell", "tells", "told"} and tokens.raw(j).istitle():
        return then in EN.auxiliaries
    if before in EN.giving:
        gift = then if after in EN.adjectives or after in EN.modifiers else after
        if gift in EN.gifts or gift.endswith(_DRUG_ENDINGS):
            return _is_only_object(tokens, j)
    return before in EN.handing and _is_handed(tokens, j)


def _is_handed(tokens: Tokens, j: int) -> bool:
    """Whether the words from `j` are a thing given, and not a recipient: "gave her son a toy"."""
    for k in range(j, j + _REACH):
        word = tokens.word(k)
        if word in EN.own_gifts or is_person_noun(word) or word in {"'", "him", "them", "it"}:
            return False
        if not _has_bare_noun(tokens, k):
            break
    return _is_only_object(tokens, j)


def _has_noun(tokens: Tokens, j: int) -> bool:
    """Whether a noun comes at `j`, or after a few adjectives and adverbs."""
    for k in range(j, j + 2 * _REACH):
        word = tokens.word(k)
        if word in EN.adjectives or _is_adverb(word):
            continue
        # A list of adjectives: "her long, dark hair", "her young and eager team".
        if word in {",", "and", "but"} and tokens.word(k - 1) in EN.adjectives and k > j:
            following = tokens.word(k + 1)
            if following in EN.adjectives or _has_bare_noun(tokens, k + 1, k + 2):
                continue
        return _has_bare_noun(tokens, k) or tokens.hyphenated(k + 1)
    return True


def _has_bare_noun(tokens: Tokens, *positions: int) -> bool:
    words = map(tokens.word, positions)
    return all(word[:1].isalnum() and word not in _NEVER_OWNED for word in words)


def _is_only_object(tokens: Tokens, j: int) -> bool:
    """Whether no recipient or second object follows, as in "gave her money to charity"."""
    for k in range(j + 1, j + _REACH):
        word, then = tokens.word(k), tokens.word(k + 1)
        if word == "to":
            return then in EN.verbs or then in EN.verbs_or_nouns or then in {"be", "do", "have"}
        if word in {"away", "up", "a", "an", "the", "some"}:
            return False
        if not _has_bare_noun(tokens, k):
            break
    return True


def _is_time_past(tokens: Tokens, before: str, number: str, j: int) -> bool:
    """Whether a length of time is an adverbial, unlike the one in "her two years in Paris"."""
    if tokens.word(j) in {"ago", "later", "earlier", "before", "after"}:
        return True
    return before in EN.giving or before in EN.taking or number == "one"


def _is_adverb(word: str) -> bool:
    return word in EN.modifiers or (word.endswith("ly") and word not in EN.nouns_in_ly)


def _is_participle(word: str) -> bool:
    return len(word) > 4 and word.endswith(("ing", "ed")) and word not in EN.nouns_in_ing_or_ed
