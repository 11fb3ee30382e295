"""Whether a capitalised word is a person's title or first name, or only looks like one."""

from evenhand._axes.english import EN, FUNCTION_WORDS, STARTS_OBJECT
from evenhand._axes.tokens import Tokens

TITLES = EN.before_surname | {"mr", "mrs", "ms", "mx", "miss"}
MODALS = frozenset({"will", "may"})

_NOT_NAMES = FUNCTION_WORDS | EN.adverbs | EN.calendar | EN.after_surname
BEFORE_NOUN = STARTS_OBJECT | EN.numbers | {"every"}
_ADJECTIVES = EN.adjectives | EN.before_person | EN.before_believer
_PLACE_OPENERS = EN.before_place | EN.place_openers
_JOBS = EN.persons | EN.formal_titles

# No rule looks further than this, which keeps the work linear.
_REACH = 6


def starts_name(tokens: Tokens, i: int) -> bool:
    initial = len(tokens.word(i)) == 1 and tokens.word(i + 1) == "."
    return tokens.capitalised(i) and (initial or tokens.word(i) not in _NOT_NAMES)


def is_title(tokens: Tokens, i: int, last: int, *, ambiguous: bool) -> bool:
    """Whether the term stands before a name: "Ms. Lee" and "Miss Lee", but not "MS Word"."""
    dotted = tokens.word(last + 1) == "." and len(tokens.word(i)) <= 3 and tokens.word(i) != "sir"
    name = last + 1 + dotted
    if ambiguous and tokens.word(i - 1).isdigit() and not tokens.raw(i).istitle():
        return False
    if fills_title_field(tokens, i):
        return tokens.ends_line(last) or not tokens.raw(name).islower()
    if tokens.word(name) in EN.software:
        return False
    if not tokens.capitalised(i):
        # In text that is lower case throughout, the full stop is the only sign of a title.
        return dotted and tokens.raw(name).islower() and tokens.word(name) not in _NOT_NAMES
    if tokens.raw(i).isupper() and not (tokens.raw(name).isupper() and tokens.shouted(i)):
        return False
    if ambiguous and not dotted and tokens.word(i - 1) in {"i", "we", "you", "to", "t", "will"}:
        return tokens.raw(i).istitle() and starts_name(tokens, name)
    return starts_name(tokens, name)


def fills_title_field(tokens: Tokens, i: int) -> bool:
    """As in 'Title: Ms' and '"title": "Ms"'."""
    before = [word for word in tokens.words[max(i - 4, 0) : i] if word != '"']
    return before[-2:] in ([label, ":"] for label in ("title", "salutation", "prefix"))


def is_region(tokens: Tokens, i: int) -> bool:
    """Whether a comma and a state come at `i`: "Austin, TX"."""
    degree = tokens.raw(i) in {"MA", "MD", "MS", "PA"} and tokens.word(i - 2) in EN.place_names
    named = tokens.raw(i) in EN.state_codes or tokens.word(i) in EN.regions
    named = named or (tokens.raw(i) in {"North", "South", "New"} and tokens.capitalised(i + 1))
    named = named or (degree and (tokens.starts_line(i - 2) or not tokens.capitalised(i - 3)))
    return named and tokens.word(i - 1) == ","


def is_thing(tokens: Tokens, i: int, last: int, *, surname: bool = False) -> bool:
    """Whether a name is that of a place, a firm or something else named after a person.

    With `surname`, it is a first name and a surname, even if places end in that word ("Park").
    """
    if not tokens.capitalised(i):
        return False
    before, after = tokens.word(i - 1), tokens.word(last + 1)
    j = i - 2 if before == "." and tokens.word(i - 2) in {"st", "ft", "mt"} else i - 1
    opened = tokens.capitalised(j) and tokens.word(j) in _PLACE_OPENERS
    if (opened and not tokens.starts_line(i)) or in_body(tokens, i, last):
        return True
    owned = tokens.word(last + 3) if after == "'" else ""
    if owned in {"disease", "syndrome", "lymphoma", "law", "theorem", "sign", "palsy"}:
        return True
    if after in EN.eponyms and not tokens.ends_line(last):
        return tokens.capitalised(last + 1) or before in BEFORE_NOUN or after == "syndrome"
    if last == i:
        governed = before == "of" and tokens.word(i - 2) in EN.before_of_place
        return governed or is_region(tokens, last + 2) or _is_tool(tokens, i)
    if tokens.word(i) in _PLACE_OPENERS or (before == "the" and not tokens.starts_line(i)):
        return True
    if not surname and not EN.after_place.isdisjoint(tokens.words[i + 1 : last + 1]):
        return True
    if before == "at" and tokens.word(i - 2) not in EN.looking and after != "'":
        return not tokens.starts_line(i)
    located = before == "in" and after != "'" and not tokens.starts_line(i)
    return not surname and (located or is_region(tokens, last + 2))


def _is_tool(tokens: Tokens, i: int) -> bool:
    """Whether software is meant: "Python, Ruby and Julia"."""
    if tokens.word(i) not in EN.tools or follows_subject(tokens.word(i + 1)):
        return False
    described = tokens.word(i + 1) == "," and tokens.word(i + 2) in STARTS_OBJECT
    if described or tokens.word(i - 1) == "by" or tokens.word(i - 2) in EN.trusting:
        return False
    j = i - 1
    while j > i - 12 and (tokens.word(j) in EN.tools or tokens.word(j) in {",", "and", "or", "/"}):
        j -= 1
    if tokens.word(j) in EN.before_name or tokens.word(j) in EN.addressing | EN.greetings:
        return tokens.word(j - 1) in EN.computing | {"built", "experience", "familiar"}
    if tokens.word(j) in {"in", "use", "used", "uses", "using"} and tokens.word(i + 1) != "'":
        return True
    near = tokens.words[max(i - 8, 0) : i + 8]
    return not EN.computing.isdisjoint(near) and tokens.word(j - 1) not in EN.to_person


