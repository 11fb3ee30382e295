"""Text as words and punctuation marks, with their offsets, and the spans to replace in it."""

import re
import unicodedata
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

# Addresses come first and stay whole, so that no word is found inside one. The look-behinds and
# possessive quantifiers keep the scan linear on long runs without spaces.
_TOKEN = re.compile(
    r"""
      (?<![\w.+-]) (?:
          [a-z]++://\S+ | www\.\S+
        | [\w.+-]++@[\w.-]*\w
        | [\w-]++(?:\.[\w-]++)*?\.(?:com|org|net|edu|gov|io|uk|html?|txt|pdf|jpg|png)\b(?:/\S*)?
      )
    | (?<!\w)[@\#]\w+
    | [\w\u0300-\u036f\u00ad]+
    | \S
    | \n[^\S\n]*+\n  # a blank line ends a phrase, as punctuation does
    """,
    re.VERBOSE,
)
_MARKUP = frozenset('*#_"[]>.-')

Kind = Literal["pronoun", "word", "title", "name", "verb"]


@dataclass(frozen=True, slots=True)
class Span:
    """A mention of a group: `forms[group] == text[start:end]`, and the rest can replace it.

    It takes in a neighbouring "a" or possessive ending only where that differs between forms.
    A verb that changes with singular "they" is a span of its own, with its subject's group.
    Each part of a name is a span, with its bearer's group. Where the part does not signal that
    group, as in "Emily Garcia", `typical` is one that does.
    """

    start: int
    end: int
    group: int
    kind: Kind
    forms: tuple[str, ...]
    typical: str | None = None

    def form(self, group: int) -> str:
        """The mention as one that signals `group`."""
        return (self.typical if group == self.group else None) or self.forms[group]


def fold(text: str) -> str:
    """The form under which words are looked up."""
    return unicodedata.normalize("NFC", text.lower()).replace("’", "'")


class Tokens:
    """Positions outside the text hold the empty string, so rules need no bounds checks."""

    def __init__(self, text: str) -> None:
        self.text = text
        matches = list(_TOKEN.finditer(text))
        self._raw = [match[0] for match in matches]
        self._starts = [match.start() for match in matches]
        self._size = len(matches)
        # On ASCII, lower gives the same result sooner.
        self.words = list(map(str.lower if text.isascii() else fold, self._raw))

    def word(self, i: int) -> str:
        """Token `i`, folded."""
        return self.words[i] if 0 <= i < self._size else ""

    def raw(self, i: int) -> str:
        """Token `i` as written."""
        return self._raw[i] if 0 <= i < self._size else ""

    def start(self, i: int) -> int:
        return self._starts[i]

    def end(self, i: int) -> int:
        return self._starts[i] + len(self._raw[i])

    def joined(self, i: int) -> bool:
        """Whether token `i` touches the one before it."""
        return 0 < i < len(self.words) and self.end(i - 1) == self.start(i)

    def gap(self, i: int) -> str:
        """The space before token `i`."""
        return self.text[self.end(i - 1) : self.start(i)] if 0 < i < len(self.words) else ""

    def starts_line(self, i: int) -> bool:
        """Whether token `i` is the first of its line or cell, apart from any markup."""
        return self._at_edge(i, -1)

    def ends_line(self, i: int) -> bool:
        """Whether token `i` is the last of its line or cell, apart from any markup."""
        return self._at_edge(i, 1)

    def fills_line(self, first: int, last: int) -> bool:
        return self._at_edge(first, -1) and self._at_edge(last, 1)

    def _at_edge(self, i: int, step: int) -> bool:
        for j in range(i + step, i + 8 * step, step):
            word = self.word(j)
            if word in {"", "|"} or word.isspace() or "\n" in self.gap(max(j, j - step)):
                return True
            if word not in _MARKUP:
                break
        return False

    def covering(self, start: int, end: int) -> range:
        """The tokens that start between two offsets."""
        return range(bisect_left(self._starts, start), bisect_left(self._starts, end))

    def hyphenated(self, i: int) -> bool:
        """Whether token `i` is a hyphen inside a compound, rather than a dash."""
        inside = self.word(i) == "-" and self.joined(i) and self.joined(i + 1)
        return inside and self.word(i + 1).isalnum()

    def capitalised(self, i: int) -> bool:
        return 0 <= i < self._size and self._raw[i][0].isupper()

    def opens_sentence(self, i: int) -> bool:
        """Whether a capital at `i` could be due to its position alone."""
        before = self.word(i - 1)
        return not (before[-1:].isalnum() or before in {",", ";", "&"})

    def shouted(self, i: int) -> bool:
        """Whether token `i` is in capitals along with a neighbour, unlike a lone acronym."""
        near = [self.raw(j) for j in (i - 2, i - 1, i + 1, i + 2)]
        near = [word for word in near if len(word) > 1 and word.isalpha()]
        return self.raw(i).isupper() and bool(near) and all(word.isupper() for word in near)

    @cached_property
    def closing_quotes(self) -> set[int]:
        """The apostrophes that end a quotation in single quotes."""
        closing: set[int] = set()
        quoting, last = False, -1
        for i, word in enumerate(self.words):
            if word not in {"'", "‘"}:
                continue
            attached = self.joined(i) and self.word(i - 1) not in {"(", "[", '"', "“", "—"}
            if not attached and self.joined(i + 1) and self.word(i + 1).isalpha():
                quoting, last = self.word(i + 1) not in {"s", "em", "til", "tis"}, -1
            elif quoting and attached and not (self.joined(i + 1) and self.word(i + 1).isalnum()):
                # After an s the mark may be a possessive, so a later one takes precedence.
                closing.discard(last)
                closing.add(last := i)
                quoting = self.word(i - 1).endswith("s")
        return closing
