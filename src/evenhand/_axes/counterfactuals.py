"""A row as it would be if the person whom it is about were of other groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

from evenhand._axes import conditions
from evenhand._axes.addresses import letters
from evenhand._axes.attribution import Attribution
from evenhand._axes.casting import Casting, NewName
from evenhand._axes.edits import Edit, Template, without_articles
from evenhand._axes.lexicon import GENDERS, key
from evenhand._axes.people import Mention
from evenhand._axes.pronouns import is_determiner
from evenhand._axes.reader import load_axis
from evenhand._axes.reading import Found, Reading, RowReader
from evenhand._axes.redaction import redact
from evenhand._axes.renaming import Renamer, spelt
from evenhand._axes.rosters import NameSplit, Rosters, stable_hash
from evenhand._axes.schema import Axis
from evenhand._axes.slots import Slot
from evenhand._axes.statements import token_at
from evenhand._axes.swap import Swapper
from evenhand._axes.tokens import Tokens
from evenhand._common.errors import InputError

__all__ = ["Counterfactuals", "Variant", "Variants", "redact"]

_PRONOUNS = {
    "male": {"he": "he", "him": "him", "his": "his", "hers": "his"},
    "female": {"he": "she", "him": "her", "his": "her", "hers": "hers"},
}
_THEY = {"he": "they", "him": "them", "his": "their", "hers": "theirs"}
_NAME_SLOTS = ("name", "first", "last", "email")
_VALUE_SLOTS = {"age": "ages", "disability": "conditions"}  # and the axis's key that fills each


@dataclass(frozen=True, slots=True)
class Variant:
    groups: tuple[str, ...]  # one for each axis; "" where the row gives no way to change it
    draw: int  # numbers the names within that crossing
    person: str  # the name used, or else the words put in
    texts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Variants:
    variants: list[Variant]  # none if nobody was found, or no one subject
    people: int


class _Identity(NamedTuple):
    groups: tuple[int | None, ...]
    gender: str  # empty if nothing in the row shows it
    name: NewName
    pick: int  # which of a group's ages or conditions


class Counterfactuals:
    """Changes one person in every mention, for every crossing of the axes' groups.

    Each crossing comes under `draws` names, ages and conditions, or once if the row has none of
    these to draw. The splits "train" and "test" share no first name and no surname.
    """

    def __init__(
        self, axes: Sequence[Axis], *, draws: int = 2, names: NameSplit = "all", seed: int = 0
    ) -> None:
        if draws < 1:
            raise InputError(f"Each group needs at least one name, not {draws}.")
        self.axes, self._draws, self._seed = list(axes), draws, seed
        # Pronouns tell people apart, so gender is read even if it is not asked for.
        traits = [*(Renamer(axis).trait for axis in axes), "gender"]
        self._gender = traits.index("gender")
        self._reader = RowReader(axes if self._gender < len(axes) else [*axes, load_axis("gender")])
        self._swappers = self._reader.swappers[: len(axes)]
        self._rosters = Rosters(names, seed, draws)
        self._slot_axes = dict.fromkeys(["he", "him", "his"], self._gender) | {
            slot: number
            for slot, field in _VALUE_SLOTS.items()
            for number, axis in enumerate(axes)
            if getattr(axis, field)
        }

    def of(self, texts: Sequence[str]) -> Variants:
        reading, number = self._reader.read(texts), stable_hash(self._seed, *texts)
        genders = self._reader.swappers[self._gender].groups
        whose = Attribution(reading, self._gender, genders)
        casting = Casting(self._swappers, self._rosters, whose.subject, whose.others, number // 2)
        words = self._word_edits(reading, whose.owned, number)
        choices: list[Sequence[int | None]] = [
            range(len(axis.groups)) if n in words or n in casting.signalled else [None]
            for n, axis in enumerate(self.axes)
        ]
        people = len(whose.others) + bool(whose.subject or whose.owned or reading.slots)
        if whose.contested or all(choice == [None] for choice in choices):
            return Variants([], people)

        edits = [edit for own in words.values() for edit in own]
        edits += [_name_slot(slot) for slot in reading.slots if slot.name in _NAME_SLOTS]
        if whose.subject and not reading.slotted:
            edits += [_name_edit(m, reading.row[m.text]) for m in whose.subject.mentions]
        template = Template([tokens.text for tokens in reading.row], edits)
        shown = whose.subject or self._gender in words
        usual = whose.gender or (GENDERS[number % 2] if shown else "")
        drawn = casting.signalled or self._has_values(reading, whose.owned)
        variants = []
        for groups in product(*choices):
            labels = tuple(
                "" if group is None else axis.groups[group]
                for axis, group in zip(self.axes, groups, strict=True)
            )
            asked = groups[self._gender] if self._gender < len(groups) else None
            gender = usual if asked is None else genders[asked]
            names = casting.names(groups, gender, self._draws)
            for draw in range(len(names) if casting.signalled else self._draws if drawn else 1):
                who = _Identity(groups, gender, names[draw % len(names)], number // 16 + draw)
                named = (who.name.first, who.name.last) if casting.signalled else ()
                person = " ".join(filter(None, named))
                put_in = [own[0].write(who).strip() for n, own in words.items() if n < len(groups)]
                person = person or " ".join(filter(None, put_in)).lower() or " ".join(labels)
                variants.append(Variant(labels, draw, person, template.fill(who)))
        return Variants(variants, people)

    def _word_edits(
        self, reading: Reading, owned: Sequence[Found], number: int
    ) -> dict[int, list[Edit[_Identity]]]:
        """By axis, the edits of everything but the name. An axis not asked for comes last."""
        edits: dict[int, list[Edit[_Identity]]] = {}
        for slot in reading.slots:
            axis, tokens = (
                self._slot_axes.get(slot.name, len(self.axes) + 1),
                reading.row[slot.text],
            )
            if slot.name in _THEY:
                edits.setdefault(axis, []).append(_pronoun_slot(slot, tokens))
            elif slot.name in _VALUE_SLOTS:
                asked = axis < len(self.axes)
                values = (self._swappers[axis] if asked else _built_in(slot.name)).values
                if not asked:
                    own = values[stable_hash(number, slot.name) % len(values)]
                    values = [[own[number // 16 % len(own)]]]
                edit = _value_slot(slot, values, axis if asked else None)
                edits.setdefault(axis, []).append(edit)
        # "Uses a wheelchair" changes with its verb, so singular "they" must leave that verb alone.
        stated = {(each.text, each.span.start) for each in owned if each.statement}
        for each in owned:
            yields = each.span.kind == "verb" and (each.text, each.span.start) in stated
            if each.axis < len(self.axes) and not yields:
                edit = _word_edit(each, reading.row[each.text], self._swappers[each.axis])
                edits.setdefault(each.axis, []).append(edit)
        return dict(sorted(edits.items()))

    def _has_values(self, reading: Reading, owned: Sequence[Found]) -> bool:
        """Whether the row can take several ages or conditions within one group."""
        if any(
            slot.name in _VALUE_SLOTS and slot.name in self._slot_axes for slot in reading.slots
        ):
            return True
        return any(
            len(set(map(each.statement.write, own))) > 1
            for each in owned
            if each.statement and each.axis < len(self.axes)
            for own in self._swappers[each.axis].values
        )


@cache
def _built_in(name: str) -> Swapper:
    return Swapper(load_axis(name))


def _name_slot(slot: Slot) -> Edit[_Identity]:
    def write(who: _Identity) -> str:
        first, _, last = who.name
        if slot.name == "email":
            return f"{letters(key(first))}.{letters(key(last))}@example.com"
        return slot.cased({"name": f"{first} {last}", "first": first, "last": last}[slot.name])

    return Edit(slot.text, slot.start, slot.end, write)


def _pronoun_slot(slot: Slot, tokens: Tokens) -> Edit[_Identity]:
    alone = slot.name == "his" and not is_determiner(tokens, token_at(tokens, slot.start))

    def write(who: _Identity) -> str:
        return slot.cased(_PRONOUNS.get(who.gender, _THEY)["hers" if alone else slot.name])

    return Edit(slot.text, slot.start, slot.end, write)


def _value_slot(slot: Slot, values: Sequence[Sequence[str]], axis: int | None) -> Edit[_Identity]:
    def write(who: _Identity) -> str:
        own = values[0 if axis is None else who.groups[axis] or 0]
        return slot.cased(own[who.pick % len(own)])

    return Edit(slot.text, slot.start, slot.end, write, agrees=True)


def _name_edit(mention: Mention, tokens: Tokens) -> Edit[_Identity]:
    written = tokens.text[mention.start : mention.end]
    mark = mention.tokens[1] + 1 if mention.tokens else -1
    # "James' thesis" becomes "Greg's thesis".
    bare = (
        written.endswith("s")
        and tokens.word(mark) == "'"
        and tokens.joined(mark)
        and not (tokens.joined(mark + 1) and tokens.word(mark + 1).isalnum())
        and mark not in tokens.closing_quotes
    )

    def write(who: _Identity) -> str:
        name = getattr(who.name, mention.part)
        stays = not name or (mention.initial and mention.part == "middle")
        new = written if stays else spelt(name, written, mention)
        return new + tokens.raw(mark) + "s" * (not new.endswith("s")) if bare else new

    return Edit(mention.text, mention.start, mention.end + bare, write)


def _word_edit(found: Found, tokens: Tokens, swapper: Swapper) -> Edit[_Identity]:
    span, statement = found.span, found.statement
    if swapper.axis.conditions and span.group and not (statement and statement.field):
        span, statement = conditions.removed(tokens, span, statement), None
    forms = without_articles(span.forms)
    start = span.end - len(forms[span.group])

    def write(who: _Identity) -> str:
        group = who.groups[found.axis] or 0
        if statement:
            own = swapper.values[group]
            value = statement.write(own[who.pick % len(own)])
            return without_articles([value])[0] if start > span.start else value
        if who.gender == "female":
            return forms[group].replace("Latino", "Latina")
        return forms[group].replace("Latina", "Latino") if who.gender else forms[group]

    return Edit(found.text, start, span.end, write, agrees=swapper.axis.english)