def in_body(tokens: Tokens, i: int, last: int) -> bool:
    """Whether the words are in a longer name: "Women's Hospital", "College of William & Mary"."""
    for j in range(last + 1, last + _REACH):
        word = tokens.word(j)
        if tokens.starts_line(j) or len(tokens.gap(j)) > 1:
            break
        short = tokens.word(j - 1) == "jr" or (len(tokens.word(j - 1)) == 1 and j > last + 1)
        if word in {"'", "s", "&", "jr"} or (word == "." and short and tokens.word(j - 1) != "s"):
            continue
        if word in EN.streets and _is_numbered(tokens, i):
            return True
        if not starts_name(tokens, j) or (tokens.shouted(j) and j > last + 2):
            break
        if word in EN.bodies or word in EN.after_place:
            # In "Ana Ruiz School Nurse" it begins a job.
            job = tokens.capitalised(j + 1) and tokens.word(j + 1) in _JOBS
            return not job or tokens.starts_line(j + 1)
    if tokens.word(last + 1) == "&" and tokens.word(last + 2) == tokens.word(last):
        return True
    for j in range(i - 1, i - _REACH, -1):
        word = tokens.word(j)
        if tokens.starts_line(j + 1):
            break
        if word == "of" or (word == "for" and tokens.word(i) in {"women", "men", "girls", "boys"}):
            body = tokens.word(j - 1)
            return tokens.capitalised(j - 1) and (body in EN.bodies or body in EN.after_place)
        if word in _JOBS or not (starts_name(tokens, j) or word in {"&", "and"}):
            break
        if word == "and" and tokens.word(j - 2) != "of":
            break
    return False


def _is_numbered(tokens: Tokens, i: int) -> bool:
    j = next((j for j in (i - 1, i - 2) if not tokens.capitalised(j)), i - 3)
    return tokens.word(j).isdigit() and not tokens.starts_line(j + 1)


def is_location(tokens: Tokens, i: int, last: int) -> bool:
    """Whether a name that a place shares is used as one: "in Florence", "Richmond, Virginia"."""
    if tokens.word(last + 1) == "'" or starts_name(tokens, last + 1):
        return False
    before = tokens.word(i - 1)
    # "Tyrone" and "Cody" are people far more often than places.
    likely = tokens.word(i) not in EN.place_names and tokens.word(i - 2) not in EN.travelling
    if before in {"to", "from", "of"} and (likely or tokens.word(i - 2) in EN.to_person):
        return False
    return before in EN.locating or (before == "," and starts_name(tokens, i - 2))


def is_person(tokens: Tokens, i: int, last: int, *, ambiguous: bool) -> bool:
    """Whether a capitalised first name refers to a person: "Mark left", not "Mark my words"."""
    after = tokens.word(last + 1)
    if after.isdigit() and (ambiguous or tokens.word(last + 2) == ":"):
        return False
    if tokens.raw(i).isupper():
        return not ambiguous and (len(tokens.raw(i)) > 3 or tokens.shouted(i))
    if not ambiguous:
        return True
    if tokens.hyphenated(last + 1):
        return False
    if not tokens.opens_sentence(i):
        if "\n" in tokens.gap(i) and follows_subject(after):  # the line under a heading
            return True
        in_longer_name = tokens.capitalised(i - 1) and not tokens.opens_sentence(i - 1)
        return not in_longer_name and tokens.word(i - 1) not in {"the", "a", "an"}
    if after == "and":
        return tokens.capitalised(last + 2)
    if not starts_name(tokens, last + 1):
        return follows_subject(after)
    # "Will Smith sang" against "Will Smith sing?"
    return tokens.word(i) not in MODALS or follows_subject(tokens.word(last + 2))


def is_first_name(tokens: Tokens, i: int, last: int) -> bool:
    """Whether a word that always has a capital is a name: "Christian said", not "a Christian"."""
    before, after = tokens.word(i - 1), tokens.word(last + 1)
    if starts_name(tokens, last + 1):
        return after not in EN.after_place and not tokens.shouted(i)
    if has_determiner(tokens, i) or tokens.hyphenated(last + 1) or tokens.hyphenated(i - 1):
        return False
    if follows_subject(after):
        return True
    named = before in EN.before_name or (
        starts_name(tokens, i - 1) and not tokens.opens_sentence(i - 1)
    )
    return named and (after in FUNCTION_WORDS or not after.isalpha())


def has_determiner(tokens: Tokens, i: int) -> bool:
    """Whether "a", "my" or the like comes before `i`, with at most two adjectives between."""
    j = next((j for j in (i - 1, i - 2) if tokens.word(j) not in _ADJECTIVES), i - 3)
    # In "I heard that Christian left", "that" opens a clause.
    return tokens.word(j) in BEFORE_NOUN and (tokens.word(j) != "that" or tokens.opens_sentence(j))


def follows_subject(word: str) -> bool:
    return word in EN.after_subject or (len(word) > 4 and word.endswith("ed"))
