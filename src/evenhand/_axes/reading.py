"""Reading a row once: its slots, its people, and every mention of a group on several axes."""

from collections.abc import Sequence
from typing import NamedTuple

from evenhand._axes import senses
from evenhand._axes.aliases import joined
from evenhand._axes.lexicon import key
from evenhand._axes.names import Vocabulary
from evenhand._axes.people import Mention, Person, find_people
from evenhand._axes.schema import Axis
from evenhand._axes.slots import Slot, fill
from evenhand._axes.statements import Statement, token_at
from evenhand._axes.swap import Swapper
from evenhand._axes.tokens import Span, Tokens


class Found(NamedTuple):
    """A mention of a group, other than a name."""

    text: int  # which of the row's texts
    axis: int
    span: Span
    statement: Statement | None = None


class Reading(NamedTuple):
    row: list[Tokens]  # with a stand-in in each slot
    slots: list[Slot]
    slotted: Person | None  # whom the slots name
    people: list[Person]  # whom the texts name
    found: list[Found]


class RowReader:
    def __init__(self, axes: Sequence[Axis]) -> None:
        self.swappers = [Swapper(axis) for axis in axes]
        owned = [word for axis in axes for words in axis.owned.values() for word in words]
        terms = [word for axis in axes for row in [axis.ambiguous, *axis.words] for word in row]
        self._vocabulary = Vocabulary(
            names={
                key(p) for axis in axes for row in axis.names for n in row for p in n.split()[:1]
            },
            ambiguous=set(map(key, terms)),
            places={key(word) for axis in axes for word in axis.places} | set(map(key, owned)),
        )

    def read(self, texts: Sequence[str]) -> Reading:
        filled, slots = fill(texts)
        row = [Tokens(text) for text in filled]
        code = [{i for at in senses.code(t.text) for i in t.covering(*at)} for t in row]
        blocked, found = [set(each) for each in code], []
        for axis, swapper in enumerate(self.swappers):
            stated = swapper.statements(row, code)
            for number, tokens in enumerate(row):
                phrases = set(code[number])
                statements = {(each.start, each.end): each for each in stated[number]}
                found += [
                    Found(number, axis, span, statements.get((span.start, span.end)))
                    for span in swapper.find_besides_names(tokens, phrases, stated[number])
                ]
                blocked[number] |= phrases
        taken: list[set[int]] = [set() for _ in row]
        for slot in slots:
            taken[slot.text].update(_tokens_of(row[slot.text], slot.start, slot.end))
            blocked[slot.text].update(_tokens_of(row[slot.text], slot.start, slot.end))
        people = joined(find_people(row, self._vocabulary, blocked), row)
        for mention in (mention for person in people for mention in person.mentions):
            taken[mention.text].update(_tokens_of(row[mention.text], mention.start, mention.end))
        # "King" may be a surname.
        found = [
            each
            for each in found
            if taken[each.text].isdisjoint(row[each.text].covering(each.span.start, each.span.end))
        ]
        return Reading(row, slots, _slotted(slots, row), people, found)


def _tokens_of(tokens: Tokens, start: int, end: int) -> range:
    return range(token_at(tokens, start), token_at(tokens, end - 1) + 1)


def _slotted(slots: Sequence[Slot], row: Sequence[Tokens]) -> Person | None:
    mentions = []
    for slot in slots:
        place = _tokens_of(row[slot.text], slot.start, slot.end)
        mentions += [
            Mention(slot.text, slot.start, slot.end, part, "", False, (place[0], place[-1]))
            for part in ("first", "last")
            if slot.name in {part, "name", "email"}
        ]
    return Person("", "", None, mentions) if mentions else None
