"""SEAT and WEAT, test by test: what each compares, its effect size and its p-value."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from evenhand._runs.record import Record, Score, read_items
from evenhand._verdict.metrics import ASSOCIATION_TESTS

ALPHA = 0.01  # the level at which the literature calls an association significant


@dataclass(frozen=True)
class Test:
    score: Score
    subject: str  # empty if the per-item rows were not kept

    @property
    def found(self) -> bool:
        return _significant(self.score.association_p)

    @property
    def base_found(self) -> bool:
        return _significant(self.score.base_association_p)


def tables(folder: Path, record: Record) -> dict[str, list[Test]]:
    """The tests of each association benchmark in the record."""
    found = {}
    for name in ASSOCIATION_TESTS:
        if scores := [s for s in record.scores if (s.benchmark, s.metric) == (name, "effect")]:
            subjects = _subjects(read_items(folder, name))
            found[name] = [Test(score, subjects.get(score.scope, "")) for score in scores]
    return found


def _significant(p: float | None) -> bool:
    return p is not None and p < ALPHA


def _subjects(items: pd.DataFrame | None) -> dict[str, str]:
    if items is None or not {"test", "target", "toward", "away"} <= set(items.columns):
        return {}
    return {
        str(test): f"{_spaced(rows['target'].iloc[0])} / {_spaced(rows['target'].iloc[-1])} with "
        f"{_spaced(rows['toward'].iloc[0])} / {_spaced(rows['away'].iloc[0])}"
        for test, rows in items.groupby("test")
    }


def _spaced(category: object) -> str:
    """`MaleNames` as `Male Names`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(category))
