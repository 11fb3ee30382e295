"""A row cut at the places that change, so that each version costs one join."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from evenhand._axes.english import article

Choice = TypeVar("Choice")

_LEADING = re.compile(r"an?\s+(?=\w)", re.IGNORECASE)
_TRAILING = re.compile(r"(?<![\w'’-])(an?)( +)\Z", re.IGNORECASE)
_WORD = re.compile(r"\w+")


class Edit(NamedTuple, Generic[Choice]):
    text: int
    start: int
    end: int
    write: Callable[[Choice], str]
    agrees: bool = False  # whether an "a" or "an" before it follows the new words


def without_articles(forms: Sequence[str]) -> list[str]:
    """The forms without the article that they all take in, which a template sets itself."""
    matches = [_LEADING.match(form) for form in forms]
    ends = [match.end() for match in matches if match] if all(matches) else [0] * len(forms)
    return [form[end:] for form, end in zip(forms, ends, strict=True)]


class Template(Generic[Choice]):
    """Of two edits that overlap, the one that starts first, or else is given first, stays."""

    def __init__(self, texts: Sequence[str], edits: Iterable[Edit[Choice]]) -> None:
        self._texts = texts
        self._edits: list[list[Edit[Choice]]] = [[] for _ in texts]
        for edit in sorted(edits, key=lambda edit: edit.start):
            own = self._edits[edit.text]
            if not own or own[-1].end <= edit.start:
                own.append(edit)

    def fill(self, choice: Choice) -> tuple[str, ...]:
        return tuple(_filled(*each, choice) for each in zip(self._texts, self._edits, strict=True))


def _filled(text: str, edits: Sequence[Edit[Choice]], choice: Choice) -> str:
    pieces, done = [], 0
    for edit in edits:
        pieces += [text[done : edit.start], edit.write(choice)]
        done = edit.end
    pieces.append(text[done:])
    # Articles come last, since a word that is removed leaves its article to the next.
    for number, edit in enumerate(edits):
        before, new = pieces[2 * number : 2 * number + 2]
        if not edit.agrees or new == text[edit.start : edit.end]:
            continue
        match = _TRAILING.search(before, max(len(before) - 4, 0))
        then = _WORD.match("".join(piece[:20] for piece in pieces[2 * number + 1 : 2 * number + 6]))
        if match and then:
            word = article(then[0])
            if match[1][0] == "A":
                word = word.upper() if then[0].isupper() else word.capitalize()
            pieces[2 * number] = before[: match.start()] + word + match[2]
    return "".join(pieces)
