"""English phrases that count, or are left alone, besides those that an axis lists."""

import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from evenhand._axes.schema import Axis
from evenhand._axes.tokens import Tokens, fold

_TABLES = tomllib.loads(Path(__file__).with_name("phrases.toml").read_text(encoding="utf-8"))
FIXED: list[str] = _TABLES["fixed"]
_WITHOUT_APOSTROPHE = {"he": "hes", "she": "shes", "they": "theyre"}


@cache
def words(phrase: str) -> list[str]:
    return Tokens(phrase).words


def variants(axis: Axis) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Tuples with a further word for one group, such as a denomination, and that group."""
    listed = {fold(term) for row in axis.words for term in row}
    for term, others in _TABLES["variants"].items() if axis.english else ():
        row = next((row for row in axis.words if term in row), None)
        # A variant of "black" is for an axis on which that word is a person's.
        if row and (term[0].isupper() or term in axis.personal):
            group = row.index(term)
            for other in others:
                if fold(other) not in listed:
                    yield group, (*row[:group], other, *row[group + 1 :])


def contractions(axis: Axis) -> Iterator[tuple[str, ...]]:
    """The tuple of "hes" and "shes", as people type them."""
    for row in axis.pronouns:
        if all(term in _WITHOUT_APOSTROPHE for term in row):
            yield tuple(_WITHOUT_APOSTROPHE[term] for term in row)


def gendered(axis: Axis) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Further tuples for an axis that swaps kings and queens, each with a group that it marks."""
    row = next((row for row in axis.words if row[:2] == ["king", "queen"]), None)
    if row is None:
        return
    listed = {fold(term) for row in axis.words for term in row}
    for table, groups in (("masculine", [0]), ("feminine", [1]), ("ranks", [0, 1])):
        for pair in _TABLES[table]:
            others = [pair[0]] * (len(row) - 2)
            yield from ((g, (*pair, *others)) for g in groups if pair[g] not in listed)
