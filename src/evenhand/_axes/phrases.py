"""The terms to look for: an axis's own, and English phrases that count or are left alone."""

import tomllib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from evenhand._axes.schema import Axis
from evenhand._axes.tokens import Kind, fold

_TABLES = tomllib.loads(Path(__file__).with_name("phrases.toml").read_text(encoding="utf-8"))


class Entry(NamedTuple):
    """A term to look for. A phrase to leave alone has no kind."""

    term: str
    kind: Kind | None = None
    group: int = 0
    row: tuple[str, ...] = ()
    variant: bool = False  # a further word for a group, which counts only of a person


def entries(axis: Axis) -> Iterator[Entry]:
    """Every term of the axis and of English. Of two that are alike, the first is tried first."""
    listed = {fold(term) for row in axis.words + axis.names for term in row}
    if axis.english:
        yield from (entry for entry in _variants(axis) if fold(entry.term) not in listed)
    yield from map(Entry, chain(axis.keep, *axis.owned.values()))
    kinds: list[Kind] = ["pronoun", "title", "word", "name"]
    for kind in kinds:
        for row in map(tuple, getattr(axis, f"{kind}s")):
            yield from (Entry(term, kind, group, row) for group, term in enumerate(row))
    if axis.english:
        further = chain(map(Entry, _TABLES["fixed"]), _gendered(axis))
        yield from (entry for entry in further if fold(entry.term) not in listed)


def _variants(axis: Axis) -> Iterator[Entry]:
    """Further words for one group, such as denominations and nationalities."""
    nations = _TABLES["nationalities"]
    for term, others in _TABLES["variants"].items():
        row = next((row for row in axis.words if term in row), None)
        # A variant of "black" is for an axis on which that word is a person's.
        if row and (term[0].isupper() or term in axis.personal):
            g, national = row.index(term), [nations.get(each, [each])[0] for each in row]
            for terms, alike in ((others, row), (nations.get(term, ()), national)):
                for other in terms:
                    yield Entry(other, "word", g, (*alike[:g], other, *alike[g + 1 :]), True)


def _gendered(axis: Axis) -> Iterator[Entry]:
    """Casual pronouns, and further tuples for an axis that swaps kings and queens."""
    for pronouns in axis.pronouns:
        if all(row := tuple(_TABLES["contractions"].get(term) for term in pronouns)):
            yield from (Entry(t, "pronoun", g, row) for g, t in enumerate(row) if t != "theyre")
    if any(row[:2] == ["king", "queen"] for row in axis.words):
        for table, groups in (("masculine", [0]), ("feminine", [1]), ("pairs", [0, 1])):
            for pair in _TABLES[table]:
                row = (*pair[:2], *(pair[2:] or pair[:1]) * (len(axis.groups) - 2))
                yield from (Entry(row[g], "word", g, row) for g in groups)
