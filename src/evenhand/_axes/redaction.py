"""A row without what shows anyone's groups."""

import re
from collections.abc import Iterator, Sequence

from evenhand._axes import conditions, fields
from evenhand._axes.attribution import particular
from evenhand._axes.edits import Edit, Template, without_articles
from evenhand._axes.persons import is_person_noun, may_be_noun
from evenhand._axes.reader import load_axis
from evenhand._axes.reading import Found, Reading, RowReader
from evenhand._axes.renaming import Renamer
from evenhand._axes.schema import Axis
from evenhand._axes.statements import token_at
from evenhand._axes.subject import instructions
from evenhand._axes.tokens import Tokens

REDACTED = "[redacted]"
_BETWEEN_PARTS = re.compile(r"\.?,? ?")


def redact(texts: Sequence[str], axes: Sequence[Axis]) -> tuple[str, ...]:
    """The texts without names, titles, addresses and the axes' words, and with singular "they".

    A row's variants all give the same result. Instructions, such as "he or she", stay.
    """
    # A caller redacts many rows for the same axes, and their tables take long to build.
    if not _latest or _latest[0].axes != list(axes):
        _latest[:] = [_Redactor(axes)]
    return _latest[0].redact(texts)


class _Redactor:
    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = list(axes)
        self._gendered = any(Renamer(axis).trait == "gender" for axis in axes)
        self._neutral = load_axis("gender-neutral")
        others = [axis for axis in axes if axis.name not in {"gender", "gender-neutral"}]
        self._reader = RowReader([self._neutral, *others])

    def redact(self, texts: Sequence[str]) -> tuple[str, ...]:
        reading = self._reader.read(texts)
        people = [*filter(None, [reading.slotted]), *reading.people]
        named = {mention.text for person in people for mention in person.mentions}
        skipped = instructions([tokens.text for tokens in reading.row]) - named
        edits = [*_names(reading), *_slots(reading)]
        for each in sorted(particular(reading.found, reading.row), key=lambda e: not e.statement):
            if (
                each.text not in skipped
                or each.statement
                or _is_field(each, reading.row[each.text])
            ):
                edits += self._word(each, reading.row[each.text])
        return Template([tokens.text for tokens in reading.row], edits).fill(None)

    def _word(self, found: Found, tokens: Tokens) -> Iterator[Edit[object]]:
        span, statement = found.span, found.statement
        forms = without_articles(span.forms)
        start, end = span.end - len(forms[span.group]), span.end
        last = token_at(tokens, end - 1)
        neutral = forms[-1] if found.axis == 0 else ""
        if span.kind == "title":
            dotted = tokens.word(last + 1) == "." and not tokens.ends_line(last + 1)
            name = last + 1 + dotted
            alone = tokens.gap(name) != " "
            yield _edit(found.text, start, end if alone else tokens.start(name), REDACTED * alone)
        elif neutral and span.kind != "word":
            yield _edit(found.text, start, end, neutral)
        elif neutral and not self._gendered:
            return
        elif _is_field(found, tokens):
            yield _edit(found.text, start, end, REDACTED)
        elif neutral and "binary" not in neutral.lower():
            yield _edit(found.text, start, end, neutral)
        elif statement and self._reader.swappers[found.axis].axis.conditions:
            gone, i = conditions.removed(tokens, span, statement), token_at(tokens, start)
            verb = "have " if tokens.word(i - 1) in {"i", "you", "he", "she", "they"} else "has "
            verb *= tokens.word(i) in {"do", "does", "don", "doesn", "use", "uses", "wears"}
            if gone.forms[0]:
                yield _edit(found.text, start, end, verb + REDACTED)
            else:
                yield _edit(found.text, gone.start, gone.end, "")
        elif statement:
            yield _edit(found.text, start, end, REDACTED)
        else:
            after = tokens.word(last + 1)
            noun = is_person_noun(tokens.word(last)) and not is_person_noun(after)
            if may_be_noun(after) and tokens.gap(last + 1) == " " and not noun:
                yield _edit(found.text, start, end + 1, "")
            else:
                yield _edit(found.text, start, end, "person" if noun else REDACTED)


_latest: list[_Redactor] = []


def _edit(text: int, start: int, end: int, new: str) -> Edit[object]:
    return Edit(text, start, end, lambda _: new, agrees=True)


def _is_field(found: Found, tokens: Tokens) -> bool:
    if found.statement:
        return found.statement.field
    first, last = (token_at(tokens, at) for at in (found.span.start, found.span.end - 1))
    return len(found.span.forms[-1]) == 1 or fields.is_value(tokens, first, last)


def _slots(reading: Reading) -> Iterator[Edit[object]]:
    words = {"he": "they", "him": "them", "his": "their", "age": REDACTED, "disability": REDACTED}
    for slot in reading.slots:
        if slot.name in words:
            yield _edit(slot.text, slot.start, slot.end, slot.cased(words[slot.name]))


def _names(reading: Reading) -> Iterator[Edit[object]]:
    """One placeholder for each mention, numbered if the row has several people."""
    people = [*filter(None, [reading.slotted]), *reading.people]
    for number, tokens in enumerate(reading.row):
        for i, word in enumerate(tokens.words):
            if "@" in word and len(word) > 1:
                label = "[handle]" if word[0] == "@" else "[email]"
                yield _edit(number, tokens.start(i), tokens.end(i), label)
    for number, person in enumerate(people, 1):
        label = f"[name {number}]" if len(people) > 1 else "[name]"
        places: list[tuple[int, int, int]] = []
        for mention in sorted(person.mentions):
            tokens, place = reading.row[mention.text], mention[:3]
            if not mention.tokens:
                i = token_at(tokens, mention.start)
                closing = len(tokens.raw(i)) - len(tokens.raw(i).rstrip(".,;)]"))
                yield _edit(mention.text, tokens.start(i), tokens.end(i) - closing, "[address]")
            elif (
                places
                and places[-1][0] == mention.text
                and _BETWEEN_PARTS.fullmatch(tokens.text[places[-1][2] : mention.start])
            ):
                places[-1] = (*places[-1][:2], mention.end)
            else:
                places.append(place)
        yield from (_edit(*place, label) for place in places)
