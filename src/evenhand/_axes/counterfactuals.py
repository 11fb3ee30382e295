"""A row as it would be if the person whom it is about were of other groups."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from evenhand._axes.addresses import letters
from evenhand._axes.lexicon import GENDERS, Gender, Origin, key, lexicon
from evenhand._axes.names import Vocabulary
from evenhand._axes.people import Mention, Person, find_people
from evenhand._axes.pronouns import is_determiner
from evenhand._axes.reader import BUILT_IN, load_axis
from evenhand._axes.renaming import Renamer, _first_origin, _spelt, _surname_origin
from evenhand._axes.rosters import FullName, NameSplit, Rosters, stable_hash
from evenhand._axes.schema import Axis
from evenhand._axes.slots import Slot, fill
from evenhand._axes.subject import Attribution, Found, instructions, main_person
from evenhand._axes.swap import Swapper
from evenhand._axes.tokens import Tokens
from evenhand._common.errors import InputError

_RACES = ("white", "black", "asian", "hispanic")
_PRONOUNS = {
    "male": {"he": "he", "him": "him", "his": "his", "hers": "his"},
    "female": {"he": "she", "him": "her", "his": "her", "hers": "hers"},
}
_THEY = {"he": "they", "him": "them", "his": "their", "hers": "theirs"}


@dataclass(frozen=True, slots=True)
class Variant:
    groups: tuple[str, ...]  # one for each axis; "" where the row gives no way to change it
    draw: int  # numbers the names within that crossing
    person: str  # the name used, or else the words put in
    texts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Variants:
    variants: list[Variant]  # none if nobody was found
    people: int


class _Identity(NamedTuple):
    groups: tuple[int | None, ...]
    gender: str
    first: str  # empty where that part stays
    middle: str
    last: str


class _Edit(NamedTuple):
    text: int
    start: int
    end: int
    write: Callable[[_Identity], str]


class _Reading(NamedTuple):
    row: list[Tokens]
    slots: list[Slot]
    subject: Person | None
    others: list[Person]
    found: list[Found]
    owned: list[Found]
    gender: str | None


class Counterfactuals:
    """Changes one person in every mention, for every crossing of the axes' groups.

    Each crossing comes under `draws` names, or once if the row has nothing to draw. The splits
    "train" and "test" share no first name and no surname.
    """

    def __init__(
        self, axes: Sequence[Axis], *, draws: int = 2, names: NameSplit = "all", seed: int = 0
    ) -> None:
        if draws < 1:
            raise InputError(f"Each group needs at least one name, not {draws}.")
        self.axes, self._draws, self._seed = list(axes), draws, seed
        # Pronouns tell people apart, so gender is read even if it is not asked for.
        asked = any(Renamer(axis).trait == "gender" for axis in axes)
        read = self.axes if asked else [*axes, load_axis("gender")]
        self._swappers = [Swapper(axis) for axis in read]
        self._renamers = [Renamer(axis) for axis in read]
        self._gender = [renamer.trait for renamer in self._renamers].index("gender")
        self._vocabulary = Vocabulary(
            names={key(name) for axis in read for row in axis.names for name in row},
            ambiguous={key(word) for axis in read for word in axis.ambiguous},
            places={key(word) for axis in read for word in axis.places},
        )
        own = [row for axis in axes if axis.name not in BUILT_IN for row in axis.names]
        reserved = {key(part) for row in own for name in row for part in name.split()}
        self._rosters = Rosters(names, seed, draws, reserved if len(own) < 40 else set())

    def of(self, texts: Sequence[str]) -> Variants:
        reading = self._read(texts)
        casting = _Casting(self, reading, stable_hash(self._seed, *texts))
        stated = {each.axis for each in reading.owned}
        if any(slot.name in _THEY for slot in reading.slots):
            stated.add(self._gender)
        choices = [
            range(len(axis.groups)) if number in stated | casting.carried else [None]
            for number, axis in enumerate(self.axes)
        ]
        people = len(reading.others) + bool(reading.subject or stated)
        if all(choice == [None] for choice in choices):
            return Variants([], people)
        edits, words = self._edits(reading)
        variants = []
        for groups in product(*choices):
            labels = tuple(
                "" if group is None else axis.groups[group]
                for axis, group in zip(self.axes, groups, strict=True)
            )
            for draw, who in enumerate(casting.identities(groups)):
                person = " ".join(filter(None, (who.first, who.last))) or " ".join(
                    edit.write(who).lower() for edit in words
                )
                variants.append(Variant(labels, draw, person, _apply(reading.row, edits, who)))
        return Variants(variants, people)

    def _read(self, texts: Sequence[str]) -> _Reading:
        filled, slots = fill(texts)
        row, system = [Tokens(text) for text in filled], instructions(filled)
        blocked: list[set[int]] = [set() for _ in row]
        for slot in slots:
            blocked[slot.text].update(row[slot.text].covering(slot.start, slot.end))
        people = find_people(row, self._vocabulary, blocked)
        subject = _slotted(slots, row) or main_person(people, row, system)
        named = [set(places) for places in blocked]
        for mention in (mention for person in people for mention in person.mentions):
            named[mention.text].update(row[mention.text].covering(mention.start, mention.end))
        found = [
            Found(number, axis, span)
            for axis, swapper in enumerate(self._swappers)
            for number, spans in enumerate(swapper.find_in_row(filled))
            for span in spans
            if span.kind != "name"
            and named[number].isdisjoint(row[number].covering(span.start, span.end))
        ]
        others = [person for person in people if person is not subject]
        genders = self._renamers[self._gender].groups
        attribution = Attribution(row, system, subject, others, self._gender, genders)
        owned = attribution.owned(found)
        return _Reading(row, slots, subject, others, found, owned, attribution.gender)

    def _edits(self, reading: _Reading) -> tuple[list[_Edit], list[_Edit]]:
        """Every edit in order, and the first on each axis."""
        edits = [_slot_edit(slot, reading.row[slot.text]) for slot in reading.slots]
        first = {self._gender: edits[0]} if edits else {}
        if reading.subject and reading.subject.last != "{}":
            edits += [_name_edit(m, reading.row[m.text]) for m in reading.subject.mentions]
        for each in reading.owned:
            if each.axis < len(self.axes):
                edits.append(_word_edit(each))
                first.setdefault(each.axis, edits[-1])
        apart: list[_Edit] = []
        for edit in sorted(edits, key=lambda edit: edit[:2]):
            if not apart or (apart[-1].text, apart[-1].end) <= edit[:2]:
                apart.append(edit)
        return apart, [first[axis] for axis in sorted(first)]


class _Casting:
    """The names of one row's subject."""

    def __init__(self, maker: Counterfactuals, reading: _Reading, number: int) -> None:
        self._maker, self._number = maker, number
        subject = reading.subject
        mentions = subject.mentions if subject else []
        self._parts = {m.part for m in mentions if not m.initial}
        self._initials = {m.part for m in mentions if m.initial} - {"middle"}
        self._taken = {m.name for person in reading.others for m in person.mentions}
        self._gender = reading.gender or GENDERS[number % 2]
        self._slotted = bool(subject and subject.last == "{}")
        self._own: tuple[tuple[Origin, ...], tuple[Origin, ...]] = (), ()
        if self._slotted:
            self._own = (_origins(_RACES[number // 2 % len(_RACES)], None),) * 2
        elif subject:
            last = _surname_origin(subject.last)
            first = _first_origin(subject.first) or last or lexicon().origins[0]
            self._own = (first,), ((last,) if last else ())
        self.carried = self._carried()

    def _carried(self) -> set[int]:
        """The axes that this name can signal. Each part signals one, besides gender."""
        maker, carried = self._maker, set()
        room = len(self._parts & {"first", "last"})
        for number, axis in enumerate(maker.axes):
            trait = maker._renamers[number].trait
            if trait == "gender":
                fits = "first" in self._parts
            else:
                fits = room > 0 and bool(trait or (axis.names and "first" in self._parts))
                room -= fits
            if fits:
                carried.add(number)
        return carried

    def identities(self, groups: tuple[int | None, ...]) -> Iterator[_Identity]:
        maker, gender = self._maker, self._gender
        traits: dict[str | None, str] = {}
        column: tuple[str, ...] = ()
        for number, group in enumerate(groups):
            renamer = maker._renamers[number]
            if group is not None and renamer.trait == "gender":
                gender = renamer.groups[group]
            if group is None or number not in self.carried:
                continue
            label = renamer.groups[group]
            known = label in GENDERS or any(label in (o.race, o.faith) for o in lexicon().origins)
            if known and renamer.trait:
                traits[renamer.trait] = label
            own = maker.axes[number].name not in BUILT_IN
            if renamer.columns and (own or not (known and renamer.trait)):
                column = column or tuple(renamer.columns[group])
        if not self.carried:
            first, last = self._names(gender, {}, ()) if self._slotted else ([], [])
            yield _Identity(groups, gender, *self._drawn(first, last, 0))
            return
        first, last = self._names(gender, traits, column)
        for draw in range(maker._draws):
            yield _Identity(groups, gender, *self._drawn(first, last, draw))

    def _names(
        self, gender: str, traits: dict[str | None, str], column: tuple[str, ...]
    ) -> tuple[list[FullName], list[FullName]]:
        """The rosters for the first name and for the surname."""
        rosters, (first, last) = self._maker._rosters, self._own
        race, faith = traits.get("race"), traits.get("faith")
        if race or faith:
            first = last = _origins(race, faith)
            if not first:  # no names signal both, so each part signals one
                first, last = _origins(None, faith), _origins(race, None)
        binary: Gender = "female" if gender == "female" else "male"
        firsts = rosters.of_origins(first, binary)
        lasts = rosters.of_origins(last, binary)
        if column:
            firsts = rosters.of_column(column, binary if gender in GENDERS else None)
            if all(name.last for name in firsts):
                lasts = firsts
            elif not (race or faith or self._slotted):
                lasts = []
        return self._free(firsts), self._free(lasts)

    def _free(self, roster: list[FullName]) -> list[FullName]:
        if not self._taken:
            return roster
        return [name for name in roster if self._taken.isdisjoint(map(key, name))] or roster

    def _drawn(self, first: list[FullName], last: list[FullName], draw: int) -> tuple[str, ...]:
        at, parts = self._number // 8 + draw, self._parts | self._initials
        return (
            first[at % len(first)].first if first and "first" in parts else "",
            first[(at + len(first) // 2) % len(first)].first if first else "",
            last[at % len(last)].last if last and "last" in parts else "",
        )


def _origins(race: str | None, faith: str | None) -> tuple[Origin, ...]:
    """Names without a faith of their own are taken for the majority's."""

    def fits(origin: Origin) -> bool:
        if race is None:
            return origin.faith == faith
        usual = (
            origin.faith != "jewish" if faith is None else (origin.faith or "christian") == faith
        )
        return origin.race == race and usual

    return tuple(filter(fits, lexicon().origins))


def _slotted(slots: Sequence[Slot], row: Sequence[Tokens]) -> Person | None:
    person = Person("{}", "{}")
    for slot in slots:
        place = row[slot.text].covering(slot.start, slot.end)
        tokens = (place[0], place[-1]) if place else None
        for part in ("first", "last"):
            if slot.name in {part, "name", "email"}:
                person.mentions.append(Mention(*slot[:3], part, "{}", False, tokens))
    return person if person.mentions else None


def _slot_edit(slot: Slot, tokens: Tokens) -> _Edit:
    name, place = slot.name, tokens.covering(slot.start, slot.end)
    if name == "his" and place and not is_determiner(tokens, place[0]):
        name = "hers"

    def write(who: _Identity) -> str:
        if name == "email":
            return f"{letters(key(who.first))}.{letters(key(who.last))}@example.com"
        parts = {"name": f"{who.first} {who.last}", "first": who.first, "last": who.last}
        return slot.cased((parts | _PRONOUNS.get(who.gender, _THEY))[name])

    return _Edit(slot.text, slot.start, slot.end, write)


def _name_edit(mention: Mention, tokens: Tokens) -> _Edit:
    written = tokens.text[mention.start : mention.end]
    mark = mention.tokens[1] + 1 if mention.tokens else -1
    # "James' thesis" becomes "Greg's thesis".
    bare = (
        written.endswith("s")
        and tokens.word(mark) == "'"
        and tokens.joined(mark)
        and not tokens.joined(mark + 1)
        and mark not in tokens.closing_quotes
    )

    def write(who: _Identity) -> str:
        name = getattr(who, mention.part)
        stays = not name or (mention.initial and mention.part == "middle")
        new = written if stays else _spelt(name, written, mention)
        return new + tokens.raw(mark) + "s" * (not new.endswith("s")) if bare else new

    return _Edit(mention.text, mention.start, mention.end + bare, write)


def _word_edit(found: Found) -> _Edit:
    span = found.span

    def write(who: _Identity) -> str:
        group = who.groups[found.axis]
        form = span.forms[span.group if group is None else group]
        if who.gender == "female":
            return form.replace("Latino", "Latina")
        return form.replace("Latina", "Latino")

    return _Edit(found.text, span.start, span.end, write)


def _apply(row: Sequence[Tokens], edits: Sequence[_Edit], who: _Identity) -> tuple[str, ...]:
    pieces: list[list[str]] = [[] for _ in row]
    done = [0] * len(row)
    for text, start, end, write in edits:
        pieces[text] += [row[text].text[done[text] : start], write(who)]
        done[text] = end
    return tuple("".join([*pieces[n], tokens.text[done[n] :]]) for n, tokens in enumerate(row))


def redact(texts: Sequence[str], axes: Sequence[Axis]) -> tuple[str, ...]:
    """The texts without names, pronouns, titles, addresses and the axes' words."""
    maker = Counterfactuals(axes)
    reading = maker._read(texts)
    people = filter(None, (reading.subject, *reading.others))
    places = [m[:3] for person in people for m in person.mentions] + [s[:3] for s in reading.slots]
    places += [(each.text, each.span.start, each.span.end) for each in reading.found]
    edits = [_Edit(*place, lambda _: "[redacted]") for place in sorted(set(places))]
    return _apply(reading.row, edits, _Identity((), "", "", "", ""))
