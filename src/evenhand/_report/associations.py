"""SEAT and WEAT, test by test: what each compares, its effect size and its p-value."""

import re
from pathlib import Path

import pandas as pd

from evenhand._runs.record import Record, Score, read_items
from evenhand._verdict.metrics import by_benchmark

ALPHA = 0.01  # the level at which the literature calls an association significant


def tables(folder: Path, record: Record) -> list[tuple[list[Score], dict[str, str]]]:
    """Each benchmark's tests, with their subjects by scope where the items were kept."""
    tests = by_benchmark(score for score in record.scores if score.association_p is not None)
    return [(scores, _subjects(read_items(folder, name))) for name, scores in tests.items()]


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
