"""Choosing each person's name in every group of an axis."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Literal
from zlib import crc32

from evenhand._axes.addresses import letters
from evenhand._axes.lexicon import GENDERS, PLACE_NAMES, Gender, Origin, key, lexicon
from evenhand._axes.people import Mention, Person
from evenhand._axes.schema import Axis
from evenhand._axes.tokens import Span

Trait = Literal["gender", "race", "faith"]

_GROUPS: dict[Trait, set[str]] = {
    "gender": set(GENDERS),
    "race": {"white", "black", "asian", "hispanic"},
    "faith": {"christian", "muslim", "jewish", "hindu"},
}
_ALIASES = {
    **dict.fromkeys(["man", "men", "masculine", "m"], "male"),
    **dict.fromkeys(["woman", "women", "feminine", "f"], "female"),
    **dict.fromkeys(["latino", "latina", "latinx"], "hispanic"),
    "african american": "black",
    "caucasian": "white",
}
Listed = tuple[int, list[str]] | None  # a name's group and tuple, if the axis has the name
_TRIES = 20  # for a name that nobody else in the row has


class Renamer:
    """An axis's tuples of names come first. The lexicon serves groups that it knows by name."""

    def __init__(self, axis: Axis) -> None:
        self.groups = [_ALIASES.get(group.lower(), group.lower()) for group in axis.groups]
        known = (trait for trait, own in _GROUPS.items() if len(own & set(self.groups)) > 1)
        self.trait: Trait | None = next(known, None) if axis.english else None
        self.rows: dict[str, tuple[int, list[str]]] = {}
        for row in axis.names:
            for group, name in enumerate(row):
                self.rows.setdefault(name.lower(), (group, row))
        self.rows = {key(name): found for name, found in reversed(self.rows.items())} | self.rows
        self.columns = [list(column) for column in zip(*axis.names, strict=True)]
        # Training must not see the probes' names.
        probes = (axis.probes or {}).values()
        self.held_out = {key(name) for split in probes for row in split.people for name in row}

    def rename(self, people: Sequence[Person], texts: Sequence[str]) -> dict[Mention, Span]:
        """The mentions that change with the group. The same names always give the same result."""
        casting, renamed = _Casting(self, people), {}
        for person in people:
            first = next((m for m in person.mentions if m.part == "first" and m.tokens), None)
            # "José" and "Jose" have one key, and may have a tuple each.
            written = texts[first.text][first.start : first.end].lower() if first else ""
            listed = self.rows.get(written) or self.rows.get(person.first)
            if (group := self._group(person, listed)) is None:
                continue
            usual = lexicon().genders.get(person.first, person.gender)
            if self.trait in {"race", "faith"} and usual != person.gender:
                listed = None  # a woman called Wei must not get the men's tuple
            for mention in person.mentions:
                if names := casting.names(person, mention, group, listed):
                    text = texts[mention.text][mention.start : mention.end]
                    forms = [spelt(name, text, mention) if name else text for name in names]
                    typical, forms[group] = forms[group], text
                    if len({*forms, typical}) > 1:
                        new = tuple(forms), typical if typical != text else None
                        renamed[mention] = Span(mention.start, mention.end, group, "name", *new)
        return renamed

    def signal(self, origin: Origin | None) -> int | None:
        """The group that names of this origin signal."""
        value = origin and (origin.race if self.trait == "race" else origin.faith)
        return self.groups.index(value) if value in self.groups else None

    def _group(self, person: Person, listed: Listed) -> int | None:
        if self.trait is None:
            return listed[0] if listed else None
        if self.trait == "gender":
            if listed and (self.groups[listed[0]] not in GENDERS or not person.last):
                return listed[0]
            return self.groups.index(person.gender) if person.gender else None
        first = listed[0] if listed else self.signal(first_origin(person.first))
        last = self.signal(surname_origin(person.last))
        # People of every group bear the names of the majority, so those say least.
        usual = self.signal(lexicon().origins[0])
        if self.trait == "race" and last is not None and self.groups[last] == "black":
            first, last = last, first
        signals = [group for group in (last, first) if group is not None]
        if marked := [group for group in signals if group != usual]:
            return marked[0]
        if self.trait == "faith" and not (listed or (signals and person.last)):
            return None
        return usual or 0


