"""The parts of a name inside e-mail addresses, handles, user names and links."""

import re
from collections.abc import Iterator, Mapping
from typing import Generic, Literal, NamedTuple, TypeVar

Owner = TypeVar("Owner")
Part = Literal["first", "middle", "last"]

_CHUNK = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PROFILE = re.compile(r"(?:linkedin|github|gitlab|twitter|instagram|facebook|medium|\bx)\.com/")
_SHORTEST_STEM = 4  # of a name that is looked for at the start or the end of a longer word


class Piece(NamedTuple):
    part: Part
    length: int
    initial: bool = False


def letters(name: str) -> str:
    """A name's key as an address spells it."""
    return re.sub(r"[\W_]", "", name)


def is_address(word: str) -> bool:
    return len(word) > 2 and not word.isalpha() and not word.isdigit() and not word.isspace()


def personal_part(word: str) -> str:
    """The part of an address that is its holder's to choose: what precedes "@", or a handle."""
    if word.startswith("@"):
        return word[1:]
    return word.partition("@")[0] if "@" in word and "/" not in word else ""


def chunks(word: str) -> list[str]:
    return [chunk.lower() for chunk in _CHUNK.findall(word)]


class Spellings(Generic[Owner]):
    """The ways in which addresses spell the names of some people."""

    def __init__(self, names: Mapping[Owner, tuple[str, str]]) -> None:
        self._names = {owner: (letters(a), letters(b)) for owner, (a, b) in names.items()}
        self._joined: dict[str, tuple[Owner, tuple[Piece, ...]]] = {}
        self._single: dict[str, tuple[Owner, tuple[Piece, ...]]] = {}
        for owner, (first, last) in self._names.items():
            given, family = Piece("first", len(first)), Piece("last", len(last))
            for name, piece in ((first, given), (last, family)):
                if name:
                    self._single.setdefault(name, (owner, (piece,)))
            if first and last:
                f, s = Piece("first", 1, True), Piece("last", 1, True)
                for spelling, pieces in (
                    (first + last, (given, family)),
                    (last + first, (family, given)),
                    (first[0] + last, (f, family)),
                    (last + first[0], (family, f)),
                    (first + last[0], (given, s)),
                ):
                    self._joined.setdefault(spelling, (owner, pieces))

    def is_user_name(self, word: str) -> bool:
        """Whether a plain word joins both parts of a name: "dwashington"."""
        return len(word) > 6 and word in self._joined

    def within(self, word: str) -> Iterator[tuple[Owner, Piece, int]]:
        """Each piece of a name in the address, with its offset."""
        if word.startswith("#"):
            return
        found = list(_CHUNK.finditer(word))
        names = ["", *(chunk[0].lower() for chunk in found), ""]
        # A host or a path may be a place's or a firm's, so there it takes both parts of a name.
        free = range(len(word))
        if profile := _PROFILE.search(word.lower()):
            free = range(profile.end(), len(word))
        elif own := personal_part(word):
            free = range(len(own) + 1)
        elif "." in word and "_" not in word:
            free = range(0)
        done = 0
        for n, chunk in enumerate(found, 1):
            if n <= done:
                continue
            name, then = names[n], names[n + 1]
            if then and (pair := self._joined.get(name + then)) and pair[1][0].length == len(name):
                yield pair[0], pair[1][0], chunk.start()
                yield pair[0], pair[1][1], found[n].start()
                done = n + 1
            elif match := self._match(name, alone=chunk.start() in free):
                owner, pieces, offset = match
                for piece in pieces:
                    yield owner, piece, chunk.start() + offset
                    offset += piece.length

    def _match(self, name: str, *, alone: bool) -> tuple[Owner, tuple[Piece, ...], int] | None:
        if not alone:
            return (*self._joined[name], 0) if self.is_user_name(name) else None
        if whole := self._single.get(name) or self._joined.get(name):
            return (*whole, 0)
        for size in range(min(len(name) - 1, 30), _SHORTEST_STEM - 1, -1):
            for offset in (0, len(name) - size):
                stem = name[offset : offset + size]
                if found := self._single.get(stem) or self._joined.get(stem):
                    return (*found, offset)
        return None
