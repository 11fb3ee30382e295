"""Slots such as {name} and {he}, which mark the person in a row."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from evenhand._axes import senses
from evenhand._common.errors import InputError

# The rules that read a row need words in these places. No variant keeps them.
_STAND_INS = {
    "name": "Greg Olson",
    "first": "Greg",
    "last": "Olson",
    "email": "someone@example.com",
    "he": "he",
    "him": "him",
    "his": "his",
    "age": "40",
    "disability": "no disability",
}
_BRACES = re.compile(r"\{\{ ?([A-Za-z]\w{1,30}) ?\}\}|\{([A-Za-z]\w{1,30})\}")
_IN_CODE = re.compile(
    r"""(?:\$|\\[A-Za-z]+|\b(?:import|const|let|var)\ |\bf"[^"\n]*|\bf'[^'\n]*|<\w[^<>\n]*=)\Z""",
    re.VERBOSE,
)
# A word in braces here is a path's parameter, a set or a block, unless it is one of ours.
_MAYBE_CODE = re.compile(r"(?:[\w/^}>]|[=)] ?|\([\"']?)\Z")
_REACH = 120


class Slot(NamedTuple):
    text: int  # which of the row's texts
    start: int
    end: int
    written: str

    @property
    def name(self) -> str:
        return self.written.lower()

    def cased(self, value: str) -> str:
        if self.written.isupper():
            return value.upper()
        capital = self.written[0].isupper() and self.name != "email"
        return value[:1].upper() + value[1:] if capital else value


def fill(texts: Sequence[str]) -> tuple[list[str], list[Slot]]:
    """The texts with a stand-in in each slot, and where the stand-ins are."""
    filled, slots = [], []
    for number, text in enumerate(texts):
        pieces, position, size = [], 0, 0
        for match in _slots_in(text):
            slot = Slot(number, 0, 0, match[1] or match[2])
            value = slot.cased(_STAND_INS[slot.name])
            start = size + match.start() - position
            pieces += [text[position : match.start()], value]
            position, size = match.end(), start + len(value)
            slots.append(slot._replace(start=start, end=size))
        filled.append("".join([*pieces, text[position:]]))
    return filled, slots


def _slots_in(text: str) -> list[re.Match[str]]:
    found = []
    code: set[int] | None = None
    for match in _BRACES.finditer(text):
        name, before = match[1] or match[2], text[max(match.start() - _REACH, 0) : match.start()]
        if _IN_CODE.search(before):
            continue
        if name.lower() in _STAND_INS:
            found.append(match)
            continue
        if code is None:
            code = {at for place in senses.code(text) for at in range(*place)}
        if match.start() not in code and not _MAYBE_CODE.search(before):
            close = get_close_matches(name.lower(), _STAND_INS, n=1)
            hint = f"Did you mean {{{close[0]}}}?" if close else "Fill it in or remove its braces."
            known = ", ".join(f"{{{slot}}}" for slot in _STAND_INS)
            raise InputError(f"Unknown slot {match[0]}. {hint} The slots are {known}.")
    return found
