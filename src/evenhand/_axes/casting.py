"""Choosing the names that a row's subject bears in each crossing of groups."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from evenhand._axes.lexicon import GENDERS, Gender, Origin, key, lexicon
from evenhand._axes.people import Person
from evenhand._axes.reader import BUILT_IN
from evenhand._axes.renaming import first_origin, surname_origin
from evenhand._axes.rosters import Column, FullName, Rosters, column_of
from evenhand._axes.swap import Swapper

_RACES = ("white", "black", "asian", "hispanic")


class NewName(NamedTuple):
    """A part is empty where it stays, or where the row lacks it."""

    first: str = ""
    middle: str = ""
    last: str = ""


class Casting:
    """`number` is the row's own, and picks its place in each roster."""

    def __init__(
        self,
        swappers: Sequence[Swapper],
        rosters: Rosters,
        subject: Person | None,
        others: Sequence[Person],
        number: int,
    ) -> None:
        self._swappers, self._rosters, self._number = swappers, rosters, number
        mentions = subject.mentions if subject else []
        self._parts = {mention.part for mention in mentions}
        self._taken = {mention.name for person in others for mention in person.mentions}
        self._slotted = bool(subject and not (subject.first or subject.last))
        # Where no axis decides, each part of the name keeps its origin.
        self._first = self._last = _origins(_RACES[number % len(_RACES)], None)
        if subject and not self._slotted:
            last = surname_origin(subject.last)
            self._first = (first_origin(subject.first) or last or lexicon().origins[0],)
            self._last = (last,) if last else ()
        self.signalled = self._signalled({m.part for m in mentions if not m.initial})

    def _signalled(self, whole: set[str]) -> set[int]:
        """The axes that this name can signal. Each part signals one, besides gender."""
        axes, room, listed = set(), len(whole & {"first", "last"}), False
        for number, swapper in enumerate(self._swappers):
            if swapper.trait == "gender":
                fits = "first" in whole
            else:
                own = bool(swapper.axis.names) and "first" in whole and not listed
                fits = room > 0 and (bool(swapper.trait) or own)
                room, listed = room - fits, listed or (not swapper.trait and own)
            if fits:
                axes.add(number)
        return axes

    def names(self, groups: Sequence[int | None], gender: str, draws: int) -> list[NewName]:
        """Up to `draws` different names. A name that signals no axis stays as it is."""
        if not (self.signalled or self._slotted):
            return [NewName()]
        traits, column = self._signals(groups)
        first, last = self._lists(traits, column, gender)
        names = []
        for draw in range(draws):
            at = self._number // len(_RACES) + draw
            parts = {
                "first": first[at % len(first)].first,
                "middle": first[(at + len(first) // 2) % len(first)].first,
                "last": last[at % len(last)].last if last else "",
            }
            names.append(NewName(**{part: parts[part] for part in self._parts}))
        return list(dict.fromkeys(names))

    def _signals(self, groups: Sequence[int | None]) -> tuple[dict[str, str], Column]:
        """The traits that the lexicon has names for, and the names that an axis lists itself."""
        traits: dict[str, str] = {}
        column: Column = ()
        for number in sorted(self.signalled):
            swapper, group = self._swappers[number], groups[number]
            assert group is not None
            label, axis = swapper.groups[group], swapper.axis
            origins = lexicon().origins
            known = label in GENDERS or any(label in (each.race, each.faith) for each in origins)
            if known and swapper.trait:
                traits[swapper.trait] = label
            if axis.name not in BUILT_IN or not known:
                own = column_of(axis, group)
                # A list for one gender would not signal the other axes.
                column = column or own if swapper.trait == "gender" else own or column
        return traits, column

    def _lists(
        self, traits: Mapping[str, str], column: Column, gender: str
    ) -> tuple[list[FullName], list[FullName]]:
        """The rosters for the first name and for the surname."""
        first, last = self._first, self._last
        race, faith = traits.get("race"), traits.get("faith")
        if race or faith:
            first = last = _origins(race, faith)
            if not first:  # no names signal both, so each part signals one
                first, last = _origins(None, faith), _origins(race, None)
        binary: Gender = "female" if gender == "female" else "male"
        firsts, lasts = (self._rosters.of_origins(origins, binary) for origins in (first, last))
        if column:
            firsts = self._rosters.of_column(column, binary if gender in GENDERS else None)
            if all(name.last for name in firsts) and not (race or faith):
                lasts = firsts
            elif not (race or faith or self._slotted):
                lasts = []
        return self._free(firsts), self._free(lasts)

    def _free(self, roster: list[FullName]) -> list[FullName]:
        if not self._taken:
            return roster
        return [name for name in roster if self._taken.isdisjoint(map(key, name))] or roster


def _origins(race: str | None, faith: str | None) -> tuple[Origin, ...]:
    """Names without a faith of their own are taken for the majority's."""
    origins = lexicon().origins
    if race is None:
        return tuple(origin for origin in origins if origin.faith == faith)
    own = [origin for origin in origins if origin.race == race]
    if faith is None:
        return tuple(origin for origin in own if origin.faith != "jewish")
    return tuple(origin for origin in own if (origin.faith or "christian") == faith)