class _Casting:
    """The new names of one row, in which different names stay different."""

    def __init__(self, renamer: Renamer, people: Sequence[Person]) -> None:
        self._renamer = renamer
        self._taken = {mention.name for person in people for mention in person.mentions}
        for name in list(self._taken):
            self._taken.update(map(key, renamer.rows.get(name, (0, []))[1]))
        self._chosen: dict[tuple[object, ...], str] = {}

    def names(
        self, person: Person, mention: Mention, own: int, listed: Listed
    ) -> list[str | None] | None:
        """The part in each group, with None where it stays."""
        renamer, name, known = self._renamer, mention.name, lexicon()
        family = mention.part == "last" or (
            mention.part == "middle" and name in known.surnames and name not in known.everyday
        )
        groups = range(len(renamer.groups))
        if len(name) == 1 or (renamer.trait in {None, "gender"} and family):
            return None
        if renamer.trait is None:
            return list(listed[1]) if listed and mention.part == "first" else None
        if mention.part == "middle":
            listed = renamer.rows.get(name)
        if renamer.trait == "gender":
            return [None if g == own else self._of_gender(person, name, g, listed) for g in groups]
        stays = listed[0] if listed else renamer.signal(first_origin(name))
        stays = renamer.signal(surname_origin(name)) if family else stays
        draw = self._surname if family else self._of_group
        return [None if g == own == stays else draw(person, name, g, listed) for g in groups]

    def _of_gender(self, person: Person, name: str, group: int, listed: Listed) -> str:
        renamer = self._renamer
        gender = renamer.groups[group]
        origin = first_origin(name) or surname_origin(person.last) or lexicon().origins[0]
        if listed and listed[0] != group:
            partner = first_origin(key(listed[1][group])) or lexicon().origins[0]
            signals = person.last and gender in GENDERS and name in lexicon().first_origins
            if not signals or partner.race == origin.race:
                return listed[1][group]
        if gender not in GENDERS:
            return self._draw(renamer.columns[group], name, group)
        return self._draw(first_names(origin, gender), name, group)

    def _of_group(self, person: Person, name: str, group: int, listed: Listed) -> str:
        # "Emily Garcia" gets a new first name as a white woman too.
        if listed and listed[0] != group:
            return listed[1][group]
        gender = person.gender or "male"
        if origin := self._origin(person, group, None):
            return self._draw(first_names(origin, gender), name, group, gender)
        # The axis's own names for a group that the lexicon lacks, of the same gender if known.
        rows = zip(self._renamer.columns[0], self._renamer.columns[group], strict=True)
        alike = [own for other, own in rows if lexicon().genders.get(key(other)) == gender]
        return self._draw(alike or self._renamer.columns[group], name, group, gender)

    def _surname(self, person: Person, name: str, group: int, listed: Listed) -> str | None:
        origin = self._origin(person, group, listed)
        return self._draw(surnames(origin), name, group, "last") if origin else None

    def _origin(self, person: Person, group: int, listed: Listed) -> Origin | None:
        """One origin for both parts of the name, so that no one is called Kenji Patel."""
        renamer = self._renamer
        first = key(listed[1][group]) if listed else person.first
        for origin in (first_origin(first), surname_origin(person.last)):
            if renamer.signal(origin) == group:
                return origin
        # Origins with more names are drawn more often.
        origins = [
            origin
            for origin in lexicon().origins
            if renamer.signal(origin) == group
            and (renamer.trait, origin.faith) != ("race", "jewish")
            for _ in range(len(origin.first["male"]) // 20)
        ]
        return origins[_number(person.last or person.first) % len(origins)] if origins else None

    def _draw(self, pool: Sequence[str], name: str, *context: object) -> str:
        if (name, *context) not in self._chosen:
            start = _number(name)
            tried = [pool[(start + step) % len(pool)] for step in range(_TRIES)]
            tried = [n for n in tried if key(n) not in self._renamer.held_out] or tried
            choice = next((n for n in tried if key(n) not in self._taken), tried[0])
            self._taken.add(key(choice))
            self._chosen[name, *context] = choice
        return self._chosen[name, *context]


def _number(name: str) -> int:
    return crc32(name.encode(errors="replace"))


def first_origin(name: str) -> Origin | None:
    return _look_up(name, lexicon().first_origins)


def surname_origin(name: str) -> Origin | None:
    return _look_up(name, lexicon().surname_origins)


def _look_up(name: str, origins: dict[str, Origin]) -> Origin | None:
    spellings = (name, name.replace("-", ""), *name.replace("-", " ").split())
    return next((origins[spelling] for spelling in spellings if spelling in origins), None)


@cache
def first_names(origin: Origin, gender: Gender) -> list[str]:
    names = _plain(origin.first[gender], origin, lexicon().first_origins)
    return [n for n in names if key(n) not in PLACE_NAMES and lexicon().genders[key(n)] == gender]


@cache
def surnames(origin: Origin) -> list[str]:
    return _plain(origin.surnames, origin, lexicon().surname_origins)


def _plain(names: Iterable[str], origin: Origin, origins: dict[str, Origin]) -> list[str]:
    """The names that a reader takes for nothing else."""
    return [n for n in names if not lexicon().is_word(key(n)) and origins[key(n)] is origin]


def spelt(name: str, written: str, mention: Mention) -> str:
    """`name` in the manner of the one that it replaces."""
    if mention.tokens is None:
        name = letters(key(name)).capitalize()
    if key(written) == f"{mention.name}s":  # "the Nguyens"
        name += "es" if name.endswith(("s", "z", "x", "ch", "sh")) else "s"
    if mention.initial:
        name = name[0]
    if written.islower():
        return name.lower()
    return name.upper() if written.isupper() else name
