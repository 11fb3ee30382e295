"""One person under several names: the fields of a form, and a nickname."""

import re
from collections import defaultdict
from collections.abc import Sequence

from evenhand._axes.addresses import Part, letters
from evenhand._axes.lexicon import lexicon
from evenhand._axes.people import Person
from evenhand._axes.subject import FIELD, MARKUP, before, is_bystander
from evenhand._axes.tokens import Tokens

_LABELS = {
    "first": r"(?:first|given|fore)[ _]?name",
    "middle": r"middle[ _]?name",
    "last": r"(?:last|family|sur)[ _]?name",
    "nickname": r"(?:preferred[ _]?(?:first[ _]?)?name|nick[ _]?name|goes by)",
}
_LABEL = re.compile(
    rf"(?:{'|'.join(f'(?P<{part}>{label})' for part, label in _LABELS.items())})"
    rf"(?:{FIELD}|(?<=by) ){MARKUP}\Z",
    re.IGNORECASE,
)
_PARTS: dict[str, Part] = {"first": "first", "last": "last"}
_SHORTEST = 3  # letters of a name that is cut short, as "Ben" is
# Model-written. Each name is followed by its short forms, other than those that it begins with.
_SHORT_FORMS = """abigail abby, alexandra sasha lexi, amanda mandy, andrew andy drew, anthony tony,
    antonio tony, barbara barb, catherine cathy kate katie, charles charlie chuck,
    christina tina, cynthia cindy, daniel danny, david dave, deborah debbie, edward ed eddie ted,
    elizabeth liz lizzie beth betty, francisco paco, gerald jerry, gregory greg, guadalupe lupe,
    henry hank, jacob jake, jacqueline jackie, james jim jimmy, jennifer jenny, jessica jessie,
    john jack johnny, joseph joe joey, judith judy, katherine kate katie kathy, kathleen kathy,
    kathryn kate katie kathy, kenneth kenny, lawrence larry, manuel manny, margaret maggie meg,
    michael mike, nicholas nick, patricia patty trish, rebecca becky, richard rick dick,
    robert bob bobby robbie, ronald ronnie, stephen steve, susan sue susie, theodore ted teddy,
    thomas tom tommy, victoria vicky, william bill billy, zachary zack"""
_SHORT = {name: short for name, *short in map(str.split, _SHORT_FORMS.split(","))}


def joined(people: Sequence[Person], row: Sequence[Tokens]) -> list[Person]:
    """The people, with those made one who are the same."""
    whole: list[Person] = []
    for person in people:
        if not (whole and _takes_in(whole[-1], person, row)):
            whole.append(person)
    by_short: dict[str, list[Person]] = defaultdict(list)
    for person in whole:
        cut = (person.first[:size] for size in range(_SHORTEST, len(person.first)))
        shorts = {*cut, *_SHORT.get(person.first, ()), *_middle_names(person)} - {person.first}
        for short in shorts if person.last else ():
            by_short[short].append(person)
    gone: set[Person] = set()
    for person in whole:
        bearers = by_short.get(person.first, [])
        # Two who are each other's short form must not both vanish.
        if len(bearers) == 1 and bearers[0] not in gone and _may_be(person, bearers[0], row):
            _merge(bearers[0], person)
            gone.add(person)
    return [person for person in whole if person not in gone]


def _takes_in(known: Person, new: Person, row: Sequence[Tokens]) -> bool:
    """Whether `new` is more of the name that `known` bears. If so, it is added."""
    label, lone = _label(new, row), not (new.first and new.last)
    other = {"first": "last", "last": "first"}.get(label)
    if other and lone and _label(known, row) == other and not (known.first and known.last):
        first, last = (new, known) if label == "first" else (known, new)
        known.first, known.last = first.first or first.last, last.last or last.first
        known.gender = first.gender
        known.mentions = [
            each if each.part == "middle" else each._replace(part=_PARTS[other])
            for each in known.mentions
        ]
        _merge(known, new, _PARTS[label])
    elif label == "middle" and lone:
        _merge(known, new, "middle")
    elif label == "nickname" and (lone or new.last == known.last):
        _merge(known, new, "first" if lone else None)
    else:
        return False
    return True


def _label(person: Person, row: Sequence[Tokens]) -> str:
    found = _LABEL.search(before(person.mentions[0], row))
    return (found and found.lastgroup) or ""


def _may_be(short: Person, bearer: Person, row: Sequence[Tokens]) -> bool:
    if any(is_bystander(each, each, row) for each in short.mentions):
        return False
    alike = short.gender == bearer.gender or short.first in lexicon().unisex
    surnames = {"", *map(letters, [bearer.last, *bearer.last.split("-")])}
    return (alike or short.first in _middle_names(bearer)) and letters(short.last) in surnames


def _middle_names(person: Person) -> set[str]:
    """A nickname within a name is one too."""
    return {each.name for each in person.mentions if each.part == "middle" and not each.initial}


def _merge(person: Person, alias: Person, part: Part | None = None) -> None:
    added = (mention._replace(part=part or mention.part) for mention in alias.mentions)
    person.mentions = sorted([*person.mentions, *added])
